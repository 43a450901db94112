import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from codegen.resources import MANIFESTS
from tests.helpers import ROOT, SCALE_MANIFEST, read_tree, run_cli


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_new_manifest_builds_and_verifies_as_it_stands():
    assert run_cli("new", "acme.MyOp").stdout == f"{Path('manifests/acme.MyOp.toml')}\n"
    assert run_cli("build").stdout.split() == ["built", str(Path("dist/acme.MyOp"))]
    assert run_cli("verify", "--attr", "scale=2").exit_code == 0


@pytest.mark.parametrize(
    ("file", "text", "op_id"),
    [
        ("acme.MyOp.toml", "a draft", "acme.MyOp"),
        ("acme.myop.toml", "a draft", "acme.MyOp"),
        ("other name.toml", SCALE_MANIFEST, "acme.Scale"),
        ("unrelated.toml", "", "../acme.MyOp"),
        ("unrelated.toml", "", "MyOp"),
    ],
)
def test_a_taken_or_malformed_id_is_rejected_and_nothing_is_written(tmp_path, file, text, op_id):
    Path("manifests").mkdir()
    Path("manifests", file).write_text(text)
    assert run_cli("new", op_id).exit_code == 2
    assert read_tree(tmp_path) == {f"manifests/{file}": text.encode()}


def test_the_authors_own_schema_file_is_kept():
    Path("manifests").mkdir()
    Path("manifests/manifest.schema.json").write_text("{}")
    assert run_cli("new", "acme.MyOp").exit_code == 0
    assert Path("manifests/manifest.schema.json").read_text() == "{}"


def test_the_schema_is_current_takes_every_manifest_and_rejects_typos():
    run_cli("new", "acme.MyOp")
    text = run_cli("schema").stdout
    assert (
        text
        == (MANIFESTS / "manifest.schema.json").read_text()
        == Path("manifests/manifest.schema.json").read_text()
    )
    Draft202012Validator.check_schema(json.loads(text))
    validator = Draft202012Validator(json.loads(text))
    for directory in (MANIFESTS, ROOT / "examples", ROOT / "tests/data/format-1", Path("manifests")):
        for path in directory.glob("*.toml"):
            validator.validate(tomllib.loads(path.read_text()))
    for old, new in [("summary", "sumary"), ("x = {}", "x = { shape = 'wide' }"), ("float32", "int8")]:
        assert not validator.is_valid(tomllib.loads(SCALE_MANIFEST.replace(old, new)))
