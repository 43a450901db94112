import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codegen.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from codegen.ir.int_expr import create_variable, to_int_expr
from codegen.schedule import select_schedule
from codegen.schedule.base import Target, fold_grid
from codegen.schedule.broadcast import list_broadcast_maps
from codegen.schedule.pointwise import PointwiseSchedule
from codegen.schedule.reduction import ReductionSchedule
from codegen.schedule.stages import build_stages
from tests.helpers import make_op
from tests.unit.evaluation import create_scope, evaluate_on_host

BROADCAST = {"x": {}, "w": {"shape": "broadcast"}}
AXIS = {"attributes": {"axis": {"type": "int", "default": -1}}}
ADD = make_op("x + w", BROADCAST, dtypes=["float32", "float16", "float64"])
NORM = make_op("x / row_sum(x) * w", BROADCAST, row={"from": "axis"}, **AXIS)
SOFTMAX = make_op("exp(x - row_max(x)) / row_sum(exp(x - row_max(x)))", row={"axis": "axis"}, **AXIS)


def build_variant(op, dtype=FLOAT32):
    spec = op.get_spec(dtype, {})
    (variant,) = select_schedule(spec).build_variants(spec, Target())
    return variant


def list_dispatches(op, dtype, axis=-1, **shapes):
    """The name and the workgroup count of each pass that runs."""
    scope = create_scope(shapes, {"axis": axis})
    passes = [each for each in build_variant(op, dtype).passes if evaluate_on_host(each.guard, scope)]
    return [(p.name, count) for p in passes if (count := evaluate_on_host(p.shader.workgroup_count, scope))]


def test_structure_selects_the_schedule():
    assert isinstance(select_schedule(ADD.get_spec(FLOAT32, {})), PointwiseSchedule)
    assert isinstance(select_schedule(NORM.get_spec(FLOAT32, {})), ReductionSchedule)


@pytest.mark.parametrize(
    ("dtype", "x", "w", "expected"),
    [
        (FLOAT32, (8, 1024), (8, 1024), [("bulk", 8)]),
        (FLOAT32, (8, 1024), (1024,), [("broadcast", 4)]),
        (FLOAT16, (8, 1024), (8, 1), [("broadcast", 2)]),
        (FLOAT16, (8, 1020), (1020,), [("gather", 8)]),
        (FLOAT64, (8, 1024), (1024,), [("gather", 32)]),
        (FLOAT32, (1025,), (1025,), [("tail", 3)]),
        (FLOAT32, (4 << 20 | 1,), (4 << 20 | 1,), [("bulk", 4096), ("tail", 1)]),
        (FLOAT32, (0, 4), (4,), []),
    ],
)
def test_pointwise_shapes_select_passes(dtype, x, w, expected):
    assert list_dispatches(ADD, dtype, x=x, w=w) == expected


@pytest.mark.parametrize(
    ("x", "w", "axis", "expected"),
    [
        ((4, 16, 64), (64,), -1, ["shortrows1"]),
        ((4, 16, 1152), (1152,), -1, ["rows1"]),
        ((4, 16, 1152), (4, 1, 1152), -1, ["rows1"]),
        ((4, 3, 16, 4096), (4, 1, 16, 4096), -1, ["widerows1"]),
        ((4, 16, 8, 32), (4, 1, 8, 32), -2, ["rows1"]),
        ((4, 16, 1023), (4, 1, 1023), -1, ["oddrows1"]),
        ((4, 8192), (8192,), -1, ["longrows0", "longrows1"]),
        ((4, 16, 1152), (4, 16, 1), -1, ["anyrows1"]),
        ((4, 16, 8, 32), (32,), -2, ["anyrows1"]),
        ((0, 64), (64,), -1, []),
    ],
)
def test_a_broadcast_that_keeps_whole_rows_takes_a_fast_row_shader(x, w, axis, expected):
    assert [name for name, _ in list_dispatches(NORM, FLOAT32, axis, x=x, w=w)] == expected


@pytest.mark.parametrize(
    ("dtype", "axis", "expected"),
    [(BFLOAT16, -1, "wordrows1"), (BFLOAT16, 0, "oddrows1"), (FLOAT32, -1, "oddrows1")],
)
def test_adjacent_16_bit_rows_move_as_words(dtype, axis, expected):
    assert [name for name, _ in list_dispatches(SOFTMAX, dtype, axis, x=(9, 1023))] == [expected]


