"""What editors, Git and file managers do to an output directory between builds."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from codegen.bundle.reader import METADATA, WEBGPU, Bundle, compute_digest
from tests.helpers import SCALE_MANIFEST, read_tree, run_cli

BUNDLE = Path("dist/acme.Scale")
MANIFEST = Path("manifests/scale.toml")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/manifests").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    MANIFEST.write_text(SCALE_MANIFEST)
    run_build()


def run_build(*options):
    result = run_cli("build", *options)
    assert result.exit_code == 0, result.output
    return result


def change_manifest():
    MANIFEST.write_text(SCALE_MANIFEST.replace("Scales.", "Multiplies.").replace("float32", "float16"))


def read_backups():
    return {name: content for name, content in read_tree(Path("dist")).items() if name.endswith(".bak")}


def append_text(path, text):
    path.write_bytes(path.read_bytes() + text)
    return path.read_bytes()


def run_git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def clone_with_crlf(monkeypatch):
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "All")
    run_git("clone", "--config", "core.autocrlf=true", ".", "../clone")
    monkeypatch.chdir("../clone")
    assert b"\r\n" in MANIFEST.read_bytes()


def test_a_rebuild_saves_each_edit_of_the_card_and_gives_a_working_bundle():
    first = append_text(BUNDLE / "README.md", b"First notes\n")
    assert f"saved as {BUNDLE.resolve() / 'README.md.1.bak'}" in run_build().stderr
    second = append_text(BUNDLE / "README.md", b"Second notes\n")
    run_build()
    assert read_backups() == {"acme.Scale/README.md.1.bak": first, "acme.Scale/README.md.2.bak": second}
    assert b"notes" not in Bundle.open(BUNDLE).files["README.md"]
    assert "saved" not in run_build().stderr
    run_build("--check")


@pytest.mark.parametrize("is_manifest_changed", [False, True])
def test_a_rebuild_saves_an_edit_of_any_generated_file(is_manifest_changed):
    expected = {
        f"{name.replace(WEBGPU, '')}.1.bak": append_text(Path("dist", name), b"\n\n")
        for name in read_tree(Path("dist"))
    }
    if is_manifest_changed:
        change_manifest()
    assert run_build().stderr.count("saved as") == len(expected)
    assert read_backups() == expected
    run_build("--check")


def test_a_rebuild_saves_an_edit_whose_digest_was_updated():
    original_digest = compute_digest((BUNDLE / "README.md").read_bytes())
    card = append_text(BUNDLE / "README.md", b"Notes\n")
    metadata = (
        (BUNDLE / METADATA).read_bytes().replace(original_digest.encode(), compute_digest(card).encode())
    )
    (BUNDLE / METADATA).write_bytes(metadata)
    assert Bundle.open(BUNDLE).files["README.md"] == card
    run_build()
    assert read_backups() == {"acme.Scale/README.md.1.bak": card, "acme.Scale/metadata.json.1.bak": metadata}


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_rebuild_saves_nothing_that_was_not_edited(has_checksum):
    if not has_checksum:
        metadata = json.loads((BUNDLE / METADATA).read_bytes())
        del metadata["codegen"]["checksum"]
        (BUNDLE / METADATA).write_text(json.dumps(metadata))
    change_manifest()
    assert (run_build().stdout.split()[0], read_backups()) == ("built", {})


def test_a_crlf_clone_passes_verify_and_check(monkeypatch):
    clone_with_crlf(monkeypatch)
    assert run_cli("verify").exit_code == 0
    run_build("--check")
    change_manifest()
    run_build()
    assert read_backups() == {}


def test_a_converted_bundle_is_rejected_with_the_cause_and_a_rebuild_repairs_it(monkeypatch):
    (BUNDLE / ".gitattributes").unlink()
    clone_with_crlf(monkeypatch)
    result = run_cli("verify")
    assert (result.exit_code, "has CRLF line endings" in result.stderr) == (2, True)
    assert run_cli("build", "--check").exit_code == 1
    run_build()
    assert (read_backups(), Bundle.open(BUNDLE).op.id) == ({}, "acme.Scale")


def test_a_users_git_attributes_are_kept():
    attributes = append_text(BUNDLE / ".gitattributes", b"*.wgsl linguist-generated\n")
    change_manifest()
    run_build()
    assert (BUNDLE / ".gitattributes").read_bytes() == attributes


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "desktop.ini", "Desktop.ini", "._op.toml"])
def test_a_file_managers_files_are_ignored(name):
    for directory in [Path("manifests"), *Path("dist").glob("**/")]:
        (directory / name).write_bytes(b"\0\5\26\7")
    run_build("--check")
    change_manifest()
    run_build()
    run_build("--check")


def test_a_file_managers_files_do_not_block_the_recovery_from_a_killed_build():
    shutil.copytree(BUNDLE, "dist/.acme.Scale.codegen-old")
    Path("dist/.acme.Scale.codegen-old/.DS_Store").write_bytes(b"old")
    (BUNDLE / ".DS_Store").write_bytes(b"new")
    Path("dist/._.acme.Scale.codegen-old").write_bytes(b"\0\5\26\7")
    run_build()
    assert [path.name for path in Path("dist").glob("*acme*") if path.name[0] != "."] == ["acme.Scale"]
    assert not Path("dist/.acme.Scale.codegen-old").exists()
