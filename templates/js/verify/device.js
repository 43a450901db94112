// Instruments WebGPU in this worker: records the module's dispatches, and controls the limits that it sees.
/** @import { Variant } from "../runtime/types.js" */
/** @import { Dispatch } from "./types.js" */

/**
 * Wrap WebGPU's methods, so that every dispatch is reported.
 * @param {(dispatch: Dispatch) => void} onDispatch
 */
export function observeDispatches(onDispatch) {
  /** @type {WeakMap<GPUComputePipeline | GPUComputePassEncoder, string>} */
  const labels = new WeakMap();
  const { createComputePipeline, createComputePipelineAsync } = GPUDevice.prototype;
  const { setPipeline, dispatchWorkgroups } = GPUComputePassEncoder.prototype;
  /**
   * @param {GPUComputePipeline} pipeline
   * @param {GPUComputePipelineDescriptor} descriptor
   */
  const recordLabel = (pipeline, { compute }) => {
    labels.set(pipeline, compute.module.label);
    return pipeline;
  };
  GPUDevice.prototype.createComputePipeline = function (descriptor) {
    return recordLabel(createComputePipeline.call(this, descriptor), descriptor);
  };
  GPUDevice.prototype.createComputePipelineAsync = async function (descriptor) {
    return recordLabel(await createComputePipelineAsync.call(this, descriptor), descriptor);
  };
  GPUComputePassEncoder.prototype.setPipeline = function (pipeline) {
    setPipeline.call(this, pipeline);
    labels.set(this, labels.get(pipeline) ?? "");
  };
  GPUComputePassEncoder.prototype.dispatchWorkgroups = function (x, y = 1, z = 1) {
    dispatchWorkgroups.call(this, x, y, z);
    onDispatch([labels.get(this) || "an unlabeled shader", x, y, z]);
  };
}

/**
 * The module still requests its device, as in an application, but gets default limits.
 * @param {string[]} allowedFeatures The device gets only these of the features that the module requests.
 */
export function enforceDefaultLimits(allowedFeatures) {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function (descriptor) {
    const features = descriptor?.requiredFeatures ?? [];
    return requestDevice.call(this, {
      requiredFeatures: features.filter((feature) => allowedFeatures.includes(feature)),
    });
  };
}

/**
 * The shaders that occur only in variants that need a feature which `device` lacks.
 * @param {Variant[]} variants
 * @param {GPUDevice} device
 */
export function listUnsupportedShaders(variants, device) {
  const listShaders = (/** @type {Variant[]} */ selected) =>
    new Set(selected.flatMap(({ passes }) => passes.map(({ shader }) => shader)));
  const supportedShaders = listShaders(
    variants.filter(({ features = [] }) => features.every((feature) => device.features.has(feature))),
  );
  return [...listShaders(variants)].filter((shader) => !supportedShaders.has(shader));
}

/**
 * A view of `device` that reports other limits. A second device would compile every shader again.
 * @param {GPUDevice} device
 * @param {Record<string, number>} overrides
 */
export function overrideLimits(device, overrides) {
  /** @type {Record<string, unknown>} */
  const limits = {};
  for (const name in device.limits) limits[name] = overrides[name] ?? Reflect.get(device.limits, name);
  return new Proxy(device, {
    get(target, key) {
      const value = key === "limits" ? limits : Reflect.get(target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}
