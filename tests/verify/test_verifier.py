import json
import shutil

import pytest

from codegen.bundle.reader import WEBGPU, Bundle
from codegen.ir.dtypes import DTYPES
from codegen.runtime.device import describe_adapter, get_baseline_device, list_adapters
from codegen.runtime.kernel import Kernel
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.results import Result
from codegen.verify.verifier import run_cases, verify_bundle
from tests.helpers import (
    CATALOGUE,
    EXAMPLES,
    GELU,
    SAMPLE,
    SWIGLU,
    create_default_suite,
    make_op,
    make_operation_coverage_ops,
    render_in_memory,
    rewrite_bundle,
    run_cli,
)
from tests.verify.mutants import mutate_bundle


@pytest.mark.parametrize(
    ("op_id", "adapter_name"),
    [
        pytest.param(op_id, name, id=f"{name.split()[0].strip(':')}-{op_id}")
        for name in map(describe_adapter, list_adapters())
        for op_id in (SAMPLE if "SwiftShader" in name else CATALOGUE + EXAMPLES)
    ],
)
def test_every_shader_of_every_built_in_op_passes(catalogue, adapter_name, op_id):
    results = verify_bundle(Bundle.open(catalogue / op_id), get_baseline_device(adapter_name))
    assert [failure for result in results for failure in result.failures] == []
    dispatched_files = {file for result in results for file in result.shaders}
    assert dispatched_files == {path.name for path in (catalogue / op_id / WEBGPU).glob("*.wgsl")}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_operation_meets_its_bound(device, dtype):
    for op in make_operation_coverage_ops(dtype):
        bundle, result = render_in_memory(op), Result(op.id, dtype, {}, None)
        # Every other case has a partial last vector, so only the tail shader has to compile.
        cases = list(create_default_suite(bundle, dtype).generate_value_cases())[1::2]
        run_cases(op, DeviceRunner(Kernel(bundle, device)), cases, result)
        assert (result.failures, result.measured > 0) == ([], True)


def test_the_specifications_eleven_examples_are_pinned(dist):
    cases = [
        json.loads((dist / op_id / WEBGPU / "test.json").read_text())["cases"] for op_id in (GELU, SWIGLU)
    ]
    assert [sum("float64" not in case["name"] for case in op_cases) for op_cases in cases] == [7, 4]


@pytest.mark.parametrize(("old", "new"), [("f32.bulk", "f16.bulk"), ("{", "")])
def test_a_hub_manifest_that_differs_from_the_plan_fails(old, new):
    mutant = mutate_bundle(render_in_memory(make_op("x", dtypes=["float32"])), "manifest.json", old, new)
    (result,) = verify_bundle(mutant, get_baseline_device())
    (failure,) = result.failures
    assert failure.reason == "manifest.json does not follow plan.json"


def test_a_false_max_ulp_and_a_wrong_example_fail():
    op_with_bound = make_op("gelu(x)", dtypes=["float32"], max_ulp={"float32": 1})
    assert (
        "max_ulp is 1"
        in verify_bundle(render_in_memory(op_with_bound), get_baseline_device())[0].failures[0].reason
    )
    op_with_example = make_op(
        "x", dtypes=["float32"], examples=[{"inputs": {"x": [1]}, "outputs": {"y": [1.001]}}]
    )
    assert (
        verify_bundle(render_in_memory(op_with_example), get_baseline_device())[0].failures[0].reason
        == "differs from the pinned value"
    )


def test_a_failure_shows_the_variant_input_expected_and_actual(dist, tmp_path):
    copy = shutil.copytree(dist / GELU, tmp_path / "downloaded")
    rewrite_bundle(copy, "*.f32.none.bulk.wg64.wgsl", "x) - tail", "x) * 1.0001 - tail")
    result = run_cli("verify", copy, "--attr", "approximate=none")
    assert result.exit_code == 1
    for text in ("FAIL ai.onnx.Gelu float32", "f32_none_wg64", "input     x = ", "expected  ", "actual    "):
        assert text in result.stdout
    assert "3 passed, 1 failed" in result.stdout
