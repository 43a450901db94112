// Observes which shaders a device dispatches. The label of a shader module is its file name.

/**
 * Calls `listener` after each call of a method of this one object.
 * @template {string} Name
 * @template {Record<Name, (...parameters: never[]) => unknown>} Target
 * @param {Target} target
 * @param {Name} name
 * @param {(result: ReturnType<Target[Name]>, ...parameters: Parameters<Target[Name]>) => void} listener
 */
function observeMethod(target, name, listener) {
  const method = target[name];
  /** @param {Parameters<Target[Name]>} parameters */
  const wrapper = (...parameters) => {
    const result = Reflect.apply(method, target, parameters);
    listener(result, ...parameters);
    return result;
  };
  Object.assign(target, { [name]: wrapper });
}

/**
 * @param {GPUDevice} device
 * @returns {Set<GPUShaderModule>} Gains the module of each dispatch that is encoded from now on.
 */
export function observeDispatches(device) {
  const dispatchedModules = new Set();
  /** @type {WeakMap<GPUComputePipeline, GPUShaderModule>} */
  const pipelineModules = new WeakMap();
  observeMethod(device, "createComputePipeline", (pipeline, { compute }) => {
    pipelineModules.set(pipeline, compute.module);
  });
  observeMethod(device, "createCommandEncoder", (encoder) => {
    observeMethod(encoder, "beginComputePass", (pass) => {
      /** @type {GPUShaderModule | undefined} */
      let currentModule;
      observeMethod(pass, "setPipeline", (_, pipeline) => {
        currentModule = pipelineModules.get(pipeline);
      });
      observeMethod(pass, "dispatchWorkgroups", () => currentModule && dispatchedModules.add(currentModule));
    });
  });
  return dispatchedModules;
}
