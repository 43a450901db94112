import { download, getKernel, upload } from "./dist/index.js";
import {
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createTensor,
  loadGelu,
  TENSOR_USAGE,
} from "./support.js";

export async function liveBuffersReturnToTheBaselineAfterAThousandCalls() {
  const { device, gelu } = await loadGelu();
  const x = createFilledTensor(10, [64]);
  const runRound = async () => {
    await gelu({ x });
    (await gelu({ x }, { output: "gpu" })).y.destroy();
    await assertRejects(() => gelu({ x }, { outputs: { y: createTensor([1], [64]) } }), "y has 4 bytes");
    await assertRejects(() => gelu({ x }, { attrs: { approximate: "no" } }), "expected one of");
  };
  await runRound();
  const baseline = [device.liveBuffers.size, device.callCounts.createBuffer];
  for (let iteration = 0; iteration < 250; iteration++) await runRound();
  assertEqual([device.liveBuffers.size, device.callCounts.createBuffer], baseline);
}

export async function idleBuffersStayWithinTheirBounds() {
  const { device, gelu } = await loadGelu();
  const allocateAndRelease = async (tensors, count) => {
    const x = upload(createFilledTensor(10, [count]), { device });
    const results = await Promise.all(Array.from({ length: tensors }, () => gelu({ x }, { output: "gpu" })));
    for (const tensor of [x, ...results.map(({ y }) => y)]) tensor.destroy();
    return [...device.liveBuffers].filter(({ usage }) => usage === TENSOR_USAGE);
  };
  assertEqual((await allocateAndRelease(1100, 4)).length, 1024);
  assertEqual(
    (await allocateAndRelease(9, 2 ** 24)).reduce((total, { size }) => total + size, 0),
    2 ** 29,
  );
}

export async function reuseNeverChangesAResultStillInUse() {
  const { device, gelu } = await loadGelu();
  const call = async (value) => (await gelu({ x: createTensor([value]) }, { output: "gpu" })).y;
  const [kept, freed] = [await call(10), await call(20)];
  const reading = download(freed);
  freed.destroy();
  await assertRejects(() => gelu({ x: { ...freed, destroyed: false } }), "x was destroyed");
  const allocated = device.callCounts.createBuffer;
  const later = [await call(30)];
  assertEqual(device.callCounts.createBuffer, allocated);
  later.push(await call(40), await call(50));
  freed.destroy();
  await call(60);
  const values = [await reading, ...(await Promise.all([kept, ...later].map((y) => download(y))))];
  assertEqual(
    values.map(({ data }) => data[0]),
    [20, 10, 30, 40, 50],
  );
}

export async function aRepeatedCallOnlyEncodesAndSubmits() {
  const { device, gelu } = await loadGelu();
  const x = upload(createTensor([10]), { device });
  (await gelu({ x }, { output: "gpu" })).y.destroy();
  const before = { ...device.callCounts };
  await gelu({ x }, { output: "gpu" });
  assertEqual(device.callCounts, { ...before, submit: before.submit + 1 });
}

export async function validationErrorsRejectAndDoNotAffectLaterCalls() {
  const { device, gelu } = await loadGelu();
  const tensor = (buffer) => ({ buffer, shape: [1], dtype: "float32" });
  const destroyed = device.createBuffer({ size: 4, usage: TENSOR_USAGE });
  destroyed.destroy();
  const mapped = device.createBuffer({ size: 4, usage: TENSOR_USAGE, mappedAtCreation: true });
  const foreign = (await createDevice()).createBuffer({ size: 4, usage: TENSOR_USAGE });
  for (const buffer of [destroyed, mapped, foreign]) {
    for (const output of ["gpu", "gpu", "cpu"]) {
      await assertRejects(
        () => gelu({ x: tensor(buffer) }, { output }),
        "ai.onnx.Gelu: the GPU rejected the call",
      );
    }
  }
  const into = Float32Array.of(7);
  await assertRejects(() => download(tensor(destroyed), { into }), "the GPU rejected");
  assertEqual(into, [7]);
  mapped.unmap();
  const { y } = await gelu({ x: tensor(mapped) }, { output: "gpu" });
  // Destroyed directly, after the device has validated them.
  mapped.destroy();
  y.buffer.destroy();
  await assertRejects(() => gelu({ x: tensor(mapped) }, { output: "gpu" }), "x was destroyed");
  await assertRejects(() => download(y), "was destroyed");
  y.destroy();
  assertEqual((await gelu({ x: createTensor([10]) })).y.data, [10]);
}

