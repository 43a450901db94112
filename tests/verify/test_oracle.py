import math

import mpmath
import numpy as np
import pytest

from codegen.ir.dtypes import DTYPES, FLOAT16, FLOAT32, FLOAT64
from codegen.verify.oracle import compute_expected
from tests.helpers import make_op


def evaluate_formula(formula, dtype=FLOAT32, **values):
    arrays = {name: dtype.round(np.array(value, np.float64, ndmin=1)) for name, value in values.items()}
    return compute_expected(
        make_op(formula, list(values), dtypes=[dtype.name]).get_spec(dtype, {}).program, dtype, arrays
    )["y"].round_to_dtype(dtype)


def check_allowed(expected, *candidates):
    return [bool(expected.allowed.contains(np.array([float(value)]))[0]) for value in candidates]


@pytest.mark.parametrize(
    ("function", "definition"),
    [
        ("gelu", lambda x: x * (1 + mpmath.erf(x / mpmath.sqrt(2))) / 2),
        (
            "gelu_tanh",
            lambda x: x * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + 0.044715 * x**3))) / 2,
        ),
        ("sigmoid", lambda x: 1 / (1 + mpmath.exp(-x))),
    ],
)
def test_references_match_their_definitions_in_high_precision(function, definition):
    x = FLOAT32.round(np.linspace(-13, 13, 105))
    with mpmath.workdps(120):
        exact = [float(definition(mpmath.mpf(value))) for value in x]
    np.testing.assert_allclose(evaluate_formula(f"{function}(x)", x=x).reference_value, exact, rtol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_a_rounded_product_and_a_sum_have_no_tolerance(dtype):
    x, a, b = np.random.default_rng(0).normal(size=(3, 10_000))
    allowed = evaluate_formula("x + round_to_T(a * b)", dtype, x=x, a=a, b=b).allowed
    np.testing.assert_array_equal(allowed.low, allowed.high)


def test_a_bare_product_may_be_fused():
    a = 1 + 2.0**-12
    assert check_allowed(evaluate_formula("x + a * a", x=-(1 + 2.0**-11), a=a), 0, 2.0**-24, 2.0**-23) == [
        True,
        True,
        False,
    ]


def test_a_function_has_its_documented_bound():
    gelu = evaluate_formula("gelu(x)", x=1)
    assert check_allowed(gelu, *(gelu.reference_value[0] + ulps * 2.0**-24 for ulps in (-9, -7, 7, 9))) == [
        False,
        True,
        True,
        False,
    ]


def test_only_tiny_values_may_flush():
    assert check_allowed(evaluate_formula("x * a", x=2.0**-100, a=2.0**-30), 0, 2.0**-130, 2.0**-125) == [
        True,
        True,
        False,
    ]
    assert check_allowed(evaluate_formula("x * a", x=2.0**-100, a=2.0**-20), 0) == [False]
    assert check_allowed(evaluate_formula("x * a", FLOAT16, x=2.0**-14, a=0.5), 0, 2.0**-15) == [False, True]


def test_special_values_follow_ieee_between_steps():
    assert check_allowed(evaluate_formula("gelu(x)", x=-math.inf), math.nan, 0) == [True, False]
    assert check_allowed(evaluate_formula("sigmoid(x)", x=-math.inf), math.nan, 0) == [False, True]
    assert check_allowed(evaluate_formula("gelu(x)", x=FLOAT32.largest), math.inf, math.nan) == [False, False]
    assert check_allowed(evaluate_formula("(x + x) - x", x=3e38), math.inf, 3e38) == [True, False]
    assert check_allowed(evaluate_formula("x / a", x=0, a=0), math.nan, 0) == [True, False]


def test_float64_errors_are_measured_to_a_fraction_of_an_ulp():
    third = evaluate_formula("x / a", FLOAT64, x=1, a=3)
    assert third.measure_ulp_error(np.array([1 / 3]), FLOAT64) == pytest.approx([1 / 3])
    assert check_allowed(third, 1 / 3, math.nextafter(1 / 3, 1)) == [True, False]
    assert check_allowed(evaluate_formula("x * a", FLOAT64, x=2.0**-1000, a=2.0**-70), 0, 2.0**-1070) == [
        False,
        True,
    ]


def test_both_branches_pass_only_where_a_comparison_is_ambiguous():
    formula = "1 if sigmoid(x) < 0.5 else 2"
    assert check_allowed(evaluate_formula(formula, x=-1), 1, 2) == [True, False]
    assert check_allowed(evaluate_formula(formula, x=-1e-8), 1, 2) == [True, True]
    assert check_allowed(evaluate_formula(formula, x=math.nan), 1, 2, math.nan) == [False, True, False]
