// Moves tensors between the host and the device.
/** @import { Context, HostResult, Operand, Readback, Unchecked } from "./types.js" */
import { submitBatch } from "./batch.js";
import { acquireBuffer, getState, padSize, releaseBuffer } from "./buffers.js";
import { checkNames, throwError } from "./checks.js";
import {
  checkDevice,
  getContext,
  requireValidation,
  shared,
  throwMapError,
  trackOperation,
  withErrorScopes,
  withMapErrors,
} from "./context.js";
import { checkTensorKeys } from "./keys.js";
import { enqueueOperation, enqueueWrites } from "./ordering.js";
import { pollDevice } from "./polling.js";
import {
  checkBufferTensor,
  checkData,
  checkDtype,
  checkShape,
  checkSize,
  createArray,
  createTensor,
  getByteLength,
  getBytes,
} from "./tensors.js";
import { partSize, uploadBuffer } from "./write.js";

/**
 * Start to read `operand`, after error scopes have been opened. `finishReadbacks` must follow.
 * @param {Context} context
 * @param {string} name
 * @param {Operand} operand
 * @param {Readback[]} readbacks The new readback is appended.
 */
export function startReadback(context, name, operand, readbacks) {
  const { dtype, shape, data, byteOffset = 0 } = operand;
  const buffer = /** @type {GPUBuffer} */ (operand.buffer);
  const result = /** @type {HostResult} */ ({ data, shape: [...shape], dtype });
  const parts = [];
  for (let offset = 0; offset < getByteLength(dtype, shape); offset += partSize) {
    const byteLength = Math.min(getByteLength(dtype, shape) - offset, partSize);
    const size = padSize(byteLength);
    requireValidation(context, buffer);
    const staging = acquireBuffer(context, size, /* MAP_READ | COPY_DST */ 9);
    submitBatch(context, (encoder) =>
      encoder.copyBufferToBuffer(buffer, byteOffset + offset, staging, 0, size),
    );
    parts.push({
      staging,
      offset,
      byteLength,
      mapError: staging.mapAsync(/* READ */ 1, 0, size).catch(String),
    });
  }
  readbacks.push({ name, result, parts });
  return result;
}

/**
 * Wait for `readbacks`. A caller's array is written only if `validation` succeeds.
 * @param {string} label
 * @param {Context} context
 * @param {Readback[]} readbacks
 * @param {Promise<void> | undefined} validation
 * @param {Promise<unknown>} [pendingWrites] See `enqueueWrites`.
 */
export function finishReadbacks(label, context, readbacks, validation, pendingWrites) {
  const pendingOperation = Promise.allSettled([validation, pendingWrites]);
  const callback = async () => {
    try {
      // A new array's pages are committed on the first write. That is slow, so it overlaps with the GPU's work.
      for (const { result } of readbacks) result.data ??= createArray(result.dtype, result.shape).fill(0);
      await pendingOperation;
      await validation;
      for (const { name, result, parts } of readbacks) {
        for (const { staging, offset, byteLength, mapError } of parts) {
          pollDevice(context.device, staging);
          const error = await mapError;
          if (error) throwMapError(label, error);
          checkDevice(label, context);
          // A wasm heap that grew during the wait has detached the caller's array.
          checkSize(label, name, result, result.shape);
          const data = withMapErrors(label, () => staging.getMappedRange(0, padSize(byteLength)));
          getBytes(result.data).set(new Uint8Array(data, 0, byteLength), offset);
        }
      }
    } finally {
      await pendingOperation;
      for (const { staging, mapError } of readbacks.flatMap(({ parts }) => parts)) {
        if (!(await mapError)) staging.unmap();
        releaseBuffer(staging);
      }
    }
  };
  return trackOperation(context, callback());
}

/**
 * @param {Unchecked} tensor
 * @param {Parameters<typeof import("../api.js").upload>[1]} options
 */
export function upload(tensor, options) {
  const label = "upload";
  const name = "the tensor";
  checkNames(label, "option", options, { device: 0 });
  const context = options?.device ? getContext(label, options.device) : shared.context;
  if (!context) throwError(label, "no default device; pass { device }, or await getKernel first");
  checkDevice(label, context);
  let data = tensor?.data;
  // Raw bytes imply no dtype.
  const dtype = /^(Uint8Array|DataView|(Shared)?ArrayBuffer)$/.test(data?.[Symbol.toStringTag])
    ? checkDtype(label, name, tensor.dtype)
    : checkData(label, name, data, tensor?.dtype);
  if (!data.buffer) data = new Uint8Array(data);
  const shape = checkShape(label, name, tensor.shape);
  const operand = { dtype, shape, data };
  checkTensorKeys(label, name, tensor, operand);
  checkSize(label, name, operand, shape);
  const limit = context.limits.maxBufferSize;
  if (data.byteLength > limit) {
    throwError(label, `${name} takes ${data.byteLength} bytes, over the limit of ${limit} (maxBufferSize)`);
  }
  return createTensor(uploadBuffer(label, context, data), dtype, shape);
}

/**
 * @param {Unchecked} tensor
 * @param {Parameters<typeof import("../api.js").download>[1]} options
 */
export async function download(tensor, options) {
  const label = "download";
  checkNames(label, "option", options, { into: 0, device: 0 });
  if (!tensor?.buffer) throwError(label, "expected a GPU tensor: { buffer, shape, dtype }");
  const context = options?.device
    ? getContext(label, options.device)
    : (getState(tensor.buffer)?.context ?? shared.context);
  if (!context) throwError(label, "no default device; pass { device }");
  const operand = checkBufferTensor(label, context, "the tensor", tensor, "COPY_SRC");
  const data = options?.into;
  if (data) {
    checkData(label, "into", data, operand.dtype);
    operand.data = data;
    checkSize(label, "into", operand, operand.shape);
  }
  /** @param {Promise<unknown>} [pendingWrites] */
  const callback = (pendingWrites) =>
    enqueueOperation(context, [operand], async () => {
      /** @type {Readback[]} */
      const readbacks = [];
      const validation = withErrorScopes(label, context, () => {
        requireValidation(context);
        startReadback(context, "into", operand, readbacks);
      });
      await finishReadbacks(label, context, readbacks, validation, pendingWrites);
      return readbacks[0].result;
    });
  return data ? enqueueWrites(callback) : callback();
}
