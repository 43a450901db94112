"""The built-in ops against references that share no code with the oracle."""

import math

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import erfc

import codegen
from codegen.ir.dtypes import DEFAULT_DTYPES, DTYPES, widen
from tests.helpers import ACTIVATIONS, GATED_ADD, GELU, SWIGLU

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
BOUNDS = {"float32": 8, "float16": 0.51, "bfloat16": 0.51}
each_dtype = pytest.mark.parametrize("dtype", DEFAULT_DTYPES)


def worst_ulp(actual, exact, *intermediates):
    """Over the elements where neither the result nor an intermediate is under 2^-120, or overflows."""
    info = ml_dtypes.finfo(actual.dtype)
    counted = np.all([np.abs(value) >= 2.0**-120 for value in (exact, *intermediates)], axis=0)
    counted &= np.abs(exact) <= float(info.max)
    assert counted.sum() > actual.size / 3
    exponent = np.maximum(np.frexp(exact[counted])[1] - 1, info.minexp)
    return np.max(np.abs(widen(actual)[counted] - exact[counted]) / 2.0 ** (exponent - info.nmant))


def sweep(dtype, radius):
    if dtype != "float32":
        return np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype].numpy)
    rng = np.random.default_rng(5)
    anywhere = rng.integers(0, 2**32, 1 << 19, np.uint32).view(np.float32)
    return np.concatenate([anywhere, rng.uniform(-radius, radius, 1 << 21).astype(np.float32)])


@each_dtype
@pytest.mark.parametrize("form", ["none", "tanh"])
def test_gelu_is_within_its_bound_over_the_whole_range(dist, device, dtype, form):
    x = sweep(dtype, 14)
    y = codegen.load(dist / GELU, device=device)({"x": x}, attrs={"approximate": form})["y"]
    wide = widen(x)
    if form == "none":
        exact = wide * erfc(-wide / math.sqrt(2)) / 2
    else:
        exact = wide / (1 + np.exp(-math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3)))
    assert worst_ulp(y, exact) <= BOUNDS[dtype]
    np.testing.assert_array_equal(np.isnan(widen(y)), np.isnan(exact))
    assert np.all(np.abs(widen(y)[np.abs(exact) < 2.0**-120]) <= 2.0**-120)


@each_dtype
def test_swiglu_is_within_its_bound(dist, device, dtype):
    a = np.resize(sweep(dtype, 90), 1 << 21)
    b = DTYPES[dtype].create_array(np.random.default_rng(6).normal(0, 30, a.size))
    for alpha in (1.0,) if dtype == "float32" else (1.0, 1.702, -0.25, 0.0):
        y = codegen.load(dist / SWIGLU, device=device)({"a": a, "b": b}, attrs={"alpha": alpha})["y"]
        sigmoid = 1 / (1 + np.exp(-float(np.float32(alpha)) * widen(a)))
        assert worst_ulp(y, widen(a) * sigmoid * widen(b), sigmoid, widen(a) * sigmoid) <= BOUNDS[dtype]


@each_dtype
@pytest.mark.parametrize("channels", [1, 7, 8, 1023, 4096])
def test_gated_add_is_a_mul_then_an_add_bit_for_bit(dist, device, dtype, channels):
    rng, rows = np.random.default_rng(7), 300_000 // channels | 1
    x, y, gate = (
        DTYPES[dtype].create_array(rng.normal(0, 3, (rows, width))) for width in (channels, channels, 1)
    )
    output = codegen.load(dist / GATED_ADD, device=device)({"X": x, "Y": y, "gate": gate})["output"]
    assert output.tobytes() == (x + y * gate).tobytes()


@pytest.mark.parametrize(
    ("name", "op_id", "attrs"),
    [
        ("minilm-gelu", GELU, {}),
        ("distilgpt2-gelu-tanh", GELU, {"approximate": "tanh"}),
        ("smollm2-swiglu", SWIGLU, {}),
    ],
)
def test_real_activations_match_pytorch_in_float64(dist, device, name, op_id, attrs):
    inputs = load_file(ACTIVATIONS / f"{name}.safetensors")
    expected = load_file(ACTIVATIONS / f"{name}.expected.safetensors")["y"]
    y = codegen.load(dist / op_id, device=device)(inputs, attrs)["y"]
    # PyTorch's 1 + erf cancels even in float64, so far down the tail it is good only absolutely.
    sound = np.abs(expected) > 1e-7
    assert worst_ulp(y[sound], expected[sound]) <= BOUNDS[y.dtype.name]
    np.testing.assert_allclose(
        widen(y)[~sound], expected[~sound], rtol=2**-8, atol=max(1e-14, DTYPES[y.dtype.name].smallest)
    )


DEFINITIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": lambda x: x**0.5,
    "Reciprocal": lambda x: 1 / x,
    "Erf": np.vectorize(math.erf),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.where(x > 40, x, np.log1p(np.exp(x))),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Swish": lambda x: x / (1 + np.exp(-x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@each_dtype
@pytest.mark.parametrize("name", DEFINITIONS)
def test_an_elementary_op_is_within_its_bound(catalogue, device, name, dtype):
    x = sweep(dtype, 20)[: 1 << 20]
    x = np.abs(x) if name in ("Log", "Sqrt") else x
    kernel = codegen.load(catalogue / f"ai.onnx.{name}", device=device)
    (y,) = kernel(dict.fromkeys(kernel.op.inputs, x)).values()
    exact = DEFINITIONS[name](widen(x))
    intermediate = exact / widen(x) if name == "Swish" else exact
    assert worst_ulp(y, exact, widen(x), intermediate) <= BOUNDS[dtype]
    np.testing.assert_array_equal(np.isnan(widen(y)), np.isnan(exact))


@each_dtype
def test_arithmetic_is_numpys_bit_for_bit_and_division_is_within_its_bound(catalogue, device, dtype):
    rng = np.random.default_rng(8)
    a, b = DTYPES[dtype].create_array(
        rng.normal(size=(2, 1 << 18)) * 2.0 ** rng.integers(-6, 6, (2, 1 << 18))
    )

    def run(name):
        return codegen.load(catalogue / f"ai.onnx.{name}", device=device)({"a": a, "b": b})["c"]

    for name, expected in (("Add", a + b), ("Sub", a - b), ("Mul", a * b)):
        np.testing.assert_array_equal(widen(run(name)), widen(expected))
    assert worst_ulp(run("Div"), widen(a) / widen(b)) <= BOUNDS[dtype]


def test_pow_takes_every_pair_of_special_values_as_c_does(catalogue, device):
    sizes = [0, 0.5, 1, 2, 3, 2**23 + 1, 2**24 + 2, 1e30, math.inf]
    values = np.array([*sizes, *(-size for size in sizes), -0.0, math.nan], np.float32)
    z = codegen.load(catalogue / "ai.onnx.Pow", device=device)({"x": values[:, None], "y": values})["z"]
    np.testing.assert_allclose(z, np.power(values[:, None], values), rtol=1e-6, atol=2.0**-120)
