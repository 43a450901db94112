"""The shapes that verify gives an op's inputs. An optional input that a layout lacks is absent."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

from codegen.ir.operator import Operator
from codegen.ir.rows import MAX_BROADCAST_RANK
from codegen.runtime.call import compute_full_shape
from codegen.runtime.plan import Shape
from codegen.runtime.reach import (
    Layout,
    build_input_shapes,
    generate_broadcast_layouts,
    generate_suffix_layouts,
)
from codegen.verify.values import MAX_BLOCK_SIZE, Rng

# At this size any bundle leaves a partial last vector to a second pass, if only where the grid is folded.
_TWO_PASS_ELEMENT_COUNT = 2 * MAX_BLOCK_SIZE
_RANDOM_BROADCAST_COUNT = 24


def generate_value_layouts(op: Operator, count: int, lane_count: int, case_index: int) -> Iterator[Layout]:
    """Layouts for `count` values, with and without a partial last vector, which take different shaders."""

    def round_up_to_vectors(length: int) -> int:
        return math.ceil(length / lane_count) * lane_count

    # A single row or column keeps every combination of values; rows of 13 take another path.
    for extra in (0, 1):
        if op.select_inputs("per_row") or not op.select_inputs("per_channel"):
            yield build_input_shapes(op, (round_up_to_vectors(count) + extra, 1))
        if op.select_inputs("per_channel"):
            yield build_input_shapes(op, (1, round_up_to_vectors(count) + extra))
    if op.select_inputs("per_row", "per_channel"):
        yield build_input_shapes(op, (round_up_to_vectors(math.ceil(count / 13)), 13))
    if broadcast_names := op.select_inputs("broadcast"):
        # Two rows make complete vectors, though each may end in the middle of one.
        for length in (round_up_to_vectors(count), round_up_to_vectors(count) + lane_count // 2):
            yield build_input_shapes(op, (2, length)) | {
                broadcast_names[case_index % len(broadcast_names)]: (length,)
            }


def generate_edge_layouts(
    op: Operator, rng: Rng, lane_count: int, workgroup_sizes: Sequence[int]
) -> Iterator[Layout]:
    shapes = dict.fromkeys(_generate_edge_shapes(op, lane_count, workgroup_sizes))
    yield from (build_input_shapes(op, shape) for shape in shapes)
    if op.select_inputs("broadcast"):
        yield from _generate_broadcast_edge_layouts(op, rng, lane_count, workgroup_sizes)
    for layout in (
        build_input_shapes(op, (3, 5)),
        build_input_shapes(op, (3, 5 * lane_count)),
        sample_broadcast_layout(op, rng, (3, 5 * lane_count)),
    ):
        yield from generate_absent_input_layouts(op, layout)


def list_subsets(names: Sequence[str]) -> list[tuple[str, ...]]:
    """In order of size, from the empty subset."""
    return [subset for count in range(len(names) + 1) for subset in itertools.combinations(names, count)]


def remove_inputs(op: Operator, layout: Layout, absent: Collection[str]) -> Layout:
    """Without a broadcast input the full shape may shrink, and the per_row and per_channel shapes with it."""
    shapes = {name: shape for name, shape in layout.items() if name not in absent}
    resolved_shapes = build_input_shapes(op, compute_full_shape(op, shapes))
    return shapes | {
        name: resolved_shapes[name] for name in op.select_inputs("per_row", "per_channel") if name in shapes
    }


def generate_absent_input_layouts(op: Operator, layout: Layout) -> Iterator[Layout]:
    return (remove_inputs(op, layout, absent) for absent in list_subsets(op.optional_inputs)[1:])


def generate_high_rank_layouts(op: Operator, lane_count: int, min_rank: int) -> Iterator[Layout]:
    """Every broadcast pattern of the greatest rank, and alternating ones of the others."""
    for rank in range(min_rank, MAX_BROADCAST_RANK + 1):
        # Smallest first: complete vectors in the last axis, in the last few, only in all, and in none.
        full_shapes = [(*[2] * (rank - 1), lane_count), (*[2] * (rank - 1), 3)]
        full_shapes += [] if op.reduces else [(lane_count, *[3] * (rank - 1)), (3,) * rank]
        masks = () if rank == MAX_BROADCAST_RANK else (0b01010101, 0b10101010)
        for full_shape in full_shapes:
            yield from generate_suffix_layouts(op, full_shape)
            yield from generate_broadcast_layouts(op, full_shape, masks)


def generate_largest_layouts(op: Operator, count: int) -> Iterator[Layout]:
    for shape in ((count // 4096, 4096), (count // 1023 - 1 | 1, 1023)):
        yield build_input_shapes(op, shape)
        for name in op.select_inputs("broadcast")[-1:]:
            yield build_input_shapes(op, shape) | {name: shape[1:]}


def _generate_edge_shapes(op: Operator, lane_count: int, workgroup_sizes: Sequence[int]) -> Iterator[Shape]:
    yield from [(0, 7), (3, 0, 2), (2, 3, 1, 5, 2), (2, 1, 2, 1, 2, 1, 3, 4)]
    if not op.select_inputs("per_row"):
        yield from [(0,), (2, 0)]
    if not op.select_inputs("per_row", "per_channel"):
        yield ()
    yield from ((count,) for count in range(1, 2 * lane_count + 2))
    for tile in _list_tile_sizes(lane_count, workgroup_sizes):
        yield from ((tile + step,) for step in (-lane_count, -1, 0, 1, lane_count))
    yield from ((_TWO_PASS_ELEMENT_COUNT + step,) for step in range(-1, lane_count))
    if op.select_inputs("per_row", "per_channel"):
        for channel_count in [*range(1, 2 * lane_count + 2), 63, 1023, 4097]:
            yield from [(3, channel_count), (3 * lane_count, channel_count)]
        yield from (
            (_TWO_PASS_ELEMENT_COUNT // channel_count + 1 | 1, channel_count)
            for channel_count in (1, 3, 9, 1023)
        )


def _list_tile_sizes(lane_count: int, workgroup_sizes: Sequence[int]) -> list[int]:
    return sorted(
        {size * lane_count * vector_count for size in workgroup_sizes for vector_count in (1, 2, 4, 13)}
    )


def _generate_broadcast_edge_layouts(
    op: Operator, rng: Rng, lane_count: int, workgroup_sizes: Sequence[int]
) -> Iterator[Layout]:
    # Each input: with one value, with rows or columns, and with gaps, around the length of a vector.
    for name in op.select_inputs("broadcast"):
        for length in (3, lane_count - 1, lane_count, lane_count + 1, 63):
            full_shape = (2, lane_count, length)
            for shape in [(), (length,), (2, lane_count, 1), (2, 1, length), (lane_count, 1)]:
                yield build_input_shapes(op, full_shape) | {name: shape}
    shapes: list[Shape] = [
        (0, 3),
        (2, 3, 2, 3, 2, 3, 2, 4),
        (_TWO_PASS_ELEMENT_COUNT // 3069 + 1 | 1, 3, 1023),
    ]
    shapes += [
        (tile // lane_count + step, lane_count)
        for tile in _list_tile_sizes(lane_count, workgroup_sizes)
        for step in (-1, 1)
    ]
    for case_index in range(_RANDOM_BROADCAST_COUNT):
        lengths = rng.choice([1, 2, 3, 5], rng.integers(1, MAX_BROADCAST_RANK)).tolist()
        lengths.insert(rng.integers(len(lengths) + 1), lane_count + (case_index % 3 == 0))
        shapes.append(tuple(lengths))
    yield from (sample_broadcast_layout(op, rng, shape) for shape in shapes)


def sample_broadcast_layout(op: Operator, rng: Rng, full_shape: Shape) -> Layout:
    """Each broadcast input has length 1 on random axes. If no input is full, one of them keeps each axis."""
    names = op.select_inputs("broadcast")
    has_axis = rng.random((len(names), len(full_shape))) < 0.5
    if names and not op.select_inputs("full"):
        required = [index for index, name in enumerate(names) if not op.inputs[name].optional]
        has_axis[rng.choice(required, len(full_shape)), range(len(full_shape))] = True
    shapes = {
        name: tuple(n if is_present else 1 for n, is_present in zip(full_shape, row, strict=True))
        for name, row in zip(names, has_axis, strict=True)
    }
    # All but the first also drop their leading axes of length 1.
    trimmed = {
        name: tuple(itertools.dropwhile((1).__eq__, shapes[name]))
        for name in names
        if name != op.shaping_inputs[0]
    }
    return build_input_shapes(op, full_shape) | shapes | trimmed
