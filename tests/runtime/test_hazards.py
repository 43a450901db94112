"""Bugs that other WebGPU kernels have shipped, each with an input that reproduces it."""

import math
from dataclasses import replace

import numpy as np
import pytest

import codegen
from codegen.ir.dtypes import DTYPES, widen
from codegen.runtime.buffers import allocate_region, submit_and_read, upload_tensor
from codegen.runtime.device import get_baseline_device
from codegen.runtime.pipelines import record_dispatches
from tests.helpers import GATED_ADD, GELU, SWIGLU, from_bits, to_bits
from tests.runtime.kernel_cache import load_cached

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_approximation = pytest.mark.parametrize("approximation", ["none", "tanh"])


@pytest.fixture
def gelu(dist, device):
    kernel = load_cached(dist / GELU, device=device)
    return lambda x, approximation="none", dtype="float32": kernel(
        {"x": DTYPES[dtype].create_array(x)}, {"approximate": approximation}
    )["y"]


@pytest.fixture
def gated_add(dist, device):
    kernel = load_cached(dist / GATED_ADD, device=device)
    return lambda x, y, gate: kernel({"X": x, "Y": y, "gate": gate})["output"]


@pytest.fixture
def swiglu(dist, device):
    return load_cached(dist / SWIGLU, device=device)


def test_tanh_gelu_does_not_overflow(gelu):
    assert gelu([10.03125, 11, -13.25], "tanh").tolist() == [10.03125, 11, 0]


def test_the_two_gelu_approximations_differ(gelu):
    assert [gelu(-3), gelu(-3, "tanh")] == pytest.approx([-0.004049694, -0.003637392], rel=1e-6)


@each_dtype
@each_approximation
def test_clamping_preserves_nan_and_infinity(gelu, dtype, approximation):
    largest = DTYPES[dtype].largest
    actual = gelu([math.nan, math.inf, -math.inf, largest, -largest], approximation, dtype)
    np.testing.assert_array_equal(widen(actual), [math.nan, math.inf, math.nan, largest, 0])


def test_a_nan_does_not_affect_adjacent_elements(gelu):
    np.testing.assert_allclose(gelu([math.nan, math.inf, 1]), [math.nan, math.inf, 0.8413447], rtol=2e-7)


def test_exp_does_not_overflow_in_float16(swiglu):
    assert to_bits(swiglu({"a": np.float16([-12]), "b": np.float16([1000])})["y"]) == [0xACB8]


def test_swiglu_multiplies_in_the_order_written(swiglu):
    assert swiglu({"a": np.float32([-1e30]), "b": np.float32([1e30])})["y"] == 0


def test_float16_ties_round_to_even(gated_add):
    gate = from_bits("float16", [[0x3C01], [0x3C03]])
    assert to_bits(gated_add(np.float16([[0], [0]]), np.float16([[1.5], [1.5]]), gate)) == [
        [0x3E02],
        [0x3E04],
    ]


def test_float16_overflows_and_underflows_at_the_ieee_thresholds(gated_add):
    rows = np.float16([[65504, 15, 1], [65504, 16, 1], [0, 2**-14, 0.5], [-60000, 300, 300]])
    assert to_bits(gated_add(*np.hsplit(rows, 3))) == [[0x7BFF], [0x7C00], [0x0200], [0x7C00]]


@pytest.mark.parametrize(
    ("dtype", "x", "y"), [("float32", 0xBF801000, 0x3F800800), ("bfloat16", 0xBF82, 0x3F81)]
)
@pytest.mark.parametrize("count", [1, 8])
def test_multiply_and_add_are_not_fused(gated_add, dtype, x, y, count):
    output = gated_add(from_bits(dtype, [x] * count), from_bits(dtype, [y] * count), from_bits(dtype, [y]))
    assert not widen(output).any()


