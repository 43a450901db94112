"""Generates, verifies and runs WebGPU kernels for machine learning."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from codegen.errors import AdapterError, BundleError, CallError, CodegenError, DeviceError, ManifestError
from codegen.fork import register_fork_handler, reject_forked_process

if TYPE_CHECKING:
    import wgpu

    from codegen.runtime.kernel import Kernel

__version__ = "0.1.0"
__all__ = ["AdapterError", "BundleError", "CallError", "CodegenError", "DeviceError", "ManifestError", "load"]

register_fork_handler()


def load(
    path: str | os.PathLike[str],
    *,
    adapter: str | wgpu.GPUAdapter | None = None,
    device: wgpu.GPUDevice | None = None,
    workgroup_size: int | None = None,
) -> Kernel:
    """Open the bundle in the folder `path`, after checking its digests, as a function of NumPy arrays.

    It runs on `device`, or else on `adapter` (a wgpu adapter or part of its name), or else on the best one.
    """
    reject_forked_process()
    # Imported here so that the command line starts without NumPy or wgpu.
    import wgpu

    from codegen.bundle.reader import Bundle
    from codegen.runtime.device import get_shared_device
    from codegen.runtime.kernel import Kernel

    if not isinstance(path, str | os.PathLike):
        raise CallError(f"expected the path of a bundle's folder, not {path!r}")
    if not isinstance(adapter, str | wgpu.GPUAdapter | None):
        raise CallError(f"adapter must be a name or a wgpu.GPUAdapter, not {adapter!r}")
    if not isinstance(device, wgpu.GPUDevice | None):
        raise CallError(f"device must be a wgpu.GPUDevice, not {device!r}; to choose by name, pass adapter")
    if adapter is not None and device is not None:
        raise CallError("pass adapter or device, not both")
    return Kernel(Bundle.open(path), device or get_shared_device(adapter), workgroup_size)
