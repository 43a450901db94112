// Computes host tensors that exceed the binding limit, one chunk at a time.
/** @import { Call, Context, Definition, HostResult, Shapes, Unchecked } from "./types.js" */
import { emptyObject, getOwn, throwError } from "./checks.js";
import { createScope, deriveScope } from "./plan.js";
import { needsReadback, runCall } from "./run.js";
import { checkSize, createArray, getByteLength, getBytes } from "./tensors.js";

const maxChunkSize = 2 ** 26;

/**
 * The name and size of the first tensor of more than `limit` bytes, which may be a float32 statistic of 16-bit rows.
 * @param {Call} call
 * @param {Shapes} shapes
 * @param {number} limit
 */
function findLargeTensor({ dtype, outputs }, shapes, limit) {
  for (const name in shapes) {
    const byteLength = getByteLength(getOwn(outputs, name) ?? dtype, shapes[name]);
    if (byteLength > limit) return { name, byteLength };
  }
}

/**
 * Throws if a tensor exceeds the binding limit and the call cannot be split.
 * @param {Context} context
 * @param {Definition} op
 * @param {Call} call
 */
export function needsChunks(context, op, call) {
  const { outputs, operands } = call;
  const limit = context.limits.maxStorageBufferBindingSize;
  const tensor = findLargeTensor(call, createScope(op, call).shapes, limit);
  if (!tensor) return false;
  for (const name in { ...op.inputs, ...outputs }) {
    if (operands[name]?.buffer || (getOwn(outputs, name) && !needsReadback(call, name))) {
      throwError(
        op.id,
        `${tensor.name} takes ${tensor.byteLength} bytes, over the limit of ${limit} on this device; only inputs and results on the host can be split`,
      );
    }
  }
  return true;
}

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Call} call
 * @param {Promise<unknown>} [pendingWrites] See `enqueueWrites`.
 */
export async function runChunks(context, op, call, pendingWrites) {
  const { outputs, operands } = call;
  const limit = Math.min(context.limits.maxStorageBufferBindingSize, maxChunkSize);
  const scope = deriveScope(op, call, {
    ...context,
    limits: { ...context.limits, maxStorageBufferBindingSize: Infinity },
  });
  const { shapes } = scope;
  /** @type {Record<string, HostResult>} */
  const results = {};
  for (const name in outputs) {
    const dtype = outputs[name];
    const shape = [...shapes[name]];
    const data = operands[name]?.data ?? createArray(dtype, shape);
    operands[name] = results[name] = { data, shape, dtype };
    checkSize(op.id, name, operands[name], shape);
  }
  /**
   * Halves the outermost axis until the tensors fit. They are aligned at their last axis, as in broadcasting.
   * @param {Call} call
   * @returns {Call[]}
   */
  const splitCall = (call) => {
    // Every output has all the axes that may be split.
    const outputShape = call.shapes[Object.keys(outputs)[0]];
    const index = outputShape.findIndex((length) => length > 1);
    // `splitRank` counts the leading axes that may be split; without it, all may. Format-1 bundles name it `rowAxis`.
    // If a chunk that cannot be split is too large, the plan reports the error.
    if (
      !findLargeTensor(call, call.shapes, limit) ||
      index < 0 ||
      index >= (scope.splitRank ?? scope.rowAxis)
    ) {
      return [call];
    }
    return [0, 1].flatMap((part) => {
      /** @type {Call} */
      const chunk = { ...call, shapes: {}, operands: Object.create(emptyObject) };
      for (const name in shapes) {
        const { dtype } = operands[name];
        const shape = [...call.shapes[name]];
        /** @type {Unchecked} */
        let data = getBytes(/** @type {Unchecked} */ (call.operands[name].data));
        const axis = shape.length - outputShape.length + index;
        if (shape[axis] > 1) {
          shape[axis] = Math.floor((shape[axis] + part) / 2);
          data = part
            ? data.subarray(-getByteLength(dtype, shape))
            : data.subarray(0, getByteLength(dtype, shape));
        }
        chunk.shapes[name] = shape;
        chunk.operands[name] = { dtype, shape, data };
      }
      return splitCall(chunk);
    });
  };
  for (const chunk of splitCall({ ...call, shapes })) await runCall(context, op, chunk, pendingWrites);
  return results;
}
