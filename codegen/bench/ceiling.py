"""Measures the bandwidth ceiling with a plain copy."""

import math
from collections.abc import Sequence
from functools import cache

import wgpu

from codegen.bench.timing import Work, measure_median_seconds
from codegen.ir.dtypes import VECTOR_BYTES
from codegen.runtime.buffers import Region
from codegen.runtime.copy_shader import COPY_WORKGROUP_SIZES, render_copy_shader
from codegen.runtime.pipelines import Pipelines
from codegen.runtime.plan import Dispatch, Shader


@cache
def _get_copy_pipelines(device: wgpu.GPUDevice) -> Pipelines:
    return Pipelines(device, lambda size: render_copy_shader(int(size)))


def _bind_copy(device: wgpu.GPUDevice, source: Region, target: Region, workgroup_size: int) -> Work:
    workgroup_count = math.ceil(target.size // VECTOR_BYTES / workgroup_size)
    grid_height = math.ceil(workgroup_count / device.limits["max-compute-workgroups-per-dimension"])
    shader = Shader(str(workgroup_size), ("read-only-storage", "storage"))
    dispatch = Dispatch(shader, ("source", "target"), (math.ceil(workgroup_count / grid_height), grid_height))
    return [_get_copy_pipelines(device).bind_dispatch(dispatch, {"source": source, "target": target})]


def time_beside_copy(
    device: wgpu.GPUDevice, candidates: Sequence[Work], source: Region, target: Region
) -> tuple[list[float], float]:
    """Each candidate's seconds, and the bytes per second that the fastest copy reads and writes."""
    seconds = measure_median_seconds(
        device, [*candidates, *(_bind_copy(device, source, target, size) for size in COPY_WORKGROUP_SIZES)]
    )
    return seconds[: len(candidates)], 2 * target.size / min(seconds[len(candidates) :])
