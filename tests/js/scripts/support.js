import { getKernel } from "./dist/index.js";

export function assertEqual(actual, expected) {
  const serialize = (value) => JSON.stringify(ArrayBuffer.isView(value) ? [...value] : value);
  if (serialize(actual) !== serialize(expected))
    throw new Error(`expected ${serialize(expected)}, not ${serialize(actual)}`);
}

export function assertClose(actual, expected, tolerance = 1e-6) {
  assertEqual(actual.length, expected.length);
  for (const [index, value] of expected.entries()) {
    if (!(Math.abs(actual[index] - value) <= tolerance * Math.abs(value))) assertEqual(actual, expected);
  }
}

export async function assertRejects(callback, expectedMessage) {
  try {
    await callback();
  } catch (error) {
    if (error.message.includes(expectedMessage)) return;
    throw new Error(`expected an error with '${expectedMessage}', not: ${error.stack}`);
  }
  throw new Error(`expected an error with '${expectedMessage}'`);
}

export const createTensor = (values, shape = [values.length]) => ({ data: Float32Array.from(values), shape });
export const createFilledTensor = (value, shape) =>
  createTensor(new Float32Array(shape.reduce((a, b) => a * b, 1)).fill(value), shape);

export const TENSOR_USAGE = 128 | 4 | 8;
const uncapturedErrors = [];
export const devices = [];

/** A device, by default with default limits and no feature, which counts calls of its methods and tracks its live buffers. */
export async function createDevice(descriptor) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice(descriptor);
  device.addEventListener("uncapturederror", ({ error }) => uncapturedErrors.push(error.message));
  devices.push(device);
  device.callCounts = {};
  device.liveBuffers = new Set();
  const spiedMethods = ["createBindGroup", "createComputePipeline", "createBuffer", "pushErrorScope"];
  for (const [owner, name] of [...spiedMethods.map((name) => [device, name]), [device.queue, "submit"]]) {
    const original = owner[name].bind(owner);
    device.callCounts[name] = 0;
    owner[name] = (argument) => {
      device.callCounts[name]++;
      const created = original(argument);
      if (name === "createBuffer") {
        const destroy = created.destroy.bind(created);
        device.liveBuffers.add(created);
        created.destroy = () => {
          device.liveBuffers.delete(created);
          destroy();
        };
      }
      return created;
    };
  }
  return device;
}

/** A device that reports these limits. Its actual limits are higher, so exceeding these is harmless. */
export async function createLimitedDevice(overrides) {
  const device = await createDevice();
  const limits = {};
  for (const name in device.limits) limits[name] = overrides[name] ?? device.limits[name];
  return Object.defineProperty(device, "limits", { value: limits });
}

export function submitCommands(device, record) {
  const encoder = device.createCommandEncoder();
  record(encoder);
  device.queue.submit([encoder.finish()]);
}

export async function runTest(file, name) {
  await (await import(`./${file}`))[name]();
  assertEqual(uncapturedErrors.splice(0), []);
}

/** The outcome of each [file, name] test, by name. */
export async function runTests(tests) {
  const outcomes = {};
  for (const [file, name] of tests) {
    outcomes[name] = await runTest(file, name).then(
      () => "passed",
      (error) => `${error}\n${error.stack}`,
    );
  }
  return outcomes;
}

export async function loadGelu() {
  const device = await createDevice();
  return { device, gelu: await getKernel("ai.onnx.Gelu", { device }) };
}
