// The plain copy that a kernel's throughput is compared with.
/** @import { Copy, Recorder } from "./types.js" */

export const VECTOR_BYTES = 16;

/**
 * @param {GPUDevice} device
 * @param {Copy} copy
 * @param {GPUBuffer[]} buffers The source and the target.
 * @param {number} byteLength
 * @returns {Recorder}
 */
export function createCopyRecorder(device, { size, code }, buffers, byteLength) {
  const module = device.createShaderModule({ code });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer, size: byteLength } }));
  const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const workgroupCount = Math.ceil(byteLength / VECTOR_BYTES / size);
  const height = Math.ceil(workgroupCount / device.limits.maxComputeWorkgroupsPerDimension);
  return (pass) => {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(Math.ceil(workgroupCount / height), height);
  };
}
