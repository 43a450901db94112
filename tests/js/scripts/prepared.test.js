import { download, getKernel, upload } from "./dist/index.js";
import {
  assertClose,
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createTensor,
  submitCommands,
  TENSOR_USAGE,
} from "./support.js";

async function createFixture(count) {
  const device = await createDevice();
  const [a, y] = [2, -1].map((value) => upload(createFilledTensor(value, [count]), { device }));
  return { device, a, y, swiglu: await getKernel("ai.onnx.SwiGLU", { device }) };
}

export async function afterCompileNoShapeCompilesAgain() {
  const device = await createDevice();
  const gelu = await getKernel("ai.onnx.Gelu", { device });
  const attrs = { approximate: "tanh" };
  await gelu.compile({ dtype: "float32", attrs });
  for (const count of [1, 8, 200_001]) await gelu({ x: createFilledTensor(1, [count]) }, { attrs });
  assertEqual(device.callCounts.createComputePipeline, 0);
  await gelu({ x: createTensor([1]) });
  assertEqual(device.callCounts.createComputePipeline, 1);
  await assertRejects(() => gelu.compile({ dtype: "int8" }), "expected float32, float16, bfloat16");
}

export async function recordingNeitherSubmitsNorAllocates() {
  const { device, a, y, swiglu } = await createFixture(5);
  const attrs = { alpha: 0 };
  const first = swiglu.prepare({ a, b: a }, { attrs, outputs: { y } });
  const second = swiglu.prepare({ a: y, b: upload(createFilledTensor(3, [5]), { device }) }, { attrs });
  const before = { ...device.callCounts };
  submitCommands(device, (encoder) => {
    const pass = encoder.beginComputePass();
    first.record(pass);
    pass.end();
    second.record(encoder);
    assertEqual(device.callCounts, before);
  });
  assertEqual((await download(second.outputs.y)).data, [3, 3, 3, 3, 3]);
}

export async function recordedDispatchesKeepTheirValuesAcrossUpdates() {
  const count = 700;
  const { device, a, y, swiglu } = await createFixture(count);
  const call = swiglu.prepare({ a, b: a }, { outputs: { y } });
  // Each shorter dispatch leaves one more element of the one before it.
  submitCommands(device, (encoder) => {
    for (let length = count; length > 0; length--) {
      call.update({ shapes: { a: [length], b: [length] }, attrs: { alpha: length / count } });
      call.record(encoder);
    }
  });
  assertEqual(call.outputs.y.shape, [1]);
  const expected = Array.from(
    { length: count },
    (_, index) => 4 / (1 + Math.exp((-2 * (index + 1)) / count)),
  );
  assertClose((await download(y)).data, expected);
  call.destroy();
  assertEqual(
    [...device.liveBuffers].filter(({ usage }) => usage & 64),
    [],
  );
}

export async function aRejectedUpdateChangesNothing() {
  const { device, a, y, swiglu } = await createFixture(4);
  const call = swiglu.prepare({ a, b: a }, { attrs: { alpha: 0 }, outputs: { y } });
  await assertRejects(
    () => call.update({ shapes: { a: [2] }, attrs: { alpha: 9 } }),
    "b has shape [4]; expected [2]",
  );
  await assertRejects(() => call.update({ shapes: { a: [5], b: [5] } }), "a has 16 bytes, but shape [5]");
  await assertRejects(() => call.update({ shapes: { c: [1] } }), 'unknown tensor "c"');
  call.update({ shapes: { a: [3], b: [3] } });
  submitCommands(device, call.record);
  assertEqual((await download(y)).data, [2, 2, 2, -1]);
}

export async function prepareChecksItsTensorsAtOnce() {
  const { device, a, y, swiglu } = await createFixture(4);
  await assertRejects(
    () => swiglu.prepare({ a, b: createFilledTensor(1, [4]) }),
    "prepare needs b as a GPU tensor",
  );
  await assertRejects(() => swiglu.prepare({ a, b: y }, { outputs: { y } }), "y shares a buffer with b");
  await assertRejects(() => swiglu.prepare({ a, b: { ...a, byteOffset: 16 } }), "multiple of 256");
  const buffer = device.createBuffer({ size: 8, usage: TENSOR_USAGE });
  await assertRejects(
    () => swiglu.prepare({ a, b: a }, { outputs: { y: { buffer, shape: [4], dtype: "float32" } } }),
    "y has 8 bytes",
  );
  await assertRejects(
    () => swiglu.prepare({ a, b: a }).record(device),
    "record needs a GPUComputePassEncoder",
  );
}

export async function aPreparedCallsBuffersAreNeverReused() {
  const { device, a, y, swiglu } = await createFixture(4);
  await swiglu({ a, b: a }, { outputs: { y } });
  const call = swiglu.prepare({ a, b: a }, { outputs: { y } });
  y.destroy();
  assertEqual(device.liveBuffers.has(y.buffer), false);
  await assertRejects(() => call.record(device.createCommandEncoder()), "y was destroyed");
  call.destroy();
  await assertRejects(() => call.update({}), "this prepared call was destroyed");
  assertEqual((await download(a)).data, [2, 2, 2, 2]);
}

export async function aValidationErrorInPrepareRejectsEveryReadOfItsOutput() {
  const { device, a, y, swiglu } = await createFixture(4);
  await swiglu({ a, b: a }, { outputs: { y } });
  const buffer = (await createDevice()).createBuffer({ size: 16, usage: TENSOR_USAGE });
  const call = swiglu.prepare({ a, b: { buffer, shape: [4], dtype: "float32" } }, { outputs: { y } });
  await Promise.all([
    assertRejects(() => download(y), "the GPU rejected"),
    assertRejects(() => swiglu({ a: y, b: y }, { output: "gpu" }), "the GPU rejected"),
  ]);
  await assertRejects(() => call.record(device.createCommandEncoder()), "the GPU rejected");
  call.destroy();
  await swiglu({ a, b: a }, { attrs: { alpha: 0 }, outputs: { y } });
  assertEqual((await download(y)).data, [2, 2, 2, 2]);
}
