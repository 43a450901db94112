"""Compiles a plan's shaders and records their dispatches."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import wgpu

from codegen.runtime.buffers import Region, allocate_region, upload_tensor
from codegen.runtime.device import translate_device_errors
from codegen.runtime.plan import Dispatch, Launch, Shader

# Browsers require this directive. wgpu rejects it, and enables the built-ins by the device feature alone.
_SUBGROUPS_DIRECTIVE = "enable subgroups;"


@dataclass(frozen=True)
class BoundDispatch:
    pipeline: wgpu.GPUComputePipeline
    group: wgpu.GPUBindGroup
    grid: tuple[int, int]


class Pipelines:
    """Shaders on one device, each compiled when first needed. `read_source` returns a file's text."""

    def __init__(self, device: wgpu.GPUDevice, read_source: Callable[[str], str]) -> None:
        self.device = device
        self._read_source = read_source
        self._compiled: dict[Shader, tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroupLayout]] = {}
        # A block is never written again, so dispatches with the same uniforms share one.
        self._get_uniform_region = lru_cache(maxsize=64)(partial(_upload_uniforms, device))

    def compile(self, shader: Shader) -> tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroupLayout]:
        if shader not in self._compiled:
            # An automatic layout would drop the bindings that a formula does not use.
            entries = [
                {"binding": binding_index, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for binding_index, kind in enumerate(shader.layout)
            ]
            code = self._read_source(shader.file).replace(_SUBGROUPS_DIRECTIVE, "")
            with translate_device_errors(f"{shader.file} does not compile"):
                module = self.device.create_shader_module(label=shader.file, code=code)
                layout = self.device.create_bind_group_layout(entries=entries)
                pipeline = self.device.create_compute_pipeline(
                    layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
                    compute={"module": module, "entry_point": "main"},
                )
            self._compiled[shader] = pipeline, layout
        return self._compiled[shader]

    def bind_launch(self, launch: Launch, tensors: Mapping[str, Region]) -> list[BoundDispatch]:
        scratch = {name: allocate_region(self.device, size) for name, size in launch.scratch.items()}
        return [self.bind_dispatch(dispatch, {**tensors, **scratch}) for dispatch in launch.dispatches]

    def bind_dispatch(self, dispatch: Dispatch, tensors: Mapping[str, Region]) -> BoundDispatch:
        pipeline, layout = self.compile(dispatch.shader)
        regions = [
            tensors[binding] if isinstance(binding, str) else self._get_uniform_region(binding)
            for binding in dispatch.bindings
        ]
        entries = [
            {"binding": binding_index, "resource": region._asdict()}
            for binding_index, region in enumerate(regions)
        ]
        return BoundDispatch(
            pipeline, self.device.create_bind_group(layout=layout, entries=entries), dispatch.grid
        )


def _upload_uniforms(device: wgpu.GPUDevice, block: bytes) -> Region:
    return upload_tensor(device, np.frombuffer(block, np.uint8), wgpu.BufferUsage.UNIFORM)


def record_dispatches(device: wgpu.GPUDevice, dispatches: Iterable[BoundDispatch]) -> wgpu.GPUCommandEncoder:
    encoder = device.create_command_encoder()
    compute_pass = encoder.begin_compute_pass()
    for dispatch in dispatches:
        compute_pass.set_pipeline(dispatch.pipeline)
        compute_pass.set_bind_group(0, dispatch.group)
        compute_pass.dispatch_workgroups(*dispatch.grid)
    compute_pass.end()
    return encoder
