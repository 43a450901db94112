"""Measures the Python runtime's host-to-host time against handwritten wgpu calls, and its peak memory."""

import math
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import wgpu

import codegen
from benchmarks.peers.workloads import SIZES, get_value_pool
from codegen.bundle.hub_manifest import Json
from codegen.ir.dtypes import Tensor
from codegen.runtime.buffers import STORAGE

_ROUND_COUNT = 7
_BATCH_SECONDS = 0.05


def _create_handwritten_gelu(
    device: wgpu.GPUDevice, code: str, element_count: int
) -> Callable[[Tensor], Tensor]:
    """Runs Gelu as the shader's header specifies, with reused resources and no validation."""
    usage = wgpu.BufferUsage
    source, destination = (device.create_buffer(size=4 * element_count, usage=STORAGE) for _ in range(2))
    staging = device.create_buffer(size=4 * element_count, usage=usage.MAP_READ | usage.COPY_DST)
    params = device.create_buffer_with_data(
        data=np.array([element_count, element_count, 0, 0], "u4"), usage=usage.UNIFORM
    )
    module = device.create_shader_module(code=code)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": n, "resource": {"buffer": b}} for n, b in enumerate((source, destination, params))]
    bind_group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    (tile_size,) = re.findall(r"ceil\(split / (\d+)\)", code)

    def run_gelu(x: Tensor) -> Tensor:
        device.queue.write_buffer(source, 0, x)
        encoder = device.create_command_encoder()
        compute_pass = encoder.begin_compute_pass()
        compute_pass.set_pipeline(pipeline)
        compute_pass.set_bind_group(0, bind_group)
        compute_pass.dispatch_workgroups(math.ceil(element_count / int(tile_size)))
        compute_pass.end()
        encoder.copy_buffer_to_buffer(destination, 0, staging, 0, 4 * element_count)
        device.queue.submit([encoder.finish()])
        staging.map_sync(wgpu.MapMode.READ)
        y = np.frombuffer(staging.read_mapped(copy=False), np.float32).copy()
        staging.unmap()
        return y

    return run_gelu


def _create_input(element_count: int) -> Tensor:
    return np.resize(get_value_pool().astype(np.float32), element_count)


def _measure_call_seconds(call: Callable[[Tensor], Tensor], x: Tensor) -> float:
    call_count, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _BATCH_SECONDS:
        call(x)
        call_count += 1
    return seconds / call_count


def _measure_microseconds(bundle_directory: Path, element_count: int) -> dict[str, float]:
    kernel, x = codegen.load(bundle_directory), _create_input(element_count)
    code = (bundle_directory / "build/webgpu/gelu.f32.none.bulk.wg128.wgsl").read_text(encoding="utf-8")
    candidates = {
        "ours": lambda x: kernel({"x": x})["y"],
        "by hand": _create_handwritten_gelu(kernel.device, code, element_count),
    }
    actual, expected = (call(x) for call in candidates.values())
    np.testing.assert_array_equal(actual, expected)
    rounds = [[_measure_call_seconds(call, x) for call in candidates.values()] for _ in range(_ROUND_COUNT)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {name: round(seconds * 1e6, 1) for name, seconds in zip(candidates, medians, strict=True)}


def _get_peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _measure_memory(bundle_directory: Path, element_count: int) -> dict[str, int]:
    """The bytes of the input and the output, and the peak resident size of the process."""
    x = _create_input(element_count)
    y = codegen.load(bundle_directory)({"x": x})["y"]
    return {"tensors": x.nbytes + y.nbytes, "peak": _get_peak_bytes()}


def measure_python(bundle_directory: Path) -> Json:
    element_counts = {size: math.prod(SIZES[size]) for size in ("small", "large")}
    # A new process excludes earlier allocations from the peak.
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        memory = executor.submit(_measure_memory, bundle_directory, 10 * element_counts["large"]).result()
    times = {
        size: _measure_microseconds(bundle_directory, element_count)
        for size, element_count in element_counts.items()
    }
    return {"microseconds": times, "memory": memory}
