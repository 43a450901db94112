"""The shapes that verify gives an op that reduces rows."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DType
from codegen.ir.operator import Operator
from codegen.ir.rows import MAX_BROADCAST_RANK
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Shape
from codegen.runtime.reach import Layout, build_input_shapes, generate_broadcast_layouts
from codegen.verify.layouts import generate_absent_input_layouts, sample_broadcast_layout
from codegen.verify.values import Rng

# Vector-aligned and odd, for each threads_per_row at which rows share a workgroup.
SHARED_WORKGROUP_LENGTHS = (8, *((24 << power) + extra for power in range(7) for extra in (0, 1)))


def build_default_shapes(op: Operator, full_shape: Shape, attrs: Mapping[str, AttributeValue]) -> Layout:
    """Broadcast inputs have the shape from the row's first axis on."""
    return build_input_shapes(op, full_shape) | dict.fromkeys(
        op.select_inputs("broadcast"), full_shape[op.rows.resolve_first_axis(attrs) :]
    )


def generate_size_layouts(
    op: Operator, full_shape: Shape, attrs: Mapping[str, AttributeValue], case_index: int
) -> Iterator[Layout]:
    """The default layout, and one in which a broadcast input has a value for each row."""
    yield build_default_shapes(op, full_shape, attrs)
    if names := op.select_inputs("broadcast"):
        yield build_default_shapes(op, full_shape, attrs) | {
            names[case_index % len(names)]: op.rows.compute_reduced_shape(full_shape, attrs)
        }


def generate_row_sizes(
    op: Operator, dtype: DType, is_exhaustive: bool, includes_largest: bool
) -> Iterator[tuple[int, int]]:
    """Pairs of row count and row length."""
    yield from [(6, 1), (6, 2), (6, 3), (15, 8), (9, 33), (130, 24), (6, 1023), (2, 4096), (6, 8193)]
    # Several workgroups in which each thread has a row to itself.
    yield 260, 8
    if not op.select_inputs("per_row"):
        yield 0, 5
    if op.rows.is_single_axis:
        # For wide strides.
        yield from [(262, 5), (128, 70), (64, 4097)]
    # One row alone has no stride, along any axis.
    yield from ((1, length) for length in (61, 64, 128, 4096, 4104, 7000, 7001))
    if is_exhaustive:
        yield from ((3, length) for length in range(4, 2 * dtype.lane_count + 2))
        # Around each threads_per_row, and each edge of a chunk.
        for edge in (32 << power for power in range(9)):
            yield from (
                (4096 // edge + 2, edge + step) for step in (-dtype.lane_count, -1, 0, 1, dtype.lane_count)
            )
        # Even, but not a number of vectors, in 16 and in 32 bits.
        yield from [(3, 1022), (3, 4098)]
        yield from [(5, 768), (65537, 2), (2, 32000), (2, 50257)]
        # More chunks than a row has threads to merge them.
        yield from [(1, 129 * 4096 + 1), (1, 129 * 4096 + dtype.lane_count)]
    if includes_largest:
        count = DEFAULT_LIMITS["maxStorageBufferBindingSize"] // dtype.size
        yield from [(count // 2048, 1023), (count // 8 // 262144, 262144), (1, (1 << 20) + 1)]


def generate_row_broadcast_layouts(
    op: Operator, attrs: Mapping[str, AttributeValue], lengths: Iterable[int]
) -> Iterator[Layout]:
    """Layouts in which one broadcast input has complete rows, and alternate axes among those before a row.

    Only three adjacent axes before a row are longer than 1, so that long rows stay cheap at any rank.
    """
    first_axis = op.rows.resolve_first_axis(attrs)
    # The rank of a row's axes with the later ones, and the number of axes before them.
    if first_axis < 0:
        ranks = [(-first_axis, MAX_BROADCAST_RANK + first_axis)]
    else:
        ranks = [(row_rank, first_axis) for row_rank in range(1, MAX_BROADCAST_RANK - first_axis + 1)]
    for length, (row_rank, outer_rank), name in itertools.product(
        lengths, ranks, op.select_inputs("broadcast")
    ):
        row_shape = (length, *[1] * (row_rank - 1))
        for stop in range(outer_rank, 1, -2):
            axes = range(max(stop - 3, 0), stop)
            full_shape, *input_shapes = (
                (*(2 if axis in long_axes else 1 for axis in range(outer_rank)), *row_shape)
                for long_axes in (axes, axes[::2], axes[1::2])
            )
            yield from (build_input_shapes(op, full_shape) | {name: shape} for shape in input_shapes)


def generate_partial_input_layouts(
    op: Operator, rng: Rng, attrs: Mapping[str, AttributeValue]
) -> Iterator[Layout]:
    """Short rows with absent and broadcast inputs."""
    # In 16 bits, rows of the outputs and of an input may each start at either half of a word.
    for length in (1, 2, 3, 6):
        yield from itertools.islice(generate_row_broadcast_layouts(op, attrs, [length]), 2)
    # An odd length with two factors, so that an input can vary along only some axes of an unaligned row.
    yield from generate_broadcast_layouts(op, op.rows.build_sample_shape(2, 15, attrs))
    for row_count, length in ((6, 15), (6, 48), (4, 4), (2, 4200)):
        full_shape = op.rows.build_sample_shape(row_count, length, attrs)
        yield from generate_absent_input_layouts(op, build_default_shapes(op, full_shape, attrs))
        if op.select_inputs("broadcast"):
            yield build_input_shapes(op, full_shape)
            yield from (sample_broadcast_layout(op, rng, full_shape) for _ in range(3))
