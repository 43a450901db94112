import * as geluBundle from "./dist/ai.onnx.Gelu/index.js";
import * as addBundle from "./dist/com.microsoft.GatedAdd/index.js";
import { disposeSharedKernelRuntime, download, getKernel, upload } from "./dist/index.js";
import {
  assertClose,
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
  TENSOR_USAGE,
} from "./support.js";

const GELU_OF_1 = 0.8413447;
const getBits = ({ data }) => new Uint16Array(data.buffer, data.byteOffset, data.length);

export async function huggingFacesCallRuns() {
  const kernel = await getKernel("webgpu-kernels/com.microsoft.GatedAdd", { version: 1 });
  const X = createTensor([1, 2, 3, 4, 5, 6], [2, 3]);
  const { output } = await kernel({ X, Y: X, gate: createTensor([1, -2], [2, 1]) });
  assertEqual(kernel.opId, "com.microsoft.GatedAdd");
  assertEqual(
    [output.shape, output.dtype, output.data.constructor.name],
    [[2, 3], "float32", "Float32Array"],
  );
  assertEqual(output.data, [2, 4, 6, -4, -5, -6]);
}

export async function idsVersionsAndRevisionsAreAcceptedOrRejected() {
  const id = "ai.onnx.Gelu";
  assertEqual((await getKernel(id, { revision: "v1", token: "unused", trustRemoteCode: true })).opId, id);
  assertEqual(
    (await getKernel("https://example.com/a/resolve/v1", { version: 1, expectedOpId: id })).opId,
    id,
  );
  await assertRejects(() => getKernel(id, { version: 2 }), "is version 1, not version 2");
  await assertRejects(
    () => getKernel(id, { expectedOpId: "ai.onnx.SwiGLU" }),
    "expected the op ai.onnx.SwiGLU",
  );
  await assertRejects(() => getKernel("constructor"), 'unknown op "constructor"');
  await assertRejects(() => geluBundle.getKernel("ai.onnx.SwiGLU"), "known: ai.onnx.Gelu");
  await assertRejects(() => getKernel(id, { device: {} }), "must be a GPUDevice");
}

export async function badCallsNameTheOpTheArgumentAndWhatWasExpected() {
  const swiglu = await getKernel("ai.onnx.SwiGLU");
  const a = createTensor([1, 2]);
  const float16Bits = new Uint16Array(2);
  for (const [inputs, options, expectedMessage] of [
    [undefined, {}, "input a is missing"],
    [[a, a], {}, "expected an object of inputs by name, not"],
    [{ a, B: a }, {}, 'unknown input "B"; known: a, b'],
    [{ a, b: a.data }, {}, "b must be { data, shape } or { buffer, shape, dtype }"],
    [{ a, b: 1 }, {}, "b must be { data, shape } or { buffer, shape, dtype }"],
    [{ a, b: createTensor([1]) }, {}, "b has shape [1]; expected [2], the shape of a"],
    [{ a, b: createTensor([1], [2]) }, {}, "b has 4 bytes, but shape [2] of float32 takes 8"],
    [{ a, b: createTensor([1, 2], [-1, -2]) }, {}, "b.shape must be an array of integers >= 0, not [-1, -2]"],
    [{ a, b: { data: a.data } }, {}, "b.shape must be an array"],
    [
      { a, b: { ...a, data: [1, 2] } },
      {},
      "b needs a Float32Array or Float16Array or Uint16Array or Float64Array, not Array",
    ],
    [{ a, b: { ...a, data: new Int32Array(2) } }, {}, "b needs a Float32Array or"],
    [
      { a, b: { ...a, dtype: "float16" } },
      {},
      "b needs a Float16Array or Uint16Array for float16, not Float32",
    ],
    [{ a, b: { ...a, dtype: "int32" } }, {}, "b has dtype int32; expected float32, float16, bfloat16"],
    [{ a, b: { ...a, data: float16Bits } }, {}, "b is float16 but a is float32"],
    [{ a, b: a }, { attrs: { alpha: "1" } }, 'attribute alpha: expected a finite float32 number, not "1"'],
    [{ a, b: a }, { attrs: { alpha: 1e39 } }, "attribute alpha: expected a finite"],
    [{ a, b: a }, { attrs: { beta: 1 } }, 'unknown attribute "beta"; known: alpha'],
    [{ a, b: a }, { attributes: {} }, 'unknown option "attributes"'],
    [{ a, b: a }, { output: "GPU" }, 'output must be "cpu" or "gpu"'],
    [{ a, b: { ...a, shape: [2n] } }, {}, "b.shape must be an array of integers >= 0, not [2n]"],
    [{ a, b: a }, { outputs: { y: { into: a.data } } }, 'unknown y key "into"'],
    [{ a, b: a }, { outputs: { z: {} } }, 'unknown output "z"'],
    [{ a, b: a }, { outputs: { y: { shape: [3] } } }, "y has shape [3]; expected [2]"],
    [{ a, b: a }, { outputs: { y: { data: new Float32Array(3) } } }, "y has 12 bytes"],
    [{ a, b: a }, { outputs: { y: { data: float16Bits } } }, "y needs a Float32Array for float32"],
  ]) {
    await assertRejects(() => swiglu(inputs, options), `ai.onnx.SwiGLU: ${expectedMessage}`);
  }
  assertClose((await swiglu({ a, b: a }, { attrs: { alpha: 0 } })).y.data, [0.5, 2]);
}

