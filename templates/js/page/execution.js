// Runs one case, and records its outputs and the shaders that it dispatched.
/** @import { Case, Run, Session } from "./types.js" */
import { formatError } from "./report.js";
import { uploadPort } from "./session.js";
import { decodeValues, encodeValues, getDtype, mapPorts } from "./values.js";

// Outputs are initialized to this, so that a pooled buffer's stale contents are not mistaken for a result.
export const SENTINEL = -49152;

/**
 * @param {Session} session
 * @param {Case} testCase
 */
async function computeOutputs(session, { attrs, ...ports }) {
  const inputs = mapPorts(ports.inputs, (port) => uploadPort(session, port));
  const outputs = mapPorts(ports.outputs, (port) => uploadPort(session, port, [SENTINEL]));
  await session.kernel(inputs, { attrs, outputs, output: "gpu" });
  /** @type {Run["outputs"]} */
  const results = {};
  for (const [name, tensor] of Object.entries(outputs)) {
    const { data } = await session.download(tensor, { into: encodeValues(tensor, []) });
    results[name] = decodeValues(tensor.dtype, data);
  }
  return results;
}

/**
 * @param {Session} session
 * @param {Case} testCase
 * @returns {Promise<Run>}
 */
export async function runCase(session, testCase) {
  const { dispatchedModules } = session;
  const run = { testCase, dtype: getDtype(testCase), outputs: {} };
  const listShaders = () => [...dispatchedModules].map((module) => module.label);
  dispatchedModules.clear();
  try {
    const outputs = await computeOutputs(session, testCase);
    return { ...run, outputs, shaders: listShaders() };
  } catch (error) {
    // One invalid shader fails the entire call, whose other shaders then have not run.
    for (const module of dispatchedModules) {
      const info = await module.getCompilationInfo().catch(() => undefined);
      const message = info?.messages.find(({ type }) => type === "error")?.message;
      if (message)
        return { ...run, shaders: [module.label], error: `compile error: ${formatError(message)}` };
    }
    return { ...run, shaders: listShaders(), error: `${testCase.name}: ${formatError(error)}` };
  }
}
