// Compares the calling thread's cost of a plain call on a caller's device with a hand-encoded dispatch and its submit.
//
//   node benchmarks/call_overhead.js [--dist dist] [--backend null] [--processes 9]
//
// It needs only Node, the `webgpu` package and a built ai.onnx.Gelu. `--backend null` is Dawn's backend that validates
// and executes nothing, so no driver cost dilutes the ratio. Waiting for the GPU or for a core is not timed.
/// <reference types="node" />
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";

// A variable keeps tsc from loading the package's types, which conflict with those of the DOM library.
const DAWN_PACKAGE = "webgpu";
/** @type {{ create(flags: string[]): GPU }} */
const { create } = await import(DAWN_PACKAGE);

const OP_ID = "ai.onnx.Gelu";
const ELEMENT_COUNT = 4096;
// Short enough that a full queue in the driver never blocks a submit.
const BATCH_CALL_COUNT = 50;
const COLD_CALL_COUNT = 1000;
const WARMUP_CALL_COUNT = 10_000;
const STEADY_CALL_COUNT = 5000;
const SCHEDULER_STATISTICS = "/proc/thread-self/schedstat";
const MODES = ["given output", "allocated output"];

const { values: options } = parseArgs({
  options: {
    dist: { type: "string", default: fileURLToPath(new URL("../dist", import.meta.url)) },
    backend: { type: "string" },
    processes: { type: "string", default: "9" },
    // Set only for the child processes.
    mode: { type: "string" },
  },
});

/** @param {number[]} values */
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
/** @param {number[]} values */
const mean = (values) => values.reduce((total, value) => total + value) / values.length;

/** The milliseconds for which this thread was runnable but had no core. Only Linux reports them. */
const getPreemptedTime = () =>
  existsSync(SCHEDULER_STATISTICS) ? Number(readFileSync(SCHEDULER_STATISTICS, "utf8").split(" ")[1]) / 1e6 : 0;

/** A clock, in milliseconds, that stops while this thread waits for a core. */
function getThreadTime() {
  for (;;) {
    const preemptedTime = getPreemptedTime();
    const time = performance.now();
    // A preemption between the two readings would be subtracted from the wrong interval.
    if (getPreemptedTime() === preemptedTime) return time - preemptedTime;
  }
}

/**
 * Builds the baseline from the bundle's own shader, without the runtime, which must stay cold.
 * @param {GPUDevice} device
 * @param {string} code
 */
function createHandEncodedBatch(device, code) {
  const compute = { module: device.createShaderModule({ code }) };
  const pipeline = device.createComputePipeline({ layout: "auto", compute });
  // Two STORAGE buffers, and a UNIFORM | COPY_DST one whose fields are element counts.
  const buffers = [128, 128, 72].map((usage) => device.createBuffer({ size: 4 * ELEMENT_COUNT, usage }));
  const { queue } = device;
  queue.writeBuffer(buffers[2], 0, new Uint32Array(2).fill(ELEMENT_COUNT));
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  return (/** @type {number} */ callCount) => {
    for (let index = 0; index < callCount; index++) {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(2);
      pass.end();
      queue.submit([encoder.finish()]);
    }
  };
}

/**
 * Measures one mode in this process, which must be new. Times are microseconds for each call.
 * @param {string} mode
 */
async function measureMode(mode) {
  const gpu = create(options.backend ? [`backend=${options.backend}`] : []);
  // The package crashes if this object is collected.
  Object.assign(globalThis, { gpu });
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("Dawn found no adapter");
  const device = await adapter.requestDevice();
  const importFile = (/** @type {string} */ file) =>
    import(pathToFileURL(resolve(options.dist, OP_ID, file)).href);
  const { getKernel, upload } = await importFile("index.js");
  const definition = (await importFile("kernel.js")).default;
  const kernel = await getKernel(OP_ID, { device });
  const hostTensor = { data: new Float32Array(ELEMENT_COUNT), shape: [ELEMENT_COUNT] };
  const [x, y] = [upload(hostTensor, { device }), upload(hostTensor, { device })];
  const runPlainBatch = async (/** @type {number} */ callCount) => {
    for (let index = 0; index < callCount; index++) {
      if (mode === MODES[0]) await kernel({ x }, { output: "gpu", outputs: { y } });
      else (await kernel({ x }, { output: "gpu" })).y.destroy();
    }
  };
  device.pushErrorScope("validation");
  const runners = [
    runPlainBatch,
    createHandEncodedBatch(device, definition.shaders[definition.variants[0].passes[0].shader]),
  ];
  // The first call compiles the shader, which neither side is charged for.
  for (const runBatch of runners) await runBatch(1);
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);

  /** Interleaves the two sides' batches, and alternates which is first. */
  const timeBatches = async (/** @type {number} */ callCount) => {
    /** @type {number[][]} */
    const times = [[], []];
    for (let round = 0; round < callCount / BATCH_CALL_COUNT; round++) {
      for (const side of [round % 2, 1 - (round % 2)]) {
        await device.queue.onSubmittedWorkDone();
        const startTime = getThreadTime();
        await runners[side](BATCH_CALL_COUNT);
        times[side].push(((getThreadTime() - startTime) * 1000) / BATCH_CALL_COUNT);
      }
    }
    return times;
  };
  const cold = await timeBatches(COLD_CALL_COUNT);
  await timeBatches(WARMUP_CALL_COUNT);
  const steady = await timeBatches(STEADY_CALL_COUNT);
  await device.queue.onSubmittedWorkDone();
  device.destroy();
  return { adapter: adapter.info.description || adapter.info.device, cold, steady };
}

/**
 * The medians over the processes, and the range of their ratios.
 * @param {number[][][]} samples By process, side and batch.
 */
function formatComparison(samples) {
  const [plain, baseline] = [0, 1].map((side) => samples.map((sample) => mean(sample[side])));
  const ratios = plain.map((time, index) => time / baseline[index]);
  const times = `${median(plain).toFixed(1)} us against ${median(baseline).toFixed(1)} us`;
  return `${times}, ${median(ratios).toFixed(2)}x (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})`;
}

if (options.mode) {
  console.log(JSON.stringify(await measureMode(options.mode)));
} else {
  for (const mode of MODES) {
    const command = [...process.execArgv, ...process.argv.slice(1), "--mode", mode];
    const results = Array.from({ length: Number(options.processes) }, () =>
      JSON.parse(execFileSync(process.execPath, command, { encoding: "utf8" })),
    );
    console.log(`${mode}, on ${results[0].adapter}`);
    console.log(`  first ${COLD_CALL_COUNT} calls: ${formatComparison(results.map(({ cold }) => cold))}`);
    console.log(`  steady state: ${formatComparison(results.map(({ steady }) => steady))}`);
  }
}
