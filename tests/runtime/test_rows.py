"""The row ops against NumPy and SciPy, with no use of the oracle."""

import re
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import codegen
from codegen.ir.dtypes import DEFAULT_DTYPES, DTYPES, widen
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from tests.helpers import ROOT, make_op, render_in_memory
from tests.runtime.kernel_cache import load_cached

SOFTMAX, LAYER_NORM = "ai.onnx.Softmax", "ai.onnx.LayerNormalization"
SKIP_NORM = "com.microsoft.SkipLayerNormalization"


def generate_normal(shape, dtype="float32", scale=3):
    return DTYPES[dtype].create_array(np.random.default_rng(0).normal(0, scale, shape))


@pytest.mark.parametrize("dtype", DEFAULT_DTYPES)
@pytest.mark.parametrize("shape", [(65536, 2), (70001, 1), (3, 3), (7, 1023), (3, 50257), (2, 262144)])
def test_softmax_is_accurate_and_deterministic(catalogue, device, dtype, shape):
    kernel, x = load_cached(catalogue / SOFTMAX, device=device), generate_normal(shape, dtype)
    y, exact = kernel({"x": x})["y"], softmax(widen(x), -1)
    assert np.max(np.abs(widen(y) - exact) / DTYPES[dtype].ulp(exact)) <= (32 if dtype == "float32" else 0.6)
    assert kernel({"x": x})["y"].tobytes() == y.tobytes()


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([1, 2, 3, 8, 13]), min_size=1, max_size=4),
    st.integers(-4, 3),
    st.sampled_from(DEFAULT_DTYPES),
)
def test_any_axis_matches_numpy(catalogue, shape, axis, dtype):
    axis = axis % len(shape) - len(shape) * (axis < 0)
    x, axes = generate_normal(shape, dtype), tuple(range(axis % len(shape), len(shape)))
    tolerance = {"rtol": 4 * 2.0 ** -DTYPES[dtype].mantissa_bits + 4e-6, "atol": 1e-4}
    y = load_cached(catalogue / SOFTMAX)({"x": x}, {"axis": axis})["y"]
    np.testing.assert_allclose(widen(y), softmax(widen(x), axis), **tolerance)
    inputs = {"x": x, "scale": DTYPES[dtype].create_array(2)}
    results = load_cached(catalogue / LAYER_NORM)(inputs, {"axis": axis}, outputs=["mean", "invStdDev"])
    mean, inverse = widen(x).mean(axes, keepdims=True), (widen(x).var(axes, keepdims=True) + 1e-5) ** -0.5
    np.testing.assert_allclose(widen(results["y"]), (widen(x) - mean) * inverse * 2, **tolerance)
    for name, expected in (("mean", mean), ("invStdDev", inverse)):
        np.testing.assert_allclose(results[name], expected.astype(np.float32), 1e-5, 1e-6, strict=True)


def test_a_rows_result_does_not_depend_on_its_batch(catalogue, device):
    kernel, x = load_cached(catalogue / SOFTMAX, device=device), generate_normal((50, 768))
    np.testing.assert_array_equal(kernel({"x": x})["y"][37], kernel({"x": x[37]})["y"])


@pytest.mark.parametrize("length", [4, 768, 20000])
def test_variance_does_not_cancel_far_from_zero(catalogue, device, length):
    x = np.resize(np.arange(10000, 10004, dtype=np.float32), length)
    y = load_cached(catalogue / LAYER_NORM, device=device)({"x": x, "scale": np.ones(length, np.float32)})[
        "y"
    ]
    np.testing.assert_allclose(y, np.resize([-1.341635, -0.447212, 0.447212, 1.341635], length), atol=1e-6)


@pytest.mark.parametrize("dtype", DEFAULT_DTYPES)
@pytest.mark.parametrize("length", [3, 768, 1023, 4096, 5000, 32000])
def test_a_constant_row_normalizes_to_zero(catalogue, device, dtype, length):
    x = DTYPES[dtype].create_array([[7.3], [1234.567], [10000.1], [-1e-3]]).repeat(length, 1)
    ones = np.ones(length, x.dtype)
    y = load_cached(catalogue / LAYER_NORM, device=device)({"x": x, "scale": ones})["y"]
    assert not y.any()
    inputs = {"inputT": x, "skipT": x[::-1], "gammaT": ones}
    assert not load_cached(catalogue / SKIP_NORM, device=device)(inputs)["outputT"].any()


@pytest.mark.parametrize("length", [768, 4099, 32000])
def test_a_nearly_constant_row_normalizes_accurately(catalogue, device, length):
    steps = np.random.default_rng(0).integers(0, 3, length, np.int32)
    x = (np.float32(1234.567).view(np.int32) + steps).view(np.float32)
    y = load_cached(catalogue / LAYER_NORM, device=device)({"x": x, "scale": np.float32(1)}, {"epsilon": 0})[
        "y"
    ]
    np.testing.assert_allclose(y, (steps - steps.mean()) / steps.std(), atol=2e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op_id", [SKIP_NORM, "com.microsoft.SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("skip_shape", [(1, 5, 768), (5, 768), (5, 61), (1, 3, 4104)])
def test_skip_is_shared_by_the_batch(catalogue, op_id, dtype, skip_shape):
    kernel, skip = load_cached(catalogue / op_id), generate_normal(skip_shape, dtype)[..., ::-1]
    inputs = {
        "inputT": generate_normal((3, *skip_shape[-2:]), dtype),
        "gammaT": generate_normal(skip_shape[-1], dtype),
    }
    expected = kernel(
        inputs | {"skipT": np.broadcast_to(skip, inputs["inputT"].shape)}, outputs=["residualT"]
    )
    np.testing.assert_equal(kernel(inputs | {"skipT": skip}, outputs=["residualT"]), expected)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("RMSNormalization", {"stash_type": 10}), ("SimplifiedLayerNormalization", {"keep_dims": 1})],
)
def test_the_attributes_of_hugging_faces_contracts_are_accepted(catalogue, name, attrs):
    y = load_cached(catalogue / f"ai.onnx.{name}")({"x": np.float32([3, -3]), "scale": np.float32(2)}, attrs)[
        "y"
    ]
    np.testing.assert_allclose(y, [2, -2], 1e-5)


