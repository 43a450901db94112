// Times an op on one case of bench.json, interleaved with a plain copy of its largest input.
/** @import { Copy, DType, Op, Throughput, Recorder } from "./types.js" */
import { createCopyRecorder, VECTOR_BYTES } from "./copy.js";
import { loadCases, loadModules } from "./files.js";
import { uploadPort, withSession } from "./session.js";
import { getDtype, mapPorts, median } from "./values.js";

const MIN_BATCH_MS = 30;
const MAX_BATCH_MS = 250;
const MAX_REPEAT_COUNT = 20_000;
const ROUND_COUNT = 5;
// A slow GPU gets fewer rounds.
const MAX_TOTAL_MS = 1000;

/**
 * The median milliseconds of the kernel, and of the fastest of the copies.
 * @param {GPUDevice} device
 * @param {Recorder} kernel
 * @param {Recorder[]} copies
 * @param {AbortSignal} signal
 */
async function timeInterleaved(device, kernel, copies, signal) {
  /** @param {{ record: Recorder, repeatCount: number }} batch */
  const timeBatch = async ({ record, repeatCount }) => {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (let index = 0; index < repeatCount; index++) record(pass);
    pass.end();
    const commands = encoder.finish();
    // A browser encodes in another process, which must finish before the clock starts.
    await device.queue.onSubmittedWorkDone();
    signal.throwIfAborted();
    const start = performance.now();
    device.queue.submit([commands]);
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / repeatCount;
  };
  // The first dispatches include compilation and the uploads.
  for (const record of [kernel, ...copies]) await timeBatch({ record, repeatCount: 1 });
  const emptyBatch = { record: () => {}, repeatCount: 1 };
  const latencyMs = Math.min(await timeBatch(emptyBatch), await timeBatch(emptyBatch));
  const targetMs = Math.min(Math.max(20 * latencyMs, MIN_BATCH_MS), MAX_BATCH_MS);
  const batches = [];
  for (const record of [kernel, ...copies]) {
    const batch = { record, repeatCount: 1, callMs: await timeBatch({ record, repeatCount: 1 }) };
    while (batch.callMs * batch.repeatCount < targetMs && batch.repeatCount < MAX_REPEAT_COUNT) {
      // A coarse clock may have read zero, so the growth is bounded.
      batch.repeatCount = Math.min(
        Math.ceil((1.25 * targetMs) / batch.callMs),
        32 * batch.repeatCount,
        MAX_REPEAT_COUNT,
      );
      batch.callMs = await timeBatch(batch);
    }
    batches.push(batch);
  }
  const [kernelBatch, ...copyBatches] = batches;
  const [fastestCopyBatch] = copyBatches.sort((a, b) => a.callMs - b.callMs);
  /** @type {number[][]} */
  const rounds = [];
  const deadline = performance.now() + MAX_TOTAL_MS;
  do rounds.push([await timeBatch(kernelBatch), await timeBatch(fastestCopyBatch)]);
  while (rounds.length < ROUND_COUNT && performance.now() < deadline);
  return [0, 1].map((index) => median(rounds.map((times) => times[index])));
}

/**
 * @param {Op} op
 * @param {{ dtype: DType, preset: string, copies: Copy[], signal: AbortSignal }} options
 * @returns {Promise<Throughput>}
 */
export async function timeOp(op, { dtype, preset, copies, signal }) {
  const benchCase = (await loadCases(op, "bench.json")).find(
    (candidate) => candidate.preset === preset && getDtype(candidate) === dtype,
  );
  if (!benchCase?.bench) throw new Error(`bench.json has no ${preset} case in ${dtype}`);
  const transferredBytes = benchCase.bench.metrics[0].value;
  const { api, featureSets } = await loadModules(op, dtype);
  return withSession(api, op, featureSets.flat(), async (session) => {
    const { device, kernel } = session;
    signal.throwIfAborted();
    const inputs = mapPorts(benchCase.inputs, (port) => uploadPort(session, port));
    // A call compiles only the shaders that it dispatches. `compile` builds all of them, and Stop would wait for them.
    const outputs = await kernel(inputs, { attrs: benchCase.attrs, output: "gpu" });
    signal.throwIfAborted();
    const call = kernel.prepare(inputs, { attrs: benchCase.attrs, outputs });
    const [source] = Object.values(inputs).sort((a, b) => b.byteLength - a.byteLength);
    const bytes = source.byteLength - (source.byteLength % VECTOR_BYTES);
    const buffers = [source.buffer, device.createBuffer({ size: bytes, usage: source.buffer.usage })];
    const copyRecorders = copies.map((copy) => createCopyRecorder(device, copy, buffers, bytes));
    const [kernelMs, copyMs] = await timeInterleaved(
      device,
      (pass) => call.record(pass),
      copyRecorders,
      signal,
    );
    // A lost device completes all work immediately. Only a readback detects the loss.
    await session.download({ ...source, shape: [1] });
    return {
      name: benchCase.name,
      kernel: transferredBytes / kernelMs / 1e6,
      copy: (2 * bytes) / copyMs / 1e6,
    };
  });
}
