"""Finds adapters and opens devices."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import wgpu

from codegen.errors import AdapterError, DeviceError
from codegen.fork import reject_forked_process
from codegen.ir.queries import OPTIONAL_FEATURES

# WebGPU's defaults for the limits that affect compute shaders. Otherwise wgpu grants the adapter's limits.
DEFAULT_LIMITS = {
    "maxBindGroups": 4,
    "maxBufferSize": 256 << 20,
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupSizeX": 256,
    "maxComputeWorkgroupSizeY": 256,
    "maxComputeWorkgroupSizeZ": 64,
    "maxComputeWorkgroupStorageSize": 16384,
    "maxComputeWorkgroupsPerDimension": 65535,
    "maxStorageBufferBindingSize": 128 << 20,
    "maxStorageBuffersPerShaderStage": 8,
    "maxUniformBufferBindingSize": 65536,
    "maxUniformBuffersPerShaderStage": 12,
    "minStorageBufferOffsetAlignment": 256,
    "minUniformBufferOffsetAlignment": 256,
}
# wgpu's name for each of WebGPU's.
_PLAN_FEATURES = {name: name for name in OPTIONAL_FEATURES} | {"subgroups": "subgroup"}
BINDING_LIMIT = "maxStorageBufferBindingSize"
_SIZE_LIMITS = ("maxBufferSize", BINDING_LIMIT)
_ADAPTER_TYPE_ORDER = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")

_INSTALL_ADVICE = (
    "install your GPU's Vulkan driver, or the software one, lavapipe: "
    "`apt-get install mesa-vulkan-drivers libvulkan1` or `dnf install mesa-vulkan-drivers vulkan-loader`"
    if sys.platform == "linux"
    else "install a current graphics driver with Metal, Direct3D 12 or Vulkan"
)

_Parameters = ParamSpec("_Parameters")
_Handle = TypeVar("_Handle")


def _cache_per_process(create: Callable[_Parameters, _Handle]) -> Callable[_Parameters, _Handle]:
    """functools.cache alone calls `create` in every thread that arrives before the first call returns."""
    cached_create: Callable[..., _Handle] = cache(create)
    lock = threading.Lock()

    @wraps(create)
    def get_handle(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Handle:
        reject_forked_process()
        with lock:
            return cached_create(*args, **kwargs)

    return get_handle


@_cache_per_process
def list_adapters() -> list[wgpu.GPUAdapter]:
    """The adapters, best first. wgpu's OpenGL back end is not full WebGPU and is left out."""
    if sys.platform == "linux":
        # Without it, Mesa prints errors while it looks for a display.
        os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    adapters = [
        a for a in wgpu.gpu.enumerate_adapters_sync() if not a.info["backend_type"].startswith("OpenGL")
    ]
    if not adapters:
        raise AdapterError(f"no WebGPU adapter found; {_INSTALL_ADVICE}")
    rank = {adapter_type: index for index, adapter_type in enumerate(_ADAPTER_TYPE_ORDER)}
    # SwiftShader compiles several times more slowly than other software adapters.
    return sorted(
        adapters,
        key=lambda a: (
            rank.get(a.info["adapter_type"], rank["Unknown"]),
            "SwiftShader" in describe_adapter(a),
        ),
    )


def describe_adapter(adapter: wgpu.GPUAdapter) -> str:
    info = adapter.info
    # Mesa's software Vulkan driver is known as lavapipe, but reports the name of its rasterizer.
    name = f"lavapipe: {info['device']}" if info["device"].startswith("llvmpipe") else info["device"]
    return ", ".join(part for part in (name, info["backend_type"], info["description"]) if part)


def find_adapter(name: str | None) -> wgpu.GPUAdapter:
    for adapter in list_adapters():
        if (name or "").lower() in describe_adapter(adapter).lower():
            return adapter
    raise AdapterError(
        f"no adapter matches {name!r}; found: {'; '.join(map(describe_adapter, list_adapters()))}"
    )


@contextmanager
def translate_device_errors(context: str) -> Iterator[None]:
    try:
        yield
    except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
        raise DeviceError(f"{context}: {str(error).strip()}") from None


@_cache_per_process
def _open_device(adapter: wgpu.GPUAdapter, features: frozenset[str], large_buffers: bool) -> wgpu.GPUDevice:
    limits = {
        name: value for name, value in DEFAULT_LIMITS.items() if not (large_buffers and name in _SIZE_LIMITS)
    }
    with translate_device_errors(f"could not open {describe_adapter(adapter)}"):
        return adapter.request_device_sync(
            required_features=[_PLAN_FEATURES[name] for name in features], required_limits=dict(limits)
        )


def get_baseline_device(adapter: str | None = None) -> wgpu.GPUDevice:
    """A device with WebGPU's default limits and no optional feature, which every adapter provides."""
    return _open_device(find_adapter(adapter), frozenset(), large_buffers=False)


def find_feature_device(features: Collection[str], adapter: str | None = None) -> wgpu.GPUDevice | None:
    """A device with WebGPU's default limits and exactly `features`, or None if the adapter lacks one."""
    gpu_adapter = find_adapter(adapter)
    if not get_plan_features(gpu_adapter).issuperset(features):
        return None
    return _open_device(gpu_adapter, frozenset(features), large_buffers=False)


def get_benchmark_device(adapter: str | None = None) -> wgpu.GPUDevice:
    """A device with WebGPU's default limits that selects the same variants as the shared device."""
    gpu_adapter = find_adapter(adapter)
    return _open_device(gpu_adapter, get_plan_features(gpu_adapter), large_buffers=False)


def get_shared_device(adapter: str | wgpu.GPUAdapter | None = None) -> wgpu.GPUDevice:
    """A device with the adapter's buffer size limits, and each of its features that a plan can use."""
    gpu_adapter = adapter if isinstance(adapter, wgpu.GPUAdapter) else find_adapter(adapter)
    return _open_device(gpu_adapter, get_plan_features(gpu_adapter), large_buffers=True)


def get_plan_features(source: wgpu.GPUAdapter | wgpu.GPUDevice) -> frozenset[str]:
    """The features of `source` that a variant may require, by WebGPU's names."""
    return frozenset(name for name, wgpu_name in _PLAN_FEATURES.items() if wgpu_name in source.features)


def get_plan_limits(device: wgpu.GPUDevice) -> dict[str, int]:
    """The limits that a plan reads. Shaders use 32-bit indices, which caps the binding size."""
    limits = device.limits
    return {
        "maxComputeWorkgroupsPerDimension": limits["max-compute-workgroups-per-dimension"],
        BINDING_LIMIT: min(
            limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 2**32 - 2**16
        ),
    }