def test_softmax_of_a_long_row_that_is_mostly_masked(catalogue, device):
    x = np.full((2, 32000), -np.inf, np.float32)
    x[0, -2:] = -1000
    y = load_cached(catalogue / SOFTMAX, device=device)({"x": x})["y"]
    assert (y[0, -2:].tolist(), y[0].sum(), np.isnan(y[1]).all()) == ([0.5, 0.5], 1, True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        # The sum propagates a NaN to every output of the first formula, but not of the second.
        ("e / row_sum(e)", lambda e: e / e.sum(-1, keepdims=True)),
        ("e if row_sum(e) > 0 else e + 1", lambda e: e + ~(e.sum(-1, keepdims=True) > 0)),
    ],
)
def test_one_special_value_anywhere_in_a_row_has_its_ieee_effect(dtype, formula, reference):
    kernel = Kernel(
        render_in_memory(make_op(formula, dtypes=[dtype], let={"e": "exp(x - row_max(x))"})),
        get_baseline_device(),
    )
    for length in (7, 4096, 8200):
        x = generate_normal((10, length), dtype, scale=1)
        for row, (index, value) in enumerate(product((0, length // 2, -1), (np.nan, np.inf, -np.inf))):
            x[row, index] = value
        x[-1] = -np.inf
        with np.errstate(invalid="ignore"):
            expected = reference(np.exp(widen(x) - widen(x).max(-1, keepdims=True)))
        np.testing.assert_allclose(widen(kernel({"x": x})["y"]), expected, rtol=1e-3, atol=1e-7)


def test_only_the_requested_optional_outputs_are_returned(catalogue):
    kernel = load_cached(catalogue / "com.microsoft.SkipLayerNormalization")
    inputs = {
        "inputT": generate_normal((2, 8), "float16"),
        "skipT": generate_normal((2, 8), "float16"),
        "gammaT": generate_normal(8, "float16"),
    }
    assert list(kernel(inputs)) == ["outputT"]
    results = kernel(inputs, outputs=["residualT", "meanT"])
    assert {name: tensor.dtype.name for name, tensor in results.items()} == {
        "outputT": "float16",
        "meanT": "float32",
        "residualT": "float16",
    }


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 3), {"attrs": {"axis": 2}}, "axis is 2, but x has shape [2, 3]"),
        ((2, 3), {"attrs": {"axis": -3}}, "axis is -3, but x has shape [2, 3]"),
        ((), {}, "axis is -1, but x has shape []"),
        ((2, 3), {"attrs": {"stash_type": 0}}, "stash_type: expected one of 1"),
        ((2, 0), {"outputs": ["mean"]}, "empty rows have no statistics"),
        ((2, 3), {"outputs": ["Mean"]}, "did you mean 'mean'"),
        ((2, 3), {"outputs": "mean"}, "outputs must be a list of names"),
    ],
)
def test_a_bad_call_is_explained(catalogue, shape, options, message):
    with pytest.raises(codegen.CallError, match=re.escape(message)):
        load_cached(catalogue / LAYER_NORM)({"x": generate_normal(shape), "scale": np.float32(1)}, **options)


def test_chunks_never_split_a_reduced_row(catalogue):
    kernel, inputs = (
        codegen.load(catalogue / LAYER_NORM),
        {"x": generate_normal((3, 7, 100)), "scale": generate_normal(100)},
    )
    expected = kernel(inputs, outputs=["mean"])
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    np.testing.assert_equal(kernel(inputs, outputs=["mean"]), expected)
    with pytest.raises(codegen.CallError, match="over the limit of 1024"):
        kernel(inputs, {"axis": 1})


def test_a_statistic_may_be_the_only_tensor_over_the_limit(catalogue):
    kernel, x = codegen.load(catalogue / LAYER_NORM), generate_normal((500, 1), "float16")
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    np.testing.assert_array_equal(kernel({"x": x, "scale": x[0]}, outputs=["mean"])["mean"], x)
    shapes, attrs = {"x": x.shape, "scale": ()}, {"axis": -1, "epsilon": 0, "stash_type": 1}
    with pytest.raises(codegen.CallError, match="mean takes 2000 bytes"):
        kernel.plan.resolve_launch("float16", shapes, attrs, 128, kernel.limits, ["mean"])


def test_the_mlp_example_matches_its_reference(catalogue):
    result = subprocess.run(
        [sys.executable, ROOT / "examples/llama_mlp.py", catalogue], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.count("relative error")) == (0, 3), result.stdout + result.stderr
