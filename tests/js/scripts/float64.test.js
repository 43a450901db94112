import { download, getKernel, upload } from "./dist/index.js";
import { assertClose, assertEqual, assertRejects, createDevice, submitCommands } from "./support.js";

const GELU_OF_1 = 0.841344746068543;
const createFloat64Tensor = (...values) => ({ data: Float64Array.from(values), shape: [values.length] });

/** Gelu with its float64 shaders unloaded. Their import awaits `resolveImport()`. */
async function loadGeluWithoutFloat64(resolveImport = () => {}) {
  const { default: op } = await import("./dist/ai.onnx.Gelu/kernel.js");
  for (const file in op.shaders) if (file.includes(".f64.")) delete op.shaders[file];
  op.lazy.float64 = async () => {
    await resolveImport();
    return import("./dist/ai.onnx.Gelu/float64.js");
  };
  const device = await createDevice();
  return [await getKernel("ai.onnx.Gelu", { device }), device];
}

export async function float64ArraysAreAcceptedAndReturned() {
  const [gelu] = await loadGeluWithoutFloat64();
  const { y } = await gelu({ x: { data: Float64Array.of(7, 1, 1e300, 0).subarray(1), shape: [3] } });
  assertEqual([y.dtype, y.data.constructor.name], ["float64", "Float64Array"]);
  assertClose(y.data, [GELU_OF_1, 1e300, 0], 3e-16);
  const gatedAdd = await getKernel("com.microsoft.GatedAdd", { device: gelu.device });
  await assertRejects(
    () => gatedAdd({ X: createFloat64Tensor(1), Y: createFloat64Tensor(1), gate: createFloat64Tensor(1) }),
    "X has dtype float64; expected",
  );
}

export async function callsKeepTheirOrderAndInputsWhileShadersLoad() {
  const [gelu, device] = await loadGeluWithoutFloat64(
    () => new Promise((resolve) => setTimeout(resolve, 50)),
  );
  const [host, x, y] = [
    createFloat64Tensor(1),
    upload(createFloat64Tensor(1), { device }),
    upload(createFloat64Tensor(-5), { device }),
  ];
  const pending = [gelu({ x: host }), gelu({ x }, { outputs: { y } }), download(y)];
  host.data[0] = 2;
  const copy = { ...x };
  x.destroy();
  y.destroy();
  upload(createFloat64Tensor(3), { device });
  await assertRejects(() => gelu({ x: copy }), "x was destroyed");
  const [first, , read] = await Promise.all(pending);
  assertClose([first.y.data[0], read.data[0]], [GELU_OF_1, GELU_OF_1], 3e-16);
}

export async function aDeferredCallCopiesItsOptions() {
  const [gelu, device] = await loadGeluWithoutFloat64();
  const options = { outputs: {}, output: "gpu" };
  const pending = [1, 100].map((value) => {
    options.outputs.y = upload(createFloat64Tensor(0), { device });
    return gelu({ x: createFloat64Tensor(value) }, options);
  });
  const results = await Promise.all(pending.map(async (call) => (await download((await call).y)).data[0]));
  assertClose(results, [GELU_OF_1, 100], 3e-16);
}

export async function otherWorkDoesNotWaitForFloat64() {
  let resolveImport;
  const [gelu, device] = await loadGeluWithoutFloat64(
    () =>
      new Promise((resolve) => {
        resolveImport = resolve;
      }),
  );
  const waiting = gelu({ x: createFloat64Tensor(1) });
  const x = upload({ data: Float32Array.of(0), shape: [1] }, { device });
  const other = gelu({ x });
  device.queue.writeBuffer(x.buffer, 0, Float32Array.of(100));
  assertEqual((await other).y.data, [0]);
  resolveImport();
  assertClose((await waiting).y.data, [GELU_OF_1], 3e-16);
}

export async function aFailedLoadRejectsOnlyItsOwnCall() {
  let offline = true;
  const [gelu] = await loadGeluWithoutFloat64(() => offline && Promise.reject(new Error("offline")));
  const failing = assertRejects(
    () => gelu({ x: createFloat64Tensor(1) }),
    "float64 shaders did not load: offline",
  );
  assertEqual((await gelu({ x: { data: Float32Array.of(0), shape: [1] } })).y.data, [0]);
  await failing;
  offline = false;
  assertClose((await gelu({ x: createFloat64Tensor(1) })).y.data, [GELU_OF_1], 3e-16);
}

export async function prepareNeedsFloat64CompiledFirst() {
  const [gelu, device] = await loadGeluWithoutFloat64();
  const x = upload(createFloat64Tensor(1, 1, 1), { device });
  await assertRejects(() => gelu.prepare({ x }), 'await compile({ dtype: "float64" }) before prepare');
  await gelu.compile({ dtype: "float64", attrs: { approximate: "none" } });
  const call = gelu.prepare({ x });
  submitCommands(device, call.record);
  assertClose((await download(call.outputs.y)).data, [GELU_OF_1, GELU_OF_1, GELU_OF_1], 3e-16);
}
