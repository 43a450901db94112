"""Every shader gets the cases that would expose a defect in it."""

import json

import pytest

from codegen.bundle.cases import PinnedCases
from codegen.bundle.reader import WEBGPU, Bundle
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.examples import generate_example_cases
from codegen.verify.verifier import verify_bundle, verify_with_runner
from tests.helpers import SCALE_MANIFEST, make_op, render_in_memory, run_cli
from tests.verify.mutants import (
    find_survivors,
    generate_all_cases,
    match_files,
    mutate_bundle,
    read_op,
    render_built_in_op,
    replace_files,
)

LAYER_NORM, SKIP_NORM = "ai.onnx.LayerNormalization", "com.microsoft.SkipLayerNormalization"


def find_formula_survivors(op_id, dtype, old, new, generate_cases=generate_all_cases):
    """The shaders of an edited manifest that pass as those of the original."""
    original, mutant = render_built_in_op(op_id, dtype), render_in_memory(read_op(op_id, dtype, old, new))
    # These mutants all change a full output, which a statistics shader does not write.
    files = match_files(mutant, "*.wgsl") - match_files(mutant, "*.statistics.*")
    return find_survivors(
        replace_files(mutant, {"op.json": original.read_text("op.json")}), files, generate_cases
    )


@pytest.mark.parametrize(
    ("op_id", "dtype", "old", "new"),
    [
        ("ai.onnx.Softmax", "float32", "exp(x - row_max(x))", "exp(x)"),
        ("ai.onnx.Softmax", "bfloat16", "exp(x - row_max(x))", "exp(max(x - row_max(x), -70))"),
        (LAYER_NORM, "float32", "default = 0.0", "default = 0.01"),
        ("ai.onnx.RMSNormalization", "float32", ") * scale", ") * (scale if scale == scale else 1)"),
        ("ai.onnx.Add", "float16", '"a + b"', '"a + b if b != 3.140625 else a"'),
        ("ai.onnx.Add", "float32", '"a + b"', '"a + (b if b == b else 0)"'),
        ("ai.onnx.Clip", "float16", '"highest"', "inf"),
        ("ai.onnx.Clip", "float32", "input, min, max)", "input, min if min == min else 0, max)"),
    ],
)
def test_a_slightly_different_formula_fails_in_each_shader(op_id, dtype, old, new):
    assert find_formula_survivors(op_id, dtype, old, new) == set()


@pytest.mark.parametrize(
    ("op_id", "dtype"),
    [(LAYER_NORM, "float32"), (SKIP_NORM, "float32"), (SKIP_NORM, "float16"), (SKIP_NORM, "bfloat16")],
)
def test_an_uncorrected_mean_fails_on_constant_rows_in_each_shader(op_id, dtype):
    example = render_built_in_op(op_id, dtype).parse_json("test.json", PinnedCases).cases[-1]
    survivors = find_formula_survivors(
        op_id, dtype, "(d - c)", "d", lambda suite: generate_example_cases(suite.op, example)
    )
    assert survivors == set()


def generate_pattern_cases(suite):
    return (case for case in suite.generate_shape_cases() if case.name.startswith("broadcast patterns"))


@pytest.mark.parametrize(
    ("dtype", "row", "level"),
    [("float32", {"from": -1}, 7), ("float16", {"axis": "axis"}, 4), ("float32", {"from": 2}, 6)],
)
def test_a_wrong_row_offset_of_a_broadcast_input_fails_in_each_shader(dtype, row, level):
    inputs = {"x": {}, "g": {"shape": "broadcast"}, "h": {"shape": "broadcast"}}
    attributes = {"axis": {"default": -1, "type": "int"}} if "axis" in row else {}
    op = make_op("row_max(x) * g + h", inputs, dtypes=[dtype], row=row, attributes=attributes)
    bundle = render_in_memory(op)
    # Every kind but anyrows, which maps each element instead of each row.
    pattern = "*[!y]rows.*"
    mutant = mutate_bundle(bundle, pattern, f"params.stride_delta{level}_h", "0i")
    files = match_files(bundle, pattern)
    if match_files(bundle, "*.wordrows.*"):
        # Then oddrows takes only rows with a stride, whose broadcast inputs have the full shape.
        files -= match_files(bundle, "*.oddrows.*")
    assert find_survivors(mutant, files, generate_pattern_cases) == set()


