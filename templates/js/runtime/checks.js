// Validates a caller's names, arguments and attributes.
/** @import { Attrs, Definition, Unchecked } from "./types.js" */

/**
 * @param {string} label The id of the op, or the name of the function, that reports the error.
 * @param {string} message
 * @returns {never}
 */
export function throwError(label, message) {
  throw new Error(`${label}: ${message}`);
}

/**
 * @param {Unchecked} value
 * @returns {string}
 */
export function formatValue(value) {
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "string") return `"${value}"`;
  return value && typeof value === "object" ? (value[Symbol.toStringTag] ?? "an object") : String(value);
}

/**
 * A port may be named "constructor", which every object inherits.
 * @param {Unchecked} object
 * @param {string} name
 */
export function getOwn(object, name) {
  return object && Object.hasOwn(object, name) ? object[name] : undefined;
}

/** A prototype with no properties. Engines store an object whose own prototype is null as a slow hash table. */
export const emptyObject = Object.create(null);

/**
 * A misspelled name must not silently select a default.
 * @param {string} label
 * @param {string} type What the keys of `values` name, such as "option".
 * @param {Unchecked} values
 * @param {object} expected Only its keys are used.
 */
export function checkNames(label, type, values, expected) {
  if (values == null) return;
  if (typeof values !== "object" || Symbol.iterator in values) {
    throwError(label, `expected an object of ${type}s by name, not ${formatValue(values)}`);
  }
  for (const name in values) {
    if (!Object.hasOwn(expected, name)) {
      throwError(label, `unknown ${type} "${name}"; known: ${Object.keys(expected).join(", ") || "none"}`);
    }
  }
}

/**
 * Arguments are hints that no shader reads, so they are only validated.
 * @param {Definition} op
 * @param {Unchecked} inputs Arguments may also be passed among these.
 * @param {Unchecked} args
 */
export function checkArgs(op, inputs, args) {
  checkNames(op.id, "argument", args, op.args ?? emptyObject);
  for (const name in op.args) {
    for (const value of [getOwn(inputs, name), getOwn(args, name)]) {
      if (typeof (value ?? 0) !== "number") {
        throwError(op.id, `argument ${name}: expected a number, not ${formatValue(value)}`);
      }
    }
  }
}

/**
 * The value of every attribute, including defaults.
 * @param {Definition} op
 * @param {Unchecked} attrs
 * @param {boolean} [isPartial] Whether a required attribute may be omitted.
 * @returns {Attrs}
 */
export function checkAttrs(op, attrs, isPartial) {
  checkNames(op.id, "attribute", attrs, op.attributes);
  /** @type {Attrs} */
  const result = {};
  for (const name in op.attributes) {
    /** @type {Unchecked} */
    const { default: defaultValue, values, type } = op.attributes[name];
    const value = getOwn(attrs, name) ?? defaultValue;
    if (value === undefined) {
      if (isPartial) continue;
      throwError(op.id, `attribute ${name} is required`);
    }
    const expected = values
      ? !values.includes(value) && `one of ${values.map(formatValue).join(", ")}`
      : type === "int"
        ? !(typeof value === "number" && value === (value | 0)) && "a 32-bit integer"
        : !(
            typeof value === "number" &&
            (Number.isFinite(Math.fround(value)) || Math.fround(value) === Math.fround(defaultValue))
          ) && "a finite float32 number";
    if (expected) throwError(op.id, `attribute ${name}: expected ${expected}, not ${formatValue(value)}`);
    // Cache keys do not distinguish -0 from 0, so the shader must not either.
    result[name] = value === 0 ? 0 : value;
  }
  return result;
}
