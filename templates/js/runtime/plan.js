// Resolves a call with the op's compiled plan. It calls no WebGPU method.
/** @import { Attrs, Binding, Call, Definition, Expression, Field, Resolved, Shape, Target, Unchecked } from "./types.js" */
import { getOwn, throwError } from "./checks.js";

/** @param {Shape} shape */
export function numel(shape) {
  let size = 1;
  // An iterator is several times slower until the engine has optimized the function.
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

/**
 * An incompatible axis gets the length from `a`, and the plan's rules then reject `b`.
 * @param {Shape} a
 * @param {Shape} b
 */
const broadcastShape = (a, b) =>
  (a.length > b.length ? a : b).map((_, axis, { length }) => {
    const size = a.at(axis - length) ?? 1;
    return size === 1 ? (b.at(axis - length) ?? 1) : size;
  });

/** @type {Record<string, (...values: Unchecked[]) => unknown>} */
const functions = {
  broadcastable: (a, b) => String(broadcastShape(a, b)) === String(b),
  broadcastShape,
  ceilDiv: (a, b) => Math.ceil(a / b),
  fill: (value, length) => Array(length).fill(value),
  inner: (shape, axis) => numel(shape.slice(axis + 1)),
  max: Math.max,
  min: Math.min,
  numel,
  // Only the kernel.js of a stored bundle calls this.
  plus: (a, b) => (Array.isArray(a) ? a.concat(b) : a + b),
  prefix: (shape, length) => shape.slice(0, length),
  sameShape: (a, b) => String(a) === String(b),
};

/**
 * @param {Field[]} fields
 * @param {object} scope
 */
function packFields(fields, scope) {
  const buffer = new ArrayBuffer(Math.ceil(fields.length / 4) * 16);
  fields.forEach(({ type, value }, index) => {
    new ({ u32: Uint32Array, i32: Int32Array, f32: Float32Array })[type](buffer)[index] = value(scope);
  });
  return buffer;
}

/**
 * The shape of every tensor of a call, and the other initial variables of the plan's expressions.
 * @param {Definition} op
 * @param {Omit<Call, "operands">} call
 */
export function createScope(op, { dtype, shapes, attrs, outputs }) {
  /** @type {Record<string, Unchecked>} */
  const scope = {
    __proto__: functions,
    shapes: {},
    ranks: {},
    present: {},
    attrs,
    logicalDtypes: { T: dtype },
  };
  for (const name in { ...op.inputs, ...op.outputs }) {
    const shape = getOwn(shapes, name) ?? (getOwn(outputs, name) && op.outputs[name](scope));
    scope.present[name] = !!shape;
    if (!shape) continue;
    scope.shapes[name] = shape;
    scope.ranks[name] = shape.length;
  }
  return scope;
}

/**
 * The variants that `device` can run for `dtype` and `attrs`, in order of preference. Guards are not evaluated.
 * @param {Definition} op
 * @param {string} dtype
 * @param {Attrs} attrs A string attribute that is omitted may have any value.
 * @param {Target} device
 */
export const getVariants = (op, dtype, attrs, device) =>
  op.variants.filter(
    (variant) =>
      variant.dtype === dtype &&
      Object.entries(variant.choices).every(([name, value]) => (attrs[name] ?? value) === value) &&
      (variant.features ?? []).every((name) => device.features.has(name)),
  );

/**
 * @param {Record<string, Unchecked>} scope
 * @param {Record<string, Expression>} values
 */
function addToScope(scope, values) {
  for (const name in values) scope[name] = values[name](scope);
}

/**
 * The scope after the op's derived values. Throws the plan's message if the call's shapes are invalid.
 * @param {Definition} op
 * @param {Omit<Call, "operands">} call
 * @param {Pick<Target, "limits">} device
 */
export function deriveScope(op, call, device) {
  const scope = createScope(op, call);
  scope.device = device;
  addToScope(scope, op.derive);
  if (scope.problem) throw new Error(scope.problem);
  return scope;
}

/**
 * The output shapes, and the dispatches of the first variant that matches the call and the device.
 * @param {Definition} op
 * @param {Omit<Call, "operands">} call
 * @param {Target} device
 * @returns {Resolved}
 */
export function resolveCall(op, call, device) {
  const scope = deriveScope(op, call, device);
  const variant =
    getVariants(op, call.dtype, call.attrs, device).find((variant) =>
      (variant.when ?? []).every((expression) => expression(scope)),
    ) ?? throwError(op.id, "no variant matches the call on this device");
  addToScope(scope, variant.derive);
  /** @type {(binding: string | Field[]) => Binding} */
  const getBinding = (binding) => {
    if (typeof binding !== "string") return packFields(binding, scope);
    const name = getOwn(scope.shapes, binding) ? binding : (getOwn(op.standIns, binding) ?? binding);
    const shape = getOwn(variant.scratch, name)?.(scope);
    return shape ? [name, 4 * numel(shape)] : name;
  };
  const dispatches = variant.passes.flatMap((pass) => {
    const grid = pass.dispatch.map((expression) => expression(scope));
    return numel(grid) ? { pass, bindings: pass.bindings.map(getBinding), grid } : [];
  });
  return { shapes: scope.shapes, dispatches };
}
