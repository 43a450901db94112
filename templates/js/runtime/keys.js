// Rejects the keys with which other libraries describe a different layout or element type.
/** @import { Operand, Unchecked } from "./types.js" */
import { formatValue, throwError } from "./checks.js";
import { numel } from "./plan.js";

// It matches several spellings of each key. Any other key, such as `name` or `dims`, is ignored.
export const layoutKeys =
  /(offset|strides?|type|order|major|perm|pitch|perrow)$|layout|^format|contiguous|transpos|permut|endian|packed|quant|scale|zero.?p/i;
// The supported keys of a GPU tensor. A lookup is faster than `layoutKeys`.
export const tensorKeys = new Set([
  "buffer",
  "shape",
  "byteOffset",
  "byteLength",
  "size",
  "destroyed",
  "destroy",
]);

/**
 * @param {string} label
 * @param {string} name
 * @param {Unchecked} tensor
 * @param {Operand} operand What the tensor's supported keys describe.
 */
export function checkTensorKeys(label, name, tensor, { dtype, shape, buffer }) {
  if (tensor.buffer && tensor.data)
    throwError(label, `${name} must be { data, shape } or { buffer, shape, dtype }`);
  /** @param {string} key */
  const checkKey = (key) => {
    if ((buffer && tensorKeys.has(key)) || !layoutKeys.test(key)) return;
    const value = tensor[key];
    if (value == null || value === dtype || typeof value === "function") return;
    if (/offset/i.test(key) && value === 0) return;
    // The stride of an axis of length 1 is never used.
    if (
      /stride/i.test(key) &&
      String(value) ===
        String(shape.map((length, axis) => (length === 1 ? value[axis] : numel(shape.slice(axis + 1)))))
    )
      return;
    throwError(label, `${name}.${key} cannot be ${formatValue(value)}; expected dense row-major ${dtype}`);
  };
  for (const key in tensor) if (tensor[key] !== dtype) checkKey(key);
  // The getters of a class are not enumerable.
  if (tensor.constructor === Object) return;
  for (let type = Object.getPrototypeOf(tensor); type; type = Object.getPrototypeOf(type)) {
    Object.getOwnPropertyNames(type).forEach(checkKey);
  }
}
