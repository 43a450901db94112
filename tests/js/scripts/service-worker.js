import "./dist/ai.onnx.Gelu/float64.js";
import * as geluBundle from "./dist/ai.onnx.Gelu/index.js";
import * as swigluBundle from "./dist/ai.onnx.SwiGLU/index.js";
import * as index from "./dist/index.js";

async function runKernel(bundle, id, ArrayType, names = ["x"]) {
  const kernel = await bundle.getKernel(id);
  const inputs = Object.fromEntries(names.map((name) => [name, { data: ArrayType.of(1), shape: [1] }]));
  return (await kernel(inputs)).y.data[0];
}

addEventListener("message", async ({ source }) => {
  const calls = [
    runKernel(geluBundle, "ai.onnx.Gelu", Float32Array),
    runKernel(geluBundle, "ai.onnx.Gelu", Float64Array),
    runKernel(swigluBundle, "ai.onnx.SwiGLU", Float64Array, ["a", "b"]),
    runKernel(index, "ai.onnx.Neg", Float32Array),
  ];
  source.postMessage(await Promise.all(calls.map((call) => call.catch((error) => error.message))));
});
