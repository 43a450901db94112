// jax-js, with each workload under one `jit`, which fuses it.
/** @import { Library, Untyped, Task } from "./types.js" */
import { createHostMode, createResidentRunner } from "./modes.js";

/**
 * @param {string} url
 * @returns {Promise<Library>}
 */
export async function loadLibrary(url) {
  const { defaultDevice, getWebGPUDevice, init, jit, nn, numpy: np } = await import(url);
  await init("webgpu");
  defaultDevice("webgpu");
  /** @param {Untyped} x */
  const gelu = (x) => nn.gelu(x, { approximate: false });
  /** @type {Record<string, (...inputs: Untyped[]) => Untyped>} */
  const formulas = {
    Gelu: gelu,
    SwiGLU: (a, b) => nn.silu(a).mul(b),
    GatedAdd: (x, y, gate) => x.add(y.mul(gate)),
    Add: (a, b) => a.add(b),
    "Add, broadcast": (a, b) => a.add(b),
    Softmax: (x) => nn.softmax(x),
    LayerNormalization: (x, scale, b) => nn.standardize(x).mul(scale).add(b),
    BiasGeGLU: (gate, value, gateBias, valueBias) => gelu(gate.add(gateBias)).mul(value.add(valueBias)),
  };
  /** @param {Task} task */
  const createArrays = (task) =>
    Object.values(task.inputs).map(({ data, shape }) => np.array(data, { shape }));
  return {
    modes: {
      async plain(task) {
        const compiled = jit(formulas[task.workload]);
        const inputs = createArrays(task);
        const call = () => compiled(...inputs.map((input) => input.ref));
        return {
          // jax-js is lazy. Asking for the buffer submits the work and frees the result, with no wait.
          run: createResidentRunner(getWebGPUDevice(), () => call().gpuBufferSync()),
          result: () => call().data(),
          close: () => inputs.map((input) => input.dispose()),
        };
      },
      async host(task) {
        const compiled = jit(formulas[task.workload]);
        return createHostMode(() => compiled(...createArrays(task)).data());
      },
    },
  };
}
