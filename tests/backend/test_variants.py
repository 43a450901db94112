"""A schedule's guards and features reach the plan, the Hub's manifest, kernel.js and verify."""

import json

import pytest

from codegen import schedule
from codegen.bundle.reader import WEBGPU
from codegen.ir.queries import query_shape
from codegen.runtime.device import DEFAULT_LIMITS, get_baseline_device
from codegen.runtime.plan import Plan
from codegen.verify.verifier import verify_bundle
from tests.helpers import make_op, render_in_memory
from tests.schedules import TwoVariantSchedule


@pytest.fixture
def bundle(monkeypatch):
    guard = (query_shape("x").element_count > 100).define("is_large")
    preferred = {"name": "fast", "guard": guard, "features": frozenset({"shader-f16"})}
    monkeypatch.setattr(schedule, "SCHEDULES", (TwoVariantSchedule(preferred, {}),))
    return render_in_memory(make_op("x + x", dtypes=["float32"]))


@pytest.mark.parametrize(
    ("count", "features", "expected"),
    [(101, ["shader-f16"], "f32_fast_wg128"), (100, ["shader-f16"], "f32_wg128"), (101, [], "f32_wg128")],
)
def test_the_plan_chooses_by_guard_and_features(bundle, count, features, expected):
    plan = bundle.parse_json("plan.json", Plan)
    launch = plan.resolve_launch("float32", {"x": [count]}, {}, 128, DEFAULT_LIMITS, features=features)
    assert launch.variant == expected


def test_every_host_gets_the_guard_and_the_features(bundle):
    manifest = json.loads(bundle.files[WEBGPU + "manifest.json"])
    _, preferred, fallback = manifest["variants"]
    assert (preferred["when"][-1], preferred["requires"]) == ("is_large", {"features": ["shader-f16"]})
    assert ("is_large" in manifest["derive"], "requires" in fallback) == (True, False)
    assert b'features:["shader-f16"],when:[s=>s.is_large]' in bundle.files["kernel.js"]
    assert "enable f16;" in bundle.read_text("op.f32.fast.bulk.wg128.wgsl")


def test_both_variants_pass_verify(bundle):
    assert {result.passed for result in verify_bundle(bundle, get_baseline_device())} == {True}
