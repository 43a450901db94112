// Formats results, for the page and for the plain-text report.
/** @import { Benchmark, Result, Throughput, Status, Timing, Outcome } from "./types.js" */

/**
 * @param {number} count
 * @param {string} noun
 */
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/**
 * One short line. A compiler's error quotes the entire shader.
 * @param {unknown} error
 */
export const formatError = (error) =>
  String(error instanceof Error ? error.message : error)
    .replace(/\s+/g, " ")
    .replace(/^(.{300}).+/, "$1…");

/**
 * From the most severe to the least.
 * @type {Status[]}
 */
export const STATUSES = ["failed", "not loaded", "partly checked", "not checked", "not run", "passed"];

/**
 * An op passes only if all its dtypes do.
 * @param {Result} result
 * @returns {Status}
 */
export function getStatus({ outcomes }) {
  if (!outcomes) return "not run";
  /** @param {Status} status */
  const hasStatus = (status) => outcomes.some((outcome) => outcome.status === status);
  if (hasStatus("failed")) return "failed";
  if (hasStatus("not loaded")) return "not loaded";
  if (!hasStatus("passed") && !hasStatus("partly checked")) return "not checked";
  return outcomes.every(({ status }) => status === "passed") ? "passed" : "partly checked";
}

/** @param {Result[]} results */
export function formatSummary(results) {
  const counts = [...new Set(["passed", ...STATUSES])].flatMap((status) => {
    const count = results.filter((result) => getStatus(result) === status).length;
    return count || status === "passed" || status === "failed" ? `${count} ${status}` : [];
  });
  return `${formatCount(results.length, "op")}: ${counts.join(", ")}`;
}

/**
 * One line for each distinct outcome, with the dtypes that have it.
 * @param {Outcome[]} outcomes
 */
export function formatOutcomes(outcomes) {
  /** @type {Map<string, string[]>} */
  const dtypes = new Map();
  for (const { dtype, status, detail } of outcomes) {
    const text = `${status}: ${detail}`;
    dtypes.set(text, [...(dtypes.get(text) ?? []), dtype]);
  }
  return [...dtypes].map(([text, names]) => `${names.join(", ")} ${text}`);
}

/** @param {number} gbPerSecond */
const roundRate = (gbPerSecond) => Number(gbPerSecond.toPrecision(3));

/** @param {Throughput} throughput */
const formatThroughput = ({ name, kernel, copy }) =>
  `${roundRate(kernel)} GB/s, ${Math.round((100 * kernel) / copy)}% of a copy's ${roundRate(copy)} (${name})`;

/** @param {Benchmark} benchmark */
const formatSettings = ({ number, dtype, size }) => `Benchmark ${number}, ${dtype}, ${size}`;

/** @param {Timing} timing */
export const formatTiming = ({ benchmark, throughput }) =>
  `${formatSettings(benchmark)}: ${typeof throughput === "string" ? throughput : formatThroughput(throughput)}`;

/**
 * @param {Benchmark} benchmark
 * @param {Result[]} results
 */
export function formatBenchmark(benchmark, results) {
  const timings = results
    .flatMap((result) => result.timings)
    .filter((timing) => timing.benchmark === benchmark);
  const timedCount = timings.filter(({ throughput }) => typeof throughput === "object").length;
  const opCount = results.filter(({ op }) => op.dtypes.includes(benchmark.dtype)).length;
  const outcome = `${benchmark.signal.aborted ? "stopped, " : ""}${timedCount} of ${formatCount(opCount, "op")} timed`;
  return `${formatSettings(benchmark)}: ${outcome}`;
}

/**
 * @param {string[]} heading
 * @param {Result[]} results
 * @param {Benchmark[]} benchmarks
 */
export function formatReport(heading, results, benchmarks) {
  const lines = results.flatMap((result) => {
    const details = [...formatOutcomes(result.outcomes ?? []), ...result.timings.map(formatTiming)];
    return [`${result.op.id}: ${getStatus(result)}`, ...details.map((line) => `  ${line}`)];
  });
  const summaries = benchmarks.map((benchmark) => formatBenchmark(benchmark, results));
  return [...heading, formatSummary(results), ...summaries, "", ...lines, ""].join("\n");
}
