"""Variant selection by guards and device features, and the axes along which a call is split."""

import json

import numpy as np
import pytest

import codegen
from codegen.backend.build import compile_bundle
from codegen.bundle.reader import WEBGPU, Bundle
from codegen.runtime.device import (
    DEFAULT_LIMITS,
    find_adapter,
    find_feature_device,
    get_plan_features,
    get_shared_device,
)
from codegen.runtime.kernel import Kernel
from codegen.runtime.plan import Plan
from tests.helpers import ROOT, make_op, render_in_memory

STORED = ROOT / "tests/data/format-1"
FEATURE_SHADER = "feature.wgsl"
# The directive of each feature, and an expression that needs the feature and equals 7.
FEATURE_CODE = {
    "subgroups": ("enable subgroups;", "subgroupMax(7.0)"),
    "shader-f16": ("enable f16;", "f32(f16(x[0]) + 6h)"),
}
each_feature = pytest.mark.parametrize("feature", FEATURE_CODE)


@pytest.fixture(scope="module")
def doubling_bundle():
    return render_in_memory(make_op("x + x", dtypes=["float32"]))


def replace_plan(bundle, plan):
    return Bundle(bundle.label, {**bundle.files, WEBGPU + "plan.json": json.dumps(plan).encode()})


def add_feature_variant(bundle, feature, required_features):
    """Prepends a variant that accepts one element and writes 7, so that the result identifies the variant."""
    directive, expression = FEATURE_CODE[feature]
    source = f"""{directive}
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main() {{ y[0] = {expression}; }}
"""
    plan = json.loads(bundle.read_text("plan.json"))
    dtype_condition = plan["variants"][0]["when"][0]
    size_condition = f"tunables.WORKGROUP_SIZE == {plan['tunables']['WORKGROUP_SIZE']['default']}"
    variant = {
        "id": "feature",
        "when": [dtype_condition, "numel(shapes.x) == 1", size_condition],
        "requires": {"features": required_features},
        "derive": {},
        "passes": [
            {"id": "main", "shader": FEATURE_SHADER, "bindings": ["x", "y"], "dispatch": {"x": "1", "y": "1"}}
        ],
    }
    plan["variants"].insert(0, variant)
    return replace_plan(
        Bundle(bundle.label, {**bundle.files, WEBGPU + FEATURE_SHADER: source.encode()}), plan
    )


def run_on_ones(bundle, device, element_count):
    return Kernel(bundle, device)({"x": np.ones(element_count, np.float32)})["y"].tolist()


@each_feature
def test_a_variant_runs_only_if_its_guard_holds_and_the_device_has_its_feature(
    doubling_bundle, feature, adapter, device
):
    bundle = add_feature_variant(doubling_bundle, feature, [feature])
    shared_device = get_shared_device(adapter)
    is_supported = feature in get_plan_features(find_adapter(adapter))
    assert run_on_ones(bundle, shared_device, 1) == [7 if is_supported else 2]
    assert run_on_ones(bundle, shared_device, 2) == [2, 2]
    assert run_on_ones(bundle, device, 1) == [2]


def test_a_variant_needs_every_feature_that_it_lists(doubling_bundle):
    plan = add_feature_variant(doubling_bundle, "subgroups", list(FEATURE_CODE)).parse_json("plan.json", Plan)
    size = plan.tunables.workgroup_size.default
    variant, fallback = plan.list_variants([size])
    assert (variant.features, fallback.features) == (set(FEATURE_CODE), set())
    assert [shader.file for shader in plan.collect_shaders([variant])] == [FEATURE_SHADER]
    for features, expected in [((), fallback), (["subgroups"], fallback), (list(FEATURE_CODE), variant)]:
        launch = plan.resolve_launch("float32", {"x": [1]}, {}, size, DEFAULT_LIMITS, features=features)
        assert launch.variant == expected.id


def test_features_have_webgpu_names(adapter):
    gpu_adapter = find_adapter(adapter)
    has_subgroups = not gpu_adapter.features.isdisjoint({"subgroup", "subgroups"})
    assert ("subgroups" in get_plan_features(get_shared_device(adapter))) == has_subgroups
    assert find_feature_device(["unknown-feature"], adapter) is None


@each_feature
def test_build_compiles_a_variant_with_exactly_its_features(doubling_bundle, feature, adapter):
    compile_bundle(add_feature_variant(doubling_bundle, feature, [feature]), adapter)
    with pytest.raises(codegen.DeviceError, match=f"{FEATURE_SHADER} does not compile"):
        compile_bundle(add_feature_variant(doubling_bundle, feature, []), adapter)


@each_feature
def test_build_skips_a_variant_only_if_the_adapter_lacks_its_feature(doubling_bundle, feature, adapter):
    bundle = add_feature_variant(doubling_bundle, feature, [feature])
    invalid_bundle = Bundle(bundle.label, {**bundle.files, WEBGPU + FEATURE_SHADER: b"invalid"})
    if feature in get_plan_features(find_adapter(adapter)):
        with pytest.raises(codegen.DeviceError, match=f"{FEATURE_SHADER} does not compile"):
            compile_bundle(invalid_bundle, adapter)
    else:
        compile_bundle(invalid_bundle, adapter)


@pytest.mark.parametrize(
    ("split_rank", "error", "message"),
    [
        ("1", codegen.CallError, "over the limit of 1024"),
        ("'all'", codegen.BundleError, "splitRank is 'all'"),
    ],
)
def test_an_oversized_call_is_split_only_along_the_axes_that_the_plan_names(
    doubling_bundle, split_rank, error, message
):
    plan = json.loads(doubling_bundle.read_text("plan.json"))
    plan["derive"]["splitRank"] = split_rank
    kernel = Kernel(replace_plan(doubling_bundle, plan), get_shared_device())
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    with pytest.raises(error, match=message):
        kernel({"x": np.ones((2, 300), np.float32)})


def test_a_stored_row_bundle_is_split_between_rows():
    kernel = codegen.load(STORED / "acme.Optional")
    x = np.random.default_rng(0).normal(size=(3, 5, 100)).astype(np.float32)
    expected = kernel({"x": x}, outputs=["scale"])
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    np.testing.assert_equal(kernel({"x": x}, outputs=["scale"]), expected)
    with pytest.raises(codegen.CallError, match="over the limit of 1024"):
        kernel({"x": x.reshape(5, 300)})


def test_a_stored_pointwise_bundle_is_split_along_every_axis():
    kernel = codegen.load(STORED / "acme.Stored")
    inputs = {"x": np.linspace(-3, 3, 2000, dtype=np.float16).reshape(2, -1), "gate": np.float16([[1], [2]])}
    expected = kernel(inputs)
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    np.testing.assert_equal(kernel(inputs), expected)
