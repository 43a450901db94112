"""Whatever an author writes, a correct shader passes with no tolerance to tune."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from codegen.frontend.formula import PARAMETERS, REDUCTIONS, has_float64_form
from codegen.ir.dtypes import DTYPES
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.verify.verifier import verify_bundle
from tests.helpers import make_op, render_in_memory


def list_failures(op, device, attrs=None):
    return [
        failure
        for result in verify_bundle(render_in_memory(op), device, attrs)
        for failure in result.failures
    ]


def create_formula_strategy(dtype):
    names = [n for n in PARAMETERS if n not in REDUCTIONS and (dtype != "float64" or has_float64_form(n))]

    def extend_strategy(inner):
        def create_call_strategy(name):
            arguments = st.tuples(*[inner] * len(PARAMETERS[name]))
            return arguments.map(lambda each: f"{name}({', '.join(each)})")

        test = st.builds("{} {} {}".format, inner, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), inner)
        condition = test | st.builds("{} {} {}".format, test, st.sampled_from(["and", "or not"]), test)
        return st.one_of(
            st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
            st.builds("(-{})".format, inner),
            st.sampled_from(names).flatmap(create_call_strategy),
            st.builds("({} if {} else {})".format, inner, condition, inner),
        )

    leaves = st.sampled_from(["x", "g", "h", "k", "x", "g", "0.0", "1.5", "2", "1e-3"])
    return extend_strategy(st.recursive(leaves, extend_strategy, max_leaves=4))


@st.composite
def draw_manifest(draw):
    dtype = draw(st.sampled_from(list(DTYPES)))
    inputs = {"x": {"shape": draw(st.sampled_from(["full", "broadcast"]))}}
    for name in "gh":
        shape = draw(st.sampled_from(["broadcast", "per_row", "per_channel", "scalar", inputs["x"]["shape"]]))
        default = draw(st.sampled_from([None, 0.1, -float("inf")]))
        inputs[name] = {"shape": shape} | ({"optional": True, "default": default} if default else {})
    return dtype, inputs, draw(create_formula_strategy(dtype)), draw(create_formula_strategy(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_no_compiler_folds_a_nan_away(device, dtype):
    formulas = ["x * g - g * x", "x / x + x * 0.0", "1 if abs(0.0 / g) <= 1 else 2", "x + -x"]
    outputs = {f"y{k}": {"formula": formula} for k, formula in enumerate(formulas)}
    inputs = dict.fromkeys("xg", np.array([0, np.inf, np.nan], dtype))
    results = Kernel(render_in_memory(make_op("", "xg", dtypes=[dtype], outputs=outputs)), device)(inputs)
    np.testing.assert_array_equal(
        list(results.values()), [[0, np.nan, np.nan], [np.nan] * 3, [2, 1, 2], [0, np.nan, np.nan]]
    )


def test_only_an_output_that_is_never_negative_loses_its_sign():
    unsigned = ["1 / abs(x)", "round_to_T(exp(x) + 2) * sigmoid(g)"]
    signed = ["exp(x) * -1", "abs(x) * g", "abs(x) - 1", "1 / -abs(x)", "1 / (abs(x) * -0.0)", "exp(x) + k"]
    for formulas in (unsigned, signed):
        outputs = {f"y{k}": {"formula": formula} for k, formula in enumerate(formulas)}
        op = make_op("", "xg", dtypes=["float16"], attributes={"k": {"default": -2.0}}, outputs=outputs)
        shader = render_in_memory(op).read_text("op.f16.tail.wg64.wgsl")
        assert ("encode_unsigned(" in shader, "encode(" in shader) == (
            formulas is unsigned,
            formulas is signed,
        )
    assert list_failures(op, get_baseline_device(), {"k": -2.0}) == []


@settings(max_examples=8, phases=[Phase.generate])
@given(draw_manifest())
def test_any_formula_and_shapes_meet_the_derived_tolerance(manifest):
    dtype, inputs, first, second = manifest
    outputs = {"y": {"formula": first}, "z": {"formula": second}}
    op = make_op("", inputs, dtypes=[dtype], attributes={"k": {"default": 0.75}}, outputs=outputs)
    assert list_failures(op, get_baseline_device(), {"k": 0.75}) == []


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cancellations_and_branch_points_pass(dtype):
    formulas = [
        "0.5 * x * (1 + erf(x * 0.70710678)) - gelu(x)",
        "log(exp(x)) - x",
        "sqrt(1 - tanh(x) * tanh(x))",
        "floor(x * g) / (sigmoid(x) - 0.5)",
        "pow(tanh(x), round(g)) if exp(x) >= 1 + x else log1p(expm1(x))",
        "pow(x - g, g * 2)",
    ]
    outputs = {f"y{k}": {"formula": formula} for k, formula in enumerate(formulas)}
    assert list_failures(make_op("", "xg", dtypes=[dtype], outputs=outputs), get_baseline_device()) == []


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_an_attribute_may_default_to_infinity(dtype):
    op = make_op("max(x, low)", dtypes=[dtype], attributes={"low": {"default": -float("inf")}})
    assert list_failures(op, get_baseline_device()) == []


def test_the_largest_op_fits_the_devices_limits():
    inputs = {f"x{k}": {"shape": "broadcast"} for k in range(7)}
    attributes = {f"k{k}": {"default": 1.0, "values": [1.0]} for k in range(32)}
    op = make_op(" + ".join([*inputs, *attributes]), inputs, dtypes=["float32"], attributes=attributes)
    assert list_failures(op, get_baseline_device()) == []


@pytest.mark.parametrize(
    ("dtype", "row", "outputs"),
    [
        (
            "float16",
            {"axis": 0},
            {
                "peak": {"formula": "row_max(x * g) - row_mean(h)", "shape": "per_row"},
                "y": {"formula": "row_sum(x > row_mean(x))", "optional": True},
            },
        ),
        (
            "float32",
            {"from": -2},
            {
                "y": {
                    "formula": "row_mean(exp(h - row_max(h))) + x / row_max(abs(x - row_sum(g) + row_sum(1)))"
                }
            },
        ),
    ],
)
def test_any_order_of_reductions_passes(dtype, row, outputs):
    inputs = {
        "x": {},
        "g": {"shape": "per_row"},
        "h": {"shape": "per_channel", "optional": True, "default": 1},
    }
    assert (
        list_failures(make_op("", inputs, dtypes=[dtype], row=row, outputs=outputs), get_baseline_device())
        == []
    )


def test_an_optional_input_may_be_the_only_one_with_an_axis():
    inputs = {
        "x": {"shape": "broadcast"},
        "h": {"shape": "broadcast", "optional": True, "default": 1},
        "g": {"shape": "per_channel"},
        "r": {"shape": "per_row"},
    }
    assert list_failures(make_op("x * h + g * r", inputs, dtypes=["float32"]), get_baseline_device()) == []


def test_a_pointwise_output_may_be_optional():
    outputs = {"z": {"formula": "a * b", "optional": True}, "y": {"formula": "a + b"}}
    op = make_op("", {name: {"shape": "broadcast"} for name in "ab"}, dtypes=["float16"], outputs=outputs)
    assert list_failures(op, get_baseline_device()) == []


@pytest.mark.parametrize("axis", [7, -8])
def test_a_row_may_be_the_farthest_axis_that_broadcasting_allows(axis):
    inputs = {"x": {}, "g": {"shape": "broadcast"}}
    op = make_op("g * row_max(x)", inputs, dtypes=["float32"], row={"axis": axis})
    assert list_failures(op, get_baseline_device()) == []


def test_an_op_with_only_float32_statistics_is_measured_against_its_max_ulp():
    outputs = {"y": {"formula": "row_sum(x * x)", "shape": "per_row", "dtype": "float32"}}
    op = make_op("", dtypes=["float16"], outputs=outputs, max_ulp={"float16": 0.5})
    (result,) = verify_bundle(render_in_memory(op), get_baseline_device())
    assert result.worst_ulp > 0.5
    assert "max_ulp is 0.5" in result.failures[0].reason
