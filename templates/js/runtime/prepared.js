// A call that is validated and bound once, and recorded into the caller's passes.
/** @import { Call, Context, Definition, Launch, PreparedCall, Unchecked } from "./types.js" */

import { checkCall } from "./arguments.js";
import { acquireBuffer, getState, tensorUsage } from "./buffers.js";
import { checkAttrs, checkNames, throwError } from "./checks.js";
import { checkDevice, requireValidation, withErrorScopes } from "./context.js";
import { destroyCache, destroyOpCache, dispatchLaunch, getBindGroups, getLaunch } from "./launches.js";
import { enqueueOperation } from "./ordering.js";
import { createCache } from "./pipelines.js";
import { checkShape, checkSize, getByteLength } from "./tensors.js";

// Older uniform buffers may still await a submit, so they are left to the garbage collector, not destroyed.
const maxUniformCount = 16;

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Unchecked} inputs
 * @param {Unchecked} options
 * @returns {PreparedCall<string, object, string>}
 */
export function prepareCall(context, op, inputs, options) {
  checkNames(op.id, "option", options, { attrs: 0, args: 0, outputs: 0 });
  let call = checkCall(context, op, inputs, options);
  /** @type {Call & { operands: Record<string, { buffer: GPUBuffer }> }} */
  const { dtype, outputs, operands } = /** @type {Unchecked} */ (call);
  if (op.lazy?.[dtype]) throwError(op.id, `await compile({ dtype: "${dtype}" }) before prepare`);
  for (const name in operands) {
    if (operands[name].data) throwError(op.id, `prepare needs ${name} as a GPU tensor; see upload`);
  }
  const cache = createCache();
  /** @type {GPUBuffer[]} */
  const outputBuffers = [];
  /** @type {Launch} */
  let launch;
  /** @type {GPUBindGroup[]} */
  let groups;
  /** @type {Error | undefined} Set once the call is unusable. */
  let callError;

  /**
   * The device's validation completes after this returns. Until it succeeds, every reader of an output awaits it.
   * @param {() => void} callback
   */
  const validateCall = (callback) => {
    const validation = withErrorScopes(op.id, context, callback, true);
    if (!validation) return;
    validation.catch((error) => {
      callError ??= error;
      destroyOpCache(context, op);
    });
    for (const name in outputs) {
      context.validated.delete(operands[name].buffer);
      getState(operands[name].buffer).pendingValidation = validation;
    }
  };

  validateCall(() => {
    launch = getLaunch(context, op, call, cache);
    for (const name in outputs) {
      if (operands[name]?.buffer) continue;
      const dtype = outputs[name];
      const shape = launch.shapes[name];
      const buffer = acquireBuffer(context, getByteLength(dtype, shape), tensorUsage);
      outputBuffers.push(buffer);
      operands[name] = { dtype, shape, buffer, byteOffset: 0, byteLength: buffer.size };
    }
    for (const name in operands) requireValidation(context, operands[name].buffer);
    groups = getBindGroups(context, launch, operands);
  });
  const states = Object.values(operands).map(({ buffer }) => getState(buffer));
  // The runtime cannot observe when recorded work is submitted, so these buffers must never be reused.
  for (const state of states) state.canPool = false;

  const checkState = () => {
    if (callError) throw callError;
    checkDevice(op.id, context);
    for (let index = 0; index < states.length; index++) {
      if (states[index].isReleased) throwError(op.id, `${Object.keys(operands)[index]} was destroyed`);
    }
  };

  return {
    get outputs() {
      /** @type {Unchecked} */
      const results = {};
      for (const name in outputs) {
        const { buffer, dtype, byteOffset, byteLength } = operands[name];
        results[name] = {
          buffer,
          shape: [...launch.shapes[name]],
          dtype,
          logicalDtype: dtype,
          storageDtype: dtype,
          byteOffset,
          byteLength,
        };
      }
      return results;
    },
    record(/** @type {Unchecked} */ encoder) {
      checkState();
      if (encoder?.dispatchWorkgroups) return dispatchLaunch(encoder, launch, groups);
      if (!encoder?.beginComputePass) {
        throwError(op.id, "record needs a GPUComputePassEncoder or a GPUCommandEncoder");
      }
      const pass = encoder.beginComputePass();
      dispatchLaunch(pass, launch, groups);
      pass.end();
    },
    update(/** @type {Unchecked} */ options) {
      checkState();
      checkNames(op.id, "option", options, { shapes: 0, attrs: 0 });
      checkNames(op.id, "tensor", options?.shapes, operands);
      checkNames(op.id, "attribute", options?.attrs, op.attributes);
      /** @type {Call} */
      const newCall = { ...call, shapes: {}, attrs: checkAttrs(op, { ...call.attrs, ...options?.attrs }) };
      for (const name in op.inputs) if (operands[name]) newCall.shapes[name] = call.shapes[name];
      for (const name in options?.shapes)
        newCall.shapes[name] = checkShape(op.id, name, options.shapes[name]);
      validateCall(() => {
        const newLaunch = getLaunch(context, op, newCall, cache);
        for (const name in operands) checkSize(op.id, name, operands[name], newLaunch.shapes[name]);
        groups = getBindGroups(context, newLaunch, operands);
        launch = newLaunch;
        call = newCall;
      });
      cache.uniforms = cache.uniforms.slice(-maxUniformCount);
    },
    destroy() {
      callError = new Error(`${op.id}: this prepared call was destroyed`);
      for (const name in outputs) getState(operands[name].buffer).pendingValidation = undefined;
      enqueueOperation(context, states, () => {
        for (const buffer of outputBuffers) buffer.destroy();
        destroyCache(cache);
      });
    },
  };
}
