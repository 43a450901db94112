import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import codegen
from codegen.ir.dtypes import DEFAULT_DTYPES, DTYPES, widen
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from tests.helpers import make_op, render_in_memory
from tests.runtime.kernel_cache import load_cached


def generate_sequence(shape, dtype="float32", start=0):
    return DTYPES[dtype].create_array(np.arange(start, start + np.prod(shape)) % 61).reshape(shape)


@settings(max_examples=150)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=8, min_side=0, max_side=4),
    st.sampled_from([(), (8,), (9,), (24,)]),
    st.sampled_from(DEFAULT_DTYPES),
)
def test_inputs_broadcast_as_in_numpy(catalogue, shapes, last, dtype):
    a, b = (
        generate_sequence((*shape, *last)[-8:], dtype, start)
        for start, shape in enumerate(shapes.input_shapes)
    )
    c = load_cached(catalogue / "ai.onnx.Sub")({"a": a, "b": b})["c"]
    np.testing.assert_array_equal(widen(c), widen(a) - widen(b), strict=True)


@pytest.mark.parametrize(("row_count", "dispatch_count"), [(2047, 1), (4095, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_ragged_tensor_takes_a_second_dispatch_only_if_it_is_large(
    catalogue, dtype, row_count, dispatch_count
):
    kernel, inputs = (
        load_cached(catalogue / "ai.onnx.Sub"),
        {"a": generate_sequence((row_count, 1023), dtype)},
    )
    inputs["b"] = generate_sequence((1023,), dtype, start=7)
    shapes = {name: tensor.shape for name, tensor in inputs.items()}
    assert len(kernel.plan.resolve_launch(dtype, shapes, {}, 128, kernel.limits).dispatches) == dispatch_count
    np.testing.assert_array_equal(kernel(inputs)["c"], inputs["a"] - inputs["b"], strict=True)


@pytest.mark.parametrize(
    ("a", "b"), [((1, 4), (2, 1, 1, 4)), ((2, 1, 1, 1, 3), (3,)), ((), ()), ((64, 1), (64, 1))]
)
def test_leading_ones_and_missing_axes(catalogue, device, a, b):
    a, b = generate_sequence(a), generate_sequence(b, start=7)
    c = load_cached(catalogue / "ai.onnx.Add", device=device)({"a": a, "b": b})["c"]
    np.testing.assert_array_equal(c, a + b, strict=True)


@pytest.mark.parametrize(
    ("op_id", "shapes", "message"),
    [
        ("ai.onnx.Add", [(2, 3), (2,)], "do not broadcast together: a [2, 3], b [2]"),
        ("ai.onnx.Add", [(0,), (2,)], "do not broadcast together: a [0], b [2]"),
        (
            "ai.onnx.Add",
            [(1,) * 9, ()],
            "a has shape [1, 1, 1, 1, 1, 1, 1, 1, 1]; expected a rank of at most 8",
        ),
        ("ai.onnx.PRelu", [(3,), (2, 3)], "slope has shape [2, 3]; expected one that broadcasts to [3]"),
        ("ai.onnx.Clip", [(3,), (3,)], "min has shape [3]; expected a single value"),
        (
            "com.microsoft.FastGelu",
            [(2, 3), (1, 3)],
            "bias has shape [1, 3]; expected [3], one value for each",
        ),
        ("com.microsoft.BiasGelu", [(), (1,)], "A has shape []; expected a rank of 1 or more"),
        ("com.microsoft.BiasGelu", [(3,)], "input B is missing"),
    ],
)
def test_a_wrong_shape_is_named(catalogue, op_id, shapes, message):
    kernel = load_cached(catalogue / op_id)
    with pytest.raises(codegen.CallError, match=re.escape(message)):
        kernel(dict(zip(kernel.op.inputs, map(generate_sequence, shapes), strict=False)))


def test_an_absent_input_is_a_tensor_of_its_default():
    op = make_op("x * s", {"s": {"optional": True, "default": 0.1}, "x": {}})
    kernel, x = Kernel(render_in_memory(op), get_baseline_device()), generate_sequence((64,), "float16")
    for inputs in ({"x": x}, {"x": x, "s": None}):
        np.testing.assert_array_equal(kernel(inputs)["y"], x * np.float16(0.1))


def test_only_an_infinite_default_lets_an_attribute_be_infinite():
    op = make_op("clip(x, low, high)", attributes={"low": {"default": -np.inf}, "high": {"default": 1.0}})
    kernel, x = Kernel(render_in_memory(op), get_baseline_device()), np.array([-np.inf, 2], np.float32)
    assert [kernel({"x": x}, attrs)["y"].tolist() for attrs in ({}, {"low": -np.inf})] == [[-np.inf, 1]] * 2
    with pytest.raises(codegen.CallError, match="high: expected a finite number"):
        kernel({"x": x}, {"high": np.inf})


@pytest.mark.parametrize(("a", "b"), [((3, 5, 1), (3, 1, 71)), ((1, 1000), (3, 1)), ((999,), ())])
def test_a_result_over_the_binding_limit_is_computed_in_chunks(catalogue, a, b):
    kernel = codegen.load(catalogue / "ai.onnx.Sub")
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    a, b = generate_sequence(a), generate_sequence(b, start=7)
    np.testing.assert_array_equal(kernel({"a": a, "b": b})["c"], a - b, strict=True)
