// Builds the cases that the page runs: pinned ones, and groups whose results are compared with each other.
/** @import { Case, DType, Op, Port } from "./types.js" */
import { countElements, FRACTION_BITS, getDtype, getRoundedValues, getValues, mapPorts } from "./values.js";

const STACKED_COUNT = 4096;
// Of an op that broadcasts.
const MAX_RANK = 8;
// A multiple of this many elements is an integer number of vectors in every dtype.
const MAX_LANES = 8;

/**
 * The case repeated along a new first axis, if it is too small to reach the shaders that large tensors take.
 * @param {Op} op
 * @param {Case} testCase
 * @returns {Case[]}
 */
function stackCase({ stackedInputs }, testCase) {
  const [{ shape }] = Object.values(testCase.outputs);
  const count = countElements(shape);
  if (!stackedInputs.length || !count || count > STACKED_COUNT || shape.length >= MAX_RANK) return [];
  const repeatCount = MAX_LANES * Math.ceil(STACKED_COUNT / MAX_LANES / count);
  /** @param {Port} port */
  const stackPort = (port) => ({
    ...port,
    shape: [repeatCount, ...shape.slice(port.shape.length).fill(1), ...port.shape],
    data: port.data && { values: Array(repeatCount).fill(getValues(port)).flat() },
  });
  const inputs = mapPorts(testCase.inputs, (port, name) =>
    stackedInputs.includes(name) ? stackPort(port) : port,
  );
  const name = `${testCase.name}, ${repeatCount} times over`;
  return [{ ...testCase, name, inputs, outputs: mapPorts(testCase.outputs, stackPort) }];
}

/**
 * @param {Port} port
 * @param {number[]} shape
 * @returns {Port}
 */
function broadcastPort(port, shape) {
  const values = getValues(port);
  const broadcastValues = Array.from({ length: countElements(shape) }, (_, index) => {
    let [offset, stride, outerIndex] = [0, 1, index];
    for (let axis = -1; axis >= -port.shape.length; axis--) {
      const [length, fullLength] = [port.shape.at(axis) ?? 1, shape.at(axis) ?? 1];
      if (length > 1) offset += stride * (outerIndex % fullLength);
      stride *= length;
      outerIndex = Math.floor(outerIndex / fullLength);
    }
    return values[offset];
  });
  return { ...port, shape, data: { values: broadcastValues } };
}

/**
 * The case in layouts that may take other shaders. Their outputs start with the values of the original's.
 * @param {Op} op
 * @param {Case} testCase
 * @returns {Case[]}
 */
function listOtherLayouts(op, testCase) {
  const { fullShape, inputs } = testCase;
  if (!fullShape) return [];
  const names = op.broadcastInputs.filter(
    (name) => countElements(inputs[name].shape) < countElements(fullShape),
  );
  const expanded = mapPorts(inputs, (port, name) =>
    names.includes(name) ? broadcastPort(port, fullShape) : port,
  );
  return [
    ...(names.length ? [{ ...testCase, inputs: expanded }] : []),
    ...(countElements(fullShape) % MAX_LANES ? stackCase(op, testCase) : []),
  ];
}

/**
 * The same call in each of `dtypes` and in each layout, on inputs that all of them represent exactly.
 * @param {Op} op
 * @param {Case} source
 * @param {DType[]} dtypes
 * @returns {Case[]}
 */
function buildGroup(op, source, dtypes) {
  let { inputs } = source;
  for (const dtype of dtypes) {
    inputs = mapPorts(inputs, (port) => ({
      ...port,
      data: { values: getRoundedValues({ ...port, dtype }) },
    }));
  }
  const rounded = { ...source, inputs };
  return [rounded, ...listOtherLayouts(op, rounded)].flatMap((testCase) =>
    dtypes.map((dtype) => ({
      ...testCase,
      inputs: mapPorts(testCase.inputs, (port) => ({ ...port, dtype })),
      outputs: mapPorts(testCase.outputs, ({ shape }, name) => ({
        dtype: op.float32Outputs.includes(name) ? "float32" : dtype,
        shape,
      })),
    })),
  );
}

/**
 * @param {Op} op
 * @param {Case[]} examples Of test.json.
 * @param {Case[]} benchCases Of bench.json.
 */
export function buildCases(op, examples, benchCases) {
  const smokeCases = benchCases
    .filter((benchCase) => benchCase.preset === "smoke" && getDtype(benchCase) === op.dtypes[0])
    // The original name starts with that dtype.
    .map((benchCase) => ({ ...benchCase, name: benchCase.name.replace(/^[^_]+_/, "random ") }));
  // All dtypes but float64 compute in float32, so their results differ only by the last rounding.
  const dtypeSets = [false, true].map((isFloat64) =>
    op.dtypes.filter((dtype) => (dtype === "float64") === isFloat64),
  );
  const randomGroups = [...smokeCases, ...op.reachingCases].flatMap((source) =>
    dtypeSets.map((dtypes) => buildGroup(op, source, dtypes)),
  );
  const narrowDtypes = op.dtypes.filter((dtype) => dtype in FRACTION_BITS);
  const exampleGroups = examples
    .filter((example) => getDtype(example) === "float32")
    .flatMap((example) => narrowDtypes.map((dtype) => buildGroup(op, example, ["float32", dtype])));
  return {
    pinned: [...examples, ...examples.flatMap((example) => stackCase(op, example))],
    groups: [...exampleGroups, ...randomGroups],
  };
}
