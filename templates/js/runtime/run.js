// A plain call: upload, dispatch, submit and, if requested, read back.
/** @import { Call, Context, Definition, HostResult, Readback, Tensor } from "./types.js" */
import { getPass, submitBatch } from "./batch.js";
import { acquireBuffer, copyUsage, getState, releaseBuffer, tensorUsage } from "./buffers.js";
import { throwError } from "./checks.js";
import { requireValidation, shared, withErrorScopes } from "./context.js";
import { destroyOpCache, dispatchLaunch, getBindGroups, getLaunch } from "./launches.js";
import { getOpCache } from "./pipelines.js";
import { checkSize, createTensor, getByteLength } from "./tensors.js";
import { finishReadbacks, startReadback } from "./transfer.js";
import { uploadBuffer } from "./write.js";

/**
 * @param {Call} call
 * @param {string} name
 */
export const needsReadback = (call, name) => call.output !== "gpu" || call.operands[name]?.data;

/**
 * All commands are queued before the first await, so the caller may reuse its inputs immediately.
 * @param {Context} context
 * @param {Definition} op
 * @param {Call} call
 * @param {Promise<unknown>} [pendingWrites] See `enqueueWrites`.
 * @param {string} [key] The call's launch key, if it is known.
 */
export async function runCall(context, op, call, pendingWrites, key) {
  const { outputs, operands } = call;
  /** @type {Record<string, Tensor | HostResult>} */
  const results = {};
  /** @type {GPUBuffer[]} Those of host tensors, which are released when the call ends. */
  const hostBuffers = [];
  /** @type {GPUBuffer[]} Owned by the results. */
  const outputBuffers = [];
  /** @type {Readback[]} */
  const readbacks = [];
  const callback = () => {
    const cache = getOpCache(context, op);
    const launch = getLaunch(context, op, call, cache, key);
    // Destroying an older uniform buffer first submits the calls that use it.
    while (cache.uniforms.length > 1) cache.uniforms.shift()?.destroy();
    for (const name in op.inputs) {
      const operand = operands[name];
      if (!operand?.data) continue;
      operand.buffer = uploadBuffer(op.id, context, operand.data, true);
      hostBuffers.push(operand.buffer);
    }
    for (const name in outputs) {
      const dtype = outputs[name];
      const shape = launch.shapes[name];
      operands[name] ??= { dtype, shape };
      const operand = operands[name];
      operand.shape = shape;
      checkSize(op.id, name, operand, shape);
      if (!operand.buffer) {
        operand.buffer = acquireBuffer(context, getByteLength(dtype, shape), tensorUsage);
        (needsReadback(call, name) ? hostBuffers : outputBuffers).push(operand.buffer);
      }
      if (needsReadback(call, name)) {
        if (!(getState(operand.buffer).usage & copyUsage)) {
          throwError(op.id, `${name}.buffer needs COPY_SRC usage, unless output is "gpu"`);
        }
        // The result is awaited anyway, so reading errors costs little.
        requireValidation(context);
      }
    }
    // Only the default device's queue is wrapped, and a caller can destroy their own buffer without a submit.
    let canBatch = context === shared.context;
    for (const name in operands) {
      if (launch.steps.length) requireValidation(context, operands[name].buffer);
      canBatch &&= getState(operands[name].buffer).isOwned;
    }
    const groups = getBindGroups(context, launch, operands);
    // Without error scopes, every resource of the call is already validated.
    if (context.errorScope?.isOpen) canBatch = false;
    else if (call.replay) call.replay.call = { launch, outputs, canBatch };
    dispatchLaunch(getPass(context, canBatch), launch, groups);
    for (const name in outputs) {
      const operand = operands[name];
      if (needsReadback(call, name)) results[name] = startReadback(context, name, operand, readbacks);
      else
        results[name] =
          operand.tensor ??
          createTensor(/** @type {GPUBuffer} */ (operand.buffer), operand.dtype, operand.shape);
    }
    if (!canBatch) submitBatch(context);
  };
  try {
    const validation = withErrorScopes(op.id, context, callback)?.catch((error) => {
      // The resources that the call created may be invalid, and must not fail later calls.
      destroyOpCache(context, op);
      throw error;
    });
    if (validation) await finishReadbacks(op.id, context, readbacks, validation, pendingWrites);
    return results;
  } catch (error) {
    outputBuffers.forEach(releaseBuffer);
    throw error;
  } finally {
    hostBuffers.forEach(releaseBuffer);
  }
}
