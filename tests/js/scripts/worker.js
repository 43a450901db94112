import { getKernel } from "./dist/index.js";

async function runKernel() {
  const gelu = await getKernel("ai.onnx.Gelu");
  return [...(await gelu({ x: { data: Float32Array.of(10, 20), shape: [2] } })).y.data];
}

runKernel().then(postMessage, (error) => postMessage(error.stack));
