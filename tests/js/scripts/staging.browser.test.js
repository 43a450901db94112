import { disposeSharedKernelRuntime, upload } from "./dist/index.js";
import { assertEqual, assertRejects, createFilledTensor, loadGelu } from "./support.js";

const listStagingBuffers = (device) => [...device.liveBuffers].filter(({ usage }) => usage === 6);
const waitUntilMapped = async (device) => {
  while (listStagingBuffers(device).some(({ mapState }) => mapState === "pending")) {
    await device.queue.onSubmittedWorkDone();
  }
};

export async function largeInputsReuseTheirStagingBuffersUntilTheRuntimeIsDisposed() {
  const { device, gelu } = await loadGelu();
  upload(createFilledTensor(10, [2 ** 21]), { device });
  await gelu({ x: createFilledTensor(10, [2 ** 18 - 1]) });
  assertEqual(listStagingBuffers(device).length, 0);
  for (const [value, count] of [
    [10, 2 ** 21],
    [20, 2 ** 20 + 2 ** 18],
    [30, 2 ** 18],
  ]) {
    const { y } = await gelu({ x: createFilledTensor(value, [count]) });
    assertEqual([y.data.every((each) => each === value), listStagingBuffers(device).length], [true, 2]);
    await waitUntilMapped(device);
  }
  await disposeSharedKernelRuntime();
  assertEqual(listStagingBuffers(device).length, 0);
  assertEqual((await gelu({ x: createFilledTensor(40, [2 ** 18]) })).y.data.at(-1), 40);
}

export async function callsThatOutnumberTheStagingBuffersKeepTheirOwnInputs() {
  const { device, gelu } = await loadGelu();
  const x = createFilledTensor(0, [2 ** 18]);
  const values = Array.from({ length: 70 }, (_, index) => 10 + index);
  const calls = values.map(async (value) => {
    x.data.fill(value);
    return new Set((await gelu({ x })).y.data);
  });
  assertEqual(
    (await Promise.all(calls)).flatMap((found) => [...found]),
    values,
  );
  assertEqual(listStagingBuffers(device).length, 64);
}

export async function aStagingBufferThatFailedFailsOnlyItsOwnCall() {
  const { device, gelu } = await loadGelu();
  const x = createFilledTensor(10, [2 ** 18]);
  // All else that the call needs is pooled and validated, so only the new buffer needs error scopes.
  (await gelu({ x }, { output: "gpu" })).y.destroy();
  await waitUntilMapped(device);
  listStagingBuffers(device)[0].unmap();
  const original = device.createBuffer;
  device.createBuffer = (descriptor) => original({ ...descriptor, usage: 0 });
  await assertRejects(() => gelu({ x }, { output: "gpu" }), "the GPU rejected");
  device.createBuffer = original;
  assertEqual((await gelu({ x })).y.data.at(-1), 10);
}

export async function aLostDeviceRejectsLargeInputs() {
  const { device, gelu } = await loadGelu();
  const call = () => assertRejects(() => gelu({ x: createFilledTensor(10, [2 ** 20]) }), "lost");
  await gelu({ x: createFilledTensor(10, [2 ** 21]) });
  await waitUntilMapped(device);
  const inFlight = call();
  device.destroy();
  await Promise.all([inFlight, call()]);
}

export async function aStagingBufferOfALostDeviceNamesTheOpAndTheCause() {
  const { device, gelu } = await loadGelu();
  const x = createFilledTensor(10, [2 ** 18]);
  await gelu({ x });
  await waitUntilMapped(device);
  // The loss has unmapped the buffer, but the page has not been notified yet.
  const [staging] = listStagingBuffers(device);
  device.destroy();
  Object.defineProperty(staging, "mapState", { value: "mapped" }).unmap();
  await assertRejects(() => gelu({ x }), "ai.onnx.Gelu: the GPU device was lost");
}