export async function emptyAndRankZeroTensors() {
  const gelu = await getKernel("ai.onnx.Gelu");
  assertEqual((await gelu({ x: createTensor([], [0, 7]) })).y.shape, [0, 7]);
  assertEqual((await download((await gelu({ x: upload(createTensor([])) }, { output: "gpu" })).y)).data, []);
  const { y } = await gelu({ x: createTensor([1], []) });
  assertEqual(y.shape, []);
  assertClose(y.data, [GELU_OF_1]);
}

export async function float16IsAcceptedInEitherArrayTypeAndAtAnyOffset() {
  const gelu = await getKernel("ai.onnx.Gelu");
  const data = Uint16Array.of(0x7e00, 0xbc00, 0, 0x3c00, 0x7e00).subarray(1, 4);
  const { y } = await gelu({ x: { data, shape: [3], dtype: "float16" } });
  assertEqual(getBits(y), [0xb114, 0, 0x3abb]);
  assertEqual(y.data.constructor.name, globalThis.Float16Array ? "Float16Array" : "Uint16Array");
  const same = new y.data.constructor(data.buffer, 2, 3);
  const guardedArray = new Uint16Array(5).fill(7);
  await gelu({ x: { data: same, shape: [3] } }, { outputs: { y: { data: guardedArray.subarray(1, 4) } } });
  assertEqual(guardedArray, [7, 0xb114, 0, 0x3abb, 7]);
  const bfloat16Result = await gelu({ x: { data: Uint16Array.of(0x3f80), shape: [1], dtype: "bfloat16" } });
  assertEqual(
    [bfloat16Result.y.dtype, bfloat16Result.y.data.constructor.name, bfloat16Result.y.data[0]],
    ["bfloat16", "Uint16Array", 0x3f57],
  );
}

export async function uploadTakesRawBytesAndDownloadFillsTheCallersArray() {
  const device = await createDevice();
  const file = Uint8Array.of(9, 0x80, 0x3f, 0x00, 0x40, 0x40, 0x40);
  for (const data of [file.subarray(1), file.slice(1).buffer, new DataView(file.buffer, 1)]) {
    const into = new Uint16Array(3);
    const result = await download(upload({ data, shape: [3], dtype: "bfloat16" }, { device }), { into });
    assertEqual([result.data === into, ...into], [true, 0x3f80, 0x4000, 0x4040]);
  }
  await assertRejects(() => upload({ data: file, shape: [7] }, { device }), "has dtype undefined");
  await assertRejects(() => upload({ data: file, shape: [3], dtype: "float16" }, { device }), "has 7 bytes");
  await assertRejects(
    () => download(upload(createTensor([1]), { device }), { into: new Float32Array(2) }),
    "into has 8 bytes",
  );
  await assertRejects(() => download(createTensor([1])), "expected a GPU tensor");
}

export async function gpuTensorsPassBetweenSeparatelyImportedBundles() {
  const gelu = await geluBundle.getKernel("ai.onnx.Gelu");
  const add = await addBundle.getKernel("com.microsoft.GatedAdd");
  const { y } = await gelu({ x: createTensor([10, 20]) }, { output: "gpu" });
  assertEqual(
    [y.shape, y.dtype, y.size, y.byteLength, y.byteOffset, y.destroyed],
    [[2], "float32", 2, 8, 0, false],
  );
  // One buffer is both inputs, beside a host tensor.
  const { output } = await add({ X: y, Y: y, gate: createTensor([2]) }, { output: "gpu" });
  y.destroy();
  y.destroy();
  assertEqual((await download(output)).data, [30, 60]);
  await assertRejects(() => gelu({ x: y }), "x was destroyed");
}

