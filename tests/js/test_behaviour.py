"""Runs each function that scripts/*.test.js exports, in Chromium and, unless it is for browsers, in Node."""

import re
from pathlib import Path

import pytest

TESTS = [
    (path.name, name)
    for path in sorted(Path(__file__).with_name("scripts").glob("*.test.js"))
    for name in re.findall(r"^export async function (\w+)", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize("test", TESTS, ids=[name for _, name in TESTS])
def test_in_chromium(document, test):
    script = "(test) => import('./support.js').then(({ runTest }) => runTest(...test)).then(() => 'passed')"
    assert document.evaluate(script, list(test)) == "passed"


def test_in_node(node):
    tests = [(file, name) for file, name in TESTS if ".browser." not in file]
    assert node("in-node.js", tests) == {name: "passed" for _, name in tests}


def test_the_pages_policy_forbids_eval(page, site):
    (site / "uses-eval.js").write_text("eval('1');")
    assert page.evaluate("import('./uses-eval.js').catch((error) => error.name)") == "EvalError"


def test_without_webgpu_the_error_names_the_requirements(page):
    page.evaluate("Object.defineProperty(navigator, 'gpu', { value: undefined }) && 0")
    script = (
        "import('./dist/index.js').then((m) => m.getKernel('ai.onnx.Gelu')).catch((error) => error.message)"
    )
    assert "no WebGPU adapter; a page needs HTTPS or localhost" in page.evaluate(script)
