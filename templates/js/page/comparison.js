// Compares a run with its pinned values or with other runs, and finds which side of a mismatch is wrong.
/** @import { DType, Finding, Op, Run } from "./types.js" */
import { SENTINEL } from "./execution.js";
import { getRoundedValues, median } from "./values.js";

/**
 * Values under `absoluteTolerance` are subnormal or may flush to zero. `epsilon` is one ulp of a 16-bit dtype;
 * in the others it allows for two shaders that sum in different orders or fuse different operations.
 * @type {Record<DType, { epsilon: number, absoluteTolerance: number, maxValue: number }>}
 */
const PRECISION = {
  float16: { epsilon: 2 ** -10, absoluteTolerance: 2 ** -24, maxValue: 65504 },
  bfloat16: { epsilon: 2 ** -7, absoluteTolerance: 2 ** -120, maxValue: 2 ** 128 - 2 ** 120 },
  float32: { epsilon: 2 ** -14, absoluteTolerance: 2 ** -120, maxValue: 2 ** 128 - 2 ** 104 },
  float64: { epsilon: 2 ** -40, absoluteTolerance: 2 ** -1000, maxValue: Number.MAX_VALUE },
};

/**
 * NaN and the infinities must match exactly.
 * @param {number} actual
 * @param {number} expected
 * @param {number} margin
 */
const isClose = (actual, expected, margin) =>
  Object.is(actual, expected) || (Number.isFinite(expected) && Math.abs(actual - expected) <= margin);

/**
 * @param {number} value
 * @param {DType} dtype
 */
const formatValue = (value, dtype) => Number(value.toPrecision(dtype === "float64" ? 17 : 9));

/**
 * Describes the first value that is outside its tolerance.
 * @param {Run} run Of a pinned case.
 */
export function findPinnedMismatch({ testCase, outputs }) {
  for (const [name, port] of Object.entries(testCase.outputs)) {
    for (const [index, expected] of getRoundedValues(port).entries()) {
      const actual = outputs[name][index];
      const margin = (port.tolerance ?? 0) + (port.relTolerance ?? 0) * Math.abs(expected);
      if (isClose(actual, expected, margin)) continue;
      const range = margin && Number.isFinite(expected) ? ` ± ${margin.toPrecision(2)}` : "";
      const expectedText = `${formatValue(expected, port.dtype)}${range}`;
      const actualText = actual === SENTINEL ? "never written" : formatValue(actual, port.dtype);
      return `${testCase.name}: ${name}[${index}]: expected ${expectedText}, actual ${actualText}`;
    }
  }
}

/**
 * The first element in which two runs of a group differ by more than the less precise dtype explains.
 * @param {Op} op
 * @param {Run[]} pair
 */
function findDifference(op, [first, second]) {
  const [a, b] = [PRECISION[first.dtype], PRECISION[second.dtype]];
  const epsilon = (op.hasIntermediateRounding ? 4 : 1) * Math.max(a.epsilon, b.epsilon);
  const maxValue = Math.min(a.maxValue, b.maxValue);
  // One dtype overflows where the other does not.
  const saturate = (/** @type {number} */ value) => Math.min(Math.max(value, -maxValue), maxValue);
  for (const name in first.outputs) {
    // A stacked layout repeats the outputs.
    const length = Math.min(first.outputs[name].length, second.outputs[name].length);
    const [left, right] = [first, second].map((run) => run.outputs[name].slice(0, length).map(saturate));
    // Where terms cancel, the error follows the terms' size, which the median result estimates.
    const medianMagnitude = median(left.map(Math.abs).filter((size) => size < maxValue)) ?? 0;
    const absoluteMargin = epsilon * medianMagnitude + Math.max(a.absoluteTolerance, b.absoluteTolerance);
    const index = left.findIndex(
      (value, i) => !isClose(right[i], value, absoluteMargin + epsilon * Math.abs(value)),
    );
    if (index >= 0) return { name, index };
  }
}

/**
 * Two runs that give only NaN and infinities, or that write nothing, would agree whatever they compute.
 * @param {Run} run
 */
const hasFiniteResult = ({ outputs }) =>
  Object.values(outputs).some((values) =>
    values.some((value) => Number.isFinite(value) && value !== SENTINEL),
  );

/**
 * Compares each run of a group with those that took other shaders. A run has one vote for each shader that
 * agrees with it, and one if its shaders passed pinned cases. Of two that differ, the one with fewer votes is wrong.
 * @param {Op} op
 * @param {Run[]} runs
 * @param {Set<string>} pinnedShaders
 */
export function compareGroup(op, runs, pinnedShaders) {
  const pairs = runs
    .flatMap((first, index) => runs.slice(index + 1).map((second) => [first, second]))
    .filter(([first, second]) => String(first.shaders) !== String(second.shaders))
    .map((pair) => ({ pair, difference: findDifference(op, pair) }));
  const matches = pairs.filter(({ difference }) => !difference).map(({ pair }) => pair);
  /** @param {Run} run */
  const countVotes = (run) => {
    const voters = matches.filter((pair) => pair.includes(run)).map((pair) => pair[1 - pair.indexOf(run)]);
    const isPinned = run.shaders.every((shader) => pinnedShaders.has(shader));
    return new Set(voters.map(({ shaders }) => String(shaders))).size + Number(isPinned);
  };
  /** @type {Finding[]} */
  const findings = [];
  for (const { pair, difference } of pairs) {
    if (!difference) continue;
    const { name, index } = difference;
    const getValue = (/** @type {Run} */ run) => formatValue(run.outputs[name][index], run.dtype);
    const getScore = (/** @type {Run} */ run) => (getValue(run) === SENTINEL ? -1 : countVotes(run));
    for (const [run, other] of [pair, pair.toReversed()]) {
      if (getScore(run) > getScore(other)) continue;
      const actual = getValue(run) === SENTINEL ? "never written" : getValue(run);
      const sentences = [
        `${run.testCase.name}: ${name}[${index}] is ${actual}, but ${getValue(other)} in ${other.shaders.join(" + ")}`,
      ];
      const isInconclusive = op.hasIntermediateRounding && run.dtype !== other.dtype && getScore(run) >= 0;
      if (isInconclusive) sentences.push("The formula's round_to_T may explain that.");
      else if (getScore(run) === getScore(other)) sentences.push("Either may be the wrong one.");
      findings.push({ run, status: isInconclusive ? "not checked" : "failed", detail: sentences.join(". ") });
    }
  }
  const confirmedShaders = matches
    .filter((pair) => pair.every(hasFiniteResult))
    .flatMap((pair) =>
      pair
        .flatMap((run) => run.shaders)
        .filter((shader) => !pair.every((run) => run.shaders.includes(shader))),
    );
  return { findings, confirmedShaders };
}
