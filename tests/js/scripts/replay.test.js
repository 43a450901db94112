// A repeated call on GPU tensors skips its checks. That must not be observable.
import { disposeSharedKernelRuntime, download, getKernel, upload } from "./dist/index.js";
import {
  assertClose,
  assertEqual,
  assertRejects,
  createDevice,
  createTensor,
  TENSOR_USAGE,
} from "./support.js";

/** The first call validates the buffers, the second fills the cache, and the others are replayed. */
async function repeatCall(call) {
  for (let index = 0; index < 4; index++) await call();
}

const readValues = async (tensor) => (await download(tensor)).data;

async function createFixture(opId = "ai.onnx.Neg") {
  const device = await createDevice();
  const kernel = await getKernel(opId, { device });
  const [x, y] = [0, 0].map(() => upload(createTensor([1, 2, 3, 4], [2, 2]), { device }));
  return { device, kernel, x, y, options: { outputs: { y }, output: "gpu" } };
}

export async function aRepeatedCallDoesNotRunTheChecks() {
  const { kernel, x, options } = await createFixture();
  const { default: op } = await import("./dist/ai.onnx.Neg/kernel.js");
  const calls = [
    () => kernel({ x: { ...x } }, options),
    async () => (await kernel({ x }, { output: "gpu" })).y.destroy(),
  ];
  for (const call of calls) await repeatCall(call);
  const { dtypes } = op;
  op.dtypes = [];
  try {
    for (const call of calls) await call();
    await assertRejects(() => kernel({ x }), "x has dtype float32");
  } finally {
    op.dtypes = dtypes;
  }
}

export async function invalidArgumentsAreRejectedAfterAValidRepeatedCall() {
  const { kernel, x, y, options } = await createFixture();
  class StridedTensor {
    get strides() {
      return [1, 2];
    }
  }
  for (const [inputs, overrides, expectedMessage] of [
    [{ x, z: 1 }, {}, 'unknown input "z"'],
    [{ x: { ...x, strides: [1, 2] } }, {}, "x.strides cannot be"],
    [{ x: Object.assign(new StridedTensor(), x) }, {}, "x.strides cannot be"],
    [{ x: { ...x, logicalDtype: "int32" } }, {}, "x.logicalDtype cannot be"],
    [{ x: { ...x, offset: 256 } }, {}, "x has an offset"],
    [{ x: { ...x, data: new Float32Array(4) } }, {}, "x must be { data, shape } or"],
    [{ x: { ...x, byteLength: 8 } }, {}, "x has 8 bytes"],
    [{ x: { ...x, byteOffset: 4 } }, {}, "x.byteOffset must be"],
    [{ x: { ...x, shape: ["2", 2] } }, {}, "x.shape must be"],
    [{ x: { ...x, shape: Int32Array.of(2, 2) } }, {}, "x.shape must be"],
    [{ x: { ...x, shape: [4] } }, {}, "y has shape [2, 2]; expected [4]"],
    [{ x: y }, {}, "y shares a buffer with x"],
    [{ x }, { attributes: {} }, 'unknown option "attributes"'],
    [{ x }, { attrs: { alpha: 1 } }, 'unknown attribute "alpha"'],
    [{ x }, { attrs: new Map([["alpha", 1]]) }, "expected an object of attributes"],
  ]) {
    await repeatCall(() => kernel({ x }, { ...options, attrs: {} }));
    const call = () => kernel(inputs, { ...options, attrs: {}, ...overrides });
    await repeatCall(() => assertRejects(call, expectedMessage));
  }
}

export async function mutatedShapesAndAttributesTakeEffectInARepeatedCall() {
  const { kernel, x, y, options } = await createFixture("ai.onnx.LeakyRelu");
  kernel.device.queue.writeBuffer(x.buffer, 0, Float32Array.of(-1, -2, -3, -4));
  options.attrs = { alpha: 2 };
  const call = () => kernel({ x }, options);
  await repeatCall(call);
  options.attrs.alpha = 3;
  await call();
  assertEqual(await readValues(y), [-3, -6, -9, -12]);
  options.attrs.alpha = 4;
  x.shape[0] = y.shape[0] = 1;
  await repeatCall(call);
  x.shape[0] = y.shape[0] = 2;
  assertEqual(await readValues(y), [-4, -8, -9, -12]);
  await call();
  assertEqual(await readValues(y), [-4, -8, -12, -16]);
}

