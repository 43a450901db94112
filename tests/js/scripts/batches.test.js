// On the default device, calls share submits. That must not be observable.
import { disposeSharedKernelRuntime, download, getKernel, upload } from "./dist/index.js";
import { assertEqual, assertRejects, createTensor, submitCommands, TENSOR_USAGE } from "./support.js";

/** Returns `addOne(from, to)` and tensors that the device has validated, so that calls on them are batched. */
async function createFixture() {
  await disposeSharedKernelRuntime();
  const add = await getKernel("ai.onnx.Add");
  const { device } = add;
  const errors = [];
  device.addEventListener("uncapturederror", ({ error }) => errors.push(error.message));
  const one = upload(createTensor([1]));
  const tensors = [0, 0, 0].map(() => upload(createTensor([0])));
  for (const c of tensors)
    await add({ a: upload(createTensor([-1])), b: one }, { outputs: { c }, output: "gpu" });
  const addOne = (a, c) => add({ a, b: one }, { outputs: { c }, output: "gpu" });
  const readValue = async (tensor) => {
    const { data } = await download(tensor);
    assertEqual(errors, []);
    return data[0];
  };
  return { add, device, one, tensors, addOne, readValue };
}

const createCallerTensor = (device, options) => ({
  buffer: device.createBuffer({ size: 4, usage: TENSOR_USAGE, ...options }),
  shape: [1],
  dtype: "float32",
});

function countEncoders(device) {
  const counts = { created: 0, finished: 0 };
  const createCommandEncoder = device.createCommandEncoder.bind(device);
  device.createCommandEncoder = () => {
    const encoder = createCommandEncoder();
    const finish = encoder.finish.bind(encoder);
    counts.created++;
    encoder.finish = () => {
      counts.finished++;
      return finish();
    };
    return encoder;
  };
  return counts;
}

export async function callsShareSubmitsAndATimerSubmitsTheLastBatch() {
  const { device, tensors, addOne, readValue } = await createFixture();
  const counts = countEncoders(device);
  for (let iteration = 0; iteration < 200; iteration++)
    await addOne(tensors[iteration % 2], tensors[(iteration + 1) % 2]);
  assertEqual(counts, { created: 4, finished: 3 });
  await new Promise((resolve) => setTimeout(resolve, 20));
  assertEqual(counts, { created: 4, finished: 4 });
  await addOne(tensors[0], tensors[1]);
  const done = device.queue.onSubmittedWorkDone();
  assertEqual(counts, { created: 5, finished: 5 });
  await done;
  assertEqual(await readValue(tensors[1]), 201);
}

export async function theCallersQueueOperationsStayInOrderWithBatchedCalls() {
  const { add, device, one, tensors, addOne, readValue } = await createFixture();
  const expected = [0, 0, 0];
  let seed = 1;
  const getRandomInteger = (count) => {
    seed = (seed * 48271) % 2147483647;
    return seed % count;
  };
  for (let iteration = 0; iteration < 600; iteration++) {
    const from = getRandomInteger(3);
    const to = (from + 1 + getRandomInteger(2)) % 3;
    const action = getRandomInteger(12);
    if (action === 0) {
      device.queue.writeBuffer(tensors[to].buffer, 0, Float32Array.of(iteration));
      expected[to] = iteration;
    } else if (action === 1) {
      submitCommands(device, (encoder) =>
        encoder.copyBufferToBuffer(tensors[from].buffer, 0, tensors[to].buffer, 0, 4),
      );
      expected[to] = expected[from];
    } else if (action === 2) {
      assertEqual(await readValue(tensors[from]), expected[from]);
    } else if (action < 6) {
      // The middle tensor goes back to the pool while both calls still wait, and an upload may take it.
      const { c } = await add({ a: tensors[from], b: one }, { output: "gpu" });
      await addOne(c, tensors[to]);
      if (action === 3) c.buffer.destroy();
      else c.destroy();
      if (action === 4) upload(createTensor([-7])).destroy();
      expected[to] = expected[from] + 2;
    } else {
      await addOne(tensors[from], tensors[to]);
      expected[to] = expected[from] + 1;
    }
  }
  assertEqual(await Promise.all(tensors.map(readValue)), expected);
}

