import { getKernel as getGelu } from "./dist/ai.onnx.Gelu/index.js";
import { download, type GpuTensor, getKernel, type HostResult, upload } from "./dist/index.js";

const x = { data: new Float32Array(2), shape: [2] };
const gelu = await getKernel("webgpu-kernels/ai.onnx.Gelu", { version: 1 });
const swiglu = await getKernel("https://example.com/repo", { expectedOpId: "ai.onnx.SwiGLU" });

export const onHost: HostResult = (await gelu({ x }, { attrs: { approximate: "tanh" } })).y;
export const onGpu: GpuTensor = (await swiglu({ a: x, b: upload(x) }, { output: "gpu" })).y;
export const inPlace: GpuTensor = (await gelu({ x }, { outputs: { y: onGpu }, output: "gpu" })).y;
export const readBack: Float32Array = (await gelu({ x }, { outputs: { y: onGpu } })).y.data;
export const dtypes: string[] = [onGpu.logicalDtype, gelu.prepare({ x: onGpu }).outputs.y.storageDtype];
export const intoCallerArray: HostResult = (await gelu({ x }, { outputs: { y: { data: x.data } } })).y;
export const float16Results = await gelu({ x: { data: new Float16Array(2), shape: [2] } });
export const read: HostResult = await download(gelu.prepare({ x: onGpu }).outputs.y);
export const dynamic = await (await getKernel(String(gelu.opId)))({ x });
export const named = await getKernel(`webgpu-kernels/${gelu.opId}`);
for (const id of ["ai.onnx.Gelu", "ai.onnx.SwiGLU"] as const) await getKernel(id);
export const total: number = (await gelu({ x })).y.data.reduce((a, b) => a + b, 0);
export const callerArray: Float32Array = (await download(onGpu, { into: x.data })).data;

// @ts-expect-error: no such output
await gelu({ x }, { outputs: { y: onGpu, z: {} } });
// @ts-expect-error: no such input
await gelu({ x, z: x });
// @ts-expect-error: no such op in this bundle
await getGelu("ai.onnx.SwiGLU");
// @ts-expect-error: no such input
await gelu({ a: x });
// @ts-expect-error: b is missing
await swiglu({ a: x });
// @ts-expect-error: no such value
await gelu({ x }, { attrs: { approximate: "fast" } });
// @ts-expect-error: alpha is a number
await swiglu({ a: x, b: x }, { attrs: { alpha: "1" } });
// @ts-expect-error: no such output
export const missing = (await gelu({ x })).output;
// @ts-expect-error: a result on the GPU has no data
export const data = (await gelu({ x }, { output: "gpu" })).y.data;
// @ts-expect-error: prepare takes GPU tensors
gelu.prepare({ x });

const pow = await getKernel("ai.onnx.Pow", { revision: "main" });
export const power: Float32Array = (await pow({ x, y: x, constantY: 2 }, { args: { constantY: 2 } })).z.data;
pow.prepare({ x: onGpu, y: onGpu, constantY: 2 }, { args: { constantY: 2 } });
await (await getKernel(String(pow.opId)))({ x, y: x, constantY: 2 }, { args: { constantY: 2 } });
// @ts-expect-error: no such argument
await pow({ x, y: x }, { args: { constantX: 2 } });
// @ts-expect-error: an argument is a number
await pow({ x, y: x, constantY: x });
// @ts-expect-error: Gelu has no arguments
await gelu({ x }, { args: { constantY: 2 } });

const clip = await getKernel("ai.onnx.Clip");
export const clipped: Float32Array = (await clip({ input: x, max: x })).output.data;
clip.prepare({ input: onGpu, min: onGpu }).update({ shapes: { min: [1] } });
// @ts-expect-error: only the bounds are optional
await clip({ min: x, max: x });

const norm = await getKernel("ai.onnx.LayerNormalization");
const float16Tensor = { data: new Uint16Array(2), shape: [2] };
export const mean: Float32Array = (
  await norm({ x: float16Tensor, scale: float16Tensor }, { outputs: { mean: {} } })
).mean.data;
export const callerOutput = norm.prepare({ x: onGpu, scale: onGpu }, { outputs: { mean: onGpu } }).outputs
  .mean;
export const allocatedOutput = norm.prepare({ x: onGpu, scale: onGpu }, { outputs: { mean: {} } }).outputs
  .mean;
// @ts-expect-error: prepare writes nothing to the host
norm.prepare({ x: onGpu, scale: onGpu }, { outputs: { mean: x } });
// @ts-expect-error: it was not requested
export const unrequested = (await norm({ x, scale: x })).mean;
