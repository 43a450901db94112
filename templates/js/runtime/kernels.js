// The API of @huggingface/kernels, over the ops that were built.
/** @import { Call, Context, Definition, Unchecked } from "./types.js" */
import { checkCall, copyInputs } from "./arguments.js";
import { checkNames, formatValue, getOwn, throwError } from "./checks.js";
import { needsChunks, runChunks } from "./chunks.js";
import { getContext, getDefaultContext, shared, trackOperation } from "./context.js";
import { destroyOpCache, getLaunchKey } from "./launches.js";
import { enqueueOperation, enqueueWrites, getPendingOperation } from "./ordering.js";
import { compileShaders, getOpCache, loadShaders, throwImportError } from "./pipelines.js";
import { prepareCall } from "./prepared.js";
import { getReplay, replayCall } from "./replay.js";
import { runCall } from "./run.js";

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {Call} call
 */
function startCall(context, op, call) {
  const key = getLaunchKey(call);
  // A call with a cached launch is within the device's limits.
  const hasChunks = !getOpCache(context, op).launches.has(key) && needsChunks(context, op, call);
  const operands = Object.values(call.operands);
  if (hasChunks || op.lazy?.[call.dtype] || operands.some(getPendingOperation)) copyInputs(op, call);
  else if (!call.outputArray) return runCall(context, op, call, undefined, key);
  /** @param {Promise<unknown>} [pendingWrites] */
  const callback = (pendingWrites) =>
    enqueueOperation(
      context,
      operands,
      () =>
        hasChunks
          ? trackOperation(context, runChunks(context, op, call, pendingWrites))
          : runCall(context, op, call, pendingWrites, key),
      loadShaders(op, call.dtype),
    );
  return call.outputArray ? enqueueWrites(callback) : callback();
}

/**
 * @param {Context} context
 * @param {Definition} op
 * @param {boolean} isDefault Whether to move to the next default device after this one is lost or disposed.
 */
function createKernel(context, op, isDefault) {
  const updateContext = () => {
    if (isDefault) context = shared.context ?? context;
    return context;
  };
  /**
   * @param {Unchecked} inputs
   * @param {Unchecked} options
   */
  const kernel = async (inputs, options) => {
    const needsDevice = isDefault && !shared.context;
    const replay =
      options?.output === "gpu" && !needsDevice && getReplay(updateContext(), op, inputs, options);
    const results = replay && replayCall(context, replay, inputs, options);
    if (results) return results;
    checkNames(op.id, "option", options, { attrs: 0, args: 0, outputs: 0, output: 0 });
    const call = checkCall(updateContext(), op, inputs, options);
    call.replay = replay;
    if (needsDevice) {
      for (const name in call.operands) {
        if (call.operands[name].buffer) throwError(op.id, `${name} is on a device that was lost or disposed`);
      }
      copyInputs(op, call);
      context = await getDefaultContext(op.id);
    }
    return await startCall(context, op, call);
  };
  kernel.opId = op.id;
  kernel.compile = (/** @type {Unchecked} */ options) =>
    compileShaders(() => (isDefault ? getDefaultContext(op.id) : context), op, options);
  kernel.prepare = (/** @type {Unchecked} */ inputs, /** @type {Unchecked} */ options) =>
    prepareCall(updateContext(), op, inputs, options);
  return Object.defineProperty(kernel, "device", { get: () => updateContext().device });
}

/**
 * @param {Record<string, () => Promise<{ default: Definition }> | { default: Definition }>} loaders By op id.
 * @param {Unchecked} name An op's id, with or without a namespace; or a URL, with `expectedOpId`.
 * @param {Unchecked} options
 */
export async function loadKernel(loaders, name, options) {
  const label = "getKernel";
  checkNames(label, "option", options, {
    device: 0,
    version: 0,
    revision: 0,
    expectedOpId: 0,
    token: 0,
    verifyHashes: 0,
    trustRemoteCode: 0,
  });
  const { device, version, revision, expectedOpId } = options ?? {};
  const id = expectedOpId && /^(\w+:|\.*\/)/.test(name) ? expectedOpId : String(name).split("/").at(-1);
  if (expectedOpId && id !== expectedOpId) {
    throwError(label, `expected the op ${expectedOpId}, not ${formatValue(name)}`);
  }
  if (!getOwn(loaders, id))
    throwError(label, `unknown op "${id}"; known: ${Object.keys(loaders).join(", ")}`);
  const [{ default: op }, context] = await Promise.all([
    Promise.resolve(loaders[id]()).catch((error) => throwImportError(id, "kernel.js", "index", error)),
    device === undefined ? getDefaultContext(id) : getContext(id, device),
  ]);
  if ((version ?? op.version) !== op.version) {
    throwError(id, `this bundle is version ${op.version}, not version ${formatValue(version)}`);
  }
  // A bundle does not record its commit, so "main" and commit hashes cannot be compared with it.
  if (revision && revision !== `v${op.version}` && !/^(main|[\da-f]{7,64})$/i.test(revision)) {
    throwError(id, `this bundle is version ${op.version}, not revision ${formatValue(revision)}`);
  }
  return createKernel(context, op, device === undefined);
}

export async function disposeSharedKernelRuntime() {
  const { request } = shared;
  const defaultContext = await request?.catch(() => {});
  if (shared.request === request) shared.request = shared.context = undefined;
  for (const reference of shared.references) {
    const context = reference.deref();
    if (!context) continue;
    await Promise.allSettled(context.operations);
    for (const op of context.ops.keys()) destroyOpCache(context, op);
    while (context.pool.length) context.pool[0].buffer.destroy();
    for (const buffer of context.stagingBuffers.splice(0)) buffer.destroy();
  }
  if (defaultContext) {
    defaultContext.lost = "disposeSharedKernelRuntime was called";
    defaultContext.device.destroy();
  }
}
