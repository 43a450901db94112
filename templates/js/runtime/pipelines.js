// Compiles an op's shaders for a device.
/** @import { Context, Definition, DType, LaunchCache, Pass, Pipeline, Unchecked } from "./types.js" */
import { checkAttrs, checkNames, throwError } from "./checks.js";
import { checkDevice, requireValidation, withErrorScopes } from "./context.js";
import { getVariants } from "./plan.js";
import { checkDtype } from "./tensors.js";

/** @returns {LaunchCache} */
export const createCache = () => ({
  pipelines: new Map(),
  launches: new Map(),
  uniforms: [],
  scratch: {},
  offset: 0,
});

/**
 * @param {Context} context
 * @param {Definition} op
 */
export function getOpCache(context, op) {
  return context.ops.get(op) ?? /** @type {LaunchCache} */ (context.ops.set(op, createCache()).get(op));
}

/**
 * Report a failed import(), which service workers forbid.
 * @param {string} id
 * @param {string} label What did not load.
 * @param {string} name The module that a service worker must import instead, without its extension.
 * @param {Error} error
 * @returns {never}
 */
export function throwImportError(id, label, name, error) {
  let { message } = error;
  if ("ServiceWorkerGlobalScope" in globalThis) {
    message += `; a service worker must import ${id}/${name}.js statically`;
  }
  throwError(id, `${label} did not load: ${message}`);
}

/**
 * @param {Definition} op
 * @param {DType} dtype
 * @returns {Promise<void> | undefined} Undefined, if the shaders of `dtype` are already loaded.
 */
export function loadShaders(op, dtype) {
  return op.lazy?.[dtype]?.().then(
    (module) => {
      Object.assign(op.shaders, module.default);
      delete op.lazy?.[dtype];
    },
    (error) => throwImportError(op.id, `its ${dtype} shaders`, dtype, error),
  );
}

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Pass} pass
 */
function getDescriptor(context, op, { shader, bindings }) {
  const { device } = context;
  requireValidation(context);
  // An automatic layout would omit the bindings that a formula does not use.
  const layout = device.createBindGroupLayout({
    entries: bindings.map((name, binding) => ({
      binding,
      // GPUShaderStage.COMPUTE, which is not a global in Node.
      visibility: 4,
      buffer: {
        type:
          typeof name !== "string"
            ? "uniform"
            : Object.hasOwn(op.inputs, name)
              ? "read-only-storage"
              : "storage",
      },
    })),
  });
  const descriptor = {
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ label: shader, code: op.shaders[shader] }) },
  };
  return { layout, descriptor };
}

/**
 * A call never awaits the compiler, so calls reach the queue in the order in which they were made.
 * @param {Context} context
 * @param {Definition} op
 * @param {Pass} pass
 */
export function getPipeline(context, op, pass) {
  const { pipelines } = getOpCache(context, op);
  if (!pipelines.has(pass.shader)) {
    const { layout, descriptor } = getDescriptor(context, op, pass);
    pipelines.set(pass.shader, { layout, pipeline: context.device.createComputePipeline(descriptor) });
  }
  return /** @type {Pipeline} */ (pipelines.get(pass.shader));
}

/**
 * Compile the shaders of every variant that the device can run for `options`.
 * @param {() => Context | Promise<Context>} getContext Called after `options` has been read.
 * @param {Definition} op
 * @param {Unchecked} options
 */
export async function compileShaders(getContext, op, options) {
  checkNames(op.id, "option", options, { dtype: 0, attrs: 0 });
  const dtypes = options?.dtype
    ? [checkDtype(op.id, "the call", options.dtype, op.dtypes)]
    : op.dtypes.filter((dtype) => dtype !== "float64" || op.dtypes.length === 1);
  const attrs = checkAttrs(op, options?.attrs, true);
  const [context] = await Promise.all([getContext(), loadShaders(op, dtypes[0])]);
  const { pipelines } = getOpCache(context, op);
  /** @type {Promise<void>[]} */
  const operations = [];
  const validation = withErrorScopes(op.id, context, () => {
    for (const variant of dtypes.flatMap((dtype) => getVariants(op, dtype, attrs, context))) {
      for (const pass of variant.passes) {
        if (pipelines.has(pass.shader)) continue;
        const { layout, descriptor } = getDescriptor(context, op, pass);
        operations.push(
          context.device.createComputePipelineAsync(descriptor).then(
            (pipeline) => {
              pipelines.set(pass.shader, { layout, pipeline });
              context.validated.add(pipeline);
            },
            (error) => throwError(op.id, `${pass.shader} does not compile: ${error.message}`),
          ),
        );
      }
    }
  });
  await Promise.all([validation, ...operations]);
  checkDevice(op.id, context);
}
