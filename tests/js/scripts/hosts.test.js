// Resizable and detached memory, and devices that report completion late.
import { download, getKernel, upload } from "./dist/index.js";
import {
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
  loadGelu,
} from "./support.js";

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Calls `modify` on each readback buffer that the device creates from now on. */
function modifyReadbackBuffers(device, modify) {
  const { createBuffer } = device;
  device.createBuffer = (descriptor) => {
    const buffer = createBuffer(descriptor);
    if (descriptor.usage & 1) modify(buffer);
    return buffer;
  };
}

/** Maps complete only when the returned `completeMaps` is called after the GPU has finished. */
function deferMaps(device) {
  const callbacks = [];
  modifyReadbackBuffers(device, (buffer) => {
    const mapAsync = buffer.mapAsync.bind(buffer);
    const setState = (value) => Object.defineProperty(buffer, "mapState", { value, configurable: true });
    buffer.mapAsync = async (...range) => {
      setState("pending");
      await mapAsync(...range);
      await new Promise((resolve) => callbacks.push(resolve));
      setState("mapped");
    };
  });
  return () => {
    for (const callback of callbacks.splice(0)) callback();
  };
}

export async function aReadCompletesOnADeviceThatChecksMapsOnlyOnSubmit() {
  const { device, gelu } = await loadGelu();
  const x = upload(createTensor([10]), { device });
  await gelu({ x }, { output: "gpu" });
  await device.queue.onSubmittedWorkDone();
  const completeMaps = deferMaps(device);
  const { queue } = device;
  const submit = queue.submit.bind(queue);
  Object.defineProperty(device, "queue", { value: queue });
  queue.submit = (commands) => {
    completeMaps();
    submit(commands);
  };
  // Without polling the read would never complete.
  let timer;
  const timeout = new Promise((resolve) => {
    timer = setTimeout(resolve, 20_000, { data: "timeout" });
  });
  assertEqual((await Promise.race([download(x), timeout])).data, [10]);
  clearTimeout(timer);
}

export async function pollingBacksOffAndPreservesTheCallersErrorScope() {
  const { device, gelu } = await loadGelu();
  const completeMaps = deferMaps(device);
  device.pushErrorScope("validation");
  const result = gelu({ x: createTensor([10]) });
  device.createBuffer({ size: 4, usage: 0 });
  await sleep(1000);
  const timer = setInterval(completeMaps, 10);
  assertEqual((await result).y.data, [10]);
  clearInterval(timer);
  assertEqual(Boolean(await device.popErrorScope()), true);
  // The caller's scope, the call's three, and eight round trips.
  assertEqual([device.callCounts.pushErrorScope <= 12, device.callCounts.submit < 64], [true, true]);
}

export async function tensorsMayBeOnResizableBuffers() {
  const neg = await getKernel("ai.onnx.Neg");
  for (const ArrayType of [ArrayBuffer, SharedArrayBuffer]) {
    for (const length of [3, 2 ** 20 + 3]) {
      const data = new Float32Array(new ArrayType(4 * length, { maxByteLength: 8 * length })).fill(2);
      const x = { data, shape: [length] };
      assertEqual([...new Set((await download(upload(x))).data)], [2]);
      await neg({ x }, { outputs: { y: { data } } });
      assertEqual([...new Set(data)], [-2]);
    }
  }
}

export async function anInputMayBeDetachedDuringTheCallButAnOutputMayNot() {
  const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
  const neg = await getKernel("ai.onnx.Neg", { device });
  // Growing a wasm heap detaches its buffer in the same way.
  const detach = ({ data }) => structuredClone(data.buffer, { transfer: [data.buffer] });
  for (const length of [2, 1000]) {
    const [x, y] = [createFilledTensor(3, [length]), createFilledTensor(0, [length])];
    const calls = [
      neg({ x }),
      assertRejects(() => neg({ x }, { outputs: { y } }), "ai.onnx.Neg: y has 0 bytes"),
    ];
    [x, y].forEach(detach);
    assertEqual((await Promise.all(calls))[0].y.data, Array(length).fill(-3));
    await assertRejects(() => neg({ x }), "its ArrayBuffer is empty, detached or resized");
  }
  const into = createTensor([0]);
  const reading = download(upload(createTensor([1]), { device }), { into: into.data });
  detach(into);
  await assertRejects(() => reading, "download: into has 0 bytes");
}

export async function aDeviceLostJustAfterAMapNamesTheOpAndTheCause() {
  const device = await createDevice();
  const neg = await getKernel("ai.onnx.Neg", { device });
  modifyReadbackBuffers(device, (buffer) => {
    const getMappedRange = buffer.getMappedRange.bind(buffer);
    buffer.getMappedRange = (...range) => {
      device.destroy();
      buffer.unmap();
      return getMappedRange(...range);
    };
  });
  await assertRejects(() => neg({ x: createTensor([1]) }), "ai.onnx.Neg: the GPU device was lost");
}
