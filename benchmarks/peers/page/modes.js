// Code that the libraries' modes share.
/** @import { Mode, Task, Values } from "./types.js" */
import { countElements } from "../../../templates/js/page/values.js";

// Through this module, they load before a page's start is timed.
export { createCopyRecorder, VECTOR_BYTES } from "../../../templates/js/page/copy.js";
export { countElements, mapPorts } from "../../../templates/js/page/values.js";

export const ARRAY_TYPES = { float32: Float32Array, float16: Float16Array };

/** @param {Task} task */
export const createOutput = ({ dtype, shape }) => new ARRAY_TYPES[dtype](countElements(shape));

/**
 * Calls that are awaited one by one, and one wait for the GPU.
 * @param {GPUDevice} device
 * @param {() => unknown} call
 * @returns {Mode["run"]}
 */
export const createResidentRunner = (device, call) => async (callCount) => {
  for (let index = 0; index < callCount; index++) await call();
  await device.queue.onSubmittedWorkDone();
};

/**
 * @param {() => Promise<Values>} call
 * @returns {Mode}
 */
export const createHostMode = (call) => ({
  async run(callCount) {
    for (let index = 0; index < callCount; index++) await call();
  },
  result: call,
});

/**
 * @param {GPUDevice} device
 * @param {Values} data
 */
export function uploadBuffer(device, data) {
  const size = Math.ceil(data.byteLength / 16) * 16;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size, usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(data.buffer));
  buffer.unmap();
  return buffer;
}

/**
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @param {Task} task
 */
export async function downloadBuffer(device, buffer, { dtype, shape }) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const staging = device.createBuffer({ size: buffer.size, usage });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, staging);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const data = new ARRAY_TYPES[dtype](staging.getMappedRange(), 0, countElements(shape)).slice();
  staging.destroy();
  return data;
}