@st.composite
def draw_broadcast(draw):
    """A full shape, and one that broadcasts to it."""
    full_shape = draw(
        st.lists(st.sampled_from([1, 2, 3, 4]), min_size=1, max_size=8).filter(lambda s: math.prod(s) < 999)
    )
    shape = [draw(st.sampled_from([1, length])) for length in full_shape]
    return full_shape, shape[draw(st.integers(0, len(shape))) :]


@given(draw_broadcast(), st.integers(0, 7), st.sampled_from([FLOAT32, FLOAT16]))
def test_exactly_one_row_shader_takes_a_call_and_covers_it(shapes, axis, dtype):
    axis %= len(shapes[0])
    for op, inputs in ((NORM, {"x": shapes[0], "w": shapes[1]}), (SOFTMAX, {"x": shapes[0]})):
        ((_, workgroup_count),) = list_dispatches(op, dtype, axis, **inputs)
        assert workgroup_count * 4096 >= math.prod(shapes[0])


@given(draw_broadcast(), st.integers(1, 8))
def test_a_broadcast_map_agrees_with_numpy(shapes, row_rank):
    full_shape, shape = shapes
    expected = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), full_shape).reshape(-1)
    (broadcast,), scope = (
        list_broadcast_maps(ADD.get_spec(FLOAT32, {})),
        create_scope({"x": full_shape, "w": shape}),
    )
    inner_counts = [1, *(evaluate_on_host(count, scope) for count in broadcast.inner_counts)]
    deltas = [evaluate_on_host(delta, scope) for delta in broadcast.stride_deltas]
    actual = sum(
        delta * (np.arange(expected.size) // n) for delta, n in zip(deltas, inner_counts, strict=True)
    )
    np.testing.assert_array_equal(actual, expected)

    if evaluate_on_host(broadcast.preserves_vectors(4), scope):
        vectors = expected[: expected.size // 4 * 4].reshape(-1, 4)
        assert len(np.unique(np.diff(vectors))) <= 1
    row_length = math.prod(full_shape[-row_rank:])
    is_contiguous = (np.diff(expected.reshape(-1, row_length)) == 1).all()
    assert (
        evaluate_on_host(broadcast.preserves_rows(to_int_expr(row_rank), to_int_expr(row_length)), scope)
        == is_contiguous
    )


@given(st.integers(0, 10_000), st.integers(100, 200))
def test_a_folded_grid_covers_the_workgroups_with_little_surplus(count, limit):
    width, height = (evaluate_on_host(size, {"n": count}) for size in fold_grid(create_variable("n"), limit))
    assert max(width, height) <= limit
    assert count <= width * height < count + max(height, 1)


def test_the_uniform_layout_is_the_one_that_raw_hosts_rely_on():
    inputs = {"x": {}, "b": {"shape": "per_channel", "optional": True, "default": 0.0}}
    op = make_op("x * k + b", inputs, attributes={"k": {"default": 1}})
    names = [uniform.name for uniform in build_variant(op).uniforms]
    assert names == ["count", "split", "zero", "channels", "has_b", "period", "attr_k"]
    names = [uniform.name for uniform in build_variant(SOFTMAX).uniforms]
    assert names == [
        "count",
        "row_count",
        "row_length",
        "stride",
        "chunks",
        "threads_per_row",
        "phase",
        "zero",
        "attr_axis",
    ]


def test_a_schedule_names_the_axis_along_which_a_call_may_be_split():
    scope = create_scope({"x": (2, 3, 4, 5), "w": ()}, {"axis": -3})
    assert [
        evaluate_on_host(build_variant(op).split_axis.rank, dict(scope)) for op in (ADD, NORM, SOFTMAX)
    ] == [
        4,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("formula", "phases", "live_counts"),
    [
        ("x / row_sum(x)", [0, 1], [1, 0]),
        # Both of these are corrected when a long row's chunks are merged, which saves a phase.
        ("exp(x - row_max(x)) / row_sum(exp(x - row_max(x)))", [0, 0, 1], [1, 1, 0]),
        ("x / row_mean((x - row_mean(x)) * (x - row_mean(x)))", [0, 0, 1], [1, 0, 0]),
        ("x / row_sum(abs(x - row_mean(x)))", [0, 1, 2], [1, 0, 0]),
    ],
)
def test_reductions_are_ordered_into_stages_and_phases(formula, phases, live_counts):
    stages = build_stages(make_op(formula).get_spec(FLOAT32, {}).program)
    assert [stage.phase for stage in stages] == phases
    assert [len(stage.live_out) for stage in stages] == live_counts
