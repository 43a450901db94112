"""A defect in the text of a shader or of a plan fails one of verify's cases."""

import pytest

from codegen.runtime.device import get_baseline_device
from codegen.verify.verifier import verify_bundle
from tests.helpers import GATED_ADD, GELU, SWIGLU, make_op, render_in_memory
from tests.verify.mutants import find_first_failure, match_files, mutate_bundle, render_built_in_op

SOFTMAX, LOG_SOFTMAX = "ai.onnx.Softmax", "ai.onnx.LogSoftmax"
LAYER_NORM, RMS_NORM = "ai.onnx.LayerNormalization", "ai.onnx.RMSNormalization"
OUT_OF_TOLERANCE = "outside the formula's tolerance"


def verify_mutant(op_id, dtype, pattern, old, new, attrs=None):
    return find_first_failure(render_built_in_op(op_id, dtype), pattern, old, new, attrs)


@pytest.mark.parametrize(
    ("op_id", "dtype", "pattern", "old", "new"),
    [
        (GELU, "float32", "*.none.bulk.wg256.wgsl", "+ 1.25;", "+ 1.2501;"),
        (GELU, "float32", "*.tanh.tail.*", "0.07135481", "0.07136195"),
        (GELU, "float16", "*.none.tail.*", "-0.7213475", "-0.7214195"),
        (SWIGLU, "bfloat16", "*.bulk.wg64.wgsl", "(1.0 + e)", "(1.0001 + e)"),
        # About 30 ULP.
        (GELU, "float64", "*.none.bulk.wg64.wgsl", "(false, 3, p)", "(false, 3, p + vec2u(4096u, 0u))"),
    ],
)
def test_a_constant_that_is_slightly_off_fails_in_any_one_shader(op_id, dtype, pattern, old, new):
    (mutated_file,) = match_files(render_built_in_op(op_id, dtype), pattern)
    attrs = {"approximate": "tanh"} if ".tanh." in pattern else {}
    assert mutated_file in verify_mutant(op_id, dtype, pattern, old, new, attrs).shaders


@pytest.mark.parametrize(
    ("axis", "old", "new"),
    [
        (-2, "row % params.stride;", "row % params.stride % 128u;"),
        (-1, "index < params.chunks;", "index < min(params.chunks, 128u);"),
    ],
)
def test_a_defect_that_needs_a_wide_stride_or_a_long_row_fails(axis, old, new):
    assert verify_mutant(LOG_SOFTMAX, "float32", "*.oddrows.*", old, new, {"axis": axis})


# Software adapters never fuse, so this adds the product's rounding error back as a fused multiply-add would.
FUSED_MULTIPLY_ADD = """
  let y = bitcast<vec4f>(bitcast<vec4u>(v_Y) & vec4u(0xfffff000u));
  let g = bitcast<vec4f>(bitcast<vec4u>(v_gate) & vec4u(0xfffff000u));
  let dy = optimization_barrier(v_Y - y);
  let dg = optimization_barrier(v_gate - g);
  let partial = optimization_barrier(optimization_barrier(y * g - s3) + y * dg);
  let residual = optimization_barrier(partial + g * dy) + dy * dg;
  let s5 = optimization_barrier(v_X + s4) + select(vec4f(), residual, abs(s3) < vec4f(100.0));"""


@pytest.mark.parametrize(
    ("dtype", "old", "new"),
    [
        ("float32", "let s5 = v_X + s4;", FUSED_MULTIPLY_ADD),
        ("float16", "round_to_T(s3)", "s3"),
        ("bfloat16", "round_to_T(s3)", "s3"),
        ("bfloat16", "bits + 0x7fffu + odd", "bits + 0x8000u"),
    ],
    ids=["fused", "float16", "bfloat16", "ties away"],
)
def test_a_dropped_rounding_fails(dtype, old, new):
    assert verify_mutant(GATED_ADD, dtype, "*.wgsl", old, new).reason == OUT_OF_TOLERANCE


