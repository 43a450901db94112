import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen
from codegen.bundle.reader import METADATA, WEBGPU
from codegen.ir.dtypes import DEFAULT_DTYPES, DTYPES
from codegen.runtime import workspace
from codegen.runtime.device import (
    DEFAULT_LIMITS,
    describe_adapter,
    get_baseline_device,
    get_plan_limits,
    list_adapters,
)
from tests.helpers import GATED_ADD, GELU, SWIGLU, rewrite_bundle

ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("op_id", "inputs", "attrs", "message"),
    [
        (GELU, ONES, None, "inputs must be a dict"),
        (GELU, {}, None, "input x is missing"),
        (GELU, {"X": ONES}, None, "unknown input 'X'; did you mean 'x'?"),
        (GELU, {"x": [1.0]}, None, "x must be a plain NumPy array, not list"),
        (GELU, {"x": np.ma.masked_array(ONES)}, None, "not MaskedArray"),
        (GELU, {"x": np.ones(2, np.int32)}, None, "x has dtype int32; expected float32, float16, bfloat16"),
        (
            GELU,
            {"x": ONES},
            {"approximate": "fast"},
            "approximate: expected one of 'none', 'tanh', not 'fast'",
        ),
        (GELU, {"x": ONES}, {"aproximate": "tanh"}, "did you mean 'approximate'?"),
        (GELU, {"x": ONES}, "tanh", "attrs must be a dict"),
        (SWIGLU, {"a": ONES, "b": ONES.T}, None, "b has shape [3, 2]; expected [2, 3], the shape of a"),
        (SWIGLU, {"a": ONES, "b": ONES[0]}, None, "b has shape [3]"),
        (SWIGLU, {"a": ONES, "b": ONES.astype(np.float16)}, None, "b is float16 but a is float32"),
        *[
            (SWIGLU, {"a": ONES, "b": ONES}, {"alpha": a}, "finite number")
            for a in ("1", True, None, 1e39, np.nan)
        ],
        (GATED_ADD, {"X": ONES, "Y": ONES, "gate": ONES}, None, "gate has shape [2, 3]; expected [2, 1]"),
        (GATED_ADD, {"X": ONES, "Y": ONES, "gate": ONES[:, 0]}, None, "gate has shape [2]; expected [2, 1]"),
        (
            GATED_ADD,
            dict.fromkeys(["X", "Y", "gate"], np.float32(1)),
            None,
            "X has shape []; expected a last",
        ),
        (GATED_ADD, {"X": ONES, "Y": ONES, "gate_weight": ONES}, None, "unknown input 'gate_weight'"),
    ],
)
def test_a_bad_call_names_the_op_the_argument_and_what_was_expected(dist, op_id, inputs, attrs, message):
    with pytest.raises(codegen.CallError, match=op_id) as error:
        codegen.load(dist / op_id)(inputs, attrs)
    assert message in str(error.value)


def test_views_and_other_byte_orders_are_read_as_their_values(dist):
    gelu = codegen.load(dist / GELU)
    x = np.linspace(-3, 3, 60).astype(np.float16).reshape(6, 10)
    y = gelu({"x": x})["y"]
    for view in (np.transpose, np.flip, lambda t: t.ravel()[1:8], lambda t: np.broadcast_to(t[0], (3, 10))):
        np.testing.assert_array_equal(gelu({"x": view(x)})["y"], view(y))
    np.testing.assert_array_equal(gelu({"x": x.astype(">f2")})["y"], y)


@pytest.mark.parametrize("shape", [(700, 1), (5, 31, 7), (3, 512), (3, 513), (2000,)])
def test_pieces_follow_rows_and_split_a_row_that_is_too_long(dist, shape):
    kernel = codegen.load(dist / GATED_ADD)
    kernel.limits["maxStorageBufferBindingSize"] = 1024
    rng = np.random.default_rng(0)
    x, y, gate = (rng.normal(size=size).astype(np.float16) for size in (shape[::-1], shape, (*shape[:-1], 1)))
    np.testing.assert_array_equal(kernel({"X": x.T, "Y": y, "gate": gate})["output"], x.T + y * gate)
    with pytest.raises(codegen.CallError, match="gate has shape"):
        kernel({"X": y, "Y": y, "gate": gate[None]})


def test_threads_each_get_their_own_result(dist):
    kernel = codegen.load(dist / GATED_ADD)

    def add(k):
        return kernel({"X": ONES * k, "Y": ONES, "gate": ONES[:, :1]})["output"][0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, range(32))) == list(range(1, 33))


