"""Manifests and bundles that users stored must open in full in every later release."""

import shutil

import numpy as np
import pytest

import codegen
from codegen.backend.render import render_bundle
from codegen.bundle.reader import Bundle
from codegen.frontend.catalogue import read_manifest
from codegen.ir.dtypes import DTYPES
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.verify.verifier import list_notes
from tests.helpers import ROOT, run_cli

each_format = pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/data/format-*")), ids=lambda path: path.name
)


@each_format
def test_a_stored_bundle_verifies(stored):
    result = run_cli("verify", stored / "acme.Stored")
    assert result.exit_code == 0, result.output


@each_format
def test_a_stored_bundle_joins_the_index_and_its_manifest_builds_over_it(stored, tmp_path):
    shutil.copytree(stored / "acme.Stored", tmp_path / "acme.Stored")
    assert run_cli("build", "GatedAdd", "--out", tmp_path).exit_code == 0
    assert "acme.Stored" in (tmp_path / "index.js").read_text()
    assert run_cli("build", stored / "manifest.toml", "--out", tmp_path).exit_code == 0
    assert (
        run_cli("verify", "Stored", "--dist", tmp_path, "--attr", "times=1", "--attr", "scale=0.5").exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("op_id", "manifest"), [("acme.Stored", "manifest.toml"), ("acme.Optional", "optional.toml")]
)
def test_a_host_that_follows_stored_headers_runs_todays_shaders(op_id, manifest):
    """The stored plan has their bindings, uniform offsets and dispatch rules."""
    stored = Bundle.open(ROOT / "tests/data/format-1" / op_id)
    current = render_bundle(read_manifest(ROOT / "tests/data/format-1" / manifest))
    shaders = {path: current[path] for path in stored.files if path.endswith(".wgsl")}
    kernels = [
        Kernel(each, get_baseline_device()) for each in (stored, Bundle(op_id, stored.files | shaders))
    ]
    op, rng = stored.op, np.random.default_rng(0)
    for shape in [(3, 8), (5, 77), (2, 4096)]:
        dtype = DTYPES[op.dtypes[0]]
        inputs = {
            n: dtype.create_array(rng.normal(size=port.resolve_shape(shape))) for n, port in op.inputs.items()
        }
        expected, actual = (kernel(inputs, op.build_sample_attributes(op.choices[0])) for kernel in kernels)
        for name, values in expected.items():
            np.testing.assert_allclose(actual[name], values, rtol=1e-5, atol=1e-6)


def test_a_stored_bundle_that_binds_a_name_twice_computes_and_asks_for_a_rebuild(tmp_path):
    stored = shutil.copytree(ROOT / "tests/data/format-1/acme.Optional", tmp_path / "acme.Optional")
    y = codegen.load(stored)({"x": np.float32([0, 0, 0, 4])})["y"]
    np.testing.assert_allclose(y, [-0.5, -0.5, -0.5, 1.5], 1e-6)
    result = run_cli("verify", stored)
    assert (result.exit_code, "acme.Optional needs a rebuild" in result.stdout) == (0, True), result.output
    result = run_cli("publish", stored, "--namespace", "acme", "--dry-run")
    assert (result.exit_code, "binds x twice in one pass" in result.stderr) == (2, True), result.output
    assert run_cli("build", ROOT / "tests/data/format-1/optional.toml", "--out", tmp_path).exit_code == 0
    assert list_notes(Bundle.open(stored)) == []
