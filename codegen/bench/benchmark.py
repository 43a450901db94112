"""`codegen bench`: times each workload at every workgroup size, beside a copy of its largest tensor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import wgpu

from codegen.bench.ceiling import time_beside_copy
from codegen.bench.cpu_baseline import measure_cpu_throughput
from codegen.bench.workloads import Workload
from codegen.bundle.cases import RandomTensor
from codegen.bundle.reader import Bundle
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DTYPES, FLOAT64, VECTOR_BYTES, Tensor
from codegen.progress import ProgressTracker, ignore_progress
from codegen.runtime.buffers import allocate_region, pad_byte_count, write_tensor
from codegen.runtime.call import compute_full_shape
from codegen.runtime.device import translate_device_errors
from codegen.runtime.kernel import Kernel

# Random values repeat with this period, which is too long for a cache or a branch predictor to exploit.
_RANDOM_PERIOD = 1_000_003


@dataclass(frozen=True)
class Timing:
    """The field names are the keys of `--json`."""

    op: str
    case: str
    preset: str
    dtype: str
    attrs: Mapping[str, AttributeValue]
    variant: str
    workgroup_size: int
    microseconds: float
    gb_per_s: float
    copy_gb_per_s: float
    share_of_copy: float
    elements_per_s: float
    # For float64 only: the same formula in NumPy and SciPy, on one core.
    scipy_elements_per_s: float | None


def time_workloads(
    bundle: Bundle,
    device: wgpu.GPUDevice,
    workloads: Sequence[Workload],
    track: ProgressTracker = ignore_progress,
) -> list[Timing]:
    kernel = Kernel(bundle, device)
    with translate_device_errors(kernel.op.id):
        tracked_workloads = track(workloads, f"Timing {kernel.op.id}")
        return [timing for workload in tracked_workloads for timing in _time_workload(kernel, workload)]


def generate_random_tensor(spec: RandomTensor) -> Tensor:
    value_count = min(math.prod(spec.shape), _RANDOM_PERIOD)
    values = np.random.default_rng(spec.seed).normal(0, spec.scale, value_count)
    return np.resize(DTYPES[spec.dtype].create_array(values), spec.shape)


def _time_workload(kernel: Kernel, workload: Workload) -> list[Timing]:
    op, device, dtype, attrs = kernel.op, kernel.device, workload.dtype, workload.attrs
    workgroup_sizes = kernel.plan.tunables.workgroup_size.values
    launches = kernel.plan.resolve_launches(
        dtype.name, workload.shapes, attrs, workgroup_sizes, kernel.limits, features=kernel.features
    )
    inputs = {name: generate_random_tensor(spec) for name, spec in workload.inputs.items()}
    byte_counts = {name: tensor.nbytes for name, tensor in inputs.items()} | {
        name: math.prod(shape) * op.outputs[name].resolve_dtype(dtype).size
        for name, shape in launches[0].output_shapes.items()
    }
    # The copy moves complete vectors, but the kernel binds only a tensor's words.
    allocations = {
        name: allocate_region(device, count + -count % VECTOR_BYTES) for name, count in byte_counts.items()
    }
    regions = {name: allocations[name]._replace(size=pad_byte_count(n)) for name, n in byte_counts.items()}
    for name, tensor in inputs.items():
        write_tensor(device, regions[name], tensor)
    source = max(allocations.values(), key=lambda region: region.size)
    candidates = [kernel.pipelines.bind_launch(launch, regions) for launch in launches]
    durations, copy_bandwidth = time_beside_copy(
        device, candidates, source, allocate_region(device, source.size)
    )
    cpu_throughput = measure_cpu_throughput(op, inputs, attrs) if dtype == FLOAT64 else None
    total_bytes = sum(byte_counts.values())
    element_count = math.prod(compute_full_shape(op, workload.shapes))
    return [
        Timing(
            op=op.id,
            case=workload.name,
            preset=workload.preset,
            dtype=dtype.name,
            attrs=attrs,
            variant=launch.variant,
            workgroup_size=workgroup_size,
            microseconds=seconds * 1e6,
            gb_per_s=total_bytes / seconds / 1e9,
            copy_gb_per_s=copy_bandwidth / 1e9,
            share_of_copy=total_bytes / seconds / copy_bandwidth,
            elements_per_s=element_count / seconds,
            scipy_elements_per_s=cpu_throughput,
        )
        for launch, workgroup_size, seconds in zip(launches, workgroup_sizes, durations, strict=True)
    ]
