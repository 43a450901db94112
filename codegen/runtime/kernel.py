"""A bundle as a function of NumPy arrays."""

import math
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np
import wgpu

from codegen.bundle.reader import Bundle
from codegen.errors import BundleError, CallError
from codegen.fork import reject_forked_process
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import Tensor
from codegen.runtime.call import Call, check_call
from codegen.runtime.device import BINDING_LIMIT, get_plan_features, get_plan_limits, translate_device_errors
from codegen.runtime.pipelines import Pipelines
from codegen.runtime.plan import Launch, Plan, Shape
from codegen.runtime.splitting import split_tensors
from codegen.runtime.workspace import WORKSPACE_POOL, Workspace


class Kernel:
    """Call it with a dict of arrays by input name; it returns a dict of new arrays by output name."""

    def __init__(self, bundle: Bundle, device: wgpu.GPUDevice, workgroup_size: int | None = None) -> None:
        self.op = bundle.op
        self.device = device
        self.plan = bundle.parse_json("plan.json", Plan)
        plan_ports, op_ports = (
            [
                {name: port.optional for name, port in ports.items()}
                for ports in (source.inputs, source.outputs)
            ]
            for source in (self.plan, self.op)
        )
        if plan_ports != op_ports:
            raise BundleError(f"{bundle.label}: plan.json and op.json disagree about the inputs or outputs")
        self.pipelines = Pipelines(device, bundle.read_text)
        self.limits = get_plan_limits(device)
        self.features = get_plan_features(device)
        sizes = self.plan.tunables.workgroup_size
        self.workgroup_size = sizes.default if workgroup_size is None else workgroup_size
        if self.workgroup_size not in sizes.values:
            built_sizes = ", ".join(map(str, sizes.values))
            raise CallError(
                f"{self.op.id}: no shaders for workgroup size {workgroup_size!r}; built: {built_sizes}"
            )
        self._resolve_cached = lru_cache(maxsize=256)(self._resolve_launch)

    def __call__(
        self,
        inputs: Mapping[str, Tensor],
        attrs: Mapping[str, AttributeValue] | None = None,
        outputs: Collection[str] = (),
    ) -> dict[str, Tensor]:
        """`outputs` names the optional outputs to compute."""
        reject_forked_process()
        call = check_call(self.op, inputs, {} if attrs is None else attrs, outputs)
        limit, full_shape = self.limits[BINDING_LIMIT], call.compute_full_shape(self.op)
        # A float32 statistic may be larger than the 16-bit tensors.
        output_ports = (
            self.op.outputs[name] for name in (*self.op.required_outputs, *call.requested_outputs)
        )
        max_element_bytes = max(port.resolve_dtype(call.dtype).size for port in output_ports)
        if math.prod(full_shape) * max_element_bytes <= limit:
            launch = self._get_launch(call, call.inputs)
            results = self._allocate_outputs(call, launch.output_shapes)
            if launch.dispatches:
                self._run_launch(launch, {**call.inputs, **results})
            return results
        unbounded_limits = self.limits | {BINDING_LIMIT: sys.maxsize}
        arguments = (call.dtype.name, call.shapes, call.attrs, unbounded_limits, call.requested_outputs)
        results = self._allocate_outputs(call, self.plan.compute_output_shapes(*arguments))
        split_rank = self.plan.compute_split_rank(*arguments)
        unsplit_rank = 0 if split_rank is None else max(len(full_shape) - split_rank, 0)
        for chunk in split_tensors({**call.inputs, **results}, limit, unsplit_rank):
            self._run_launch(self._get_launch(call, chunk), chunk)
        return results

    def _run_launch(self, launch: Launch, tensors: Mapping[str, Tensor]) -> None:
        with translate_device_errors(self.op.id):
            workspace = WORKSPACE_POOL.acquire_workspace(launch) or Workspace(self.pipelines, launch, tensors)
            workspace.run_dispatches(tensors)
        WORKSPACE_POOL.release_workspace(launch, workspace)

    def _get_launch(self, call: Call, tensors: Mapping[str, Tensor]) -> Launch:
        shapes = tuple((name, tensor.shape) for name, tensor in tensors.items())
        return self._resolve_cached(
            call.dtype.name, shapes, tuple(call.attrs.items()), call.requested_outputs
        )

    def _resolve_launch(
        self,
        dtype: str,
        shapes: tuple[tuple[str, Shape], ...],
        attrs: tuple[tuple[str, AttributeValue], ...],
        requested_outputs: tuple[str, ...],
    ) -> Launch:
        return self.plan.resolve_launch(
            dtype,
            dict(shapes),
            dict(attrs),
            self.workgroup_size,
            self.limits,
            requested_outputs,
            self.features,
        )

    def _allocate_outputs(self, call: Call, shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
        ports = self.op.outputs
        try:
            return {
                name: np.empty(shape, ports[name].resolve_dtype(call.dtype).numpy)
                for name, shape in shapes.items()
            }
        except MemoryError as error:
            raise CallError(f"{self.op.id}: the results do not fit in memory: {error}") from None
