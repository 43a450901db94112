import itertools
import json
import os
from pathlib import Path

import pytest

from codegen import BundleError
from codegen.backend.render import render_bundle
from codegen.bundle.reader import METADATA, WEBGPU, compute_digest
from codegen.bundle.writer import find_differences, write_bundles
from tests.helpers import make_op, read_tree

OLD = render_bundle(make_op("x", dtypes=["float16"]))
NEW = render_bundle(make_op("x + x", dtypes=["float32"]))
USER_FILES = {"notes.txt": b"mine", ".git/config": b"[core]", WEBGPU + "handmade.wgsl": b"// mine"}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def test_a_rebuild_removes_its_own_leftovers_and_keeps_everything_else(tmp_path):
    write_files(tmp_path, {"other.txt": b"beside"})
    write_files(tmp_path / "test.Op", OLD | USER_FILES)
    assert write_bundles(tmp_path, {"test.Op": NEW}) == (["test.Op"], [])
    assert read_tree(tmp_path / "test.Op") == NEW | USER_FILES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other.txt", "test.Op"]
    assert write_bundles(tmp_path, {"test.Op": NEW}) == ([], [])


def test_a_leftover_that_someone_edited_is_kept(tmp_path):
    edited = {WEBGPU + "op.f16.tail.wg64.wgsl": b"// an afternoon's work"}
    assert edited.keys() < OLD.keys()
    write_files(tmp_path / "test.Op", OLD | edited)
    write_bundles(tmp_path, {"test.Op": NEW})
    assert read_tree(tmp_path / "test.Op") == NEW | {"op.f16.tail.wg64.wgsl.1.bak": b"// an afternoon's work"}


@pytest.mark.parametrize("name", ["test.Op", "test.Op/README.md", "test.Op/build", "test.OP/README.md"])
def test_nothing_is_written_over_a_file_that_no_build_wrote(tmp_path, name):
    write_files(tmp_path, {name: b"mine"})
    with pytest.raises(BundleError, match=r"move"):
        write_bundles(tmp_path, {"test.First": NEW, "test.Op": NEW})
    assert read_tree(tmp_path) == {name: b"mine"}


def test_metadata_cannot_claim_a_file_outside_its_bundle(tmp_path):
    metadata = json.loads(OLD[METADATA])
    metadata["codegen"]["files"]["../victim.txt"] = compute_digest(b"mine")
    write_files(tmp_path, {"victim.txt": b"mine"})
    write_files(tmp_path / "test.Op", OLD | {METADATA: json.dumps(metadata).encode()})
    with pytest.raises(BundleError):
        write_bundles(tmp_path, {"test.Op": NEW})
    assert (tmp_path / "victim.txt").read_bytes() == b"mine"


def test_a_build_never_writes_through_a_link(tmp_path):
    write_files(tmp_path, {"victim.txt": b"mine"})
    write_files(tmp_path / "out/test.Op", OLD)
    (tmp_path / "out/test.Op/README.md").unlink()
    (tmp_path / "out/test.Op/README.md").symlink_to(tmp_path / "victim.txt")
    write_bundles(tmp_path / "out", {"test.Op": NEW})
    assert (tmp_path / "victim.txt").read_bytes() == b"mine"
    assert read_tree(tmp_path / "out/test.Op") == NEW


def interrupt_at_step(patch, step, is_killed):
    """Interrupt the step'th change to the disk. A killed process makes none after it either."""
    counter = itertools.count()

    def wrap_function(original):
        def call_or_interrupt(*arguments, **options):
            position = next(counter)
            if position == step or (is_killed and position > step):
                raise KeyboardInterrupt
            return original(*arguments, **options)

        return call_or_interrupt

    for owner, name in [(Path, "write_bytes"), (Path, "rename"), (os, "unlink"), (os, "rmdir")]:
        patch.setattr(owner, name, wrap_function(getattr(owner, name)))


@pytest.mark.parametrize("killed", [False, True], ids=["interrupted", "killed"])
def test_a_build_stopped_at_any_step_leaves_a_whole_bundle_and_loses_nothing(tmp_path, killed):
    previous = OLD | {"README.md": b"edited"}
    preserved = USER_FILES | {"README.md.1.bak": b"edited"}
    for step in itertools.count():
        out = tmp_path / str(step)
        write_files(out / "test.Op", previous | USER_FILES)
        with pytest.MonkeyPatch.context() as patch:
            interrupt_at_step(patch, step, is_killed=killed)
            try:
                write_bundles(out, {"test.Op": NEW})
                break
            except KeyboardInterrupt:
                pass
        # Killed between the two renames, the previous bundle waits under another name.
        between = killed and not (out / "test.Op").exists()
        left = read_tree(out / (".test.Op.codegen-old" if between else "test.Op"))
        assert {name: content for name, content in left.items() if name not in preserved} in (previous, NEW)
        write_bundles(out, {"test.Op": NEW})
        assert read_tree(out) == {f"test.Op/{name}": content for name, content in (NEW | preserved).items()}
    assert step > len(NEW)


def test_differences_are_missing_stale_or_orphaned(tmp_path):
    write_files(tmp_path, NEW | USER_FILES | {"README.md": b"edited"})
    (tmp_path / WEBGPU / "plan.json").unlink()
    found = {(difference.kind, difference.path.name) for difference in find_differences(tmp_path, NEW)}
    assert found == {("stale", "README.md"), ("missing", "plan.json"), ("orphaned", "handmade.wgsl")}


def test_any_build_restores_a_bundle_that_a_killed_one_left_aside(tmp_path):
    write_files(tmp_path / ".test.Other.codegen-old", OLD)
    write_bundles(tmp_path, {"test.Op": NEW})
    assert read_tree(tmp_path / "test.Other") == OLD


def test_damaged_metadata_is_named_as_the_cause(tmp_path):
    write_files(tmp_path / "test.Op", OLD | {METADATA: b"<<<<<<< HEAD"})
    with pytest.raises(BundleError, match=r"Invalid JSON.*to start again, remove"):
        write_bundles(tmp_path, {"test.Op": NEW})
