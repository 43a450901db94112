// Runs an op's cases, and reports a status for every shader of each of its dtypes.
/** @import { Case, DType, Coverage, Finding, Op, Run, Outcome } from "./types.js" */
import { buildCases } from "./cases.js";
import { compareGroup, findPinnedMismatch } from "./comparison.js";
import { runCase } from "./execution.js";
import { LoadError, loadCases, loadModules } from "./files.js";
import { formatCount, formatError } from "./report.js";
import { withSession } from "./session.js";
import { FRACTION_BITS, getDtype } from "./values.js";

/**
 * @param {DType} dtype
 * @param {unknown} error
 * @returns {Outcome}
 */
const describeError = (dtype, error) => ({
  dtype,
  status: error instanceof LoadError ? "not loaded" : "failed",
  detail: formatError(error),
});

/**
 * @param {Op} op
 * @param {ReturnType<typeof buildCases>} cases
 * @param {Run[]} runs Of all dtypes.
 * @returns {Coverage}
 */
function collectResults(op, { pinned, groups }, runs) {
  const completedRuns = runs.filter((run) => !run.error);
  const selectRuns = (/** @type {Case[]} */ cases) =>
    completedRuns.filter((run) => cases.includes(run.testCase));
  const pinnedRuns = selectRuns(pinned);
  /** @type {(run: Run, detail?: string) => Finding[]} */
  const listFailure = (run, detail) => (detail ? [{ run, status: "failed", detail }] : []);
  const failures = [
    ...pinnedRuns.flatMap((run) => listFailure(run, findPinnedMismatch(run))),
    ...runs.flatMap((run) => listFailure(run, run.error)),
  ];
  const failedShaders = new Set(failures.flatMap(({ run }) => run.shaders));
  // A shader that has failed is no reference for the others.
  const isUsable = (/** @type {Run} */ run) => !run.shaders.some((shader) => failedShaders.has(shader));
  const pinnedShaders = new Set(pinnedRuns.filter(isUsable).flatMap((run) => run.shaders));
  const comparisons = groups.map((group) =>
    compareGroup(op, selectRuns(group).filter(isUsable), pinnedShaders),
  );
  return {
    findings: [...failures, ...comparisons.flatMap((comparison) => comparison.findings)],
    executedShaders: new Set(completedRuns.flatMap((run) => run.shaders)),
    pinnedShaders,
    confirmedShaders: new Set(comparisons.flatMap((comparison) => comparison.confirmedShaders)),
    pinnedDtypes: new Set(
      pinnedRuns.filter((run) => run.shaders.length && isUsable(run)).map((run) => run.dtype),
    ),
  };
}

/**
 * @param {Awaited<ReturnType<typeof runDtype>>} dtypeResult
 * @param {Coverage} coverage
 */
function listOutcomes(
  { dtype, shaders, missingFeatures },
  { executedShaders, pinnedShaders, pinnedDtypes, ...coverage },
) {
  const findings = coverage.findings.filter(({ run }) => run.dtype === dtype);
  /** @type {Outcome[]} */
  const outcomes = [];
  const reportedCalls = new Set();
  for (const { run, status, detail } of findings) {
    const files = run.shaders.join(" + ");
    if (!reportedCalls.has(status + files))
      outcomes.push({ dtype, status, detail: files ? `${files}: ${detail}` : detail });
    reportedCalls.add(status + files);
  }
  // Shaders that agree with each other may share an error, so an example must pin the formula.
  const hasReference = pinnedDtypes.has(dtype) || (dtype in FRACTION_BITS && pinnedDtypes.has("float32"));
  /** @param {string} shader */
  const classifyShader = (shader) => {
    if (findings.some(({ run }) => run.shaders.includes(shader))) return "reported";
    if (!executedShaders.has(shader)) return missingFeatures.has(shader) ? "unsupported" : "notRun";
    if (pinnedShaders.has(shader)) return "pinned";
    return hasReference && coverage.confirmedShaders.has(shader) ? "confirmed" : "unchecked";
  };
  const {
    notRun,
    unsupported = [],
    unchecked,
    pinned = [],
    confirmed = [],
  } = Object.groupBy(shaders, classifyShader);
  if (notRun) outcomes.push({ dtype, status: "not run", detail: notRun.join(", ") });
  for (const shader of unsupported) {
    const detail = `${shader}: the adapter lacks ${missingFeatures.get(shader)?.join(", ")}`;
    outcomes.push({ dtype, status: "not run", detail });
  }
  if (unchecked) {
    const cause = hasReference ? "nothing to compare with" : "no passing example as a reference";
    outcomes.push({
      dtype,
      status: "not checked",
      detail: `${unchecked.join(", ")}: only run, with ${cause}`,
    });
  }
  const checkedCount = pinned.length + confirmed.length;
  if (checkedCount && !outcomes.some(({ status }) => status === "failed")) {
    const methods = [
      pinned.length && `${pinned.length} against pinned cases`,
      confirmed.length && `${confirmed.length} against other shaders`,
    ];
    const detail = `${checkedCount} of ${formatCount(shaders.length, "shader")} (${methods.filter(Boolean).join(", ")})`;
    outcomes.push({ dtype, status: outcomes.length ? "partly checked" : "passed", detail });
  }
  return outcomes;
}

/** @param {Op} op */
async function loadOpCases(op) {
  const [examples, benchCases] = await Promise.all([loadCases(op, "test.json"), loadCases(op, "bench.json")]);
  const invalidExample = examples.find(
    (testCase) => !op.dtypes.includes(getDtype(testCase)) || !Object.keys(testCase.outputs).length,
  );
  if (invalidExample)
    throw new Error(`test.json: ${invalidExample.name} has no outputs, or a dtype that the op lacks`);
  return buildCases(op, examples, benchCases);
}

/**
 * Runs the cases of `dtype` on new devices, so that a device loss fails no other dtype. There is one device for each
 * set of features that a variant needs, since a device with a feature may never select the variants without it.
 * @param {Op} op
 * @param {DType} dtype
 * @param {Case[]} cases Of all dtypes.
 * @param {AbortSignal} signal
 */
async function runDtype(op, dtype, cases, signal) {
  signal.throwIfAborted();
  const { api, shaders, featureSets, missingFeatures } = await loadModules(op, dtype);
  /** @type {Run[]} */
  const runs = [];
  for (const features of featureSets) {
    await withSession(api, op, features, async (session) => {
      for (const testCase of cases.filter((testCase) => getDtype(testCase) === dtype)) {
        signal.throwIfAborted();
        runs.push(await runCase(session, testCase));
      }
    });
  }
  return { dtype, shaders, missingFeatures, runs };
}

/**
 * @param {Op} op
 * @param {AbortSignal} signal The outcomes are invalid if it is aborted.
 * @returns {Promise<Outcome[]>}
 */
export async function checkOp(op, signal) {
  try {
    const cases = await loadOpCases(op);
    const allCases = [...cases.pinned, ...cases.groups.flat()];
    const completed = [];
    const errors = [];
    for (const dtype of op.dtypes) {
      try {
        completed.push(await runDtype(op, dtype, allCases, signal));
      } catch (error) {
        errors.push(describeError(dtype, error));
      }
    }
    const coverage = collectResults(
      op,
      cases,
      completed.flatMap(({ runs }) => runs),
    );
    return [...errors, ...completed.flatMap((dtypeResult) => listOutcomes(dtypeResult, coverage))];
  } catch (error) {
    return op.dtypes.map((dtype) => describeError(dtype, error));
  }
}