def test_repeated_calls_reuse_their_buffers_within_a_bound(dist, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_IDLE_BYTES", 100_000)
    kernel = codegen.load(dist / SWIGLU)
    a, b = np.full((2, 2000), 100, np.float32)
    first = kernel({"a": a, "b": b})["y"]
    with monkeypatch.context() as patch:
        patch.setattr(kernel.device, "create_buffer", None)
        second = kernel({"a": a, "b": -b})["y"]
    assert (set(first), set(second)) == ({10_000}, {-10_000})
    for count in range(1990, 2000):
        assert set(kernel({"a": a[:count], "b": b[:count]})["y"]) == {10_000}
        assert 0 < workspace.IDLE.size <= 100_000
    del kernel, patch
    gc.collect()
    assert workspace.IDLE.size == 0


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 6), max_size=5),
    st.integers(1, 70),
    st.sampled_from([DTYPES[name] for name in DEFAULT_DTYPES]),
    st.sampled_from([64, 128, 256]),
)
def test_any_shape_gives_numpys_result(dist, leading, channels, dtype, size):
    rng = np.random.default_rng(channels)
    x, y, gate = (dtype.create_array(rng.normal(size=(*leading, width))) for width in (channels, channels, 1))
    output = codegen.load(dist / GATED_ADD, workgroup_size=size)({"X": x, "Y": y, "gate": gate})["output"]
    assert (output.shape, output.tobytes()) == (x.shape, (x + y * gate).tobytes())


@pytest.mark.parametrize(
    "name", ["README.md", "index.js", WEBGPU + "plan.json", WEBGPU + "gelu.bf16.tanh.bulk.wg64.wgsl"]
)
def test_a_changed_or_missing_file_is_named(scratch_dist, name):
    path = scratch_dist / GELU / name
    path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(codegen.BundleError, match=f"{path.name} has changed"):
        codegen.load(scratch_dist / GELU)
    path.unlink()
    with pytest.raises(codegen.BundleError, match=f"{path.name}: No such file"):
        codegen.load(scratch_dist / GELU)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: metadata["codegen"].update(format=99), "format 99, which is newer"),
        (lambda metadata: metadata.pop("codegen"), "not wgsl-codegen's metadata"),
        (lambda metadata: metadata["digest"]["files"].pop("plan.json"), "no digest for plan.json"),
        (lambda metadata: metadata["digest"]["files"].update({"../../../x": ""}), "not a path inside"),
    ],
)
def test_wrong_metadata_is_refused(scratch_dist, edit, message):
    path = scratch_dist / GELU / METADATA
    metadata = json.loads(path.read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))
    with pytest.raises(codegen.BundleError, match=message):
        codegen.load(scratch_dist / GELU)


def test_the_harness_obeys_the_emitted_plan(scratch_dist):
    rewrite_bundle(scratch_dist / SWIGLU, "plan.json", '"attrs.alpha"', '"0"')
    assert (codegen.load(scratch_dist / SWIGLU)({"a": ONES, "b": ONES})["y"] == 0.5).all()


def test_a_shader_that_does_not_compile_is_a_clear_error(scratch_dist):
    rewrite_bundle(scratch_dist / GELU, "*.wgsl", "fn main(", "fn main((")
    with pytest.raises(codegen.DeviceError, match=r"tail\.wg64\.wgsl does not compile"):
        codegen.load(scratch_dist / GELU)({"x": ONES})


def test_wrong_options_are_refused(dist, tmp_path):
    with pytest.raises(codegen.BundleError, match="is not a bundle"):
        codegen.load(tmp_path)
    with pytest.raises(codegen.CallError, match="built: 64, 128, 256"):
        codegen.load(dist / GELU, workgroup_size=32)
    with pytest.raises(codegen.AdapterError, match="no adapter matches 'abacus'; found: "):
        codegen.load(dist / GELU, adapter="abacus")
    for path, options in [(None, {}), (dist / GELU, {"device": "cuda"}), (dist / GELU, {"adapter": 1})]:
        with pytest.raises(codegen.CallError, match=", not "):
            codegen.load(path, **options)
    with pytest.raises(codegen.CallError, match="not both"):
        codegen.load(dist / GELU, adapter="", device=get_baseline_device())


def test_the_baseline_device_has_default_limits_and_no_feature(device):
    assert get_plan_limits(device).items() <= DEFAULT_LIMITS.items()
    assert device.limits["max-storage-buffers-per-shader-stage"] == 8
    assert not device.features


@pytest.mark.skipif("CI" not in os.environ, reason="only CI promises these two adapters")
def test_ci_has_both_software_adapters():
    names = " ".join(map(describe_adapter, list_adapters()))
    assert "lavapipe" in names
    assert "SwiftShader" in names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"a",', '"c",', "unknown port 'c'"),
        ('"y": "', '"y": "0 - 1 - ', "not a grid"),
        ("numel", "nope", "failed"),
    ],
)
def test_a_malformed_plan_is_a_clear_error(scratch_dist, old, new, message):
    rewrite_bundle(scratch_dist / SWIGLU, "plan.json", old, new)
    with pytest.raises(codegen.BundleError, match=message):
        codegen.load(scratch_dist / SWIGLU)({"a": ONES, "b": ONES})