export async function aRejectedCallDoesNotInvalidateEarlierCalls() {
  const { device, tensors, addOne, readValue } = await createFixture();
  const destroyed = createCallerTensor(device);
  destroyed.buffer.destroy();
  await addOne(tensors[0], tensors[1]);
  await assertRejects(() => download(destroyed), "the GPU rejected");
  await addOne(tensors[1], tensors[2]);
  await assertRejects(() => addOne(destroyed, tensors[0]), "the GPU rejected");
  assertEqual(await readValue(tensors[2]), 2);
}

export async function newUniformsDoNotOverwriteThoseOfPendingCalls() {
  const { add, one, tensors, addOne, readValue } = await createFixture();
  for (let iteration = 0; iteration < 40; iteration++) {
    await addOne(tensors[iteration % 2], tensors[(iteration + 1) % 2]);
    const shape = [0, iteration];
    (await add({ a: { ...one, shape }, b: { ...one, shape } }, { output: "gpu" })).c.destroy();
  }
  assertEqual(await readValue(tensors[0]), 40);
}

export async function tensorsMoveInPartsOfAnyLength() {
  const neg = await getKernel("ai.onnx.Neg");
  // Parts are 2^21 halves.
  for (const count of [2 ** 19 + 1, 2 ** 21, 2 ** 21 + 1, 2 ** 22 - 1, 2 ** 22 + 3]) {
    const data = new Uint16Array(count + 1).map((_, index) => 1 + (index % 30011)).subarray(1);
    const into = new Uint16Array(count + 2);
    for (const x of [{ data, shape: [count] }, upload({ data, shape: [count] })]) {
      await neg({ x }, { outputs: { y: { data: into.fill(0).subarray(1, -1) } } });
      const mismatchIndex = data.findIndex((bits, index) => into[index + 1] !== (bits ^ 0x8000));
      assertEqual([mismatchIndex, into[0], into.at(-1)], [-1, 0, 0]);
    }
  }
}

export async function anUndetectedDestroyOfACallersBufferDoesNotInvalidateOtherCalls() {
  const { device, tensors, addOne, readValue } = await createFixture();
  const callerTensor = createCallerTensor(device);
  const destroy = callerTensor.buffer.destroy.bind(callerTensor.buffer);
  await addOne(callerTensor, tensors[0]);
  await addOne(tensors[0], tensors[1]);
  await addOne(callerTensor, tensors[0]);
  destroy();
  await addOne(tensors[1], tensors[2]);
  // Only the device detects it, so the caller's scope gets the error.
  device.pushErrorScope("validation");
  await addOne(callerTensor, tensors[0]);
  await device.popErrorScope();
  assertEqual(await readValue(tensors[2]), 3);
}

export async function anEmptyDownloadDoesNotValidateItsBuffer() {
  const { device, tensors, addOne } = await createFixture();
  const mapped = createCallerTensor(device, { mappedAtCreation: true });
  await download({ ...mapped, shape: [0] });
  await assertRejects(() => addOne(mapped, tensors[0]), "the GPU rejected");
}

export async function resultsReachACallersArrayInTheOrderOfTheCalls() {
  const neg = await getKernel("ai.onnx.Neg");
  const data = new Float32Array(2 ** 22);
  const [large, small] = [
    { data: new Float32Array(data.length).fill(1), shape: [data.length] },
    upload(createTensor([2])),
  ];
  const source = upload(large);
  for (let iteration = 0; iteration < 3; iteration++) {
    await Promise.all([
      download(source, { into: data }),
      neg({ x: small }, { outputs: { y: { data: data.subarray(-1) } } }),
    ]);
    assertEqual(data.subarray(-2), [1, -2]);
    await Promise.all([
      neg({ x: small }, { outputs: { y: { data: data.subarray(-1) } } }),
      download(small, { into: data.subarray(-1) }),
    ]);
    assertEqual(data.at(-1), 2);
  }
}
