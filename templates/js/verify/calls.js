// Makes one call through a module's public API, and checks the names, dtypes and shapes of its results.
/** @import { Call, LoadedModule, OutputDescription } from "./types.js" */
/** @import { DType, HostResult } from "../api.js" */

const ARRAY_TYPES = {
  float32: Float32Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float64: Float64Array,
};

/**
 * @param {string} label
 * @param {unknown} actual
 * @param {unknown} expected
 */
function checkEqual(label, actual, expected) {
  const [actualText, expectedText] = [actual, expected].map((value) => JSON.stringify(value));
  if (actualText !== expectedText) throw new Error(`${label} is ${actualText}; expected ${expectedText}`);
}

/**
 * @param {Record<string, HostResult>} results
 * @param {OutputDescription[]} outputs
 */
function checkResults(results, outputs) {
  checkEqual(
    "the list of outputs",
    Object.keys(results ?? {}).sort(),
    outputs.map(({ name }) => name).sort(),
  );
  for (const { name, shape, dtype } of outputs) {
    checkEqual(`${name}.shape`, results[name]?.shape, shape);
    checkEqual(`${name}.dtype`, results[name].dtype, dtype);
  }
}

/**
 * @param {HostResult} result
 * @param {OutputDescription} output
 */
function getBytes({ data }, { name, dtype, byteLength }) {
  const type = data?.[Symbol.toStringTag];
  const isFloat16Array = dtype === "float16" && type === "Float16Array";
  if (!isFloat16Array) checkEqual(`the type of ${name}.data`, type, ARRAY_TYPES[dtype].name);
  checkEqual(`${name}.data.byteLength`, data.byteLength, byteLength);
  return new Uint8Array(data.buffer, data.byteOffset, byteLength);
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes It must span its entire buffer.
 * @param {DType} dtype
 */
const createTypedArray = (bytes, dtype) => new ARRAY_TYPES[dtype](bytes.buffer);

/**
 * @param {Call} call
 * @param {Uint8Array<ArrayBuffer>} payload
 */
const readInputs = ({ inputs, dtype }, payload) =>
  inputs.map(({ name, shape, offset, byteLength }) => ({
    name,
    tensor: { data: createTypedArray(payload.slice(offset, offset + byteLength), dtype), shape, dtype },
  }));

/**
 * @param {LoadedModule} module
 * @param {Call} call
 * @param {Uint8Array<ArrayBuffer>} payload
 */
export async function callWithHostArrays({ kernel }, call, payload) {
  const inputs = Object.fromEntries(readInputs(call, payload).map(({ name, tensor }) => [name, tensor]));
  const outputs = Object.fromEntries(call.optionalOutputs.map((name) => [name, {}]));
  const results = await kernel(inputs, { attrs: call.attrs, outputs });
  checkResults(results, call.outputs);
  return call.outputs.map((output) => getBytes(results[output.name], output));
}

/**
 * A pooled buffer may already hold the right values, so only these outputs show what was never written.
 * @param {LoadedModule} module
 * @param {Call} call
 * @param {Uint8Array<ArrayBuffer>} payload
 */
export async function callWithGpuTensors({ api, probeKernel, sentinelByte }, call, payload) {
  const { device } = probeKernel;
  const inputs = Object.fromEntries(
    readInputs(call, payload).map(({ name, tensor }) => [name, api.upload(tensor, { device })]),
  );
  const guardedOutputs = call.outputs.map(({ dtype, byteLength }) => {
    const data = createTypedArray(new Uint8Array(byteLength).fill(sentinelByte), dtype);
    return api.upload({ data, shape: [data.length], dtype }, { device });
  });
  const outputs = Object.fromEntries(
    call.outputs.map(({ name, shape, dtype }, index) => [
      name,
      { buffer: guardedOutputs[index].buffer, shape, dtype },
    ]),
  );
  checkResults(await probeKernel(inputs, { attrs: call.attrs, outputs, output: "gpu" }), call.outputs);
  const results = await Promise.all(guardedOutputs.map((tensor) => api.download(tensor)));
  for (const tensor of [...Object.values(inputs), ...guardedOutputs]) tensor.destroy();
  return call.outputs.map((output, index) => getBytes(results[index], output));
}
