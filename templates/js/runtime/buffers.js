// Tracks the state of every buffer, and pools those that the runtime allocates.
/** @import { BufferState, Context, Unchecked } from "./types.js" */
import { submitBatch } from "./batch.js";
import { requireValidation, stateKey } from "./context.js";

// GPUBufferUsage is not a global in Node.
export const copyUsage = 4;
export const storageUsage = 128;
// STORAGE | COPY_SRC | COPY_DST
export const tensorUsage = 140;

const maxPoolSize = 2 ** 29;
const maxPoolCount = 1024;

/**
 * @param {Unchecked} buffer
 * @returns {BufferState} Undefined, if `trackBuffer` was never called for `buffer`.
 */
export const getState = (buffer) => buffer?.[stateKey];

/**
 * The size of a tensor's binding: a positive multiple of 4.
 * @param {number} byteLength
 */
export const padSize = (byteLength) => Math.max(4, Math.ceil(byteLength / 4) * 4);

/**
 * @param {Context} context
 * @param {Unchecked} buffer
 * @param {boolean} isOwned
 */
export function trackBuffer(context, buffer, isOwned) {
  /** @type {BufferState} */
  const state = {
    context,
    buffer,
    size: buffer.size,
    usage: buffer.usage,
    isOwned,
    canPool: isOwned,
    isReleased: false,
    version: 0,
  };
  buffer[stateKey] = state;
  // WebGPU cannot report whether a buffer was destroyed without a round trip for every call.
  const { destroy } = buffer;
  buffer.destroy = () => {
    submitBatch(state.context);
    const index = context.pool.indexOf(state);
    if (index >= 0) takeBuffer(context, index);
    state.isReleased = true;
    destroy.call(buffer);
  };
  return state;
}

/**
 * @param {Context} context
 * @param {number} size
 * @param {number} usage
 */
export function createBuffer(context, size, usage) {
  requireValidation(context);
  const buffer = context.device.createBuffer({ size, usage });
  trackBuffer(context, buffer, true);
  requireValidation(context, buffer);
  return buffer;
}

/**
 * Remove the buffer at `index` from the pool.
 * @param {Context} context
 * @param {number} index
 */
function takeBuffer(context, index) {
  // `pop` is several times faster than `splice`.
  const state = context.pool[index];
  if (index < context.pool.length - 1) context.pool.splice(index, 1);
  else context.pool.pop();
  context.poolSize -= state.size;
  state.isReleased = false;
  state.version++;
  return state.buffer;
}

/**
 * A buffer of at least `byteLength` bytes, which may contain stale data.
 * @param {Context} context
 * @param {number} byteLength
 * @param {number} usage
 * @param {boolean} [fromPool] Whether to return false, and create nothing, if the pool has no such buffer.
 * @returns {GPUBuffer}
 */
export function acquireBuffer(context, byteLength, usage, fromPool) {
  // Each power of two has eight size classes, so similar tensors share buffers and little memory is wasted.
  const step = 1 << Math.max(8, 28 - Math.clz32(byteLength));
  const size = Math.min(Math.ceil((byteLength || 1) / step) * step, context.limits.maxBufferSize);
  for (let index = context.pool.length; index--; ) {
    const state = context.pool[index];
    if (state.size === size && state.usage === usage) return takeBuffer(context, index);
  }
  return /** @type {GPUBuffer} */ (!fromPool && createBuffer(context, size, usage));
}

/**
 * Submitted work is not affected by the buffer's next use, because the queue executes in order.
 * @param {GPUBuffer} buffer From `acquireBuffer`.
 */
export function releaseBuffer(buffer) {
  const state = getState(buffer);
  const { context, size } = state;
  if (state.isReleased) return;
  if (!state.canPool || !context.validated.has(buffer) || size > maxPoolSize) return buffer.destroy();
  state.isReleased = true;
  context.pool.push(state);
  context.poolSize += size;
  while (context.poolSize > maxPoolSize || context.pool.length > maxPoolCount) {
    context.pool[0].buffer.destroy();
  }
}
