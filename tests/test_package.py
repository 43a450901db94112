import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import GATED_ADD, ROOT, read_tree


def run_command(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("system", "expected"), [("Windows_NT", ".venv/Scripts/ruff"), ("", ".venv/bin/ruff")]
)
def test_make_uses_the_platforms_scripts_directory(system, expected):
    assert f"{expected} check" in run_command("make", "--dry-run", "lint", f"OS={system}", cwd=ROOT)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_builds_and_verifies_outside_the_checkout(tmp_path, dist, source):
    clone = tmp_path / "clone"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".*", "dist", "tests", "node_modules", "__pycache__")
    )
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, clone)
        (target,) = tmp_path.glob("*.whl")
    else:
        run_command("git", "init", cwd=clone)
        run_command("git", "add", ".", cwd=clone)
        run_command(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-m",
            "All",
            cwd=clone,
        )
        target = f"git+{clone.as_uri()}"
    site = tmp_path / "site"
    run_command(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, target
    )
    shutil.rmtree(clone)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run_command(
        sys.executable, "-c", "import codegen.resources as r; print(r.TEMPLATES)", **outside
    )
    run_command(site / "bin/codegen", "build", "GatedAdd", **outside)
    assert read_tree(tmp_path / "dist" / GATED_ADD) == read_tree(dist / GATED_ADD)
    assert "3 passed, 0 failed" in run_command(site / "bin/codegen", "verify", **outside)
