// Runs one bundle's module. A worker has no DOM, cannot navigate, and shares no state with other modules.
/** @import { Api, Call, Dispatch, LoadedModule, OpenRequest } from "./types.js" */
import { callWithGpuTensors, callWithHostArrays } from "./calls.js";
import { enforceDefaultLimits, listUnsupportedShaders, observeDispatches, overrideLimits } from "./device.js";
import { getAdapterName } from "./environment.js";
import { decodeMessage, encodeMessage, formatError } from "./messages.js";

/** @type {LoadedModule} */
let module;
/** @type {Map<string, Promise<void>>} By dtype. */
const compilations = new Map();
/** @type {(dispatch: Dispatch) => void} */
let onDispatch = () => {};

/** @type {Promise<never>} An error outside any call may be the reason why a call never settles. */
const uncaughtError = new Promise((_, reject) => {
  /**
   * @param {Event} event
   * @param {unknown} error
   */
  const handleError = (event, error) => {
    event.preventDefault();
    reject(new Error(`uncaught error in the module: ${formatError(error)}`));
  };
  addEventListener("error", (event) => handleError(event, event.error ?? event.message));
  addEventListener("unhandledrejection", (event) => handleError(event, event.reason));
});

/**
 * @param {string} step
 * @returns {(error: unknown) => never}
 */
const createErrorHandler = (step) => (error) => {
  throw new Error(`${step} failed: ${formatError(error)}`);
};

/** @param {OpenRequest} request */
async function openModule(request) {
  // After its GPU process crashes, a browser may fall back to another adapter than the one in the report.
  const adapterName = await getAdapterName().catch(formatError);
  if (adapterName !== self.name) {
    return encodeMessage({ browser_error: `a worker did not get the adapter ${self.name}: ${adapterName}` });
  }
  observeDispatches((dispatch) => onDispatch(dispatch));
  if (request.useDefaultLimits) enforceDefaultLimits(request.allowedFeatures ?? []);
  /** @type {Api} */
  const api = await import(`./${request.channel}/index.js`).catch(createErrorHandler("importing index.js"));
  const getKernel = async (/** @type {GPUDevice | undefined} */ device) =>
    api.getKernel(request.opId, { version: request.version, device });
  const kernel = await getKernel(undefined).catch(createErrorHandler("getKernel"));
  const probeDevice = overrideLimits(kernel.device, request.probeLimits);
  const probeKernel = await getKernel(probeDevice).catch(createErrorHandler("getKernel with a device"));
  module = { api, kernel, probeKernel, sentinelByte: request.sentinelByte };
  const definition = await import(`./${request.channel}/kernel.js`).catch(
    createErrorHandler("importing kernel.js"),
  );
  postMessage({ unsupportedShaders: listUnsupportedShaders(definition.default.variants, kernel.device) });
  // In order, so that the first dtype's cases run while the later dtypes compile.
  let compilation = Promise.resolve();
  for (const dtype of request.precompiledDtypes) {
    compilation = compilation.then(() => kernel.compile({ dtype, attrs: request.attrs }));
    compilations.set(dtype, compilation);
  }
  // The call that awaits it reports the error.
  compilation.catch(String);
  const { maxComputeWorkgroupsPerDimension, maxStorageBufferBindingSize } = kernel.device.limits;
  return encodeMessage({
    limits: { maxComputeWorkgroupsPerDimension, maxStorageBufferBindingSize },
    features: [...kernel.device.features],
  });
}

/**
 * @param {Call[]} calls
 * @param {Uint8Array<ArrayBuffer>} payload
 */
async function runBatch(calls, payload) {
  /** @type {Dispatch[][]} */
  const dispatches = calls.map(() => []);
  const pendingOutputs = [];
  for (const [index, call] of calls.entries()) {
    await compilations.get(call.dtype)?.catch(createErrorHandler("kernel.compile"));
    const firstDispatch = new Promise((resolve) => {
      onDispatch = (dispatch) => resolve(dispatches[index].push(dispatch));
    });
    const makeCall = call.isProbe ? callWithGpuTensors : callWithHostArrays;
    const outputs = makeCall(module, call, payload).catch(createErrorHandler(`a call (${call.description})`));
    pendingOutputs.push(outputs);
    // A call records all its dispatches synchronously, so the next can start before the readback.
    await Promise.race([outputs, firstDispatch]);
  }
  const payloads = (await Promise.all(pendingOutputs)).flat();
  return encodeMessage({ dispatches }, payloads);
}

addEventListener("message", async ({ data }) => {
  const { request, payload } = decodeMessage(data);
  const pendingResponse =
    request.type === "run"
      ? runBatch(request.calls, payload)
      : openModule(/** @type {OpenRequest} */ (request));
  const response = await Promise.race([uncaughtError, pendingResponse]).catch((error) =>
    encodeMessage({ module_error: formatError(error) }),
  );
  postMessage(response, { transfer: [response] });
});
