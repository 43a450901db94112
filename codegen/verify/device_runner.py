"""Runs cases on every variant that takes them, with sentinels in and after each output.

To create, write or map a buffer costs more than a small dispatch, so cases share buffers and submits.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import wgpu

from codegen.errors import BundleError
from codegen.ir.dtypes import Tensor
from codegen.runtime.buffers import Region, allocate_region, pad_byte_count, submit_and_read, write_tensor
from codegen.runtime.device import DEFAULT_LIMITS, translate_device_errors
from codegen.runtime.kernel import Kernel
from codegen.runtime.pipelines import BoundDispatch, record_dispatches
from codegen.runtime.plan import Launch
from codegen.verify.case import Case
from codegen.verify.runner import FOLDED_LIMITS, GUARD_BYTES, SENTINEL_BYTE, Run, RunHandler, is_sentinel

# The padding half of an input's last word may hold anything, so it gets a NaN.
_NAN_BYTE = 0xFF
_ALIGNMENT = DEFAULT_LIMITS["minStorageBufferOffsetAlignment"]
_SHARED_BYTES = 1 << 20

# A launch, and whether its outputs are bound past their end.
Setup = tuple[Launch, bool]


@dataclass(frozen=True)
class DeviceRunner:
    """Runs every workgroup size on a wgpu device, which must have `features`."""

    kernel: Kernel
    features: frozenset[str] = frozenset()

    @property
    def workgroup_sizes(self) -> Sequence[int]:
        return self.kernel.plan.tunables.workgroup_size.values

    def run_cases(self, cases: Iterable[Case], handle_runs: RunHandler) -> None:
        """A batch's runs can take a gigabyte, so none outlives it."""
        batch = _Batch(self.kernel)
        # Many blocks of values have the same layout.
        setups_by_key: dict[object, list[Setup]] = {}
        for case in cases:
            key = case.launch_key
            if key not in setups_by_key:
                setups_by_key[key] = self.list_setups(case)
            batch.add_case(case, setups_by_key[key])
            if batch.is_full:
                batch.submit_cases(handle_runs)
                batch = _Batch(self.kernel)
        batch.submit_cases(handle_runs)

    def list_setups(self, case: Case) -> list[Setup]:
        """The distinct launches of `case`."""
        kernel = self.kernel
        op, call, sizes = kernel.op, case.call, self.workgroup_sizes
        full_shape = call.compute_full_shape(op)
        distinct: dict[object, Setup] = {}
        # Drivers drop or clamp a write outside a binding, so only an oversized binding shows it.
        for is_oversized in (False, True) if case.probe_edges else (False,):
            limits = kernel.limits | (FOLDED_LIMITS if is_oversized else {})
            launches = kernel.plan.resolve_launches(
                call.dtype.name, call.shapes, call.attrs, sizes, limits, call.requested_outputs, self.features
            )
            shapes = {
                n: op.compute_output_shape(n, full_shape, call.attrs)
                for n in (*op.required_outputs, *call.requested_outputs)
            }
            for launch in launches:
                if launch.output_shapes != shapes:
                    raise BundleError(f"{op.id}: plan.json and op.json disagree about the outputs' shapes")
                distinct.setdefault((launch.dispatches, is_oversized), (launch, is_oversized))
        return list(distinct.values())


class _Arena:
    """Regions of a few buffers, each with a host copy. A large region has a dedicated buffer."""

    def __init__(self, device: wgpu.GPUDevice, fill_byte: int) -> None:
        self._device = device
        self._fill_byte = fill_byte
        self._host_copies: dict[wgpu.GPUBuffer, Tensor] = {}
        self._ends: dict[wgpu.GPUBuffer, int] = {}

    def allocate_bytes(self, size: int) -> tuple[Region, Tensor]:
        for buffer, end in self._ends.items():
            if (start := end + -end % _ALIGNMENT) + size <= buffer.size:
                break
        else:
            buffer, start = allocate_region(self._device, max(size, _SHARED_BYTES)).buffer, 0
            self._host_copies[buffer] = np.full(buffer.size, self._fill_byte, np.uint8)
        self._ends[buffer] = start + size
        return Region(buffer, start, size), self._host_copies[buffer][start : start + size]

    @property
    def allocations(self) -> list[tuple[Region, Tensor]]:
        return [
            (Region(buffer, 0, end), self._host_copies[buffer][:end]) for buffer, end in self._ends.items()
        ]

    def upload_buffers(self) -> None:
        for region, host in self.allocations:
            write_tensor(self._device, region, host)


@dataclass(frozen=True)
class _PendingRun:
    """Views of what the device will have written."""

    launch: Launch
    outputs: dict[str, Tensor]
    guards: dict[str, Tensor]

    def to_run(self) -> Run:
        overrun_outputs = [name for name, guard in self.guards.items() if not is_sentinel(guard)]
        return Run(self.launch, self.outputs, overrun_outputs)


class _Batch:
    """The cases of one submit."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._inputs = _Arena(kernel.device, _NAN_BYTE)
        self._outputs = _Arena(kernel.device, SENTINEL_BYTE)
        self._dispatches: list[BoundDispatch] = []
        self._cases: list[tuple[Case, list[_PendingRun]]] = []

    @property
    def is_full(self) -> bool:
        return (
            sum(region.size for region, _ in self._inputs.allocations + self._outputs.allocations)
            >= _SHARED_BYTES
        )

    def add_case(self, case: Case, setups: list[Setup]) -> None:
        with translate_device_errors(self._kernel.op.id):
            inputs = {name: self._add_input(tensor) for name, tensor in case.call.inputs.items()}
            self._cases.append((case, [self._bind_launch(case, inputs, *setup) for setup in setups]))

    def submit_cases(self, handle_runs: RunHandler) -> None:
        device = self._kernel.device
        with translate_device_errors(self._kernel.op.id):
            self._inputs.upload_buffers()
            # The device has them now.
            del self._inputs
            self._outputs.upload_buffers()
            submit_and_read(device, record_dispatches(device, self._dispatches), self._outputs.allocations)
        for case, pending in self._cases:
            handle_runs(case, [each.to_run() for each in pending])

    def _add_input(self, tensor: Tensor) -> Region:
        region, host = self._inputs.allocate_bytes(pad_byte_count(tensor.nbytes))
        host[: tensor.nbytes] = tensor.reshape(-1).view(np.uint8)
        return region

    def _bind_launch(
        self, case: Case, inputs: dict[str, Region], launch: Launch, is_oversized: bool
    ) -> _PendingRun:
        regions, outputs, guards = dict(inputs), {}, {}
        for name, shape in launch.output_shapes.items():
            dtype = self._kernel.op.outputs[name].resolve_dtype(case.call.dtype)
            size = math.prod(shape) * dtype.size
            region, host = self._outputs.allocate_bytes(pad_byte_count(size) + GUARD_BYTES)
            regions[name] = region if is_oversized else region._replace(size=pad_byte_count(size))
            outputs[name], guards[name] = host[:size].view(dtype.numpy), host[size:]
        self._dispatches += self._kernel.pipelines.bind_launch(launch, regions)
        return _PendingRun(launch, outputs, guards)
