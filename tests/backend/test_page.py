import re

import pytest

from codegen.backend.page import PAGE_FILES, render_page
from codegen.bundle.reader import Bundle
from tests.helpers import CORE, SCALE_MANIFEST, run_cli


@pytest.fixture
def build(tmp_path):
    (tmp_path / "scale.toml").write_text(SCALE_MANIFEST)
    return lambda *options: run_cli("build", tmp_path / "scale.toml", "--out", tmp_path, *options)


def test_the_page_depends_only_on_the_bundles_and_is_in_no_bundle(dist):
    files = render_page([Bundle.open(dist / op_id).op for op_id in CORE], dist)
    written = {name: (dist / name).read_text(encoding="utf-8") for name in PAGE_FILES}
    assert files == {name: re.sub(r" \(sha256:\w+\)", "", text) for name, text in written.items()}
    assert [path for name in PAGE_FILES for path in dist.glob(f"*/{name}")] == []
    assert not re.search(r"https?://|\b(eval|Function|innerHTML)\b", "".join(files.values()))


def test_check_finds_a_stale_page_and_a_build_renews_it(build, tmp_path):
    build()
    with (tmp_path / "index.html").open("a") as page:
        page.write("old")
    (tmp_path / "index.page.js").unlink()
    assert build("--check").stdout.split()[::2] == ["stale", "missing"]
    assert "skipped" not in build().stderr
    assert build("--check").exit_code == 0


@pytest.mark.parametrize("name", PAGE_FILES)
def test_a_users_own_file_is_left_and_the_page_is_skipped(build, tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = build()
    assert (result.exit_code, f"skipped: no build wrote {tmp_path / name}" in result.stderr) == (0, True)
    assert [path.read_text() for name in PAGE_FILES for path in tmp_path.glob(name)] == ["mine"]
    assert ((tmp_path / "index.js").exists(), build("--check").exit_code) == (True, 0)