def test_one_swapped_shader_fails_and_is_named():
    op, name = read_op("ai.onnx.Softmax", "float16"), "softmax.f16.widerows.wg128.wgsl"
    mutant = render_in_memory(
        read_op("ai.onnx.Softmax", "float16", "x - row_max(x)", "x - min(row_max(x), 20)")
    )
    files = {**render_in_memory(op).files, WEBGPU + name: mutant.files[WEBGPU + name]}
    (result,) = verify_bundle(Bundle(op.id, files), get_baseline_device(), {"axis": -1})
    assert [failure.shaders for failure in result.failures] == [[name]]
    assert result.tolerance_share >= 1


class FilteringRunner(DeviceRunner):
    def __init__(self, kernel, is_kept):
        super().__init__(kernel)
        self.is_kept = is_kept

    def run_cases(self, cases, handle_runs):
        # No required case is large.
        small_cases = (case for case in cases if case.call.inputs["x"].size <= 10_000)
        super().run_cases((case for case in small_cases if self.is_kept(case.call)), handle_runs)


@pytest.mark.parametrize(
    ("is_kept", "missing"),
    [
        (lambda call: "h" in call.inputs, "a call without h"),
        (lambda call: "h" not in call.inputs or call.inputs["h"] == call.inputs["h"], "NaN in h"),
        (
            lambda call: call.inputs["g"].shape != (2, 1, 1, 2, 2, 1, 2, 4),
            "g broadcast as [n, 1, 1, n, n, 1, n, n]",
        ),
    ],
    ids=["absent input", "special value", "broadcast pattern"],
)
def test_a_shader_that_misses_a_required_case_fails(is_kept, missing):
    inputs = {"x": {}, "g": {"shape": "broadcast"}, "h": {"shape": "scalar", "optional": True, "default": 1}}
    bundle = render_in_memory(make_op("x * g + h", inputs, dtypes=["float32"]))
    (result,) = verify_with_runner(bundle, FilteringRunner(Kernel(bundle, get_baseline_device()), is_kept))
    assert f".wgsl is not verified: it did not get {missing}" in result.failures[0].reason


def test_a_shader_that_no_call_reaches_fails():
    bundle = render_in_memory(make_op("x", dtypes=["float32"]))
    plan = json.loads(bundle.read_text("plan.json"))
    for derived in (plan["derive"], *(variant["derive"] for variant in plan["variants"])):
        derived.update(dict.fromkeys(derived.keys() & {"split"}, "0"))
    (result,) = verify_bundle(replace_files(bundle, {"plan.json": json.dumps(plan)}), get_baseline_device())
    assert "op.f32.bulk.wg64.wgsl is not verified: it did not get any call" in [
        f.reason for f in result.failures
    ]


def test_error_is_reported_as_a_share_of_the_tolerance(tmp_path):
    (tmp_path / "op.toml").write_text(SCALE_MANIFEST.replace("x * factor", "exp(x) - 1"))
    run_cli("build", tmp_path / "op.toml", "--out", tmp_path)
    (result,) = json.loads(run_cli("verify", "--dist", tmp_path, "--attr", "factor=1", "--json").stdout)[
        "results"
    ]
    # The difference cancels near 0.
    assert result["worst_ulp"] > 1e4
    assert 0.05 < result["tolerance_share"] <= 1
    table = run_cli("verify", "--dist", tmp_path, "--attr", "factor=1").stdout
    assert f" {result['tolerance_share']:.0%} " in table
    assert "acme.Scale has no examples" in table
