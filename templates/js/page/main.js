// Runs the tests when the page opens, and handles its buttons.
/** @import { Benchmark, DType, Result, Site } from "./types.js" */
import { timeOp } from "./benchmark.js";
import { checkOp } from "./checks.js";
import { formatBenchmark, formatError, formatReport, formatSummary, getStatus, STATUSES } from "./report.js";
import { createRow } from "./rows.js";
import { describeAdapter, requestAdapter } from "./session.js";

/** @param {string} id */
const getElement = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Site} */
const site = JSON.parse(getElement("site").textContent);
/** @type {Result[]} */
const results = site.ops.map((op) => ({ op, timings: [] }));
/** @type {Benchmark[]} */
const benchmarks = [];
const heading = [`wgsl-codegen ${site.version}`, `Browser: ${navigator.userAgent}`];
/**
 * Stops the tests or the benchmark in progress.
 * @type {AbortController | undefined}
 */
let controller;

/**
 * @param {"testing" | "timing" | "stopping" | "done" | "unavailable"} state
 * @param {string} [progress]
 */
function renderPage(state, progress = "") {
  document.body.dataset.state = state;
  // Problems come first. Other rows keep their order, so that none moves when it passes.
  const getRank = (/** @type {Result} */ result) =>
    Math.min(STATUSES.indexOf(getStatus(result)), STATUSES.indexOf("not run"));
  getElement("ops").replaceChildren(...results.toSorted((a, b) => getRank(a) - getRank(b)).map(createRow));
  const rates = results
    .flatMap(({ timings }) => timings)
    .flatMap(({ throughput }) =>
      typeof throughput === "object" ? [throughput.kernel, throughput.copy] : [],
    );
  getElement("ops").style.setProperty("--fastest", String(Math.max(0, ...rates)));
  getElement("summary").textContent = formatSummary(results);
  getElement("progress").textContent = progress;
  getElement("report").value = formatReport(heading, results, benchmarks);
  getElement("copy").textContent = "Copy report";
  getElement("bench").textContent = controller ? "Stop" : "Run benchmark";
  getElement("bench").disabled = state === "stopping" || state === "unavailable";
  getElement("size").disabled = getElement("dtype").disabled = state === "timing" || state === "stopping";
}

/** @param {string} text Displayed at the top of the page, and in the report. An empty string hides the notice. */
function showNotice(text) {
  Object.assign(getElement("notice"), { textContent: text, hidden: !text });
  if (text) heading.push(text);
}

async function runTests() {
  try {
    const { name, isSoftware } = describeAdapter(await requestAdapter());
    getElement("adapter").textContent = name;
    heading.push(`Adapter: ${name}`);
    showNotice(isSoftware ? "This is a software adapter, so the results say nothing about a GPU." : "");
  } catch (error) {
    showNotice(formatError(error));
    return renderPage("unavailable");
  }
  controller = new AbortController();
  const { signal } = controller;
  const stopMessage = "The tests were stopped. Reload the page to run them again.";
  signal.addEventListener("abort", () => heading.push(stopMessage));
  for (const result of results) {
    renderPage("testing", `Testing ${result.op.id}…`);
    const outcomes = await checkOp(result.op, signal);
    if (signal.aborted) break;
    result.outcomes = outcomes;
  }
  controller = undefined;
  renderPage("done", signal.aborted ? stopMessage : "");
}

async function runBenchmark() {
  controller = new AbortController();
  const { signal } = controller;
  const dtype = /** @type {DType} */ (getElement("dtype").value);
  const size = getElement("size").querySelector(":checked")?.textContent ?? "";
  const benchmark = { number: benchmarks.length + 1, dtype, size, signal };
  benchmarks.push(benchmark);
  const options = { dtype, preset: getElement("size").value, copies: site.copies, signal };
  for (const result of results.filter(({ op }) => op.dtypes.includes(dtype))) {
    renderPage("timing", `Timing ${result.op.id}…`);
    const throughput = await timeOp(result.op, options).catch((error) => `not timed: ${formatError(error)}`);
    if (signal.aborted) break;
    result.timings.push({ benchmark, throughput });
  }
  controller = undefined;
  renderPage("done", formatBenchmark(benchmark, results));
}

function requestStop() {
  controller?.abort();
  // WebGPU can cancel neither a compilation nor submitted work.
  renderPage(
    "stopping",
    "Stopping, once the browser finishes the shader compilation or GPU work in progress…",
  );
}

async function copyReport() {
  try {
    await navigator.clipboard.writeText(getElement("report").value);
    getElement("copy").textContent = "Copied";
  } catch {
    // There is no clipboard without HTTPS or without permission.
    getElement("report").closest("details")?.setAttribute("open", "");
    getElement("report").select();
    getElement("copy").textContent = "Copy the selected text";
  }
}

getElement("bench").addEventListener("click", () => (controller ? requestStop() : runBenchmark()));
getElement("copy").addEventListener("click", copyReport);
runTests();
