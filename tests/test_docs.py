import re

from codegen.frontend.formula import PARAMETERS
from codegen.frontend.manifest import Manifest
from codegen.ir.primitives import DIVISION_ULP, FUNCTIONS
from tests.helpers import ROOT, extract_code_blocks, run_cli
from tools.op_table import render_op_table

DOCS = ROOT / "docs"


def test_the_python_example_prints_what_it_says(scratch_dist, monkeypatch, capsys):
    monkeypatch.chdir(scratch_dist.parent)
    (code,) = extract_code_blocks(DOCS / "python.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


def test_the_tutorial_works_word_for_word(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "tutorial.md").read_text()
    results = []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "sh":
            results += [run_cli(*line.removeprefix("codegen ").split()) for line in code.splitlines()]
        elif language == "toml":
            (path,) = tmp_path.glob(re.search(r"That writes `(.*?)`", text)[1])
            path.write_text(code)
        elif language == "python":
            exec(code, {})
            assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)
    assert [result.exit_code for result in results] == [0, 0, 0]


def test_the_table_of_ops_is_current():
    assert (DOCS / "ops.md").read_text() == render_op_table()


def test_the_reference_has_every_key_and_function():
    text, schema = (DOCS / "manifests.md").read_text(), Manifest.model_json_schema()
    keys = {key for table in [schema, *schema["$defs"].values()] for key in table["properties"]}
    assert [key for key in keys if not re.search(rf"[`[ ]{key}[`\], ]", text)] == []
    assert [name for name, args in PARAMETERS.items() if f"`{name}({', '.join(args)})`" not in text] == []


def test_the_stated_bounds_are_the_enforced_ones():
    def format_bound(bound):
        if bound is None:
            return "no such form"
        terms = [(bound.ulp, ""), (bound.per_depth, "d"), (bound.per_square, "d²")]
        terms += [(bound.per_height, "h"), (bound.per_binade, "b")]
        return " + ".join(f"{factor}{unit}" for factor, unit in terms if factor)

    rows = [
        f"| `{name}` | {' | '.join(map(format_bound, [f.precise, f.fast, f.float64 and f.float64.bound]))} |"
        for name, f in FUNCTIONS.items()
        if not f.is_exact
    ]
    rows.append(f"| {', '.join(f'`{name}`' for name, f in FUNCTIONS.items() if f.is_exact)} | 0 | 0 | 0 |")
    text = (DOCS / "numerics.md").read_text()
    assert all(row in text for row in [*rows, f"| `/` | {DIVISION_ULP} | {DIVISION_ULP} |"])