export async function aRepeatedCallUsesItsOffsetsAndReturnsItsOutputObject() {
  const { device, kernel, y } = await createFixture();
  const buffer = device.createBuffer({ size: 512, usage: TENSOR_USAGE });
  device.queue.writeBuffer(buffer, 0, Float32Array.from(Array(128).keys()));
  for (const byteOffset of [0, 256, 0]) {
    // A property need not be enumerable.
    const x = Object.defineProperty({ buffer, shape: [2, 2], dtype: "float32" }, "byteOffset", {
      value: byteOffset,
    });
    await repeatCall(async () => {
      const outputs = { y: { ...y } };
      assertEqual((await kernel({ x }, { outputs, output: "gpu" })).y === outputs.y, true);
    });
    assertEqual((await readValues(y))[1], -1 - byteOffset / 4);
  }
}

export async function aRepeatedCallRejectsADestroyedTensorAndALostDevice() {
  const { device, kernel, x, options } = await createFixture();
  await repeatCall(() => kernel({ x }, options));
  x.destroy();
  await assertRejects(() => kernel({ x }, options), "x was destroyed");
  const next = upload(createTensor([1, 2, 3, 4], [2, 2]), { device });
  assertEqual(next.buffer === x.buffer, true);
  await assertRejects(() => kernel({ x }, options), "x was destroyed");
  await repeatCall(() => kernel({ x: next }, options));
  device.destroy();
  await device.lost;
  await assertRejects(() => kernel({ x: next }, options), "device was lost");
}

export async function aRepeatedCallSurvivesTheDestructionOfItsUniforms() {
  const { device, kernel, x, y, options } = await createFixture();
  const evictions = [
    disposeSharedKernelRuntime,
    async () => {
      for (let length = 1; length < 40; length++) await kernel({ x: createTensor(Array(length).fill(0)) });
    },
  ];
  for (const evictUniforms of evictions) {
    await repeatCall(() => kernel({ x }, options));
    await evictUniforms();
    device.queue.writeBuffer(y.buffer, 0, new Float32Array(4));
    await kernel({ x }, options);
    assertEqual(await readValues(y), [-1, -2, -3, -4]);
  }
}

export async function aRepeatedCallAllocatesDistinctOutputsAndLeaksNoneIfThePoolRunsOut() {
  const { device, kernel, x } = await createFixture();
  const { default: op } = await import("./dist/ai.onnx.Neg/kernel.js");
  // The shader writes only `y`.
  const { outputs } = op;
  op.outputs = { ...outputs, second: outputs.y };
  try {
    const call = () => kernel({ x }, { output: "gpu" });
    await repeatCall(async () => {
      for (const tensor of Object.values(await call())) tensor.destroy();
    });
    const bufferCount = device.liveBuffers.size;
    const first = await call();
    first.second.destroy();
    const second = await call();
    assertEqual(device.liveBuffers.size, bufferCount + 1);
    assertEqual(new Set([first.y, second.y, second.second].map(({ buffer }) => buffer)).size, 3);
    for (const { y } of [first, second]) assertClose(await readValues(y), [-1, -2, -3, -4]);
  } finally {
    op.outputs = outputs;
  }
}

export async function aNonEnumerableInputIsNotReplacedByThatOfAnEarlierCall() {
  const { device, kernel, x, y, options } = await createFixture();
  const createInputs = (value) => Object.defineProperty({}, "x", { value });
  await repeatCall(() => kernel(createInputs(x), options));
  await kernel(createInputs(upload(createTensor([5, 6, 7, 8], [2, 2]), { device })), options);
  assertClose(await readValues(y), [-5, -6, -7, -8]);
}
