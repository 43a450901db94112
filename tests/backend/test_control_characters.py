import json

import pytest
from markdown_it import MarkdownIt

from codegen.backend.render import render_bundle
from tests.helpers import SCALE_MANIFEST, make_op, read_tree, rewrite_bundle, run_cli

ESCAPES = {"\x1b": r"\x1b", "\x7f": r"\x7f", "\x9b": r"\x9b", "\u202e": r"\u202e", "\u2067": r"\u2067"}


def render_with_text(text):
    op = make_op(
        "",
        {"x": {"doc": text, "onnx": text}},
        summary=text,
        dtypes=["float32"],
        attributes={"k": {"default": 1.0, "doc": text}},
        outputs={"y": {"formula": "x * k", "doc": text}},
        examples=[{"name": text, "inputs": {"x": [1]}, "outputs": {"y": [1]}}],
    )
    return render_bundle(op)


@pytest.mark.parametrize(
    ("character", "replacement"), [*ESCAPES.items(), *((space, " ") for space in "\r\x0b\x85\u2028")]
)
def test_every_file_has_the_replacement_of_a_control_character(character, replacement):
    assert render_with_text(f"a{character}b") == render_with_text(f"a{replacement}b")


@pytest.mark.parametrize(
    ("summary", "expected"),
    [("a\0b\x1b[2J", r"a\x00b\x1b[2J"), ("می\u200cشود 👩\u200d🔬", "می\u200cشود 👩\u200d🔬")],
)
def test_the_card_shows_escapes_and_keeps_joiners(summary, expected):
    card = render_bundle(make_op("x", summary=summary, dtypes=["float32"]))["README.md"].decode()
    assert f"<p>{expected}</p>" in MarkdownIt().render(card)


def test_a_stored_bundles_control_characters_do_not_reach_the_index(tmp_path):
    (tmp_path / "scale.toml").write_text(SCALE_MANIFEST)
    (tmp_path / "other.toml").write_text(SCALE_MANIFEST.replace("acme.Scale", "acme.Other"))
    run_cli("build", tmp_path / "scale.toml", "--out", tmp_path / "dist")
    rewrite_bundle(tmp_path / "dist/acme.Scale", "op.json", '"Scales."', json.dumps("".join(ESCAPES)))
    run_cli("build", tmp_path / "other.toml", "--out", tmp_path / "dist")
    index = "".join(
        content.decode() for name, content in read_tree(tmp_path / "dist").items() if "/" not in name
    )
    assert "".join(ESCAPES.values()) in index
    assert set(index).isdisjoint(ESCAPES)


@pytest.mark.parametrize(
    ("addition", "command"),
    [
        ('"{}" = 1', "build"),
        ('[[examples]]\nname = "{}"\ninputs.x = [1]\noutputs.y = [5]', "verify"),
    ],
)
def test_the_terminal_gets_escapes(tmp_path, monkeypatch, addition, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/scale.toml").write_text(SCALE_MANIFEST + addition.format(r"\u001b\u202e"))
    outputs = {name: run_cli(name).output for name in ("build", "verify")}
    assert r"\x1b\u202e" in outputs[command]
    assert set("".join(outputs.values())).isdisjoint(ESCAPES)