export async function aFailedAllocationRejectsAndIsNotPooled() {
  const { device, gelu } = await loadGelu();
  const x = upload(createTensor([10]), { device });
  await gelu.compile();
  const original = device.createBuffer;
  // No device has this much memory, so the buffers come back invalid.
  device.createBuffer = (descriptor) =>
    Object.defineProperty(original({ ...descriptor, size: 2 ** 42 }), "size", { value: descriptor.size });
  for (const output of ["gpu", "cpu"]) await assertRejects(() => gelu({ x }, { output }), "the GPU rejected");
  device.createBuffer = original;
  assertEqual(
    [...device.liveBuffers].map((buffer) => buffer === x.buffer),
    [true],
  );
  assertEqual((await gelu({ x })).y.data, [10]);
}

export async function aResultThatThePageHasNoMemoryForRejectsAndLeavesNothingMapped() {
  const { device, gelu } = await loadGelu();
  const [x, original] = [createTensor([10]), Float32Array];
  globalThis.Float32Array = class {
    constructor() {
      throw new RangeError("allocation failed");
    }
  };
  const failing = assertRejects(() => gelu({ x }), "allocation failed");
  globalThis.Float32Array = original;
  await failing;
  assertEqual([...new Set([...device.liveBuffers].map((buffer) => buffer.mapState))], ["unmapped"]);
  assertEqual((await gelu({ x })).y.data, [10]);
}

export async function aLostDeviceRejects() {
  const { device, gelu } = await loadGelu();
  const x = createTensor([10]);
  const { y } = await gelu({ x }, { output: "gpu" });
  const inFlight = assertRejects(() => gelu({ x }), "device was lost");
  device.destroy();
  await Promise.all([
    inFlight,
    assertRejects(() => gelu({ x }), "lost"),
    assertRejects(() => download(y), "lost"),
  ]);
  await device.lost;
  await assertRejects(() => gelu({ x: y }, { output: "gpu" }), "device was lost");
  await assertRejects(() => gelu.prepare({ x: y }), "device was lost");
  await assertRejects(() => gelu.compile(), "device was lost");
  await assertRejects(() => upload(x, { device }), "device was lost");
}

export async function aCopyOfADestroyedTensorIsRejectedAfterItsBufferIsReused() {
  const { device, gelu } = await loadGelu();
  const x = upload(createTensor([10, 20]), { device });
  const { y } = await gelu({ x }, { output: "gpu" });
  const reshaped = { ...y, shape: [1, 2] };
  assertEqual((await download(reshaped)).shape, [1, 2]);
  y.destroy();
  const next = upload(createTensor([7, 7]), { device });
  assertEqual(next.buffer === y.buffer, true);
  await assertRejects(() => download(reshaped), "was destroyed");
  await assertRejects(() => gelu({ x }, { outputs: { y } }), "y was destroyed");
}

export async function cachedBindGroupsAreBounded() {
  const device = await createDevice();
  const swiglu = await getKernel("ai.onnx.SwiGLU", { device });
  const [y, ...tensors] = Array.from({ length: 93 }, () => upload(createTensor([1]), { device }));
  const call = (a, b) => swiglu({ a, b }, { outputs: { y }, output: "gpu" });
  for (const a of tensors) for (const b of tensors) await call(a, b);
  const created = device.callCounts.createBindGroup;
  await call(tensors.at(-1), tensors.at(-1));
  assertEqual(device.callCounts.createBindGroup, created);
  await call(tensors[0], tensors[0]);
  assertEqual(device.callCounts.createBindGroup, created + 1);
}

export async function inNodeNoMapOutlivesItsCall() {
  const { device, gelu } = await loadGelu();
  await gelu({ x: createFilledTensor(10, [2 ** 20]) }, { output: "gpu" });
  assertEqual(
    [...device.liveBuffers].filter(({ usage }) => usage & 3).length,
    "process" in globalThis ? 0 : 1,
  );
}
