"""What each shader must be given, by resolving candidate calls against the plan, and what it was given."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DType, Floats, Tensor, widen
from codegen.ir.operator import Operator
from codegen.runtime.call import Call, compute_full_shape
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Launch, Plan, Shape
from codegen.runtime.reach import Layout, list_shader_files, select_greedy_cover

_SPECIAL_VALUES: dict[str, Callable[[Floats], Tensor]] = {
    "NaN": np.isnan,
    "+infinity": np.isposinf,
    "-infinity": np.isneginf,
}

# A shader's file, how many times a call dispatches it, and whether the call's rows have a stride.
_Route = tuple[str, int, bool]


@dataclass(frozen=True)
class Signature:
    """A call without its values."""

    dtype: DType
    attrs: Mapping[str, AttributeValue]
    shapes: Layout
    optional_outputs: tuple[str, ...]


class Coverage:
    def __init__(
        self, op: Operator, plan: Plan, workgroup_sizes: Sequence[int], device_features: Collection[str] = ()
    ) -> None:
        self._device_features = device_features
        self.workgroup_sizes = workgroup_sizes
        self._op = op
        self._plan = plan
        # By shader file, each feature as its description in a failure.
        self._required: defaultdict[str, set[str]] = defaultdict(set)
        self._recorded: defaultdict[str, set[str]] = defaultdict(set)
        self._selected: set[Hashable] = set()
        self._routes: dict[Hashable, set[_Route]] = {}
        self._special_features = {
            f"{label} in {name}": (name, test)
            for name in op.inputs
            for label, test in _SPECIAL_VALUES.items()
        }

    def select_routes(self, candidates: Iterable[Signature]) -> list[Signature]:
        """The first candidate for each way of dispatching each shader."""

        def list_routes(signature: Signature) -> set[_Route]:
            return self._require_features(signature, self._list_presence_features(signature.shapes))

        return list(select_greedy_cover(candidates, list_routes, set()))

    def select_patterns(self, candidates: Iterable[Signature]) -> Iterator[Signature]:
        """Each candidate that gives a shader a new broadcast pattern or set of optional tensors."""

        def list_pairs(signature: Signature) -> Iterable[tuple[_Route, str]]:
            features = self._list_shape_features(
                signature.shapes, signature.attrs, signature.optional_outputs
            )
            return itertools.product(self._require_features(signature, features), features)

        return select_greedy_cover(candidates, list_pairs, self._selected)

    def record_call(self, call: Call, launches: Iterable[Launch]) -> None:
        features = self._list_shape_features(call.shapes, call.attrs, call.requested_outputs)
        for file in {file for launch in launches for file in list_shader_files(launch)}:
            recorded = self._recorded[file]
            recorded.update(features)
            for feature in self._special_features.keys() - recorded:
                name, test = self._special_features[feature]
                if name in call.inputs and test(widen(call.inputs[name])).any():
                    recorded.add(feature)

    def list_missing_features(self, file: str) -> list[str]:
        """What the shader should have been given and was not."""
        if file not in self._recorded:
            return ["any call"]
        return sorted({*self._required[file], *self._special_features} - self._recorded[file])

    def _require_features(self, signature: Signature, features: list[str]) -> set[_Route]:
        key = (
            signature.dtype,
            *signature.attrs.items(),
            *signature.shapes.items(),
            signature.optional_outputs,
        )
        if key not in self._routes:
            self._routes[key] = self._resolve_routes(signature)
        for file, _, _ in self._routes[key]:
            self._required[file].update(features)
        return self._routes[key]

    def _resolve_routes(self, signature: Signature) -> set[_Route]:
        op, shapes, attrs = self._op, signature.shapes, signature.attrs
        launches = self._plan.resolve_launches(
            signature.dtype.name,
            shapes,
            attrs,
            self.workgroup_sizes,
            DEFAULT_LIMITS,
            signature.optional_outputs,
            self._device_features,
        )
        has_stride = op.reduces and op.rows.compute_geometry(compute_full_shape(op, shapes), attrs).stride > 1
        counts = [Counter(dispatch.shader.file for dispatch in launch.dispatches) for launch in launches]
        return {(file, count, has_stride) for counter in counts for file, count in counter.items()}

    def _list_presence_features(self, shapes: Layout) -> list[str]:
        absent = [name for name in self._op.inputs if name not in shapes]
        return [f"a call without {' and '.join(absent)}" if absent else "a call with every input"]

    def _list_shape_features(
        self, shapes: Layout, attrs: Mapping[str, AttributeValue], optional_outputs: Sequence[str]
    ) -> list[str]:
        op = self._op
        features = self._list_presence_features(shapes)
        features.append(f"a call for {' and '.join([*op.required_outputs, *optional_outputs])}")
        full_shape = compute_full_shape(op, shapes)
        for name in shapes.keys() & op.select_inputs("broadcast") if math.prod(full_shape) else ():
            padded = (1,) * (len(full_shape) - len(shapes[name])) + shapes[name]
            axes = (
                "n" if length > 1 else "1"
                for length, full_length in zip(padded, full_shape, strict=True)
                if full_length > 1
            )
            features.append(f"{name} broadcast as [{', '.join(axes)}]")
            if op.reduces:
                first_axis = op.rows.resolve_first_axis(attrs) % len(full_shape)
                features += _list_row_broadcast_features(name, padded, full_shape, first_axis)
        return features


def _list_row_broadcast_features(name: str, shape: Shape, full_shape: Shape, first_axis: int) -> list[str]:
    """For an input with several of the outputs' rows but not all: the axes at which its repetition changes.

    A shader finds such an input's row with a term for each of these axes, which are counted from the last.
    """
    if (
        shape[first_axis:] != full_shape[first_axis:]
        or shape == full_shape
        or math.prod(shape[:first_axis]) == 1
    ):
        return []
    return [
        f"rows of {name} {'indexed' if shape[axis] > 1 else 'repeated'} from axis {axis - len(shape)}"
        for axis in range(first_axis)
        if full_shape[axis] > 1 and (shape[axis] > 1) != (shape[axis + 1] > 1)
    ]
