import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import codegen
from codegen.backend import render
from codegen.backend.build import build_bundles
from codegen.bundle.reader import WEBGPU
from tests.helpers import (
    ACTIVATIONS,
    CORE,
    GELU,
    SCALE_MANIFEST,
    SWIGLU,
    make_op,
    read_tree,
    rewrite_bundle,
    run_cli,
)


def test_help_imports_nothing_heavy():
    script = "import sys, codegen.cli; print(*{name.split('.')[0] for name in sys.modules})"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "wgpu", "pydantic", "jinja2", "rich", "scipy"} & set(modules.split())


def test_list_and_adapters(adapter):
    assert all(op_id in run_cli("list").stdout for op_id in CORE)
    assert adapter in run_cli("adapters").stdout


def test_building_one_op_leaves_the_others(scratch_dist, tmp_path):
    before = {op_id: read_tree(scratch_dist / op_id) for op_id in CORE}
    (tmp_path / "scale.toml").write_text(SCALE_MANIFEST)
    result = run_cli("build", tmp_path / "scale.toml", "Gelu", "--out", scratch_dist)
    assert result.stdout.split() == [
        "built",
        str(scratch_dist / "acme.Scale"),
        "unchanged",
        str(scratch_dist / GELU),
    ]
    assert {op_id: read_tree(scratch_dist / op_id) for op_id in CORE} == before
    assert run_cli("verify", "Scale", "--dist", scratch_dist).exit_code == 0


def test_a_shader_that_fails_to_compile_leaves_every_bundle_as_it_was(scratch_dist, monkeypatch):
    before, real = read_tree(scratch_dist), render.render_shader
    monkeypatch.setattr(
        render, "render_shader", lambda op, *rest: real(op, *rest) + ("?" if op.id == SWIGLU else "\n")
    )
    result = run_cli("build", *CORE, "--out", scratch_dist)
    assert (result.exit_code, "does not compile" in result.stderr) == (2, True)
    assert read_tree(scratch_dist) == before


def test_check_reports_and_writes_nothing(catalogue, tmp_path):
    scratch_dist = shutil.copytree(catalogue, tmp_path / "dist", ignore=shutil.ignore_patterns("example.*"))
    assert run_cli("build", "Gelu", "--out", scratch_dist).exit_code == 0
    assert run_cli("build", "--check", "--out", scratch_dist).exit_code == 0
    (scratch_dist / GELU / WEBGPU / "plan.json").rename(scratch_dist / GELU / WEBGPU / "old.json")
    (scratch_dist / SWIGLU / "README.md").write_text("edited")
    (scratch_dist / "acme.Gone" / WEBGPU).mkdir(parents=True)
    before = read_tree(scratch_dist)
    result = run_cli("build", "--check", "--out", scratch_dist)
    assert result.exit_code == 1
    found = {(line.split()[0], line.rpartition("/")[2]) for line in result.stdout.splitlines()}
    assert found == {
        ("missing", "plan.json"),
        ("orphaned", "old.json"),
        ("stale", "README.md"),
        # The page's cases come from each plan.json.
        ("stale", "index.html"),
        ("orphaned", "acme.Gone"),
    }
    assert read_tree(scratch_dist) == before


def test_workgroup_size_sets_the_default_and_adds_its_shaders(tmp_path):
    assert run_cli("build", "SwiGLU", "--out", tmp_path, "--workgroup-size", 48).exit_code == 0
    assert "wg128" not in (tmp_path / SWIGLU / WEBGPU / "manifest.json").read_text()
    kernel = codegen.load(tmp_path / SWIGLU)
    assert kernel.workgroup_size == 48
    ones = np.ones(5000, np.float32)
    assert (kernel({"a": ones, "b": ones}, {"alpha": 0})["y"] == 0.5).all()


def test_verify_checks_a_users_own_tensors(dist, adapter):
    inputs = ACTIVATIONS / "smollm2-swiglu.safetensors"
    options = ["--dist", dist, "--inputs", inputs, "--attr", "alpha=0.5", "--adapter", adapter, "--json"]
    report = json.loads(run_cli("verify", "SwiGLU", *options).stdout)
    (result,) = report["results"]
    assert (report["adapter"], report["passed"]) == (adapter, True)
    assert (result["dtype"], result["attrs"], result["elements"]) == ("bfloat16", {"alpha": 0.5}, 9 * 1536)
    assert 0.4 < result["worst_ulp"] < 0.51


