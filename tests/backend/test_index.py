import shutil
import subprocess
import sys

import pytest

from codegen.bundle.reader import METADATA
from tests.helpers import CORE, GELU, SWIGLU, read_tree, run_cli


def list_indexed_ops(out):
    text = (out / "index.js").read_text()
    return [op_id for op_id in CORE if f'import("./{op_id}/kernel.js")' in text]


def test_the_index_lists_the_bundles_on_disk(tmp_path):
    run_cli("build", "Gelu", "--out", tmp_path)
    run_cli("build", "SwiGLU", "--out", tmp_path)
    assert list_indexed_ops(tmp_path) == [GELU, SWIGLU]
    (tmp_path / GELU / METADATA).unlink()
    assert "stale" in run_cli("build", "SwiGLU", "--out", tmp_path, "--check").stdout
    assert f"leaves out {tmp_path / GELU}" in run_cli("build", "SwiGLU", "--out", tmp_path).stderr
    assert list_indexed_ops(tmp_path) == [SWIGLU]


def test_builds_at_the_same_time_all_reach_the_index(tmp_path):
    builds = [
        subprocess.Popen([sys.executable, "-m", "codegen", "build", op, "--out", tmp_path]) for op in CORE
    ]
    assert [process.wait() for process in builds] == [0, 0, 0]
    assert list_indexed_ops(tmp_path) == list(CORE)


@pytest.mark.parametrize("name", ["index.js", "index.d.ts", "package.json"])
def test_an_apps_own_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    result = run_cli("build", "Gelu", "--out", tmp_path)
    assert (result.exit_code, f"{name} would be overwritten" in result.stderr) == (2, True)
    assert read_tree(tmp_path) == {name: b"{}"}


def test_a_checkout_without_the_index_is_up_to_date(dist, tmp_path):
    shutil.copytree(dist / GELU, tmp_path / GELU)
    assert run_cli("build", "Gelu", "--out", tmp_path, "--check").exit_code == 0
