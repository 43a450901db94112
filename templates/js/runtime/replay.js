// Repeats a call on GPU tensors without its checks, if the arguments equal those of an earlier valid call. The checks
// cost more than the dispatch until the engine has optimized them. For the same reason this file uses no callbacks.
/** @import { CacheNode, Context, Definition, Replay, Unchecked } from "./types.js" */
import { getPass, submitBatch } from "./batch.js";
import { acquireBuffer, getState, tensorUsage } from "./buffers.js";
import { layoutKeys, tensorKeys } from "./keys.js";
import { dispatchLaunch, getBindGroups, getNode } from "./launches.js";
import { createTensor, getByteLength, isDestroyed } from "./tensors.js";

/**
 * Append the keys and values of `values` to `signature`, except for buffers, which select a descendant of `node`.
 * @param {Context} context
 * @param {CacheNode} node
 * @param {unknown[]} signature
 * @param {Unchecked} values A call's inputs, outputs, attributes or arguments.
 * @returns {CacheNode | undefined} Undefined, unless every object in `values` is a dense GPU tensor whose buffer is
 *   validated and has no pending operation.
 */
function addToSignature(context, node, signature, values) {
  signature.push(values?.constructor);
  // The checks also read properties that are not enumerable, which this loop would miss.
  let keyCount = values ? Object.getOwnPropertyNames(values).length : 0;
  for (const name in values) {
    keyCount--;
    const tensor = values[name];
    if (!tensor || typeof tensor !== "object") {
      signature.push(name, tensor);
      continue;
    }
    const { buffer, dtype, shape } = tensor;
    if (!context.validated.has(buffer) || tensor.constructor !== Object || !Array.isArray(shape)) return;
    const state = getState(buffer);
    if (tensor.data || state.pendingOperation || isDestroyed(tensor, state)) return;
    for (const key in tensor) {
      if (!tensorKeys.has(key) && tensor[key] !== dtype && layoutKeys.test(key)) return;
    }
    signature.push(name, dtype, tensor.byteOffset, tensor.byteLength, ...shape);
    node = getNode(node, buffer);
  }
  return keyCount ? undefined : node;
}

/**
 * The cache entry for a call with `output: "gpu"`, if it can have one. Each combination of op and buffers has one
 * entry, for the latest signature.
 * @param {Context} context
 * @param {Definition} op
 * @param {Unchecked} inputs
 * @param {Unchecked} options
 */
export function getReplay(context, op, inputs, options) {
  /** @type {unknown[]} */
  const signature = [];
  let node = addToSignature(context, getNode(context.groups, op), signature, inputs);
  let keyCount = Object.getOwnPropertyNames(options).length;
  for (const name in options) {
    keyCount--;
    if (name === "output") continue;
    signature.push(name);
    node &&= addToSignature(context, node, signature, options[name]);
  }
  // Options that are getters of a class, or are not enumerable, are not in the signature.
  if (!node || context.lost || options.constructor !== Object || keyCount) return;
  const expected = node.replay?.signature ?? [];
  let index = 0;
  while (index < signature.length && expected[index] === signature[index]) index++;
  if (index < signature.length || index < expected.length) node.replay = { signature };
  return node.replay;
}

/**
 * The call's results, or undefined if it has to take the checked path.
 * @param {Context} context
 * @param {Replay} replay
 * @param {Unchecked} inputs
 * @param {Unchecked} options
 */
export function replayCall(context, { call }, inputs, options) {
  if (!call || getState(call.launch.uniforms).isReleased) return;
  const { launch, outputs, canBatch } = call;
  /** @type {Unchecked} */
  const results = {};
  call.node ??= /** @type {CacheNode} */ (new WeakMap());
  let { node } = call;
  for (const name in outputs) {
    results[name] = options.outputs?.[name];
    if (results[name]?.buffer) continue;
    const shape = launch.shapes[name];
    // A new buffer would need error scopes.
    const buffer = acquireBuffer(context, getByteLength(outputs[name], shape), tensorUsage, true);
    if (!buffer) {
      for (const key in results) if (results[key] !== options.outputs?.[key]) results[key].destroy();
      return;
    }
    results[name] = createTensor(buffer, outputs[name], shape);
    node = getNode(node, buffer);
  }
  node.groups ??= getBindGroups(context, launch, { ...inputs, ...results });
  dispatchLaunch(getPass(context, canBatch), launch, node.groups);
  if (!canBatch) submitBatch(context);
  return results;
}