@pytest.mark.parametrize(
    ("formula", "old", "new"),
    [
        (
            "a + b",
            "shift_right_sticky(b.fraction, exponent - b.exponent)",
            "shift_right(b.fraction, u32(min(exponent - b.exponent, 63)))",
        ),
        ("a + b", "a ^ shift_left(shifted, n))", "select(vec2u(), a ^ shift_left(shifted, n), n == 9u))"),
        ("a * b", "zeros), bits.xy)", "zeros), bits.yy)"),
        ("a / b", "!less64(remainder, divisor)", "less64(divisor, remainder)"),
    ],
)
def test_a_lost_sticky_bit_in_float64_fails(formula, old, new):
    bundle = render_in_memory(make_op(formula, "ab", dtypes=["float64"]))
    assert find_first_failure(bundle, "*.wgsl", old, new).reason == OUT_OF_TOLERANCE


@pytest.mark.parametrize(
    ("pattern", "old", "new", "reason"),
    [
        ("*.tail.*", "first < word_count;", "first < word_count && params.split == 0u;", "never written"),
        ("plan.json", "ceilDiv(count - split, 1024)", "0", "never written"),
        ("*.bulk.*", "workgroup_id.y * grid.x + ", "", "never written"),
        ("*.tail.*", "workgroup_id.y * grid.x + ", "", "never written"),
        ("*.tail.*", "first += grid.x * grid.y * 4u * WORKGROUP_SIZE", "first = word_count", "never written"),
        ("*.bulk.*", "first >= vector_count", "first > vector_count", "wrote past the end of y"),
        ("*.tail.*", "any(is_partial)", "false", "wrote past the end of y"),
    ],
    ids=[
        "tail after bulk",
        "no tail pass",
        "no folding",
        "no folding of the tail",
        "one iteration",
        "extra vector",
        "extra half",
    ],
)
def test_unwritten_and_out_of_bounds_words_fail(pattern, old, new, reason):
    assert verify_mutant(SWIGLU, "float16", pattern, old, new).reason == reason


@pytest.mark.parametrize(
    ("op_id", "pattern", "old", "new"),
    [
        ("ai.onnx.Add", "*.broadcast.wg64.*", "* u32(params.stride_delta3_b)", ""),
        ("ai.onnx.Add", "*.gather.*", "params.stride_delta7_a", "0i"),
        ("ai.onnx.Add", "*.tail.*", "params.stride_delta6_b", "0i"),
        (RMS_NORM, "*.anyrows.*", "k < 7u;", "k < 6u;"),
        (
            RMS_NORM,
            "*.anyrows.*",
            "index < params.chunks;",
            "index < min(params.chunks, 128u);",
        ),
        (
            RMS_NORM,
            "*.longrows.*",
            "index < params.chunks;",
            "index < min(params.chunks, 128u);",
        ),
        ("ai.onnx.Add", "*.gather.*", "0x1013161au", "0x1012161au"),
        ("ai.onnx.Clip", "*.bulk.wg256.*", "0xfbfffbffu", "0x0u"),
        ("ai.onnx.Clip", "*.tail.*", "min(max(x, low), high)", "max(min(x, high), low)"),
        ("ai.onnx.Elu", "*.tail.*", "is_within(x, 0.35)", "is_within(x, 1e-9)"),
        ("ai.onnx.Pow", "*.tail.*", "<< vec4u(31u)", "<< vec4u(30u)"),
        ("ai.onnx.Round", "*.tail.*", "round(x)", "floor(x + 0.5)"),
        ("ai.onnx.ThresholdedRelu", "*.tail.*", "(a < b)", "(a <= b)"),
        (
            SOFTMAX,
            "*.longrows.*",
            "* factor1;",
            "+ 0.0 * factor1;",
        ),
        (SOFTMAX, "*.wordrows.*", "0xffff0000u >> shift", "0u"),
        (SOFTMAX, "*.longrows.*", "vec4f(-3.4028234e38)", "negative_infinity()"),
        (LAYER_NORM, "*.longrows.*", "offset1 * shift1", "0.0"),
        (
            LAYER_NORM,
            "*.statistics.*",
            "mean(value1, params.row_length)",
            "mean(value1, params.row_length - 1u)",
        ),
        (
            "com.microsoft.FastGelu",
            "*.bulk.wg64.*",
            "vec4u(0u, 1u, 2u, 3u) * spacing",
            "vec4u(0u, 1u, 2u, 3u) * spacing + vec4u(0u, 0u, 1u, 0u)",
        ),
    ],
)
def test_a_wrong_index_default_or_branch_fails(op_id, pattern, old, new):
    assert verify_mutant(op_id, "float16", pattern, old, new)


