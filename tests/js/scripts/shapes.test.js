import { download, getKernel, upload } from "./dist/index.js";
import {
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
  submitCommands,
} from "./support.js";

export async function inputsBroadcastAsInNumPy() {
  const add = await getKernel("ai.onnx.Add");
  const { c } = await add({
    a: createTensor([1, 2, 3, 4], [1, 4]),
    b: createTensor([0, 1, 2, 3, 10, 11, 12, 13], [2, 1, 1, 4]),
  });
  assertEqual(
    [c.shape, [...c.data]],
    [
      [2, 1, 1, 4],
      [1, 3, 5, 7, 11, 13, 15, 17],
    ],
  );
  assertEqual(
    (await add({ a: createTensor([1, 2], [2, 1]), b: createTensor([10, 20, 30]) })).c.data,
    [11, 21, 31, 12, 22, 32],
  );
  assertEqual((await add({ a: createTensor([1], []), b: createTensor([], [0, 3]) })).c.shape, [0, 3]);
  await assertRejects(
    () => add({ a: createTensor([1, 2]), b: createTensor([1, 2, 3]) }),
    "do not broadcast together: a [2], b [3]",
  );
  await assertRejects(
    () => add({ a: createFilledTensor(1, Array(9).fill(1)), b: createTensor([1]) }),
    "a rank of at most 8",
  );
  const outputs = { c: { shape: [2, 2] } };
  await assertRejects(
    () => add({ a: createTensor([1, 2]), b: createTensor([1]) }, { outputs }),
    "c has shape [2, 2]; expected [2]",
  );
}

export async function anOptionalInputMayBePresentOrAbsentInEachCall() {
  const clip = await getKernel("ai.onnx.Clip");
  const input = createTensor([-5, 0, 5, 1]);
  const one = createTensor([1], []);
  for (let round = 0; round < 2; round++) {
    assertEqual((await clip({ input })).output.data, [-5, 0, 5, 1]);
    assertEqual((await clip({ input, min: one })).output.data, [1, 1, 5, 1]);
    assertEqual((await clip({ input, min: null, max: one })).output.data, [-5, 0, 1, 1]);
  }
  await assertRejects(() => clip({ min: one }), "input input is missing");
  await assertRejects(() => clip({ input, min: input }), "min has shape [4]; expected a single value");
}

export async function aPreparedCallKeepsItsAbsentInputAbsent() {
  const device = await createDevice();
  const clip = await getKernel("ai.onnx.Clip", { device });
  const [input, max] = [createTensor([-5, 0, 5, 1]), createTensor([0], [])].map((tensor) =>
    upload(tensor, { device }),
  );
  const call = clip.prepare({ input, max });
  call.update({ shapes: { input: [3] } });
  await assertRejects(() => call.update({ shapes: { min: [] } }), 'unknown tensor "min"');
  submitCommands(device, call.record);
  assertEqual((await download(call.outputs.output)).data, [-5, 0, 0]);
}

export async function aResultOverTheLimitIsComputedInChunksThoughItsInputsFit() {
  const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
  const sub = await getKernel("ai.onnx.Sub", { device });
  const [a, b] = [createTensor(Array(15).keys(), [3, 5, 1]), createTensor(Array(3 * 71).keys(), [3, 1, 71])];
  const expected = [...Array(15 * 71).keys()].map(
    (i) => Math.floor(i / 71) - (Math.floor(i / 355) * 71 + (i % 71)),
  );
  assertEqual((await sub({ a, b })).c.data, expected);
  await assertRejects(() => sub({ a, b }, { output: "gpu" }), "c takes 4260 bytes, over the limit of 1024");
}

export async function aPartialLastVectorTakesASecondDispatchWhereTheTensorIsLargeForItsGrid() {
  const device = await createLimitedDevice({ maxComputeWorkgroupsPerDimension: 8 });
  const sub = await getKernel("ai.onnx.Sub", { device });
  const createRange = (length) => Array.from({ length }, (_, index) => index);
  const [a, b] = [createTensor(createRange(5 * 1023), [5, 1023]), createTensor(createRange(1023))];
  const { c } = await sub({ a, b });
  assertEqual(
    c.data,
    a.data.map((value) => value - (value % 1023)),
  );
  assertEqual(device.callCounts.createBindGroup, 2);
}