export async function theCallersBuffersAreUsedAtTheirOffsets() {
  const device = await createDevice();
  const swiglu = await getKernel("ai.onnx.SwiGLU", { device });
  const [source, target] = [0, 0].map(() => device.createBuffer({ size: 1024, usage: TENSOR_USAGE }));
  const createView = (buffer, byteOffset, shape = [3]) => ({ buffer, byteOffset, shape, dtype: "float32" });
  device.queue.writeBuffer(
    source,
    0,
    Float32Array.from({ length: 256 }, (_, index) => index),
  );
  device.queue.writeBuffer(target, 0, new Float32Array(256).fill(-1));
  for (const [offset, expected] of [
    [256, [4096, 4192.5, 4290]],
    [0, [0, 64.5, 130]],
  ]) {
    const y = createView(target, 512);
    const options = { attrs: { alpha: 0 }, outputs: { y }, output: "gpu" };
    assertEqual(
      (await swiglu({ a: createView(source, offset), b: createView(source, 512) }, options)).y === y,
      true,
    );
    assertEqual((await download(createView(target, 508, [5]))).data, [-1, ...expected, -1]);
  }
  const a = createView(source, 0);
  const small = device.createBuffer({ size: 12, usage: 4 });
  await assertRejects(
    () => swiglu({ a, b: a }, { outputs: { y: createView(source, 512) } }),
    "y shares a buffer with a",
  );
  await assertRejects(
    () => swiglu({ a, b: createView(source, 4) }),
    "b.byteOffset must be a multiple of 256, not 4",
  );
  await assertRejects(() => swiglu({ a, b: { ...a, offset: 256 } }), "expected byteOffset");
  await assertRejects(() => swiglu({ a, b: createView(source, 1024) }), "b has 0 bytes");
  await assertRejects(() => swiglu({ a, b: createView(small, 0) }), "b.buffer needs STORAGE usage");
  await assertRejects(async () => (await getKernel("ai.onnx.Gelu"))({ x: a }), "x is on another device");
}

export async function callsInFlightEachGetTheirOwnResult() {
  const add = await getKernel("com.microsoft.GatedAdd", { device: await createDevice() });
  const X = createFilledTensor(0, [5]);
  for (const round of [0, 100]) {
    const pending = Array.from({ length: 32 }, (_, iteration) => {
      // The array is reused at once, even while the first call is still compiling.
      X.data.fill(round + iteration);
      return add({ X, Y: X, gate: createTensor([1]) }, { output: iteration % 2 ? "gpu" : "cpu" });
    });
    for (const [iteration, { output }] of (await Promise.all(pending)).entries()) {
      assertEqual(
        (output.data ? output : await download(output)).data,
        Array(5).fill(2 * (round + iteration)),
      );
    }
  }
}

export async function alternatingCallsNeverShareStaleState() {
  const swiglu = await getKernel("ai.onnx.SwiGLU");
  const gelu = await getKernel("ai.onnx.Gelu");
  const pending = [];
  // More settings than one chunk of uniforms holds.
  for (let iteration = 0; iteration < 600; iteration++) {
    const [a, alpha] = [createFilledTensor(2, [1 + (iteration % 9)]), (iteration % 300) / 100];
    const expected = Array(a.data.length).fill(4 / (1 + Math.exp(-2 * alpha)));
    pending.push(swiglu({ a, b: a }, { attrs: { alpha } }).then(({ y }) => assertClose(y.data, expected)));
  }
  await Promise.all(pending);
  for (const approximate of ["tanh", "none", "tanh", undefined]) {
    const { y } = await gelu({ x: createTensor([-3]) }, { attrs: { approximate } });
    assertClose(y.data, [approximate === "tanh" ? -0.003637392 : -0.004049694]);
  }
}

