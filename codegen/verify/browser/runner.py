"""Runs cases through a module's public API, in batches, and checks its dispatches against plan.json."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from codegen.bundle.reader import Bundle
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DType
from codegen.runtime.plan import Launch, Plan
from codegen.verify.browser.channel import Channel, ObservedDispatch
from codegen.verify.browser.errors import ModuleError
from codegen.verify.case import Case
from codegen.verify.runner import FOLDED_LIMITS, GUARD_BYTES, SENTINEL_BYTE, Run, RunHandler, is_sentinel

# Large enough to amortize a round trip, and small enough that the oracle and the browser overlap.
_MAX_BATCH_CALLS = 128
_MAX_BATCH_BYTES = 2 << 20
_MAX_LISTED_DISPATCHES = 8


@dataclass(frozen=True)
class _Output:
    name: str
    dtype: DType
    shape: Sequence[int]
    has_guard: bool

    @property
    def tensor_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    @property
    def transfer_bytes(self) -> int:
        return self.tensor_bytes + (GUARD_BYTES if self.has_guard else 0)


@dataclass(frozen=True)
class _PlannedCall:
    launch: Launch
    outputs: list[_Output]
    # A probe has GPU tensors, sentinels in its outputs and a folded grid. Other calls have host arrays.
    is_probe: bool


@dataclass
class _Batch:
    cases: list[tuple[Case, list[_PlannedCall]]] = field(default_factory=list)
    calls: list[dict[str, object]] = field(default_factory=list)
    payloads: list[memoryview] = field(default_factory=list)
    input_bytes: int = 0
    output_bytes: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= _MAX_BATCH_CALLS or self.input_bytes + self.output_bytes >= _MAX_BATCH_BYTES

    def add_case(self, case: Case, planned_calls: list[_PlannedCall]) -> None:
        call, inputs = case.call, []
        for name, tensor in call.inputs.items():
            inputs.append(
                {"name": name, "shape": tensor.shape, "offset": self.input_bytes, "byteLength": tensor.nbytes}
            )
            self.payloads.append(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data)
            self.input_bytes += tensor.nbytes
        for planned in planned_calls:
            outputs = [
                {"name": o.name, "dtype": o.dtype.name, "shape": o.shape, "byteLength": o.transfer_bytes}
                for o in planned.outputs
            ]
            self.calls.append(
                {
                    "description": _describe_case(case),
                    "dtype": call.dtype.name,
                    "attrs": dict(call.attrs),
                    "inputs": inputs,
                    "outputs": outputs,
                    "optionalOutputs": call.requested_outputs,
                    "isProbe": planned.is_probe,
                }
            )
            self.output_bytes += sum(output.transfer_bytes for output in planned.outputs)
        self.cases.append((case, planned_calls))


class BrowserRunner:
    """A CaseRunner for the shaders that a bundle's module carries."""

    def __init__(
        self,
        bundle: Bundle,
        channel: Channel,
        attrs: Mapping[str, AttributeValue],
        is_full_suite: bool = True,
    ) -> None:
        """Loads the module. The full suite runs at WebGPU's default limits, and compiles ahead of its cases.

        Otherwise tensors may be as large as the adapter allows, and only the shaders that run are compiled.
        """
        self._op = op = bundle.op
        self._plan = bundle.parse_json("plan.json", Plan)
        self._channel = channel
        response = channel.exchange(
            {
                "type": "open",
                "opId": op.id,
                "version": op.version,
                "attrs": dict(attrs),
                "precompiledDtypes": op.dtypes if is_full_suite else [],
                "useDefaultLimits": is_full_suite,
                "probeLimits": FOLDED_LIMITS,
                "sentinelByte": SENTINEL_BYTE,
            }
        )
        self._limits = response.limits
        # The full suite's device has no optional feature.
        self._features = frozenset(() if is_full_suite else response.features)

    @property
    def workgroup_sizes(self) -> Sequence[int]:
        return [self._plan.tunables.workgroup_size.default]

    @property
    def features(self) -> frozenset[str]:
        return self._features

    def run_cases(self, cases: Iterable[Case], handle_runs: RunHandler) -> None:
        """While the browser runs a batch, this handles the previous one and generates the next."""
        running: _Batch | None = None
        for batch in self._generate_batches(cases):
            finished = self._receive_runs(running)
            self._channel.send({"type": "run", "calls": batch.calls}, batch.payloads, batch.output_bytes)
            running = batch
            while finished:
                handle_runs(*finished.pop(0))
        for case, runs in self._receive_runs(running):
            handle_runs(case, runs)

    def _generate_batches(self, cases: Iterable[Case]) -> Iterator[_Batch]:
        batch = _Batch()
        # Many cases differ only in their values.
        cache: dict[object, list[_PlannedCall]] = {}
        for case in cases:
            key = case.launch_key
            if key not in cache:
                modes = (False, True) if case.probe_edges else (False,)
                cache[key] = [self._plan_call(case, is_probe) for is_probe in modes]
            batch.add_case(case, cache[key])
            if batch.is_full:
                yield batch
                batch = _Batch()
        if batch.cases:
            yield batch

    def _plan_call(self, case: Case, is_probe: bool) -> _PlannedCall:
        call, limits = case.call, self._limits | (FOLDED_LIMITS if is_probe else {})
        launch = self._plan.resolve_launch(
            call.dtype.name,
            call.shapes,
            call.attrs,
            self.workgroup_sizes[0],
            limits,
            call.requested_outputs,
            self.features,
        )
        outputs = [
            _Output(name, self._op.outputs[name].resolve_dtype(call.dtype), shape, has_guard=is_probe)
            for name, shape in launch.output_shapes.items()
        ]
        return _PlannedCall(launch, outputs, is_probe)

    def _receive_runs(self, batch: _Batch | None) -> list[tuple[Case, list[Run]]]:
        if batch is None:
            return []
        response, payload = self._channel.receive()
        if (len(response.dispatches), len(payload)) != (len(batch.calls), batch.output_bytes):
            raise ModuleError("the module's worker sent a response that does not match the request")
        observed, offset, finished = iter(response.dispatches), 0, []
        for case, planned_calls in batch.cases:
            runs = []
            for planned in planned_calls:
                _check_dispatches(case, planned.launch, next(observed))
                tensors, overrun_outputs = {}, []
                for output in planned.outputs:
                    data = np.frombuffer(payload, np.uint8, output.transfer_bytes, offset)
                    offset += output.transfer_bytes
                    # The copy is aligned.
                    tensors[output.name] = data[: output.tensor_bytes].copy().view(output.dtype.numpy)
                    if output.has_guard and not is_sentinel(data[output.tensor_bytes :]):
                        overrun_outputs.append(output.name)
                runs.append(Run(planned.launch, tensors, overrun_outputs))
            finished.append((case, runs))
        return finished


def _describe_case(case: Case) -> str:
    shapes = ", ".join(f"{name} {list(shape)}" for name, shape in case.call.shapes.items())
    return f"{case.name}: {case.call.dtype.name} {shapes}"


def _check_dispatches(case: Case, launch: Launch, observed: list[ObservedDispatch]) -> None:
    """Coverage is computed from `launch`, so it must be what the browser ran."""
    expected = [(dispatch.shader.file, *dispatch.grid, 1) for dispatch in launch.dispatches]
    if observed != expected:
        raise ModuleError(
            f"the module dispatched {_describe_dispatches(observed)}, but plan.json dispatches "
            f"{_describe_dispatches(expected)} ({_describe_case(case)})"
        )


def _describe_dispatches(dispatches: list[ObservedDispatch]) -> str:
    listed = [f"{shader} on {grid}" for shader, *grid in dispatches[:_MAX_LISTED_DISPATCHES]]
    return " and ".join(listed) or "no shader"
