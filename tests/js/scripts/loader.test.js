// What code written for @huggingface/kernels expects.
import { download, getKernel, upload } from "./dist/index.js";
import { assertClose, assertEqual, assertRejects, createDevice, createTensor } from "./support.js";

export async function aGpuTensorInOutputsIsWrittenInPlaceAndReadBackUnlessOutputIsGpu() {
  const neg = await getKernel("ai.onnx.Neg");
  const y = upload(createTensor([0, 0]));
  for (const [value, output] of [
    [1, undefined],
    [2, "cpu"],
  ]) {
    const result = await neg({ x: createTensor([value, 5]) }, { outputs: { y }, output });
    assertEqual([result.y.shape, result.y.dtype], [[2], "float32"]);
    assertEqual(result.y.data, [-value, -5]);
    assertEqual((await download(y)).data, [-value, -5]);
  }
  assertEqual((await neg({ x: createTensor([3, 5]) }, { outputs: { y }, output: "gpu" })).y === y, true);
  assertEqual((await download(y)).data, [-3, -5]);
}

export async function anOutputBufferNeedsCopySrcOnlyToBeReadBack() {
  const device = await createDevice();
  const neg = await getKernel("ai.onnx.Neg", { device });
  const y = { buffer: device.createBuffer({ size: 4, usage: 128 }), shape: [1], dtype: "float32" };
  const inputs = { x: createTensor([1]) };
  await assertRejects(
    () => neg(inputs, { outputs: { y } }),
    'y.buffer needs COPY_SRC usage, unless output is "gpu"',
  );
  await neg(inputs, { outputs: { y }, output: "gpu" });
  assertEqual((await neg({ x: y })).y.data, [1]);
}

export async function aCommitOrMainIsAcceptedAsTheRevision() {
  const id = "ai.onnx.Gelu";
  for (const revision of ["main", "0a1b2c3", "0a1b2c3d".repeat(5), "0a1b2c3d".repeat(8)]) {
    assertEqual((await getKernel(`webgpu-kernels/${id}`, { revision })).opId, id);
  }
  for (const revision of ["v2", "mainline", "0a1"]) {
    await assertRejects(() => getKernel(id, { revision }), `not revision "${revision}"`);
  }
}

export async function argsAreCheckedAndNeverChangeTheResult() {
  const pow = await getKernel("ai.onnx.Pow");
  const inputs = { x: createTensor([3]), y: createTensor([2]) };
  assertClose((await pow(inputs, { args: { constantY: 2 } })).z.data, [9]);
  assertClose((await pow({ ...inputs, constantY: 5 })).z.data, [9]);
  const [x, y] = Object.values(inputs).map((tensor) => upload(tensor));
  pow.prepare({ x, y, constantY: 2 }, { args: { constantY: 2 } }).destroy();
  await assertRejects(
    () => pow(inputs, { args: { constantX: 2 } }),
    'unknown argument "constantX"; known: constantY',
  );
  await assertRejects(
    () => pow({ ...inputs, constantY: "2" }),
    'argument constantY: expected a number, not "2"',
  );
  await assertRejects(() => pow(inputs, { args: { constantY: y } }), "argument constantY: expected a number");
  const neg = await getKernel("ai.onnx.Neg");
  assertEqual((await neg({ x }, { args: {} })).y.data, [-3]);
  await assertRejects(
    () => neg({ x }, { args: { constantY: 2 } }),
    'unknown argument "constantY"; known: none',
  );
  await assertRejects(() => neg({ x, constantY: 2 }), 'unknown input "constantY"');
}

export async function gpuTensorsHaveLogicalAndStorageDtypes() {
  const neg = await getKernel("ai.onnx.Neg");
  const x = upload({ data: Uint16Array.of(0), shape: [1] });
  for (const tensor of [x, (await neg({ x }, { output: "gpu" })).y, neg.prepare({ x }).outputs.y]) {
    assertEqual([tensor.logicalDtype, tensor.storageDtype], ["float16", "float16"]);
  }
}
