// ONNX Runtime Web. On the GPU, its inputs and its output are bound in advance, which is its fastest mode.
/** @import { Library, Untyped, Mode, Task } from "./types.js" */
import {
  createHostMode,
  createOutput,
  createResidentRunner,
  downloadBuffer,
  mapPorts,
  uploadBuffer,
} from "./modes.js";

/**
 * @param {string} url
 * @returns {Promise<Library>}
 */
export async function loadLibrary(url) {
  const { InferenceSession, Tensor, env } = await import(url);
  // The CPU computes nothing here, and a pool of threads only slows the start.
  env.wasm.numThreads = 1;
  env.webgpu.powerPreference = "high-performance";
  /**
   * @param {string} model
   * @param {object} [options]
   */
  const createSession = (model, options) =>
    InferenceSession.create(model, {
      executionProviders: [{ name: "webgpu", validationMode: "disabled" }],
      // It would merge the repeats of a long graph into one.
      extra: { optimization: { disable_specified_optimizers: "CommonSubexpressionElimination" } },
      ...options,
    });
  /**
   * @param {boolean} enableGraphCapture
   * @param {boolean} isRepeated
   * @returns {(task: Task) => Promise<Mode>}
   */
  const createGpuMode = (enableGraphCapture, isRepeated) => async (task) => {
    const options = { enableGraphCapture, preferredOutputLocation: "gpu-buffer" };
    const session = await createSession(task.models[isRepeated ? 1 : 0], options);
    const device = await env.webgpu.device;
    /** @param {Task["inputs"][string]} input */
    const createTensor = ({ data, shape }) =>
      Tensor.fromGpuBuffer(uploadBuffer(device, data), { dataType: task.dtype, dims: shape });
    const feeds = mapPorts(task.inputs, createTensor);
    const [name] = session.outputNames;
    // A captured graph keeps its own output bound, and the /webgpu build fails at random if given another.
    const boundOutputs = enableGraphCapture
      ? []
      : [{ [name]: createTensor({ data: createOutput(task), shape: task.shape }) }];
    const call = () => session.run(feeds, ...boundOutputs);
    return {
      run: createResidentRunner(device, call),
      repeats: isRepeated ? task.graphLength : 1,
      result: async () => downloadBuffer(device, (await call())[name].gpuBuffer, task),
      async close() {
        await session.release();
        for (const { gpuBuffer } of [feeds, ...boundOutputs].flatMap(Object.values)) gpuBuffer.destroy();
      },
    };
  };
  return {
    modes: {
      plain: createGpuMode(false, false),
      captured: createGpuMode(true, false),
      graph: createGpuMode(true, true),
      async host(task) {
        const session = await createSession(task.models[0]);
        const call = async () => {
          const feeds = mapPorts(task.inputs, ({ data, shape }) => new Tensor(task.dtype, data, shape));
          /** @type {Untyped} */
          const [output] = Object.values(await session.run(feeds));
          return output.data;
        };
        return { ...createHostMode(call), close: () => session.release() };
      },
    },
  };
}
