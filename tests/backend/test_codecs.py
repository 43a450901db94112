"""Tests each codec in isolation, with inputs that no formula of the dtype could produce."""

import numpy as np
import pytest

from codegen.backend.wgsl.library import Dependencies, get_library
from codegen.ir.dtypes import BFLOAT16, FLOAT16, widen
from codegen.runtime.buffers import allocate_region, submit_and_read, upload_tensor
from codegen.runtime.pipelines import Pipelines, record_dispatches
from codegen.runtime.plan import Dispatch, Shader

for_each_16_bit_dtype = pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=lambda dtype: dtype.name)

SHADER_TEMPLATE = """
struct Params { zero: u32 }
@group(0) @binding(0) var<storage, read> source: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> result: array<vec4u>;
@group(0) @binding(2) var<uniform> params: Params;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  let words = source[id.x];
  let x = bitcast<vec4f>(words);
  result[id.x] = bitcast<vec4u>(EXPRESSION);
}
"""


def evaluate_expression(device, dtype, function, expression, words):
    """Evaluates `expression` for each vector of `words`, with the library's macro `function` in scope."""
    dependencies = Dependencies()
    dependencies.require_functions(function)
    library = "\n".join(get_library(dtype).collect_sources(dependencies))
    pipelines = Pipelines(device, lambda _: library + SHADER_TEMPLATE.replace("EXPRESSION", expression))
    padded = np.resize(words.astype(np.uint32), -(-words.size // 256) * 256)
    regions = {"source": upload_tensor(device, padded), "result": allocate_region(device, padded.nbytes)}
    shader = Shader("codec", ("read-only-storage", "storage", "uniform"))
    dispatch = Dispatch(shader, ("source", "result", bytes(16)), (padded.size // 256, 1))
    submit_and_read(
        device,
        record_dispatches(device, [pipelines.bind_dispatch(dispatch, regions)]),
        [(regions["result"], padded)],
    )
    return padded[: words.size]


def generate_rounding_cases(dtype):
    """The float32 bits of every value of `dtype`, every tie, their neighbours, and random values."""
    values = np.arange(1 << 15, dtype=np.uint16).view(dtype.numpy)
    finite = np.append(widen(values)[np.isfinite(widen(values))], 2.0 ** (dtype.max_exponent + 1))
    exact = np.concatenate([finite[:-1], (finite[:-1] + finite[1:]) / 2]).astype(np.float32).view(np.uint32)
    random = np.random.default_rng(0).integers(0, 2**32, 1 << 18, np.uint32)
    extremes = np.array([0x7FFFFFFF, 0x7F800001, 0x7F800000, 0x7F7FFFFF], np.uint32)
    words = np.concatenate([exact, exact + 1, exact - 1, extremes, random])
    return np.concatenate([words, words ^ 0x80000000])


def assert_identical(actual, expected):
    """Distinguishes the two zeros, and treats all NaNs as equal."""
    np.testing.assert_array_equal(actual, expected)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize(
    ("dtype", "function"),
    [(FLOAT16, "decode"), (FLOAT16, "decode_eagerly"), (BFLOAT16, "decode")],
    ids=["float16", "float16-eager", "bfloat16"],
)
@pytest.mark.parametrize(("field", "shift"), [("low", 0), ("high", 16)])
def test_every_bit_pattern_decodes_exactly(device, dtype, function, field, shift):
    patterns = np.arange(1 << 16, dtype=np.uint32)
    words = patterns << shift | 0x3C00 << 16 - shift
    decoded = evaluate_expression(device, dtype, function, f"decode(words).{field}", words).view(np.float32)
    assert_identical(widen(decoded), widen(patterns.astype(np.uint16).view(dtype.numpy)))


@for_each_16_bit_dtype
def test_encode_and_round_to_t_round_to_nearest_even(device, dtype):
    words = generate_rounding_cases(dtype)
    expected = dtype.round(widen(words.view(np.float32)))
    encoded = evaluate_expression(device, dtype, "encode", "encode(x, x)", words).view(dtype.numpy)
    rounded = evaluate_expression(device, dtype, "round_to_T", "round_to_T(x)", words).view(np.float32)
    for actual in (encoded[0::2], encoded[1::2], rounded):
        assert_identical(widen(actual), expected)


def test_bfloat16_rounding_does_not_carry_a_nan_into_zero(device):
    words = np.array([0x7FFFFFFF, 0x7F800001, 0x7F7FFFFF])
    encoded = evaluate_expression(device, BFLOAT16, "encode", "encode(x, x)", words)
    assert (encoded >> 16).tolist() == [0x7FC0, 0x7FC0, 0x7F80]
