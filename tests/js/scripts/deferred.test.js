// Calls that cannot start at once: without a default device, or over the binding limit.
import { disposeSharedKernelRuntime, getKernel, upload } from "./dist/index.js";
import {
  assertClose,
  assertEqual,
  assertRejects,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
} from "./support.js";

async function loadLimitedNeg() {
  return getKernel("ai.onnx.Neg", {
    device: await createLimitedDevice({ maxStorageBufferBindingSize: 1024 }),
  });
}

async function checkReusedInput(neg, length) {
  const x = createFilledTensor(0, [length]);
  const calls = [1, 2, 3].map((value) => {
    x.data.fill(value);
    return neg({ x });
  });
  assertEqual(
    (await Promise.all(calls)).map(({ y }) => [...new Set(y.data)]),
    [[-1], [-2], [-3]],
  );
}

export async function anInputMayBeReusedAtOnceAfterADispose() {
  const neg = await getKernel("ai.onnx.Neg");
  await disposeSharedKernelRuntime();
  await checkReusedInput(neg, 1);
}

export async function anInputMayBeReusedAtOnceAfterADeviceLoss() {
  const neg = await getKernel("ai.onnx.Neg");
  const x = upload(createTensor([1]));
  neg.device.destroy();
  await neg.device.lost;
  await assertRejects(() => neg({ x }), "ai.onnx.Neg: x is on a device that was lost or disposed");
  await checkReusedInput(neg, 1);
}

export async function anInputOverTheBindingLimitMayBeReusedAtOnce() {
  await checkReusedInput(await loadLimitedNeg(), 1000);
}

export async function shapesAttributesAndOptionsMayBeReusedAtOnceAfterADispose() {
  const swiglu = await getKernel("ai.onnx.SwiGLU");
  await disposeSharedKernelRuntime();
  const [a, data] = [createTensor([2, 4], [1, 2]), new Float32Array(2)];
  const [inputs, options] = [
    { a, b: a },
    { attrs: { alpha: 0 }, outputs: { y: { data } } },
  ];
  const compileOptions = { dtype: "float32" };
  const pending = Promise.all([swiglu(inputs, options), swiglu.compile(compileOptions)]);
  a.shape.reverse();
  inputs.b = null;
  options.attrs.alpha = 9;
  options.outputs.y.data = null;
  options.output = "gpu";
  compileOptions.dtype = "int32";
  assertEqual((await pending)[0].y.shape, [1, 2]);
  assertClose(data, [2, 8]);
}

export async function aDeferredCallWritesTheCallersArrayBeforeALaterCall() {
  const neg = await loadLimitedNeg();
  const data = new Float32Array(1000);
  await Promise.all([
    neg({ x: createFilledTensor(1, [1000]) }, { outputs: { y: { data } } }),
    neg({ x: createTensor([2]) }, { outputs: { y: { data: data.subarray(-1) } } }),
  ]);
  assertEqual(data.subarray(-2), [-1, -2]);
}
