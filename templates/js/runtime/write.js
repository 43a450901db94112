// Copies a host array to the device.
/** @import { Context, Unchecked } from "./types.js" */
import { submitBatch } from "./batch.js";
import { acquireBuffer, tensorUsage } from "./buffers.js";
import { formatValue } from "./checks.js";
import { requireValidation, withMapErrors } from "./context.js";
import { getBytes } from "./tensors.js";

// A browser copies a tensor once in the page and once in its GPU process. With parts, the two copies overlap.
export const partSize = 2 ** 22;
// Unmapping copies the entire staging buffer, however little of it was written.
const minStagingSize = 2 ** 20;
const maxStagingCount = 64;
// Node's webgpu package can crash the process on shared memory, and on a map that outlives its call. A bundler's
// polyfill of `process` has no pid.
const isNode = /** @type {Unchecked} */ (globalThis).process?.pid;

/**
 * A mapped buffer for one part, or undefined if `maxStagingCount` buffers are in use.
 * @param {string} label
 * @param {Context} context
 */
function getStagingBuffer(label, context) {
  let staging = context.stagingBuffers.find((buffer) => buffer.mapState === "mapped");
  if (!staging && context.stagingBuffers.length < maxStagingCount) {
    requireValidation(context);
    staging = withMapErrors(label, () =>
      context.device.createBuffer({
        size: partSize,
        usage: /* MAP_WRITE | COPY_SRC */ 6,
        mappedAtCreation: true,
      }),
    );
    context.stagingBuffers.push(staging);
  }
  return staging;
}

/**
 * A buffer from the pool that contains `data`.
 * @param {string} label
 * @param {Context} context
 * @param {ArrayBufferView} data
 * @param {boolean} [useStaging] Set if more such uploads are likely. A staging buffer is faster than `writeBuffer`
 *   only from its second use.
 */
export function uploadBuffer(label, context, data, useStaging) {
  const { queue } = context.device;
  const bytes = getBytes(data);
  const buffer = acquireBuffer(context, bytes.length, tensorUsage);
  /** @type {Unchecked} */
  const source = bytes.buffer;
  // A write is a multiple of 4 bytes. Padding only the last word saves a copy of the tensor.
  const size = bytes.length - (bytes.length % 4);
  for (let offset = 0; offset < size; offset += partSize) {
    const part = bytes.subarray(offset, Math.min(offset + partSize, size));
    const staging =
      useStaging && !isNode && part.length >= minStagingSize && getStagingBuffer(label, context);
    if (staging) {
      new Uint8Array(withMapErrors(label, () => staging.getMappedRange())).set(part);
      staging.unmap();
      submitBatch(context, (encoder) => encoder.copyBufferToBuffer(staging, 0, buffer, offset, part.length));
      staging.mapAsync(/* WRITE */ 2).catch(String);
    } else {
      // The submit starts the transfer of the previous part.
      if (offset) queue.submit([]);
      // writeBuffer rejects memory whose length can change.
      queue.writeBuffer(
        buffer,
        offset,
        source.resizable || source.growable || (isNode && formatValue(source) === "SharedArrayBuffer")
          ? part.slice()
          : part,
      );
    }
  }
  if (size < bytes.length) queue.writeBuffer(buffer, size, Uint8Array.of(...bytes.subarray(size), 0, 0));
  return buffer;
}
