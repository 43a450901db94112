"""Software binary64 against NumPy's hardware and against mpmath, with no code of the oracle."""

import math
from functools import cache

import numpy as np
import pytest
from mpmath import mp

import codegen
from codegen.runtime.kernel import Kernel
from tests.helpers import GELU, SWIGLU, make_op, render_in_memory

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INFO = np.finfo(np.float64)
EDGES = [
    0,
    5e-324,
    1e-323,
    INFO.tiny - 5e-324,
    INFO.tiny,
    0.5,
    1 - INFO.epsneg,
    1,
    1 + INFO.eps,
    2 - INFO.eps,
]
SPECIAL = np.array([*EDGES, 3, 2.0**970, 2.0**1023, INFO.max, math.inf, math.nan])


def float64_kernel(device, inputs, formulas, **keys):
    outputs = {f"y{index}": {"formula": formula} for index, formula in enumerate(formulas)}
    kernel = Kernel(
        render_in_memory(make_op("", inputs, outputs=outputs, dtypes=["float64"], **keys)), device
    )
    return lambda *tensors, **attrs: list(kernel(dict(zip(inputs, tensors, strict=True)), attrs).values())


def assert_same_bits(actual, expected):
    """Any NaN stands for any other. The sign of a zero counts."""
    actual, expected = (np.where(np.isnan(x), math.nan, x).view(np.uint64) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected)


@cache
def pairs(count=1 << 17):
    """Over a million, in eight kinds, and then every two special values."""
    rng = np.random.default_rng(64)

    def doubles(exponents):
        # Runs of zeros and ones at the end make ties, exact results and long carries.
        low = (np.uint64(1) << rng.integers(0, 53, count, np.uint64)) - np.uint64(1)
        mantissa = rng.integers(0, 1 << 52, count, np.uint64)
        mantissa = np.choose(
            rng.integers(0, 4, count), [mantissa, mantissa & ~low, mantissa | low, mantissa & low]
        )
        top = rng.integers(0, 2, count) << 11 | np.clip(exponents, 0, 2047)
        return (top.astype(np.uint64) << np.uint64(52) | mantissa).view(np.float64)

    def near(radius):
        return rng.integers(-radius, radius + 1, count)

    exponents = np.arange(count) % 2048
    a = [doubles(exponents) for _ in range(8)]
    b = [
        doubles(rng.integers(0, 2048, count)),
        doubles(exponents + near(2)),
        doubles(exponents + near(70)),
        (a[3].view(np.int64) + near(3)).view(np.float64) * rng.choice([-1, 1], count),
        # Products, and then quotients, at the edges of underflow and overflow.
        doubles(np.where(exponents < 1023, 1000 - exponents + near(35), 3069 - exponents + near(2))),
        doubles(np.where(exponents < 1023, 1046 + exponents + near(35), exponents - 1023 + near(2))),
        # Quotients that are all but exact, or all but ties.
        a[6] / doubles(1023 + near(30)),
        rng.choice([*SPECIAL, *-SPECIAL], count),
    ]
    special = np.meshgrid(
        *[np.concatenate([SPECIAL, -SPECIAL, np.array([0x7FF0 << 48 | 1]).view(np.float64)])] * 2
    )
    return [np.concatenate([*kinds, grid.ravel()]) for kinds, grid in zip((a, b), special, strict=True)]


def test_arithmetic_matches_numpy_bit_for_bit(device):
    a, b = pairs()
    assert a.size > 1_000_000
    results = float64_kernel(device, "ab", ["a + b", "a - b", "a * b", "a / b", "b / a", "-a"])(a, b)
    for actual, expected in zip(results, [a + b, a - b, a * b, a / b, b / a, -a], strict=True):
        assert_same_bits(actual, expected)