export async function aHostTensorOverTheLimitIsComputedInChunks() {
  const device = await createDevice();
  const gelu = await getKernel("ai.onnx.Gelu", { device });
  const x = createFilledTensor(1, [33_554_433]);
  const { y } = await gelu({ x });
  assertClose(y.data.subarray(-1), [GELU_OF_1]);
  assertEqual([y.shape, y.data.every((value) => value === y.data[0])], [x.shape, true]);
  await assertRejects(() => gelu({ x }, { output: "gpu" }), "134217732 bytes, over the limit of 134217728");
  await assertRejects(() => gelu({ x: upload(x, { device }) }), "results on the host can be split");
}

export async function chunksFollowRowsAndSplitARowThatIsTooLong() {
  // The small dispatch limit also makes grids fold into y.
  const device = await createLimitedDevice({
    maxStorageBufferBindingSize: 32768,
    maxComputeWorkgroupsPerDimension: 3,
  });
  const add = await getKernel("com.microsoft.GatedAdd", { device });
  for (const [rows, channels] of [
    [9000, 1],
    [1500, 7],
    [3, 8192],
    [3, 8193],
    [1, 20000],
  ]) {
    const X = createTensor(Array(rows * channels).keys(), [1, rows, channels]);
    const gate = createTensor(Array(rows).keys(), [1, rows, 1]);
    const data = new Float32Array(rows * channels);
    const { output } = await add({ X, Y: X, gate }, { outputs: { output: { data } } });
    assertEqual([output.data === data, output.shape], [true, X.shape]);
    assertEqual(data, [
      ...X.data.map((value, index) => value + Math.fround(value * Math.floor(index / channels))),
    ]);
    await assertRejects(() => add({ X, Y: X, gate: createTensor([1]) }), "gate has shape [1]");
  }
}

export async function disposingKeepsTheCallersDeviceAndReplacesTheDefaultDevice() {
  const device = await createDevice();
  const [callerKernel, defaultKernel] = [
    await getKernel("ai.onnx.Gelu", { device }),
    await getKernel("ai.onnx.Gelu"),
  ];
  const x = createTensor([1]);
  const [kept, lost] = [(await callerKernel({ x }, { output: "gpu" })).y, upload(x)];
  const before = defaultKernel.device;
  const inFlight = defaultKernel({ x });
  await disposeSharedKernelRuntime();
  assertClose((await inFlight).y.data, [GELU_OF_1]);
  assertEqual((await before.lost).reason, "destroyed");
  assertEqual(
    [...device.liveBuffers].map((buffer) => buffer === kept.buffer),
    [true],
  );
  await assertRejects(() => download(lost), "device was lost");
  for (const result of [
    await download(kept),
    (await callerKernel({ x })).y,
    (await defaultKernel({ x })).y,
  ]) {
    assertClose(result.data, [GELU_OF_1]);
  }
}

export async function everyKernelMovesAtOnceToANewDefaultDevice() {
  const [gelu, swiglu] = [await getKernel("ai.onnx.Gelu"), await getKernel("ai.onnx.SwiGLU")];
  await disposeSharedKernelRuntime();
  await gelu({ x: createTensor([1]) });
  assertEqual(swiglu.device === gelu.device, true);
  const a = createTensor([2]);
  const pending = swiglu({ a, b: a }, { attrs: { alpha: 0 } });
  a.data.fill(0);
  assertEqual((await pending).y.data, [2]);
}

export async function disposingWaitsForEveryChunk() {
  await disposeSharedKernelRuntime();
  const { gpu } = navigator;
  const original = gpu.requestAdapter;
  // A default device with default limits, whatever the adapter's are.
  const adapter = await gpu.requestAdapter();
  gpu.requestAdapter = () => ({
    limits: {},
    features: new Set(),
    requestDevice: () => adapter.requestDevice(),
  });
  const gelu = await getKernel("ai.onnx.Gelu").finally(() =>
    Object.assign(gpu, { requestAdapter: original }),
  );
  const [{ y }] = await Promise.all([
    gelu({ x: createFilledTensor(10, [2 ** 25 + 1]) }),
    disposeSharedKernelRuntime(),
  ]);
  assertEqual(y.data.at(-1), 10);
}

export async function sharedMemoryIsReadLikeAnyOther() {
  const gelu = await getKernel("ai.onnx.Gelu");
  for (const count of [2, 2 ** 20 + 2]) {
    const data = new Float32Array(new SharedArrayBuffer(4 * count)).fill(10);
    assertEqual([...new Set((await gelu({ x: { data, shape: [count] } })).y.data)], [10]);
  }
}
