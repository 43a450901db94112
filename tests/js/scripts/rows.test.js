import { disposeSharedKernelRuntime, download, getKernel, upload } from "./dist/index.js";
import {
  assertClose,
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
  submitCommands,
} from "./support.js";

export async function statisticsAreFloat32AndReturnedOnlyIfRequested() {
  const norm = await getKernel("ai.onnx.LayerNormalization");
  const [one, three] = [0x3c00, 0x4200];
  const x = { data: Uint16Array.of(one, three, three, three), shape: [2, 2] };
  const scale = { data: Uint16Array.of(one), shape: [] };
  assertEqual(Object.keys(await norm({ x, scale })), ["y"]);
  const { mean, invStdDev } = await norm({ x, scale }, { outputs: { mean: {} } });
  assertEqual([mean.dtype, mean.shape, [...mean.data], invStdDev], ["float32", [2, 1], [2, 3], undefined]);
  const onGpu = await norm({ x, scale }, { outputs: { mean: { shape: [2, 1] } }, output: "gpu" });
  assertEqual((await download(onGpu.mean)).data, [2, 3]);
  const createInvalidCall = (mean) => () => norm({ x, scale }, { outputs: { mean } });
  await assertRejects(createInvalidCall({ shape: [2] }), "mean has shape [2]; expected [2, 1]");
  await assertRejects(createInvalidCall({ dtype: "float16" }), "mean has dtype float16; expected float32");
  await assertRejects(() => norm({ x, scale }, { attrs: { axis: 2 } }), "axis is 2, but x has shape [2, 2]");
}

export async function longRowsInFlightShareTheirScratchAndFreeIt() {
  const device = await createDevice();
  const softmax = await getKernel("ai.onnx.Softmax", { device });
  const lengths = [5000, 40000, 5001, 8, 9000];
  const results = await Promise.all(
    lengths.map((length) => softmax({ x: createFilledTensor(length, [2, length]) })),
  );
  assertClose(
    results.map(({ y }) => y.data.at(-1)),
    lengths.map((length) => 1 / length),
  );
  await disposeSharedKernelRuntime();
  assertEqual(device.liveBuffers.size, 0);
}

export async function aPreparedCallMayMoveBetweenShortAndLongRows() {
  const device = await createDevice();
  const softmax = await getKernel("ai.onnx.Softmax", { device });
  const call = softmax.prepare({ x: upload(createFilledTensor(1, [200, 100]), { device }) });
  for (const x of [
    [1, 20000],
    [4, 8],
    [2, 9999],
  ]) {
    call.update({ shapes: { x } });
    submitCommands(device, call.record);
    assertClose((await download(call.outputs.y)).data.subarray(-1), [1 / x[1]]);
  }
  call.destroy();
}

export async function chunksDoNotSplitTheRowsOfAReduction() {
  const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
  const norm = await getKernel("ai.onnx.LayerNormalization", { device });
  const inputs = { x: createTensor(Array(2100).keys(), [3, 7, 100]), scale: createFilledTensor(1, [100]) };
  const { mean } = await norm(inputs, { outputs: { mean: {} } });
  assertClose(
    mean.data,
    [...Array(21).keys()].map((row) => 100 * row + 49.5),
  );
  await assertRejects(() => norm(inputs, { attrs: { axis: 1 } }), "over the limit of 1024");
}

export async function aStatisticMayBeTheOnlyTensorOverTheLimit() {
  const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
  const norm = await getKernel("ai.onnx.LayerNormalization", { device });
  const data = new Uint16Array(500).fill(0x4200);
  const inputs = { x: { data, shape: [500, 1] }, scale: { data: data.slice(0, 1), shape: [] } };
  const outputs = { mean: {} };
  assertEqual((await norm(inputs, { outputs })).mean.data, Array(500).fill(3));
  await assertRejects(
    () => norm(inputs, { outputs, output: "gpu" }),
    "mean takes 2000 bytes, over the limit",
  );
}

export async function aPreparedCallAllocatesAnOptionalOutputThatIsNamed() {
  const device = await createDevice();
  const norm = await getKernel("ai.onnx.LayerNormalization", { device });
  const [x, scale] = [createTensor([1, 3, 5, 9], [2, 2]), createTensor([1], [])].map((tensor) =>
    upload(tensor, { device }),
  );
  const call = norm.prepare({ x, scale }, { outputs: { mean: {} } });
  submitCommands(device, call.record);
  assertEqual((await download(call.outputs.mean)).data, [2, 7]);
  const onHost = { outputs: { mean: createTensor([0, 0], [2, 1]) } };
  await assertRejects(() => norm.prepare({ x, scale }, onHost), "prepare needs mean as a GPU tensor");
}