def test_a_word_may_span_two_rows(gated_add):
    output = gated_add(np.zeros((3, 3), np.float16), np.ones((3, 3), np.float16), np.float16([[1], [2], [3]]))
    assert output.ravel().tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_empty_and_rank_0_tensors(gelu, gated_add):
    assert gelu(np.zeros((0, 7))).shape == (0, 7)
    assert gelu(1).shape == ()
    assert gelu(1) == pytest.approx(0.8413447)
    with pytest.raises(
        codegen.CallError, match=r"X has shape \[2, 0\]; expected a last dimension of 1 or more"
    ):
        gated_add(np.zeros((2, 0), np.float32), np.zeros((2, 0), np.float32), np.zeros((2, 1), np.float32))


@each_dtype
def test_a_raw_host_that_dispatches_an_empty_tensor_writes_nothing(dist, dtype):
    kernel = codegen.load(dist / GELU, device=get_baseline_device())
    (dispatch,) = kernel.plan.resolve_launch(
        dtype, {"x": (1,)}, {"approximate": "none"}, 128, kernel.limits
    ).dispatches
    y = np.full(4, 7, np.uint32)
    regions = {"x": upload_tensor(kernel.device, np.ones(4, np.uint32)), "y": upload_tensor(kernel.device, y)}
    empty_dispatch = kernel.pipelines.bind_dispatch(
        replace(dispatch, bindings=("x", "y", bytes(16))), regions
    )
    submit_and_read(kernel.device, record_dispatches(kernel.device, [empty_dispatch]), [(regions["y"], y)])
    assert y.tolist() == [7] * 4


def test_more_than_65535_workgroups(dist, device):
    kernel = codegen.load(dist / GATED_ADD, device=device, workgroup_size=64)
    count = 65535 * 512 + 5
    x = np.arange(count, dtype=np.uint32).astype(np.float32)
    launch = kernel.plan.resolve_launch(
        "float32", {"X": [count], "Y": [count], "gate": [1]}, {}, 64, kernel.limits
    )
    assert [dispatch.grid for dispatch in launch.dispatches] == [(32768, 2), (1, 1)]
    assert np.array_equal(kernel({"X": x, "Y": x, "gate": np.float32([1])})["output"], x + x)


def test_a_tensor_over_the_binding_limit_is_computed_in_chunks(dist, device):
    y = load_cached(dist / GELU, device=device)({"x": np.ones(33_554_433, np.float32)})["y"]
    assert y.shape == (33_554_433,)
    assert y.min() == y.max() == pytest.approx(0.8413447)


def test_one_buffer_may_be_both_inputs(swiglu, device):
    a, y = np.float32([1, -2, 3, 4]), np.empty(4, np.float32)
    shared_region = upload_tensor(device, a)
    regions = {"a": shared_region, "b": shared_region, "y": allocate_region(device, 16)}
    (dispatch,) = swiglu.plan.resolve_launch(
        "float32", {"a": [4], "b": [4]}, {"alpha": 1}, 128, swiglu.limits
    ).dispatches
    submit_and_read(
        device,
        record_dispatches(device, [swiglu.pipelines.bind_dispatch(dispatch, regions)]),
        [(regions["y"], y)],
    )
    np.testing.assert_allclose(y, a * a / (1 + np.exp(-a)), rtol=1e-6)


def test_alternating_calls_never_share_a_stale_pipeline_or_uniform(swiglu, gelu):
    for iteration in range(24):
        dtype, alpha, count = (
            list(DTYPES)[iteration % 3],
            (1, 0.5)[iteration % 2],
            (3, 8, 1000, 8)[iteration % 4],
        )
        twos = DTYPES[dtype].create_array(np.full(count, 2))
        y = swiglu({"a": twos, "b": twos}, {"alpha": alpha})["y"]
        np.testing.assert_allclose(widen(y), np.full(count, 4 / (1 + math.exp(-2 * alpha))), rtol=2**-8)
        approximation, value = [("none", -0.004049694), ("tanh", -0.003637392)][iteration % 2]
        np.testing.assert_allclose(widen(gelu(np.full(count, -3), approximation, dtype)), value, rtol=2**-8)