def test_comparisons_select_as_numpy_does(device):
    a, b = pairs()
    tests = {"<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b, "==": a == b, "!=": a != b}
    results = float64_kernel(device, "ab", [f"a if a {test} b else 0.1" for test in tests])(a, b)
    for actual, holds in zip(results, tests.values(), strict=True):
        assert_same_bits(actual, np.where(holds, a, 0.1))


def test_constants_are_doubles_and_attributes_keep_their_32_bits(device):
    attributes = {"f": {}, "n": {"type": "int"}}
    kernel = float64_kernel(
        device, "x", ["x * 0.1", "x * 1e300", "x * 5e-324", "f", "n"], attributes=attributes
    )
    for f, n in [(0.1, 2**31 - 1), (-1e-45, -(2**31)), (3.4e38, 0), (0.0, -16777217)]:
        results = kernel(np.ones(1), f=f, n=n)
        assert [y[0] for y in results] == [0.1, 1e300, 5e-324, float(np.float32(f)), n]


def sample(low, high, count=1500):
    """Evenly over the range, then near zero at every scale."""
    rng = np.random.default_rng(int(-low))
    scales = rng.normal(0, 1, count // 3) * 2.0 ** -rng.choice([0, 1, 3, 10, 30, 60, 500], count // 3)
    return np.concatenate([np.linspace(low, high, 41), rng.uniform(low, high, count), scales])


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def gelu_tanh(x):
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


@mp.workdps(40)
def worst_ulp(actual, function, *inputs):
    exact = [function(*map(mp.mpf, values)) for values in zip(*inputs, strict=True)]
    return max(
        abs(mp.mpf(y) - value) / math.ulp(float(value)) for y, value in zip(actual, exact, strict=True)
    )


@pytest.mark.parametrize(
    ("form", "definition", "low", "bound"),
    [("none", lambda x: x * mp.ncdf(x), -39, 3), ("tanh", gelu_tanh, -22, 6)],
)
def test_gelu_is_within_its_bound_down_to_the_last_subnormal(dist, device, form, definition, low, bound):
    x = sample(low, 9)
    y = codegen.load(dist / GELU, device=device)({"x": x}, {"approximate": form})["y"]
    assert (y.dtype, y[0]) == (np.float64, 0)
    assert worst_ulp(y, definition, x) <= bound


def test_swiglu_is_within_8_ulp(dist, device):
    a = np.concatenate([sample(-708, 700), sample(-20, 20)])
    b = np.random.default_rng(1).normal(0, 30, a.size)
    y = codegen.load(dist / SWIGLU, device=device)({"a": a, "b": b})["y"]
    assert worst_ulp(y, lambda a, b: a * sigmoid(a) * b, a, b) <= 8


@pytest.mark.parametrize(
    ("name", "definition", "low", "high", "bound"),
    [("exp", mp.exp, -746, 709.78, 2), ("erf", mp.erf, -6.5, 6.5, 1), ("erfc", mp.erfc, -6.5, 28, 3)],
)
def test_exp_and_the_error_functions_are_within_their_bounds(device, name, definition, low, high, bound):
    x = sample(low, high)
    (y,) = float64_kernel(device, "x", [f"{name}(x)"])(x)
    assert worst_ulp(y, definition, x) <= bound


def test_special_and_extreme_values(device):
    inf, nan = math.inf, math.nan
    x = np.array([nan, inf, -inf, 0, 1e300, -1e300, INFO.max, 710])
    expected = {
        "exp": [nan, inf, 0, 1, inf, 0, inf, inf],
        "erf": [nan, 1, -1, 0, 1, -1, 1, 1],
        "erfc": [nan, 0, 2, 1, 0, 2, 0, 0],
        "sigmoid": [nan, 1, 0, 0.5, 1, 0, 1, 1],
        "gelu": [nan, inf, nan, 0, 1e300, 0, INFO.max, 710],
        "gelu_tanh": [nan, inf, nan, 0, 1e300, 0, INFO.max, 710],
    }
    results = float64_kernel(device, "x", [f"{name}(x)" for name in expected])(x)
    np.testing.assert_array_equal(results, list(expected.values()))
