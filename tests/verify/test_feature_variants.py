"""A variant that requires a device feature is verified with its fallback, or reported as not run."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from codegen.bundle.hub_manifest import build_webgpu_metadata, convert_to_hub_manifest
from codegen.cli.terminal import print_results
from codegen.runtime.device import find_feature_device, get_baseline_device, get_shared_device
from codegen.verify.verifier import verify_bundle, verify_inputs
from tests.helpers import make_op, render_in_memory
from tests.verify.mutants import mutate_bundle, replace_files

FEATURE_SHADERS = {"feature.bulk.wgsl", "feature.tail.wgsl"}


def build_feature_bundle(feature):
    """Prepends a copy of the first variant that requires `feature` and more than 8 elements."""
    bundle = render_in_memory(make_op("x * 3", dtypes=["float32"]))
    plan, metadata = (json.loads(bundle.read_text(name)) for name in ("plan.json", "metadata.json"))
    fallback = plan["variants"][0]
    *choices, size_condition = fallback["when"]
    variant = fallback | {
        "id": "feature",
        "when": [*choices, "numel(shapes.x) > 8", size_condition],
        "requires": {"features": [feature]},
        "passes": [step | {"shader": f"feature.{step['id']}.wgsl"} for step in fallback["passes"]],
    }
    plan["variants"].insert(0, variant)
    manifest = convert_to_hub_manifest(plan)
    metadata["webgpu"] = build_webgpu_metadata(manifest)
    documents = {"plan.json": plan, "manifest.json": manifest, "metadata.json": metadata}
    shaders = {f"feature.{step['id']}.wgsl": bundle.read_text(step["shader"]) for step in fallback["passes"]}
    return replace_files(bundle, shaders | {name: json.dumps(value) for name, value in documents.items()})


@pytest.fixture(scope="module")
def supported_bundle():
    feature = next((name for name in ("shader-f16", "subgroups") if find_feature_device([name])), None)
    if feature is None:
        pytest.skip("the adapter has no optional feature")
    return build_feature_bundle(feature)


def test_a_feature_variant_and_its_fallback_both_run(supported_bundle):
    (result,) = verify_bundle(supported_bundle, get_baseline_device())
    assert (result.failures, result.variants_not_run) == ([], {})
    assert result.shaders > FEATURE_SHADERS | {"op.f32.bulk.wg64.wgsl"}
    assert "variants_not_run" not in result.to_json()


@pytest.mark.parametrize(
    ("shader", "variant"), [("feature.bulk.wgsl", "feature"), ("op.f32.bulk.wg64.wgsl", "f32_wg64")]
)
def test_a_defect_in_either_variant_fails(supported_bundle, tmp_path, shader, variant):
    mutant = mutate_bundle(supported_bundle, shader, "(3.0)", "(3.5)")
    save_file({"x": np.ones(16, np.float32)}, tmp_path / "inputs.safetensors")
    results = [
        *verify_bundle(mutant, get_baseline_device()),
        verify_inputs(mutant, get_shared_device(), tmp_path / "inputs.safetensors", {}),
    ]
    assert [[failure.variant for failure in result.failures] for result in results] == [[variant]] * 2


def test_a_variant_whose_feature_the_adapter_lacks_is_reported_as_not_run(capsys):
    (result,) = verify_bundle(build_feature_bundle("unknown-feature"), get_baseline_device())
    assert (result.failures, result.shaders & FEATURE_SHADERS) == ([], set())
    assert result.to_json()["variants_not_run"] == {"feature": ["unknown-feature"]}
    print_results("adapter", [result])
    assert "NOT RUN test.Op: variant feature requires unknown-feature" in capsys.readouterr().out
