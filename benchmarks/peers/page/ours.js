// The generated modules, and their baselines: the same dispatches encoded by hand, and a copy.
/** @import { Library, Untyped, Mode, Task } from "./types.js" */
import {
  createCopyRecorder,
  createHostMode,
  createOutput,
  createResidentRunner,
  mapPorts,
  VECTOR_BYTES,
} from "./modes.js";

// A pass of this many dispatches is submitted while the next is recorded.
const DISPATCHES_PER_PASS = 256;

/**
 * @param {GPUDevice} device
 * @param {(pass: GPUComputePassEncoder) => void} record
 * @param {number} [dispatchesPerSubmit]
 * @returns {Mode["run"]}
 */
const createPassRunner =
  (device, record, dispatchesPerSubmit = DISPATCHES_PER_PASS) =>
  (callCount) => {
    for (let remainingCount = callCount; remainingCount > 0; remainingCount -= dispatchesPerSubmit) {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let index = Math.min(remainingCount, dispatchesPerSubmit); index > 0; index--) record(pass);
      pass.end();
      device.queue.submit([encoder.finish()]);
    }
    return device.queue.onSubmittedWorkDone();
  };

/**
 * The WebGPU calls that a prepared call makes, for replay without the runtime.
 * @param {Untyped} prepared
 */
function captureDispatches(prepared) {
  /** @type {Untyped[]} */
  const steps = [];
  prepared.record({
    setPipeline: (/** @type {GPUComputePipeline} */ pipeline) => steps.push({ pipeline }),
    setBindGroup: (/** @type {number} */ _, /** @type {GPUBindGroup} */ group) =>
      Object.assign(steps.at(-1), { group }),
    dispatchWorkgroups: (/** @type {number} */ x, /** @type {number} */ y) =>
      Object.assign(steps.at(-1), { x, y }),
  });
  return (/** @type {GPUComputePassEncoder} */ pass) => {
    for (const { pipeline, group, x, y } of steps) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(x, y);
    }
  };
}

/**
 * @param {string} url
 * @returns {Promise<Library>}
 */
export async function loadLibrary(url) {
  const { getKernel, upload, download } = await import(url);
  /** @param {Untyped} tensors */
  const destroyAll = (tensors) => {
    for (const name in tensors) tensors[name].destroy();
  };
  /**
   * @param {Task} task
   * @param {GPUDevice} [device]
   */
  const uploadTask = async (task, device) => ({
    kernel: await getKernel(task.op, { device }),
    inputs: mapPorts(task.inputs, (input) => upload(input, { device })),
  });
  /** @param {Untyped} results */
  const getOnlyValue = (results) => Object.values(results)[0];
  /**
   * @param {Task} task
   * @param {GPUDevice} [device]
   * @returns {Promise<Mode>}
   */
  const createPlainMode = async (task, device) => {
    const { kernel, inputs } = await uploadTask(task, device);
    return {
      run: createResidentRunner(kernel.device, () => kernel(inputs, { output: "gpu" }).then(destroyAll)),
      result: async () => getOnlyValue(await kernel(inputs)).data,
      close: () => destroyAll(inputs),
    };
  };
  /**
   * @param {(prepared: Untyped) => (pass: GPUComputePassEncoder) => void} createRecorder
   * @param {number} [dispatchesPerSubmit]
   * @returns {(task: Task) => Promise<Mode>}
   */
  const createRecordedMode = (createRecorder, dispatchesPerSubmit) => async (task) => {
    const { kernel, inputs } = await uploadTask(task);
    const prepared = kernel.prepare(inputs);
    const run = createPassRunner(kernel.device, createRecorder(prepared), dispatchesPerSubmit);
    return {
      run,
      result: () => run(1).then(async () => (await download(Object.values(prepared.outputs)[0])).data),
      close: () => destroyAll({ prepared, ...inputs }),
    };
  };
  return {
    modes: {
      plain: createPlainMode,
      async "plain, own device"(task) {
        const device = await (await navigator.gpu.requestAdapter())?.requestDevice();
        return { ...(await createPlainMode(task, device)), close: () => device?.destroy() };
      },
      prepared: createRecordedMode((prepared) => (pass) => prepared.record(pass)),
      bare: createRecordedMode(captureDispatches),
      "bare, own submit": createRecordedMode(captureDispatches, 1),
      async copy(task) {
        const { device } = await getKernel(task.op);
        const [source, target] = [getOnlyValue(task.inputs).data, createOutput(task)].map((data) =>
          upload({ data, shape: task.shape }),
        );
        const copy = await (await fetch("/copy.json")).json();
        const bytes = Math.ceil(source.byteLength / VECTOR_BYTES) * VECTOR_BYTES;
        const run = createPassRunner(
          device,
          createCopyRecorder(device, copy, [source.buffer, target.buffer], bytes),
        );
        return {
          run,
          result: () => run(1).then(async () => (await download(target)).data),
          close: () => destroyAll({ source, target }),
        };
      },
      async host(task) {
        const kernel = await getKernel(task.op);
        return createHostMode(async () => getOnlyValue(await kernel(task.inputs)).data);
      },
      async "host, into"(task) {
        const kernel = await getKernel(task.op);
        const [name] = Object.keys(await kernel(task.inputs));
        const outputs = { [name]: { data: createOutput(task) } };
        return createHostMode(async () => (await kernel(task.inputs, { outputs }))[name].data);
      },
    },
  };
}
