"""The calls that `codegen bench` times: a bundle's bench.json cases, and calls at the user's shapes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from codegen.bundle.cases import BenchCases, RandomTensor, create_random_inputs, format_case_name
from codegen.bundle.reader import Bundle
from codegen.errors import CallError
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DTYPES, DType
from codegen.ir.operator import Operator
from codegen.runtime.call import check_attributes, compute_full_shape
from codegen.runtime.device import BINDING_LIMIT, DEFAULT_LIMITS
from codegen.runtime.plan import Plan, Shape

_CUSTOM_PRESET = "custom"


@dataclass(frozen=True)
class Workload:
    name: str
    preset: str
    attrs: Mapping[str, AttributeValue]
    inputs: Mapping[str, RandomTensor]

    @property
    def dtype(self) -> DType:
        return DTYPES[next(iter(self.inputs.values())).dtype]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: tuple(tensor.shape) for name, tensor in self.inputs.items()}


def read_preset_workloads(bundle: Bundle, presets: Collection[str]) -> list[Workload]:
    """The cases of bench.json that belong to `presets`, or all of them if `presets` is empty."""
    return [
        Workload(case.name, case.preset, check_attributes(bundle.op, case.attrs), case.inputs)
        for case in bundle.parse_json("bench.json", BenchCases).cases
        if not presets or case.preset in presets
    ]


def build_custom_workloads(
    bundle: Bundle, named_shapes: Mapping[str, Shape]
) -> tuple[list[Workload], list[str]]:
    """A workload for each dtype and each choice of the string attributes, and a note on each skipped dtype.

    A dtype is skipped if a tensor exceeds the binding limit in it. Raises CallError if every dtype is
    skipped, or if the plan rejects the shapes.
    """
    op, plan = bundle.op, bundle.parse_json("plan.json", Plan)
    shapes = infer_input_shapes(op, named_shapes)
    full_shape = compute_full_shape(op, shapes)
    largest_shape = max([full_shape, *shapes.values()], key=math.prod)
    limit = DEFAULT_LIMITS[BINDING_LIMIT]
    dtypes = [DTYPES[name] for name in op.dtypes if math.prod(largest_shape) * DTYPES[name].size <= limit]
    reason = f"a tensor of shape {list(largest_shape)} exceeds WebGPU's default limit of {limit >> 20} MiB"
    if not dtypes:
        raise CallError(f"{op.id}: {reason} in every dtype")
    broadcast_shapes = [shapes[name] for name in op.select_inputs("broadcast")]
    workloads = []
    for dtype in dtypes:
        inputs = create_random_inputs(dtype, shapes)
        for choices in op.choices:
            attrs = check_attributes(op, op.build_sample_attributes(choices))
            plan.compute_output_shapes(dtype.name, shapes, attrs, DEFAULT_LIMITS)
            name = format_case_name(dtype, choices, [full_shape, *broadcast_shapes])
            workloads.append(Workload(name, _CUSTOM_PRESET, attrs, inputs))
    return workloads, [
        f"{op.id}: skipped {name}: {reason}" for name in op.dtypes if DTYPES[name] not in dtypes
    ]


def infer_input_shapes(op: Operator, named_shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """Every input's shape. One that `named_shapes` lacks follows its shape class; a weight is one row."""
    candidates = op.select_inputs("full") or op.select_inputs("broadcast")
    given_shapes = [named_shapes[name] for name in candidates if name in named_shapes]
    if not given_shapes:
        raise CallError(f"{op.id}: --shape must name the input {' or '.join(candidates)}")
    # The first shaping input determines the full shape, so any named candidate substitutes for it.
    full_shape = compute_full_shape(op, {op.shaping_inputs[0]: given_shapes[0], **named_shapes})
    return {
        name: named_shapes.get(
            name, full_shape[-1:] if name in op.weight_inputs else port.resolve_shape(full_shape)
        )
        for name, port in op.inputs.items()
    }
