// A launch is a resolved call with its pipelines and uniforms. Launches and their bind groups are cached.
/** @import { CacheNode, Call, Context, Definition, Launch, LaunchCache, Operand } from "./types.js" */
import { createBuffer, padSize, storageUsage } from "./buffers.js";
import { requireValidation } from "./context.js";
import { getOpCache, getPipeline } from "./pipelines.js";
import { resolveCall } from "./plan.js";
import { getByteLength } from "./tensors.js";

// A multiple of every device's uniform alignment, and larger than every op's uniform block.
const slotSize = 512;
const maxUniformSize = 2 ** 17;
const maxGroupCount = 8192;

/**
 * The buffer whose next `byteLength` bytes are free. A slot is never written twice, so a recorded dispatch keeps its
 * values until it executes. When a buffer is full, the cache restarts in a larger one.
 * @param {Context} context
 * @param {LaunchCache} cache
 * @param {number} byteLength
 */
function getUniformBuffer(context, cache, byteLength) {
  const size = cache.uniforms.at(-1)?.size ?? 0;
  if (cache.offset + byteLength > size) {
    cache.uniforms.push(
      createBuffer(
        context,
        Math.min(4 * Math.max(size, byteLength), maxUniformSize),
        /* UNIFORM | COPY_DST */ 72,
      ),
    );
    cache.launches.clear();
    cache.offset = 0;
  }
  const buffer = cache.uniforms[cache.uniforms.length - 1];
  requireValidation(context, buffer);
  return buffer;
}

/**
 * Sizes are powers of two, so that few buffers are ever created.
 * @param {Context} context
 * @param {LaunchCache} cache
 * @param {string} name
 * @param {number} byteLength
 */
function getScratchBuffer(context, { scratch }, name, byteLength) {
  const size = 2 ** (32 - Math.clz32(byteLength));
  scratch[size + name] ??= createBuffer(context, size, storageUsage);
  requireValidation(context, scratch[size + name]);
  return { buffer: scratch[size + name] };
}

/**
 * Everything that a launch depends on, apart from the op and the device.
 * @param {Call} call
 */
export function getLaunchKey({ dtype, shapes, outputs, attrs }) {
  /** @type {string} */
  let key = dtype;
  for (const name in shapes) {
    key += ` ${name}`;
    for (const length of shapes[name]) key += `,${length}`;
  }
  for (const name in outputs) key += ` ${name}`;
  for (const name in attrs) key += ` ${attrs[name]}`;
  return key;
}

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Call} call
 * @param {LaunchCache} cache
 * @returns {Launch}
 */
export function getLaunch(context, op, call, cache, key = getLaunchKey(call)) {
  let launch = cache.launches.get(key);
  if (!launch) {
    const { shapes, dispatches } = resolveCall(op, call, context);
    // An empty launch also takes a slot, so that the cache stays bounded.
    const byteLength = (dispatches.length || 1) * slotSize;
    const buffer = getUniformBuffer(context, cache, byteLength);
    let offset = cache.offset - slotSize;
    cache.offset += byteLength;
    const steps = dispatches.map(({ pass, bindings, grid }) => ({
      ...getPipeline(context, op, pass),
      bindings: bindings.map((binding) => {
        if (typeof binding === "string") return binding;
        if (Array.isArray(binding)) return getScratchBuffer(context, cache, ...binding);
        offset += slotSize;
        context.device.queue.writeBuffer(buffer, offset, binding);
        return { buffer, offset, size: binding.byteLength };
      }),
      grid,
    }));
    launch = { shapes, steps, uniforms: buffer };
    cache.launches.set(key, launch);
  }
  requireValidation(context, launch.uniforms);
  for (const { pipeline } of launch.steps) requireValidation(context, pipeline);
  return launch;
}

/**
 * The child of `node` for `key`, which is created if it is missing.
 * @param {CacheNode} node
 * @param {object} key
 */
export function getNode(node, key) {
  return node.get(key) ?? /** @type {CacheNode} */ (node.set(key, new WeakMap()).get(key));
}

/**
 * The bind group of each step. With validated buffers and checked ranges, creating one cannot fail.
 * @param {Context} context
 * @param {Launch} launch
 * @param {Record<string, Operand>} operands Every port, with its buffer.
 */
export function getBindGroups(context, launch, operands) {
  if (context.groupCount >= maxGroupCount) {
    context.groups = new WeakMap();
    context.groupCount = 0;
  }
  let node = getNode(context.groups, launch);
  let offsets = "";
  for (const name in launch.shapes) {
    node = getNode(node, /** @type {GPUBuffer} */ (operands[name].buffer));
    offsets += ` ${operands[name].byteOffset ?? 0}`;
  }
  if (node.offsets !== offsets) {
    context.groupCount++;
    node.offsets = offsets;
    node.groups = launch.steps.map(({ layout, bindings }) => {
      const entries = bindings.map((name, binding) => {
        if (typeof name !== "string") return { binding, resource: name };
        const { buffer, byteOffset: offset, dtype } = operands[name];
        const size = padSize(getByteLength(dtype, launch.shapes[name]));
        return { binding, resource: /** @type {GPUBufferBinding} */ ({ buffer, offset, size }) };
      });
      return context.device.createBindGroup({ layout, entries });
    });
  }
  return /** @type {GPUBindGroup[]} */ (node.groups);
}

/**
 * @param {GPUComputePassEncoder} pass
 * @param {Launch} launch
 * @param {GPUBindGroup[]} groups
 */
export function dispatchLaunch(pass, { steps }, groups) {
  for (let index = 0; index < steps.length; index++) {
    const { pipeline, grid } = steps[index];
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, groups[index]);
    pass.dispatchWorkgroups(grid[0], grid[1]);
  }
}

/** @param {LaunchCache} cache */
export function destroyCache({ uniforms, scratch }) {
  for (const buffer of [...uniforms, ...Object.values(scratch)]) buffer.destroy();
}

/**
 * Destroy an op's uniform and scratch buffers on a device, and evict its pipelines.
 * @param {Context} context
 * @param {Definition} op
 */
export function destroyOpCache(context, op) {
  destroyCache(getOpCache(context, op));
  context.ops.delete(op);
}
