// In a browser a submit costs many dispatches, so calls without a readback share one command buffer.
/** @import { Context, Unchecked } from "./types.js" */

const maxCallCount = 64;

/**
 * Submit the pending batch, followed by the commands that `record` adds.
 * @param {Context} context
 * @param {(encoder: GPUCommandEncoder) => void} [record]
 */
export function submitBatch(context, record) {
  const { batch, device } = context;
  if (!batch && !record) return;
  const encoder = batch?.encoder ?? device.createCommandEncoder();
  context.batch = undefined;
  batch?.pass.end();
  record?.(encoder);
  device.queue.submit([encoder.finish()]);
}

/**
 * Make every queue operation submit the pending batch first, so that batching is not observable. This is sound only
 * on a new device: a caller may already hold references to the methods of theirs.
 * @param {Context} context
 */
export function wrapQueue(context) {
  /** @type {Unchecked} */
  const { queue } = context.device;
  // Some releases of Node's webgpu package return a new object for every access.
  Object.defineProperty(context.device, "queue", { value: queue });
  for (const name of ["submit", "writeBuffer", "onSubmittedWorkDone"]) {
    const callback = queue[name].bind(queue);
    queue[name] = (/** @type {unknown[]} */ ...values) => {
      submitBatch(context);
      return callback(...values);
    };
  }
}

/**
 * The compute pass for one more call. Unless `canBatch`, it is a new pass, and the caller must submit it.
 * @param {Context} context
 * @param {boolean} [canBatch]
 */
export function getPass(context, canBatch) {
  if (context.batch && (!canBatch || context.batch.callCount === maxCallCount)) submitBatch(context);
  if (!context.batch) {
    const encoder = context.device.createCommandEncoder();
    context.batch = { encoder, pass: encoder.beginComputePass(), callCount: 0 };
    if (canBatch) setTimeout(submitBatch, 0, context);
  }
  context.batch.callCount++;
  return context.batch.pass;
}
