// The runtime's state for each device, and the detection of the device's errors.
/** @import { Context, Shared, Unchecked } from "./types.js" */
import { submitBatch, wrapQueue } from "./batch.js";
import { formatValue, throwError } from "./checks.js";

// Separately imported bundles share state under this key: on the global object, on buffers and on tensors. Increment
// the number when an older bundle could misread that state.
export const stateKey = Symbol.for("wgsl-codegen.runtime.2");
/** @type {Unchecked} */ (globalThis)[stateKey] ??= { contexts: new WeakMap(), references: new Set() };
/** @type {Shared} */
export const shared = /** @type {Unchecked} */ (globalThis)[stateKey];

/** @type {GPUErrorFilter[]} */
const errorTypes = ["internal", "validation", "out-of-memory"];

/**
 * @param {string} label
 * @param {Unchecked} device
 * @returns {Context}
 */
export function getContext(label, device) {
  if (shared.contexts.has(device)) return /** @type {Context} */ (shared.contexts.get(device));
  if (!device?.queue) throwError(label, `device must be a GPUDevice, not ${formatValue(device)}`);
  // A copy, since the device's limits are read-only and slow to read.
  /** @type {Unchecked} */
  const limits = {};
  for (const name in device.limits) limits[name] = device.limits[name];
  // Shaders index with 32 bits, whatever the device allows.
  limits.maxStorageBufferBindingSize = Math.min(
    limits.maxStorageBufferBindingSize,
    limits.maxBufferSize,
    2 ** 32 - 2 ** 16,
  );
  /** @type {Context} */
  const context = {
    device,
    limits,
    features: device.features,
    ops: new Map(),
    pool: [],
    poolSize: 0,
    stagingBuffers: [],
    validated: new WeakSet(),
    operations: new Set(),
    groups: new WeakMap(),
    groupCount: 0,
  };
  const reference = new WeakRef(context);
  shared.contexts.set(device, context);
  shared.references.add(reference);
  device.lost.then((/** @type {GPUDeviceLostInfo} */ { reason, message }) => {
    context.lost = message || reason;
    shared.references.delete(reference);
    if (shared.context === context) shared.request = shared.context = undefined;
  });
  return context;
}

/** @param {string} label */
async function requestContext(label) {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throwError(label, "no WebGPU adapter; a page needs HTTPS or localhost, and Node needs the device option");
  }
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  /** @type {GPUFeatureName[]} Those that a variant may need. */
  const features = ["subgroups", "shader-f16"];
  const device = await adapter.requestDevice({
    requiredFeatures: features.filter((name) => adapter.features.has(name)),
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
  shared.context = getContext(label, device);
  wrapQueue(shared.context);
  return shared.context;
}

/** @param {string} label */
export function getDefaultContext(label) {
  shared.request ??= requestContext(label).catch((error) => {
    shared.request = undefined;
    throw error;
  });
  return shared.request;
}

/**
 * A lost device reports no errors by itself.
 * @param {string} label
 * @param {Context} context
 */
export function checkDevice(label, context) {
  if (context.lost) throwError(label, `the GPU device was lost (${context.lost})`);
}

/**
 * Mapping can fail before `device.lost` resolves, with an error that names no cause.
 * @param {string} label
 * @param {unknown} error
 * @returns {never}
 */
export function throwMapError(label, error) {
  throwError(label, `the GPU device was lost or out of memory (${error})`);
}

/**
 * @template Result
 * @param {string} label
 * @param {() => Result} callback Accesses mapped memory.
 */
export function withMapErrors(label, callback) {
  try {
    return callback();
  } catch (error) {
    throwMapError(label, error);
  }
}

/**
 * Make disposeSharedKernelRuntime wait for `operation`.
 * @template Result
 * @param {Context} context
 * @param {Promise<Result>} operation
 */
export function trackOperation(context, operation) {
  const callback = () => context.operations.delete(operation);
  context.operations.add(operation);
  operation.then(callback, callback);
  return operation;
}

/**
 * Open the current call's error scopes, before a step that only the device can validate.
 * @param {Context} context
 * @param {object} [resource] If given, the scopes open only if the device has not yet used it without error.
 */
export function requireValidation(context, resource) {
  const { errorScope } = context;
  if (!errorScope || (resource && context.validated.has(resource))) return;
  if (resource) errorScope.resources.push(resource);
  if (errorScope.isOpen) return;
  // An error must not invalidate the command buffer of earlier calls.
  submitBatch(context);
  for (const filter of errorTypes) context.device.pushErrorScope(filter);
  errorScope.isOpen = true;
}

/**
 * Run `callback`, which must be synchronous. In a browser, reading errors takes a round trip that costs many
 * dispatches, so error scopes open only if `callback` calls `requireValidation`.
 * @param {string} label
 * @param {Context} context
 * @param {() => void} callback
 * @param {boolean} [isPrepared] Whether `callback` submits nothing. A caller's buffer then stays unvalidated: only
 *   a submit shows that it is neither destroyed nor mapped.
 * @returns {Promise<void> | undefined} The result of the validation, if there is one.
 */
export function withErrorScopes(label, context, callback, isPrepared) {
  checkDevice(label, context);
  /** @type {Unchecked[]} */
  const resources = [];
  let errors;
  context.errorScope = { isOpen: false, resources };
  try {
    callback();
  } finally {
    if (context.errorScope.isOpen) {
      errors = errorTypes.map(() => context.device.popErrorScope().catch((error) => error));
    }
    context.errorScope = undefined;
  }
  if (!errors) return;
  return Promise.all([...errors, ...resources.map((resource) => resource[stateKey]?.pendingValidation)]).then(
    (errors) => {
      checkDevice(label, context);
      // An out-of-memory error is first, since it causes validation errors.
      for (const error of errors) if (error) throwError(label, `the GPU rejected the call: ${error.message}`);
      for (const resource of resources) {
        if (!isPrepared || resource[stateKey]?.isOwned !== false) context.validated.add(resource);
      }
    },
  );
}
