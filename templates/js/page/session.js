// Requests the adapter, and loads an op's kernel on a dedicated device.
/** @import { Api, Op, Port, Session } from "./types.js" */
import { observeDispatches } from "./dispatches.js";
import { encodeValues, getValues } from "./values.js";

const SOFTWARE_ADAPTER_PATTERN = /swiftshader|llvmpipe|lavapipe|basic render|\bwarp\b|software/i;

/** The directory of a page that was opened from file://, as an argument for a shell. */
function formatPageDirectory() {
  const path = decodeURIComponent(location.pathname.replace(/\/[^/]*$/, ""));
  const directory = location.host ? `//${location.host}${path}` : path.replace(/^\/(?=[A-Za-z]:)/, "") || "/";
  if (/^[\w/:.-]+$/.test(directory)) return directory;
  // Windows' cmd has only double quotes, inside which a POSIX shell still expands these characters.
  return /["$`\\!]/.test(directory) ? `'${directory.replaceAll("'", "'\\''")}'` : `"${directory}"`;
}

/** If there is no adapter, throws an error that explains how to get one. */
export async function requestAdapter() {
  if (location.protocol === "file:") {
    const command = `codegen serve --dist ${formatPageDirectory()}`;
    throw new Error(
      `This page was opened from file://, where browsers load no kernels. Run “${command}” instead.`,
    );
  }
  if (!navigator.gpu) {
    const advice = isSecureContext
      ? "Update this browser, turn WebGPU on in its settings, or open the page in another browser"
      : "This address is neither: copy the directory to an HTTPS host, or open it through localhost";
    throw new Error(`WebGPU is missing. It needs a recent browser, and HTTPS or localhost. ${advice}.`);
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (adapter) return adapter;
  throw new Error(
    "WebGPU gives no adapter. Turn on hardware acceleration in the browser's settings, update the GPU driver " +
      "and restart the browser, or try another browser. chrome://gpu (about:support in Firefox) shows the cause.",
  );
}

/** @param {GPUAdapter} adapter */
export function describeAdapter({ info }) {
  const parts = [info?.vendor, info?.architecture, info?.device, info?.description];
  const name = parts.filter(Boolean).join(" ") || "not named by the browser";
  return { name, isSoftware: info?.isFallbackAdapter || SOFTWARE_ADAPTER_PATTERN.test(name) };
}

/**
 * Run `callback` with a new device, and then destroy the device. That frees all resources and isolates failures.
 * @template Value
 * @param {Api} api
 * @param {Op} op
 * @param {string[]} features Those that the device must have.
 * @param {(session: Session) => Promise<Value>} callback
 */
export async function withSession(api, op, features, callback) {
  const requiredFeatures = /** @type {GPUFeatureName[]} */ (features);
  const device = await (await requestAdapter()).requestDevice({ requiredFeatures });
  try {
    const kernel = await api.getKernel(op.id, { device });
    // The out-of-memory scope is popped first, since that error causes validation errors.
    const filters = /** @type {const} */ (["internal", "validation", "out-of-memory"]);
    for (const filter of filters) device.pushErrorScope(filter);
    const result = callback({ ...api, device, kernel, dispatchedModules: observeDispatches(device) });
    await result.catch(() => {});
    for (const error of await Promise.all(filters.map(() => device.popErrorScope().catch(() => null)))) {
      if (error) throw new Error(`the GPU reported: ${error.message}`);
    }
    return await result;
  } finally {
    device.destroy();
  }
}

/**
 * @param {Session} session
 * @param {Port} port
 */
export const uploadPort = ({ upload, device }, port, values = getValues(port)) =>
  upload({ data: encodeValues(port, values), shape: port.shape, dtype: port.dtype }, { device });
