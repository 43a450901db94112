import re
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen import CodegenError, ManifestError
from codegen.backend.render import render_bundle
from codegen.frontend.catalogue import match_id, read_directory, read_manifest, select_ops
from codegen.resources import MANIFESTS
from tests.helpers import CORE, SAMPLE, SCALE_MANIFEST, make_op, run_cli

EXAMPLE = "[[examples]]\ninputs = { x = [1, 2] }\noutputs = { y = [2, 4] }\n"
NINE_BUFFERS = "x = {}\n" + "".join(f"x{k} = {{}}\n" for k in range(7))
MANY_STRINGS = "".join(f"m{k} = {{ values = ['a', 'b'] }}\n" for k in range(30))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('id = "acme.Scale"', "", "id: this key is required"),
        ("acme.Scale", "Scale", "not an id of the form domain.Name"),
        ("acme.Scale", "../acme.Scale", "not an id"),
        ("summary", "sumary", "unknown key 'sumary'; did you mean 'summary'?"),
        ("dtypes", "format = 2\nfuture = 1\ndtypes", "format 2 is newer"),
        ("dtypes", 'version = "1"\ndtypes', "version: the value should be a valid integer"),
        ("dtypes", "max_ulp = { float16 = 1 }\ndtypes", "float16 is not among"),
        ('"float32"', '"int32"', "dtypes.0: dtype 'int32' is not supported"),
        ('"float32"', '"float32", "float32"', "listed twice"),
        ("x = {}", "x = 1", "inputs.x: expected a table"),
        ("x = {}", "x = { shape = 'per_row' }", "the outputs' shape must come from an input"),
        ("x = {}", "x = { optional = true, default = 0 }", "must come from an input that is not optional"),
        ("x = {}", "x = {}\nb = { optional = true }", "inputs.b: an optional input needs a `default`"),
        ("x = {}", "x = {}\nb = { optional = true, default = 1e300 }", "1e+300 would be inf in float32"),
        ("x * factor", "y * 2", "'y' is an output; to use it here, make it a [let] step"),
        ("y = {", "y = { optional = true,", "at least one must not be optional"),
        ("y = {", "y = { dtype = 'float32',", 'only an output with `shape = "per_row"`'),
        ("y = {", "y = { shape = 'per_row',", "outputs.y.shape: no formula calls row_sum"),
        (
            'y = { formula = "',
            'y = { shape = "per_row", formula = "row_sum(x) + ',
            "can use inputs only inside a reduction",
        ),
        ("dtypes", "row = { axis = 0 }\ndtypes", "row: no formula calls row_sum"),
        ("dtypes", "row = { axis = 0, from = 0 }\ndtypes", "row: give either `axis` or `from`"),
        ("dtypes", "row = { form = 0 }\ndtypes", "did you mean 'from'"),
        ("x * factor", " + ".join(f"row_sum(x * {k})" for k in range(9)), "more than 8 reductions"),
        (
            "x * factor",
            "row_sum(" + "pow(x, " * 8 + "x" + ")" * 9,
            "with reductions, the formulas may have 256",
        ),
        ("x = {}", "x = { default = 0 }", "only an input with `optional = true`"),
        ("x = {}", "x = {}\nb = { optional = true, default = nan }", "not nan"),
        ("x = {}", "x = { shape = 'per_chanel' }", "did you mean 'per_channel'?"),
        ("x = {}", "x = { shape = 'wide' }", "inputs.x.shape"),
        ("x = {}", "x = {}\nlambda = {}", "Python keyword"),
        ("x = {}", "x = {}\nfactor = {}", "attributes.factor: this name is already used in [inputs]"),
        ("x = {}", NINE_BUFFERS, "need 9 storage buffers in one pass; WebGPU's limit is 8"),
        ("default = 2.0", "default = 'a'", "needs `values`"),
        ("default = 2.0", "default = true", "expected a number or a string"),
        ("default = 2.0", "default = nan", "finite"),
        ("default = 2.0", "default = 2.5, type = 'int'", "32-bit integer"),
        ("default = 2.0", "default = 2, values = [1, 3]", "expected one of 1, 3"),
        ("default = 2.0", "values = [1, 'a']", "mixes strings and numbers"),
        ("[attributes]", "[attributes]\nm = { values = ['../a'] }", "not a string value"),
        ("[attributes]", "[attributes]\nm = { values = ['a', 'A'] }", "would share a file"),
        ("[attributes]", "[attributes]\n" + MANY_STRINGS, "more than 100 shaders"),
        ("[attributes]", f"[attributes]\nm = {{ values = {[f'v{k}' for k in range(26)]} }}", "104 shaders"),
        ("x * factor", "x * facter", "outputs.y.formula: unknown name 'facter'; did you mean 'factor'?"),
        ("[outputs]", "[let]\na = 'b'\nb = 'x'\n[outputs]", "let.a: 'b' is not defined yet"),
        ("[inputs]", "[inputs", "not valid TOML"),
        ("[inputs]", "deep = " + "[" * 5000 + "]" * 5000 + "\n[inputs]", "nested"),
        ("[inputs]", "#" * 2**20 + "\n[inputs]", "at most 1 MiB"),
        ("[1, 2]", "[[1], [2, 3]]", "examples.0.inputs.x: the rows of a nested list must have equal lengths"),
        ("[1, 2]", "['a', 'b']", "valid number"),
        ("[1, 2]", "{ shape = [3], values = [1] }", "holds 3 values, not 1"),
        ("[1, 2]", "{ shape = [2], bits = [1, 4294967296] }", "too wide for float32"),
        ("[2, 4]", "[2]", "examples.0: y has shape [1]; expected [2]"),
        ("{ y = [2", "{ z = [2", "examples.0: unknown output 'z'"),
        ("[[examples]]", "[[examples]]\ndtype = 'float16'", "`dtype` is float16, which is not among"),
    ],
    ids=lambda text: repr(text[:24]),
)
def test_a_wrong_manifest_gets_one_message_with_its_file_and_cause(tmp_path, old, new, message):
    path = tmp_path / "op.toml"
    assert old in SCALE_MANIFEST + EXAMPLE
    path.write_text((SCALE_MANIFEST + EXAMPLE).replace(old, new))
    result = run_cli("build", path, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"Error: {path}: ")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("prefix", "newline"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_a_bom_crlf_and_the_files_name_change_nothing(tmp_path, prefix, newline):
    text = SCALE_MANIFEST.replace('"Scales."', '"""\nपैमाना\n縮尺 🙂"""').replace(
        '"x * factor"', '"""x\n* factor"""'
    )
    (tmp_path / "clean.toml").write_bytes(text.encode())
    (tmp_path / "保存 済み.toml").write_bytes((prefix + text.replace("\n", newline)).encode())
    clean, saved = (render_bundle(read_manifest(path)) for path in sorted(tmp_path.iterdir()))
    assert saved == clean
    assert "पैमाना 縮尺 🙂" in saved["README.md"].decode()


def test_another_encoding_is_named_as_the_cause(tmp_path):
    (tmp_path / "op.toml").write_text(SCALE_MANIFEST, encoding="utf-16")
    with pytest.raises(ManifestError, match="save it as UTF-8"):
        read_manifest(tmp_path / "op.toml")


@settings(max_examples=300)
@given(st.sampled_from(SAMPLE), st.data())
def test_a_mutated_manifest_builds_or_is_rejected_cleanly(op_id, data):
    lines = (MANIFESTS / f"{op_id}.toml").read_text().splitlines()
    index = data.draw(st.integers(0, len(lines) - 1))
    words = re.split(r'(?<== )("[^"]*"|[^,}]*)', lines[index])
    junk = st.sampled_from(
        [
            "-1",
            "1e999",
            "nan",
            "9" * 400,
            "[]",
            "{}",
            "''",
            "[[]]",
            "[{}]",
            "true",
            "1979-05-27",
            "-inf",
            "'scalar'",
        ]
    )
    words[data.draw(st.sampled_from(range(1, len(words), 2) or [0]))] = data.draw(junk)
    lines[index] = data.draw(st.sampled_from(["".join(words), "".join(words), ""]))
    with tempfile.TemporaryDirectory() as directory, suppress(ManifestError):
        path = Path(directory, "op.toml")
        path.write_text("\n".join(lines))
        assert "README.md" in render_bundle(read_manifest(path))


def test_an_op_is_named_by_its_id_or_last_part_and_onnx_wins_a_tie():
    ids = ["acme.Gelu", "ai.onnx.Gelu", "acme.Add", "beta.Add"]
    assert [match_id(name, ids) for name in ("Gelu", "acme.Gelu")] == ["ai.onnx.Gelu", "acme.Gelu"]
    with pytest.raises(CodegenError, match=r"acme\.Add or beta\.Add"):
        match_id("Add", ids)
    with pytest.raises(CodegenError, match="did you mean 'Gelu'"):
        match_id("gelu", ids)


def test_ids_that_differ_only_by_case_are_rejected(tmp_path):
    (tmp_path / "a.toml").write_text(SCALE_MANIFEST)
    (tmp_path / "b.toml").write_text(SCALE_MANIFEST.replace("acme.Scale", "acme.SCALE"))
    with pytest.raises(ManifestError, match="differ only by case"):
        select_ops([str(tmp_path)])


def test_with_no_argument_local_manifests_come_before_the_built_in_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {op.id for op in select_ops([])} >= set(CORE)
    Path("manifests").mkdir()
    Path("manifests/any name.toml").write_text(SCALE_MANIFEST)
    assert [op.id for op in select_ops([])] == ["acme.Scale"]
    assert [op.name for op in select_ops(["Scale", "Gelu", "Scale"])] == [
        "Scale",
        "Gelu",
    ]


def test_each_built_in_manifest_is_short_and_has_an_example():
    manifests = read_directory(MANIFESTS)
    assert len(manifests) >= 48
    for op in manifests:
        assert op.source_path.stem == op.id
        assert op.examples
        assert op.source_path.read_text().partition("[[examples]]")[0].count("\n") <= (
            30 if op.reduces else 25
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"row": {"axis": "axs"}, "attributes": {"axis": {"type": "int"}}}, "did you mean 'axis'"),
        ({"row": {"from": "axis"}, "attributes": {"axis": {"default": -1}}}, "an axis needs `type"),
        ({"dtypes": ["float64"]}, "row_sum has no float64 form"),
        ({"inputs": "xabcdef"}, "inputs, outputs and reductions need 9 storage buffers"),
        ({"inputs": {name: {"shape": "broadcast"} for name in "xa"}}, "needs an input of the full shape"),
    ],
)
def test_a_wrong_row_op_is_rejected(keys, message):
    with pytest.raises(ValueError, match=message):
        make_op("row_sum(x)", **keys)
