// Loads the files in the page's directory, and distinguishes a load error from a kernel failure.
/** @import { Api, Case, DType, Op } from "./types.js" */
/** @import { Definition } from "../runtime/types.js" */
import { formatError } from "./report.js";
import { requestAdapter } from "./session.js";

export class LoadError extends Error {
  /**
   * @param {string} path
   * @param {string} cause
   */
  constructor(path, cause) {
    super(`${path}: ${cause}. Run “codegen build” again, and serve all of its output directory.`);
  }
}

/** @param {string} path */
async function fetchFile(path) {
  const response = await fetch(path, { cache: "no-cache" }).catch((error) => {
    throw new LoadError(path, formatError(error));
  });
  if (!response.ok) throw new LoadError(path, `HTTP status ${response.status}`);
  return response;
}

/** @param {string} path */
async function importModule(path) {
  try {
    return await import(new URL(path, location.href).href);
  } catch (error) {
    // The error of a failed import has neither the HTTP status nor the content type.
    const contentType = (await fetchFile(path)).headers.get("Content-Type");
    throw new LoadError(path, `${formatError(error)} (served as ${contentType})`);
  }
}

/**
 * @param {Op} op
 * @param {string} file
 * @returns {Promise<Case[]>}
 */
export async function loadCases(op, file) {
  const path = `${op.id}/build/webgpu/${file}`;
  const content = await (await fetchFile(path)).json().catch(() => undefined);
  if (!Array.isArray(content?.cases)) throw new LoadError(path, "it is not JSON with a list of cases");
  return content.cases;
}

/**
 * Imports every module that a call in `dtype` needs, and lists the shaders of that dtype. `featureSets` has the
 * distinct feature lists of the variants that the adapter supports, and `missingFeatures` what each other shader lacks.
 * @param {Op} op
 * @param {DType} dtype
 */
export async function loadModules(op, dtype) {
  /** @type {Api} */
  const api = await importModule("index.js");
  /** @type {Definition} */
  const definition = (await importModule(`${op.id}/kernel.js`)).default;
  if (definition.lazy?.[dtype]) await importModule(`${op.id}/${dtype}.js`);
  const adapter = await requestAdapter();
  /** @type {Map<string, string[]>} */
  const featureSets = new Map();
  /** @type {Map<string, string[]>} By shader. A shader in a supported variant lacks nothing. */
  const shaderFeatures = new Map();
  for (const { features = [], passes } of definition.variants.filter((variant) => variant.dtype === dtype)) {
    const missing = features.filter((feature) => !adapter.features.has(feature));
    if (!missing.length) featureSets.set(String(features.toSorted()), features);
    for (const { shader } of passes) {
      if (!missing.length || !shaderFeatures.has(shader)) shaderFeatures.set(shader, missing);
    }
  }
  return {
    api,
    shaders: [...shaderFeatures.keys()],
    featureSets: [...featureSets.values()],
    missingFeatures: new Map([...shaderFeatures].filter(([, missing]) => missing.length)),
  };
}
