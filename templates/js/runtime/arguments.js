// Validates the tensors of a call against the op. The plan validates their shapes against each other.
/** @import { Call, Context, Definition, Operand, Shapes, Unchecked } from "./types.js" */
import { checkArgs, checkAttrs, checkNames, emptyObject, formatValue, getOwn, throwError } from "./checks.js";
import { checkTensorKeys } from "./keys.js";
import { checkBufferTensor, checkData, checkDtype, checkShape, checkSize } from "./tensors.js";

/**
 * @param {string} label
 * @param {Context} context
 * @param {string} name
 * @param {Unchecked} tensor
 * @param {Call["dtype"]} [outputDtype] Set for an output, which may omit its data, shape and dtype.
 * @returns {Operand}
 */
function checkOperand(label, context, name, tensor, outputDtype) {
  const { data, buffer } = tensor;
  if (buffer || typeof tensor !== "object" || !(data || outputDtype)) {
    return checkBufferTensor(label, context, name, tensor, "STORAGE");
  }
  if (!data) checkNames(label, `${name} key`, tensor, { data: 0, buffer: 0, shape: 0, dtype: 0 });
  let dtype = tensor.dtype ?? outputDtype;
  if (data) dtype = checkData(label, name, data, dtype);
  const shape = outputDtype && !tensor.shape ? [] : checkShape(label, name, tensor.shape);
  const operand = { dtype, shape, data };
  checkTensorKeys(label, name, tensor, operand);
  if (!outputDtype) checkSize(label, name, operand, shape);
  return operand;
}

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Unchecked} inputs
 * @param {Unchecked} options
 * @returns {Call} It references the caller's arrays and buffers, but copies every shape, attribute and option.
 */
export function checkCall(context, op, inputs, options) {
  const output = options?.output;
  if (output !== undefined && output !== "cpu" && output !== "gpu") {
    throwError(op.id, `output must be "cpu" or "gpu", not ${formatValue(output)}`);
  }
  checkNames(op.id, "input", inputs, op.args ? { ...op.inputs, ...op.args } : op.inputs);
  checkNames(op.id, "output", options?.outputs, op.outputs);
  checkArgs(op, inputs, options?.args);
  /** @type {Record<string, Operand>} */
  const operands = Object.create(emptyObject);
  /** @type {Shapes} */
  const shapes = {};
  /** @type {Call["outputs"]} */
  const outputs = {};
  let firstName = "";
  /**
   * @param {string} name
   * @param {Unchecked} tensor
   * @param {Call["dtype"]} [outputDtype]
   */
  const addOperand = (name, tensor, outputDtype) => {
    const operand = checkOperand(op.id, context, name, tensor, outputDtype);
    if (outputDtype && operand.buffer) {
      for (const key in operands) {
        if (operands[key].buffer === operand.buffer) {
          throwError(op.id, `${name} shares a buffer with ${key}; expected another buffer`);
        }
      }
    }
    firstName ||= name;
    operands[name] = operand;
    if (tensor.shape) shapes[name] = operand.shape;
    const { dtype } = operands[firstName];
    if (getOwn(op.outputDtypes, name)) checkDtype(op.id, name, operand.dtype, [outputs[name]]);
    else if (operand.dtype !== dtype) {
      throwError(op.id, `${name} is ${operand.dtype} but ${firstName} is ${dtype}; expected one dtype`);
    }
  };
  for (const name in op.inputs) {
    const tensor = getOwn(inputs, name);
    if (tensor != null) addOperand(name, tensor);
    else if (!getOwn(op.standIns, name)) throwError(op.id, `input ${name} is missing`);
  }
  const dtype = checkDtype(op.id, firstName, operands[firstName].dtype, op.dtypes);
  let outputArray;
  for (const name in op.outputs) {
    const tensor = getOwn(options?.outputs, name);
    if (tensor != null || !getOwn(op.standIns, name)) outputs[name] = getOwn(op.outputDtypes, name) ?? dtype;
    if (tensor != null) addOperand(name, tensor, outputs[name]);
    outputArray ??= operands[name]?.data;
  }
  return { dtype, attrs: checkAttrs(op, options?.attrs), outputs, shapes, operands, output, outputArray };
}

/**
 * A call that cannot upload its inputs immediately needs copies, because the caller may overwrite them.
 * @param {Definition} op
 * @param {Call} call
 */
export function copyInputs(op, { operands }) {
  for (const name in op.inputs) {
    if (operands[name]?.data) operands[name].data = operands[name].data.slice();
  }
}