def test_thorough_reaches_the_largest_tensor(tmp_path):
    (tmp_path / "negate.toml").write_text(SCALE_MANIFEST.replace("x * factor", "-x"))
    run_cli("build", tmp_path, "--out", tmp_path)
    report = json.loads(
        run_cli("verify", "--dist", tmp_path, "--attr", "factor=1", "--thorough", "--json").stdout
    )
    assert report["passed"]
    assert report["results"][0]["elements"] > 2 * 2**25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build Gelo", "unknown op 'Gelo'; did you mean 'Gelu'?"),
        ("build absent.toml", "absent.toml: No such file"),
        ("build dist/", "no .toml manifests"),
        ("build Gelu --out junk.safetensors/out", "Not a directory"),
        ("build Gelu --workgroup-size 512", "not in the range"),
        ("verify Relu6", "unknown op 'Relu6'"),
        ("verify --dist absent", "no bundles in absent; run `codegen build`"),
        ("verify dist/absent", "is not a bundle"),
        ("verify Gelu --adapter abacus", "no adapter matches"),
        ("verify Gelu --no-open", "--no-open needs --browser"),
        ("verify Gelu --attr approximate", "NAME=VALUE"),
        ("verify Gelu --attr alpha=1", "unknown attribute 'alpha'"),
        ("verify SwiGLU --attr alpha=big", "expected a finite number"),
        ("verify Gelu --inputs junk.safetensors", "cannot be read as safetensors"),
        (
            "verify Gelu --inputs uneven.safetensors",
            "no tensor named x, which ai.onnx.Gelu needs; it has: a, b",
        ),
        ("verify SwiGLU --inputs uneven.safetensors", "b has shape [3]; expected [2]"),
        ("verify Gelu --inputs empty.safetensors", "nothing to verify"),
        ("verify Gelu --inputs integers.safetensors", "x has dtype I32; expected float32"),
        ("build SwiGLU --out dist/ai.onnx.Gelu", "is itself a bundle"),
        ("bench acme.Absent", "unknown op"),
    ],
)
def test_bad_input_exits_2_with_one_message(scratch_dist, monkeypatch, arguments, message):
    monkeypatch.chdir(scratch_dist.parent)
    (scratch_dist.parent / "junk.safetensors").write_text("junk")
    save_file({"a": np.ones(2, np.float32), "b": np.ones(3, np.float32)}, "uneven.safetensors")
    save_file({"x": np.ones(0, np.float32)}, "empty.safetensors")
    save_file({"x": np.ones(1, np.int32)}, "integers.safetensors")
    result = run_cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="hides adapters through Vulkan's loader")
def test_with_no_adapter_the_message_says_what_to_install(tmp_path):
    hidden = os.environ | dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    command = [sys.executable, "-m", "codegen", "build", "Gelu"]
    result = subprocess.run(command, cwd=tmp_path, env=hidden, capture_output=True, text=True)
    assert result.returncode == 2
    assert "mesa-vulkan-drivers" in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["cp932", "ascii"])
def test_a_character_that_stdout_cannot_encode_is_replaced(tmp_path, encoding):
    def run_encoded(*arguments):
        command = [sys.executable, "-m", "codegen", *arguments]
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    (tmp_path / "scale.toml").write_text(SCALE_MANIFEST)
    assert b"acme.Scale" in run_encoded("build", "scale.toml", "--out", "été")
    assert b" us " in run_encoded("bench", "--dist", "été", "--preset", "smoke")


def test_check_covers_built_in_bundles_beside_local_manifests(scratch_dist, monkeypatch):
    monkeypatch.chdir(scratch_dist.parent)
    (scratch_dist.parent / "manifests").mkdir()
    (scratch_dist.parent / "manifests/._hidden.toml").write_bytes(b"\xff")
    assert run_cli("list").exit_code == 0
    (scratch_dist.parent / "manifests/scale.toml").write_text(SCALE_MANIFEST)
    run_cli("build")
    (scratch_dist / GELU / "kernel.js").write_text("edited")
    assert run_cli("build", "--check").stdout.split() == ["stale", f"dist/{GELU}/kernel.js"]


def test_a_folder_of_bundles_stands_for_all_of_them(tmp_path):
    (tmp_path / "scale.toml").write_text(SCALE_MANIFEST)
    run_cli("build", tmp_path, "--out", tmp_path / "kernels")
    assert "1 passed" in run_cli("verify", tmp_path / "kernels", "--attr", "factor=2").stdout


def test_many_bundles_are_verified_in_order_and_a_failure_among_them_counts(tmp_path):
    ops = [make_op("x + 1.5", id=f"test.Op{k}", dtypes=["float32"]) for k in range(4)]
    build_bundles(ops, tmp_path)
    rewrite_bundle(tmp_path / "test.Op2", "*.tail.*", "vec4f(1.5)", "vec4f(1.25)")
    result = run_cli("verify", "--dist", tmp_path, "--json")
    rows = [(row["op"], row["passed"]) for row in json.loads(result.stdout)["results"]]
    assert (result.exit_code, rows) == (1, [(op.id, op.id != "test.Op2") for op in ops])
    rewrite_bundle(tmp_path / "test.Op1", "*.tail.*", "vec4f(1.5)", "oops")
    result = run_cli("verify", "--dist", tmp_path)
    assert (result.exit_code, "does not compile" in result.stderr) == (2, True)
