"""Compares the runs of a case with the oracle, and with the case's pinned values."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from codegen.errors import BundleError
from codegen.ir.dtypes import DType, Floats, Tensor, widen
from codegen.ir.operator import Operator
from codegen.ir.rows import Geometry
from codegen.runtime.plan import Shape
from codegen.runtime.reach import list_shader_files
from codegen.verify.case import Case
from codegen.verify.intervals import Interval
from codegen.verify.oracle import Expected, compute_expected
from codegen.verify.results import Failure, Result
from codegen.verify.runner import Run, is_sentinel

# The oracle's temporaries stay in the cache, and memory does not grow with the tensor.
_CHUNK_SIZE = 1 << 13

# Into a flattened tensor.
_Indices = slice | Tensor


def _compute_fingerprint(tensors: Iterable[Tensor], prefix: bytes = b"") -> bytes:
    return hashlib.sha256(b"".join([prefix, *(tensor.tobytes() for tensor in tensors)])).digest()


def _format_number(value: Floats, itemsize: int) -> str:
    return f"{float(value):.{17 if itemsize == 8 else 9}g}"


def _format_element(element: Tensor) -> str:
    bits = int.from_bytes(element.tobytes(), "little")
    return f"{_format_number(widen(element), element.itemsize)} (0x{bits:0{2 * element.itemsize}X})"


def _format_interval(allowed: Interval, index: int, itemsize: int) -> str:
    low, high = allowed.low[index], allowed.high[index]
    numbers = " to ".join(dict.fromkeys(_format_number(end, itemsize) for end in (low, high)))
    return "NaN" if math.isnan(low) else numbers + (" or NaN" if allowed.may_be_nan[index] else "")


@dataclass(frozen=True)
class OutputComparator:
    """Records in `result` the errors and failures of the runs of `case`."""

    op: Operator
    case: Case
    result: Result

    @cached_property
    def _full_shape(self) -> Shape:
        return self.case.call.compute_full_shape(self.op)

    def compare_outputs(self, runs: list[Run]) -> None:
        for run in runs:
            self.result.shaders.update(list_shader_files(run.launch))
            for name in run.overrun_outputs:
                self.result.add_failure(self._create_failure(run, f"wrote past the end of {name}"))
            self._compare_with_pinned(run)
        self._compare_with_oracle(runs)

    def _resolve_output_dtype(self, output: str) -> DType:
        return self.op.outputs[output].resolve_dtype(self.case.call.dtype)

    def _gather_input(self, name: str, indices: _Indices) -> Tensor:
        """The values that an input has at `indices` of the full shape."""
        call = self.case.call
        tensor = (
            call.inputs[name]
            if name in call.inputs
            else call.dtype.create_array(self.op.inputs[name].resolve_default(call.dtype))
        )
        if tensor.size == math.prod(self._full_shape):
            return tensor.reshape(-1)[indices]
        return np.broadcast_to(tensor, self._full_shape).flat[indices]

    @cached_property
    def _geometry(self) -> Geometry:
        """An op that reduces nothing has rows of length 1."""
        if self.op.reduces:
            return self.op.rows.compute_geometry(self._full_shape, self.case.call.attrs)
        return Geometry(math.prod(self._full_shape), 1, 1)

    def _generate_chunks(self) -> Iterator[dict[str, _Indices]]:
        """Complete rows, a few at a time: their indices in a full tensor, and in a per_row one."""
        outer, length, stride = self._geometry
        row_count = outer * stride if length else 0
        for start in range(0, row_count, step := max(1, _CHUNK_SIZE // max(length, 1))):
            stop = min(start + step, row_count)
            full: _Indices = slice(start * length, stop * length)
            if stride > 1:
                blocks, columns = np.divmod(np.arange(start, stop)[:, None], stride)
                full = ((blocks * length + np.arange(length)) * stride + columns).reshape(-1)
            yield {"full": full, "per_row": slice(start, stop)}

    def _compare_with_oracle(self, runs: list[Run]) -> None:
        call, length = self.case.call, self._geometry.length
        program = self.op.get_spec(call.dtype, call.attrs).program.select_outputs(runs[0].outputs)
        numbers = self.op.round_attributes(call.attrs, call.dtype)
        for chunk in self._generate_chunks():
            inputs = {name: self._gather_input(name, chunk["full"]) for name in self.op.inputs}
            indices = {name: chunk[self.op.outputs[name].shape_class] for name in program.outputs}
            # Variants nearly always agree to the bit, and cases share values, so one comparison serves many.
            input_fingerprint = _compute_fingerprint(inputs.values(), repr([length, *indices]).encode())
            runs_by_fingerprint = {
                _compute_fingerprint(
                    (run.outputs[name][selection] for name, selection in indices.items()), input_fingerprint
                ): run
                for run in reversed(runs)
            }
            if runs_by_fingerprint.keys() <= self.result.accepted_fingerprints:
                continue
            values = {name: widen(elements) for name, elements in inputs.items()}
            values |= {name: np.array([number]) for name, number in numbers.items()}
            expected = compute_expected(program, call.dtype, values, length)
            for fingerprint, run in runs_by_fingerprint.items():
                matches = [
                    self._compare_chunk(run, name, selection, expected[name])
                    for name, selection in indices.items()
                ]
                if all(matches):
                    self.result.accepted_fingerprints.add(fingerprint)
        self.result.elements += math.prod(self._full_shape)

    def _compare_chunk(self, run: Run, name: str, indices: _Indices, expected: Expected) -> bool:
        result, dtype = self.result, self._resolve_output_dtype(name)
        actual = widen(run.outputs[name][indices])
        computed = expected.broadcast_to_length(len(actual))
        expected = computed.round_to_dtype(dtype)
        error = expected.measure_ulp_error(actual, dtype)
        # The ULP figures exclude float32 statistics of 16-bit rows, unless the op has nothing else.
        is_reported = dtype == self.case.call.dtype or all(port.dtype for port in self.op.outputs.values())
        worst_index = int(error.argmax())
        if is_reported:
            result.worst_ulp = max(result.worst_ulp, float(error[worst_index]))
            result.misrounded += int(((error > 0) & (actual != dtype.round(expected.reference_value))).sum())
            result.measured += int(expected.is_measurable.sum())
        is_wrong = ~expected.allowed.contains(actual)
        shares = computed.measure_tolerance_share(actual, dtype)
        share = np.where(is_wrong, np.maximum(shares, 1), np.minimum(shares, 1)).max()
        result.tolerance_share = max(result.tolerance_share, float(share))
        if is_wrong.any():
            index, reason = int(np.where(is_wrong, error, -1).argmax()), "outside the formula's tolerance"
        elif is_reported and result.max_ulp is not None and error[worst_index] > result.max_ulp:
            index, reason = (
                worst_index,
                f"{error[worst_index]:.4g} ULP off, and max_ulp is {result.max_ulp:g}",
            )
        else:
            return True
        allowed = _format_interval(expected.allowed, index, dtype.size)
        description = f"{_format_number(expected.reference_value[index], dtype.size)} (allowed: {allowed})"
        self._report_element(
            run,
            reason,
            name,
            indices.start + index if isinstance(indices, slice) else indices[index],
            description,
        )
        return False

    def _compare_with_pinned(self, run: Run) -> None:
        for name, pinned in self.case.pinned.items():
            if run.launch.output_shapes.get(name) != pinned.values.shape:
                raise BundleError(f"{self.op.id}: test.json: {self.case.name} has no such output as {name}")
            expected: Floats = widen(pinned.values).reshape(-1)
            margin = pinned.absolute + pinned.relative * np.abs(np.where(np.isfinite(expected), expected, 0))
            is_wrong = ~Interval.from_values(expected).widen_by(margin).contains(widen(run.outputs[name]))
            if is_wrong.any():
                index = int(is_wrong.argmax())
                itemsize = self._resolve_output_dtype(name).size
                description = f"{_format_number(expected[index], itemsize)} ± {margin[index]:.2g}"
                self._report_element(run, "differs from the pinned value", name, index, description)

    def _report_element(self, run: Run, reason: str, name: str, index: int, expected: str) -> None:
        actual = run.outputs[name][index, ...]
        position = ", ".join(
            str(int(axis)) for axis in np.unravel_index(index, run.launch.output_shapes[name])
        )
        ports = self.op.inputs if self.op.outputs[name].shape_class == "full" else {}
        inputs = {
            port: _format_element(self._gather_input(port, slice(index, index + 1))[0, ...]) for port in ports
        }
        reason = "never written" if is_sentinel(actual) else reason
        failure = self._create_failure(run, reason)
        element = f"{name}[{position}]"
        self.result.add_failure(
            replace(
                failure, element=element, inputs=inputs, expected=expected, actual=_format_element(actual)
            )
        )

    def _create_failure(self, run: Run, reason: str) -> Failure:
        shaders = [dispatch.shader.file for dispatch in run.launch.dispatches]
        shapes = ", ".join(f"{name} {list(shape)}" for name, shape in self.case.call.shapes.items())
        return Failure(reason, f"{self.case.name}: {shapes}", run.launch.variant, shaders)
