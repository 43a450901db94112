"""Finds small calls that reach each shader of a bundle, by resolving candidate shapes against its plan."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DTYPES, DType
from codegen.ir.operator import Operator
from codegen.runtime.call import check_attributes
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Launch, Plan, Shape

# The shape of each input. An optional input that it lacks is absent.
Layout = dict[str, Shape]
Candidate = TypeVar("Candidate")

# Odd lengths and complete vectors, for a few threads, for one workgroup and for several workgroups.
# None is a power of two, at which a sum of equal values would be exact.
ROW_LENGTHS = (61, 56, 768, 2056, 4099, 4104)


@dataclass(frozen=True)
class ReachingCall:
    dtype: str
    attrs: Mapping[str, AttributeValue]
    shapes: Layout
    optional_outputs: tuple[str, ...]
    # The files that it dispatches.
    shaders: tuple[str, ...]


def build_input_shapes(op: Operator, full_shape: Shape) -> Layout:
    """Every input at its largest shape, for outputs of `full_shape`."""
    return {name: port.resolve_shape(full_shape) for name, port in op.inputs.items()}


def generate_broadcast_layouts(
    op: Operator, full_shape: Shape, masks: Sequence[int] = ()
) -> Iterator[Layout]:
    """Layouts in which each broadcast input takes every subset of the axes of `full_shape` once.

    `masks` limits the first input's subsets, with a bit for each axis that is longer than 1.
    """
    names = op.select_inputs("broadcast")
    axes = [axis for axis, length in enumerate(full_shape) if length > 1]
    for mask in (masks or range(1 << len(axes))[::-1]) if names else ():
        # Each is a bijection. The first two are complements, so together they have every axis.
        input_masks = itertools.chain([mask, ~mask], (mask * step + step for step in itertools.count(3, 2)))
        layout = build_input_shapes(op, full_shape)
        for name, input_mask in zip(names, input_masks, strict=False):
            dropped = {axis for bit, axis in enumerate(axes) if not input_mask >> bit & 1}
            layout[name] = tuple(1 if axis in dropped else length for axis, length in enumerate(full_shape))
        yield layout


def generate_suffix_layouts(op: Operator, full_shape: Shape) -> Iterator[Layout]:
    """Layouts in which one broadcast input lacks some leading axes, and the others lack none."""
    for name, start in itertools.product(op.select_inputs("broadcast"), range(1, len(full_shape))):
        yield build_input_shapes(op, full_shape) | {name: full_shape[start:]}


def generate_candidate_layouts(
    op: Operator, dtype: DType, attrs: Mapping[str, AttributeValue], min_element_count: int = 0
) -> Iterator[Layout]:
    """Small layouts with every input, for each way in which a plan may distinguish calls.

    Short rows are repeated to about `min_element_count` elements.
    """
    if op.reduces:
        # A leading axis would move a row axis that is counted from the front.
        batch = (2,) * (-7 < op.rows.resolve_first_axis(attrs) < 0)
        # A single row has no stride, along any axis.
        full_shapes = [
            (
                *leading,
                *op.rows.build_sample_shape(
                    max(2, min_element_count // 2 // length) if has_rows else 1, length, attrs
                ),
            )
            for leading, has_rows in ((batch, True), ((), False))
            for length in ROW_LENGTHS
        ]
    else:
        # Rows of complete vectors, odd rows that add up to complete vectors, and a partial last vector.
        lane_count, row_count = dtype.lane_count, max(5, min_element_count // 37) | 1
        full_shapes = [
            (row_count, 9 * lane_count),
            (lane_count * max(row_count // lane_count, 1), 37),
            (row_count, 37),
        ]
    for full_shape in full_shapes:
        yield build_input_shapes(op, full_shape)
        yield from generate_suffix_layouts(op, full_shape)
        yield from generate_broadcast_layouts(op, full_shape)


def select_greedy_cover(
    candidates: Iterable[Candidate],
    list_keys: Callable[[Candidate], Iterable[Hashable]],
    covered: set[Hashable],
) -> Iterator[Candidate]:
    """Each candidate that has a key outside `covered`, to which its keys are then added."""
    for candidate in candidates:
        if not (keys := set(list_keys(candidate))) <= covered:
            covered |= keys
            yield candidate


def find_reaching_calls(op: Operator, plan: Plan, workgroup_size: int) -> list[ReachingCall]:
    """Calls that together dispatch each shader of `workgroup_size` that any candidate layout reaches."""
    calls: list[ReachingCall] = []
    outputs = tuple(op.optional_outputs)
    shader_files = {variant.id: {step.shader for step in variant.passes} for variant in plan.variants}
    for dtype, choices in itertools.product(op.dtypes, op.choices):
        attrs = check_attributes(op, op.build_sample_attributes(choices))
        candidates = (
            (shapes, plan.resolve_launch(dtype, shapes, attrs, workgroup_size, DEFAULT_LIMITS, outputs))
            for shapes in generate_candidate_layouts(op, DTYPES[dtype], attrs)
        )
        reached: set[Hashable] = set()
        for shapes, launch in select_greedy_cover(
            candidates, lambda pair: list_shader_files(pair[1]), reached
        ):
            calls.append(ReachingCall(dtype, attrs, shapes, outputs, list_shader_files(launch)))
            if shader_files[launch.variant] <= reached:
                break
    return calls


def list_shader_files(launch: Launch) -> tuple[str, ...]:
    """The files that `launch` dispatches, each once, in order."""
    return tuple(dict.fromkeys(dispatch.shader.file for dispatch in launch.dispatches))
