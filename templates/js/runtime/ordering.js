// Preserves call order for operations on a buffer while shaders load, and for writes to the caller's arrays.
/** @import { Context } from "./types.js" */
import { getState } from "./buffers.js";
import { shared, trackOperation } from "./context.js";

/** @param {{ buffer?: GPUBuffer }} tensor */
export const getPendingOperation = ({ buffer }) => getState(buffer)?.pendingOperation;

/**
 * The arrays of two calls may overlap, so the later call must write last, even if its result is ready first.
 * @template Result
 * @param {(pendingWrites?: Promise<unknown>) => Result} callback Must await `pendingWrites` before it writes.
 */
export function enqueueWrites(callback) {
  const result = callback(shared.pendingWrites);
  // The empty callback discards the results, which the chain would otherwise keep alive.
  shared.pendingWrites = Promise.allSettled([shared.pendingWrites, result]).then(() => {});
  return result;
}

/**
 * Run `callback` immediately, unless it needs `request` or shares a buffer with a pending operation.
 * @template Result
 * @param {Context} context
 * @param {{ buffer?: GPUBuffer }[]} tensors
 * @param {() => Result} callback
 * @param {Promise<void>} [request] The import of the shaders.
 */
export function enqueueOperation(context, tensors, callback, request) {
  if (!request && !tensors.some(getPendingOperation)) return callback();
  const states = tensors.flatMap(({ buffer }) => getState(buffer) ?? []);
  const operation = Promise.allSettled([request, ...states.map((state) => state.pendingOperation)]);
  for (const state of states) state.pendingOperation = operation;
  return trackOperation(
    context,
    operation.then(([result]) => {
      for (const state of states)
        if (state.pendingOperation === operation) state.pendingOperation = undefined;
      if (result.status === "rejected") throw result.reason;
      return callback();
    }),
  );
}
