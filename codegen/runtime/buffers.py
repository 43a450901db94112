"""Moves tensors between NumPy and the device."""

from typing import NamedTuple

import numpy as np
import wgpu

from codegen.ir.dtypes import WORD_BYTES, Tensor

_USAGE = wgpu.BufferUsage
STORAGE = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
STAGING = _USAGE.MAP_READ | _USAGE.COPY_DST


class Region(NamedTuple):
    """The part of a buffer that is bound."""

    buffer: wgpu.GPUBuffer
    offset: int
    size: int


def pad_byte_count(size: int) -> int:
    """The bytes bound for a tensor. Hugging Face's loader binds exactly this many, so we do too."""
    return max(WORD_BYTES, size + -size % WORD_BYTES)


def allocate_region(device: wgpu.GPUDevice, size: int, usage: int = STORAGE) -> Region:
    return Region(device.create_buffer(size=pad_byte_count(size), usage=usage), 0, pad_byte_count(size))


def upload_tensor(device: wgpu.GPUDevice, tensor: Tensor, usage: int = STORAGE) -> Region:
    region = allocate_region(device, tensor.nbytes, usage | _USAGE.COPY_DST)
    write_tensor(device, region, tensor)
    return region


def write_tensor(device: wgpu.GPUDevice, region: Region, tensor: Tensor) -> None:
    data = np.ascontiguousarray(tensor).reshape(-1).view(np.uint8)
    # Writes are in whole words. Padding only the last one saves a copy of the tensor.
    whole = data.size - data.size % WORD_BYTES
    if whole:
        device.queue.write_buffer(region.buffer, region.offset, data[:whole].data)
    if whole < data.size:
        last = data[whole:].tobytes().ljust(WORD_BYTES, b"\0")
        device.queue.write_buffer(region.buffer, region.offset + whole, last)


def submit_and_read(
    device: wgpu.GPUDevice,
    encoder: wgpu.GPUCommandEncoder,
    reads: list[tuple[Region, Tensor]],
    staged: list[Region] | None = None,
) -> None:
    """Submit the encoder's work, then fill each contiguous tensor from its region, by way of `staged`."""
    staged = staged or [allocate_region(device, region.size, STAGING) for region, _ in reads]
    for (region, _), staging in zip(reads, staged, strict=True):
        encoder.copy_buffer_to_buffer(region.buffer, region.offset, staging.buffer, 0, region.size)
    device.queue.submit([encoder.finish()])
    for (_, tensor), staging in zip(reads, staged, strict=True):
        # With plain READ, wgpu would submit once more, in case the caller had not.
        staging.buffer.map_sync("READ_NOSYNC")
        mapped = staging.buffer.read_mapped(copy=False)
        tensor.reshape(-1).view(np.uint8)[:] = np.frombuffer(mapped, np.uint8, tensor.nbytes)
        staging.buffer.unmap()
