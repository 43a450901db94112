"""Runs the JavaScript in the docs. A comment after console.log is what it must print."""

import re

import pytest

from tests.helpers import ROOT, SAMPLE, extract_code_blocks, run_cli


def list_expected_output(code):
    return re.findall(r"console\.log\(.*\); // (.*)", code)


def capture_output(page, site, script, code):
    (site / script).write_text(code)
    printed = []
    page.on("console", lambda message: message.type == "log" and printed.append(message.text))
    page.evaluate(f"import('./{script}').then(() => 0)")
    return printed


@pytest.mark.parametrize("name", ["README.md", "docs/javascript.md", "docs/wgsl.md"])
def test_browser_examples_print_the_documented_output(page, site, name):
    code = "".join(
        block
        for block in extract_code_blocks(ROOT / name, "js")
        if not block.startswith(("// node", "// service worker"))
    )
    assert (
        capture_output(page, site, name.replace("/", "-") + ".js", code) == list_expected_output(code) != []
    )


def test_the_tutorials_call_prints_the_documented_output(page, site):
    directory = site / "tutorial"
    directory.mkdir()
    (directory / "op.toml").write_text(*extract_code_blocks(ROOT / "docs/tutorial.md", "toml"))
    assert run_cli("build", directory / "op.toml", "--out", directory / "dist").exit_code == 0
    (code,) = extract_code_blocks(ROOT / "docs/tutorial.md", "js")
    assert capture_output(page, site, "tutorial/call.js", code) == list_expected_output(code) != []


def test_the_node_example_prints_the_documented_output(node, site):
    (code,) = (
        block
        for block in extract_code_blocks(ROOT / "docs/javascript.md", "js")
        if block.startswith("// node")
    )
    (site / "node-example.js").write_text(code)
    assert [str(node("node-example.js"))] == list_expected_output(code)


@pytest.mark.parametrize("op_id", SAMPLE)
def test_both_snippets_on_a_card_run(page, site, op_id):
    module_snippet, loader_snippet = extract_code_blocks(site / "dist" / op_id / "README.md", "js")
    for name, code in [
        ("module", module_snippet),
        ("loader", loader_snippet.replace('"@huggingface/kernels"', '"./index.js"')),
    ]:
        (site / "dist" / op_id / f"{name}.js").write_text(
            f"{code}export default Object.values(result)[0].shape;"
        )
        assert page.evaluate(f"import('./dist/{op_id}/{name}.js').then((module) => module.default)") == [2, 3]
