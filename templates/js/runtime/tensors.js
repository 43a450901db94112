// Validates a caller's tensors, and creates the runtime's.
/** @import { BufferState, Context, DType, GpuTensor, Operand, Shape, TensorData, Unchecked } from "./types.js" */
import { copyUsage, getState, padSize, releaseBuffer, storageUsage, trackBuffer } from "./buffers.js";
import { formatValue, throwError } from "./checks.js";
import { stateKey } from "./context.js";
import { checkTensorKeys } from "./keys.js";
import { enqueueOperation } from "./ordering.js";
import { numel } from "./plan.js";

/** Each dtype's array types, the preferred one first. An array without a dtype gets the first that matches. */
const dtypeTable = {
  float32: { size: 4, arrays: ["Float32Array"] },
  float16: { size: 2, arrays: ["Float16Array", "Uint16Array"] },
  bfloat16: { size: 2, arrays: ["Uint16Array"] },
  float64: { size: 8, arrays: ["Float64Array"] },
};
const dtypeNames = /** @type {DType[]} */ (Object.keys(dtypeTable));

/**
 * @param {DType} dtype
 * @param {Shape} shape
 */
export const getByteLength = (dtype, shape) => numel(shape) * dtypeTable[dtype].size;

/**
 * @param {Unchecked} tensor
 * @param {BufferState} state Of `tensor.buffer`.
 */
export const isDestroyed = (tensor, state) =>
  state.isReleased || (tensor[stateKey] ?? state.version) !== state.version;

/** @param {ArrayBufferView} data */
export const getBytes = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/**
 * @param {DType} dtype
 * @param {Shape} shape
 * @returns {TensorData}
 */
export function createArray(dtype, shape) {
  const ArrayType = /** @type {Unchecked} */ (globalThis)[dtypeTable[dtype].arrays[0]] ?? Uint16Array;
  return new ArrayType(numel(shape));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Unchecked} shape
 * @returns {Shape} A copy, since the caller may mutate `shape`.
 */
export function checkShape(label, name, shape) {
  const result = Array.isArray(shape) ? [...shape] : [-1];
  if (!result.every((length) => Number.isSafeInteger(length) && length >= 0)) {
    throwError(label, `${name}.shape must be an array of integers >= 0, not ${formatValue(shape)}`);
  }
  return result;
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Unchecked} dtype
 * @param {DType[]} [dtypes]
 * @returns {DType}
 */
export function checkDtype(label, name, dtype, dtypes = dtypeNames) {
  if (!dtypes.includes(dtype)) throwError(label, `${name} has dtype ${dtype}; expected ${dtypes.join(", ")}`);
  return dtype;
}

/**
 * The dtype of a typed array, which must equal `dtypeName` if that is set. Data is never converted.
 * @param {string} label
 * @param {string} name
 * @param {Unchecked} data
 * @param {Unchecked} dtypeName
 */
export function checkData(label, name, data, dtypeName) {
  // The tag, unlike instanceof, also recognizes arrays from other realms.
  const type = ArrayBuffer.isView(data) ? formatValue(data) : "";
  const dtypes = dtypeName == null ? dtypeNames : [checkDtype(label, name, dtypeName)];
  const dtype = dtypes.find((dtype) => dtypeTable[dtype].arrays.includes(type));
  if (!dtype) {
    const expected = [...new Set(dtypes.flatMap((dtype) => dtypeTable[dtype].arrays))].join(" or ");
    const value = Array.isArray(data) ? "Array" : formatValue(data);
    throwError(label, `${name} needs a ${expected}${dtypeName ? ` for ${dtypeName}` : ""}, not ${value}`);
  }
  return dtype;
}

/**
 * An array must have exactly the byte length of `shape`, and a buffer at least that.
 * @param {string} label
 * @param {string} name
 * @param {Pick<Operand, "dtype" | "data" | "byteLength">} operand
 * @param {Shape} shape
 */
export function checkSize(label, name, { dtype, data, byteLength = Infinity }, shape) {
  let size = getByteLength(dtype, shape);
  if (data) byteLength = data.byteLength;
  else size &&= padSize(size);
  if (data ? size !== byteLength : size > byteLength) {
    const message = data && !byteLength ? "; its ArrayBuffer is empty, detached or resized" : "";
    throwError(
      label,
      `${name} has ${byteLength} bytes, but shape ${formatValue(shape)} of ${dtype} takes ${size}${message}`,
    );
  }
}

/**
 * @param {string} label
 * @param {Context} context
 * @param {string} name
 * @param {Unchecked} tensor
 * @param {"STORAGE" | "COPY_SRC"} usage
 * @returns {Operand}
 */
export function checkBufferTensor(label, context, name, tensor, usage) {
  const { buffer, byteOffset = 0 } = tensor;
  if (!buffer?.mapAsync) throwError(label, `${name} must be { data, shape } or { buffer, shape, dtype }`);
  const state = getState(buffer) ?? trackBuffer(context, buffer, false);
  if (isDestroyed(tensor, state)) throwError(label, `${name} was destroyed`);
  if (state.context !== context) {
    if (state.isOwned || state.context.validated.has(buffer))
      throwError(label, `${name} is on another device`);
    state.context = context;
  }
  const isStorage = usage === "STORAGE";
  if (!(state.usage & (isStorage ? storageUsage : copyUsage)))
    throwError(label, `${name}.buffer needs ${usage} usage`);
  if (tensor.offset) throwError(label, `${name} has an offset; expected byteOffset`);
  const alignment = isStorage ? context.limits.minStorageBufferOffsetAlignment : 4;
  if (!Number.isSafeInteger(byteOffset) || byteOffset < 0 || byteOffset % alignment) {
    throwError(
      label,
      `${name}.byteOffset must be a multiple of ${alignment}, not ${formatValue(byteOffset)}`,
    );
  }
  const byteLength = Math.max(0, Math.min(state.size - byteOffset, padSize(tensor.byteLength ?? Infinity)));
  const shape = checkShape(label, name, tensor.shape);
  const operand = {
    dtype: checkDtype(label, name, tensor.dtype),
    shape,
    buffer,
    byteOffset,
    byteLength,
    tensor,
  };
  checkTensorKeys(label, name, tensor, operand);
  checkSize(label, name, operand, shape);
  return operand;
}

/**
 * @param {GPUBuffer} buffer From `acquireBuffer`, which the tensor now owns.
 * @param {DType} dtype
 * @param {Shape} shape
 * @returns {GpuTensor}
 */
export function createTensor(buffer, dtype, shape) {
  const state = getState(buffer);
  const size = numel(shape);
  const tensor = {
    buffer,
    shape: [...shape],
    dtype,
    logicalDtype: dtype,
    storageDtype: dtype,
    byteOffset: 0,
    byteLength: size * dtypeTable[dtype].size,
    size,
    destroyed: false,
    destroy() {
      if (!tensor.destroyed) {
        // Immediately, so that copies of this object are rejected even while earlier calls still need the buffer.
        state.version++;
        if (state.pendingOperation) enqueueOperation(state.context, [state], () => releaseBuffer(buffer));
        else releaseBuffer(buffer);
      }
      tensor.destroyed = true;
    },
  };
  // A computed key in the literal would take V8's slow path.
  /** @type {Unchecked} */ (tensor)[stateKey] = state.version;
  return tensor;
}