@pytest.mark.parametrize(
    ("formula", "keys", "old", "new"),
    [
        ("x if x > 20 else 0", {}, "(a < b)", "(a <= b)"),
        ("x if x > k else 0", {"attributes": {"k": {"default": 0.37}}}, "(a < b)", "(a <= b)"),
        (
            "x * 5 if k == 1 else x",
            {"attributes": {"k": {"default": 0, "values": [0, 1, 2, 3]}}},
            "(5.0)",
            "(6.0)",
        ),
        ("x * 5 if k == 3 else x", {"attributes": {"k": {"default": 0, "type": "int"}}}, "(5.0)", "(6.0)"),
    ],
)
def test_the_thresholds_of_a_formula_are_tested(formula, keys, old, new):
    mutant = mutate_bundle(
        render_in_memory(make_op(formula, dtypes=["float32"], **keys)), "*.tail.*", old, new
    )
    assert not all(result.passed for result in verify_bundle(mutant, get_baseline_device()))


def test_a_lost_nan_fails():
    failure = verify_mutant(GELU, "float32", "*.none.*", "return x * abs", "return max(x, vec4f(-16)) * abs")
    assert failure.expected == "nan (allowed: NaN)"


def test_an_edit_that_changes_no_result_survives():
    assert (
        verify_mutant(SWIGLU, "float32", "*.bulk.wg64.*", "first >= vector_count", "vector_count <= first")
        is None
    )


@pytest.mark.parametrize(
    ("op_id", "pattern", "old", "new"),
    [
        (SOFTMAX, "*.wordrows.*", "min(row_offset + row_offset % 2u,", "min(row_offset,"),
        (SOFTMAX, "*.wordrows.*", "(row_offset + 1u) / 2u", "row_offset / 2u"),
        (SOFTMAX, "*.wordrows.*", "select(last_slot_x, words, is_full)", "words"),
        (SOFTMAX, "*.wordrows.*", "valid_length % 2u == 1u", "valid_length % 2u == 1u && valid_length > 1u"),
        (SOFTMAX, "*.wordrows.*", "= valid_length / 2u;", "= valid_length / 2u - u32(valid_length == 2u);"),
        (
            SOFTMAX,
            "*.wordrows.*",
            "= valid_length / 2u;",
            "= valid_length / 2u - u32(params.chunks > 1u && valid_length % 2u == 0u);",
        ),
        (SOFTMAX, "*.wordrows.*", "row_offset % 2u == 0u", "row_offset % 2u == 0u || params.chunks > 1u"),
        (RMS_NORM, "*.oddrows.*", "(row_offset_scale + row_offset % 2u) % 2u", "row_offset % 2u"),
        (
            RMS_NORM,
            "*.oddrows.*",
            "(row_offset_scale + row_offset % 2u) % 2u",
            "(row_offset_scale | row_offset) % 2u",
        ),
    ],
    ids=[
        "load offset",
        "store offset",
        "last slot",
        "length 1",
        "length 2",
        "long even row",
        "long odd row",
        "input alignment",
        "both alignments",
    ],
)
def test_a_wrong_alignment_of_16_bit_rows_fails(op_id, pattern, old, new):
    assert verify_mutant(op_id, "float16", pattern, old, new)


@pytest.mark.parametrize(
    ("op_id", "pattern", "old", "new"),
    [
        (SOFTMAX, "*.oddrows.*", "0xffff0000u >> shift", "0u"),
        (RMS_NORM, "*.anyrows.*", "- 1u)) + row_offset % 2u", "- 1u))"),
    ],
    ids=["strided store", "rotation of a partly broadcast row"],
)
def test_a_defect_in_16_bit_rows_that_needs_another_axis_fails(op_id, pattern, old, new):
    assert verify_mutant(op_id, "float16", pattern, old, new, {"axis": -2})


def test_a_row_that_is_skipped_between_workgroups_of_one_thread_rows_fails():
    assert verify_mutant(
        RMS_NORM, "float32", "*.shortrows.*", "WORKGROUP_SIZE = 128u", "WORKGROUP_SIZE = 129u"
    )
