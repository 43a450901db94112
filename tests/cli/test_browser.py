"""`verify --browser` on modules that are wrong while their WGSL files are right."""

import json
import re

from codegen.bundle.reader import WEBGPU, Bundle
from codegen.server import LoopbackHandler, start_server
from codegen.verify.browser.chromium import find_chromium
from codegen.verify.browser.session import launch_session
from codegen.verify.browser.verifier import verify_modules
from tests.cli.mutant_modules import (
    RETURNS_ZEROS,
    build_mutant_bundles,
    edit_definition,
    replace_script,
    wrap_kernel,
    write_inputs,
)
from tests.helpers import ACTIVATIONS, SWIGLU, run_cli

GET_RESULTS = "const results = await kernel(inputs, options);"
# The body of each mutant's calls, and the expected error.
BROKEN_CALLS = {
    "Throws": (
        "throw new TypeError('boom\\x1b');",
        r"a call \(x.safetensors: float32 x \[2, 4\]\) failed: TypeE",
    ),
    "ThrowsLater": (
        "setTimeout(() => { throw new Error('late'); }); await new Promise(() => {});",
        "uncaught error in the module: late",
    ),
    "WrongShape": (
        f"{GET_RESULTS} results.y.shape = [8]; return results;",
        r"y.shape is \[8\]; expected \[2,4\]",
    ),
    "WrongLength": (
        f"{GET_RESULTS} results.y.data = new Float32Array(9); return results;",
        "y.data.byteLength is 36; expected 32",
    ),
    "NoOutput": (f"{GET_RESULTS} return {{}};", r'outputs is \[\]; expected \["y"\]'),
    "NoDispatch": (
        "return { y: { ...inputs.x, data: inputs.x.data.map((x) => 2 * x) } };",
        r"dispatched no shader, but plan.json dispatches \S+bulk\S+ on \[1, 1, 1\]",
    ),
}


def test_a_module_that_returns_zeros_fails_only_with_the_browser(tmp_path):
    wrap_kernel(build_mutant_bundles(tmp_path, ["Zeros"])["Zeros"], RETURNS_ZEROS)
    result = run_cli("verify", "--dist", tmp_path, "--browser")
    wgpu_text, browser_text = result.stdout.split("\nBrowser: ")
    assert (result.exit_code, "FAIL" in wgpu_text) == (1, False)
    assert re.match(r"\D+ \d+\nAdapter: \w", browser_text)
    assert re.search(r"actual +0 \(0x00000000\)", browser_text)
    assert re.search(r"The JavaScript module failed in .*: test.Zeros.\n$", browser_text)


def test_one_shader_that_is_wrong_only_in_the_module_fails(tmp_path):
    bundles = build_mutant_bundles(tmp_path / "dist", ["Right", "Wrong", "Unwritten"])
    mutant_source = build_mutant_bundles(tmp_path / "donor", ["Wrong"], "x * 2.001")["Wrong"]
    (shader,) = (mutant_source / WEBGPU).glob("*.tail.*.wgsl")
    edit_definition(bundles["Wrong"], f"op.shaders['{shader.name}'] = {json.dumps(shader.read_text())}")
    empty_shader = "@compute @workgroup_size(1) fn main() {}"
    edit_definition(
        bundles["Unwritten"], f"for (const name in op.shaders) op.shaders[name] = '{empty_shader}'"
    )
    result = run_cli("verify", "--dist", tmp_path / "dist", "--browser", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["browser"]["errors"]) == (1, False, [])
    assert all(row["passed"] for row in report["results"])
    right, unwritten, wrong = report["browser"]["results"]
    assert (right["passed"], unwritten["passed"], wrong["passed"]) == (True, False, False)
    assert len(right["shaders"]) == 2
    assert all(shader.name in failure["shaders"] for failure in wrong["failures"])


def test_each_broken_module_is_reported_and_the_others_still_run(tmp_path):
    expected = {name: pattern for name, (_, pattern) in BROKEN_CALLS.items()} | {
        "Syntax": "importing index.js failed: SyntaxError",
        "MissingImport": "importing index.js failed: TypeError",
        "NoExports": "getKernel failed: TypeError",
        "InvalidShader": "a call .* failed: test.InvalidShader: ",
        "OtherGrid": r"on \[2, 1, 1\].*, but plan.json dispatches \S+ on \[1, 1, 1\]",
    }
    bundles = build_mutant_bundles(tmp_path, [*expected, "Right"])
    for name, (body, _) in BROKEN_CALLS.items():
        wrap_kernel(bundles[name], body)
    replace_script(bundles["Syntax"], "kernel.js", "export default {")
    replace_script(bundles["MissingImport"], "index.js", "export * from './absent.js';")
    replace_script(bundles["NoExports"], "index.js", "")
    edit_definition(bundles["InvalidShader"], "for (const name in op.shaders) op.shaders[name] = '?'")
    edit_definition(bundles["OtherGrid"], "op.variants[0].passes[0].dispatch = [() => 2, () => 1]")
    result = run_cli("verify", "--dist", tmp_path, "--browser", "--inputs", write_inputs(tmp_path))
    reasons = dict(re.findall(r"^FAIL test\.(\w+): (.*)", result.stdout, re.MULTILINE))
    assert (result.exit_code, reasons.keys()) == (1, expected.keys())
    assert {name: reason for name, reason in reasons.items() if not re.search(expected[name], reason)} == {}
    assert re.search(r"Browser: .*test.Right .* pass", result.stdout, re.DOTALL)
    assert "\x1b" not in result.stdout


def test_inputs_and_attributes_reach_the_module(dist):
    inputs = ACTIVATIONS / "smollm2-swiglu.safetensors"
    options = ["--dist", dist, "--inputs", inputs, "--attr", "alpha=0.5", "--browser", "--json"]
    report = json.loads(run_cli("verify", SWIGLU, *options).stdout)
    (result,) = report["browser"]["results"]
    assert (report["passed"], result["attrs"], result["elements"]) == (True, {"alpha": 0.5}, 9 * 1536)


def test_a_module_runs_from_its_checked_bytes_and_reaches_no_other_origin(tmp_path):
    requests = []

    class RecordingHandler(LoopbackHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    directory = build_mutant_bundles(tmp_path, ["Confined"])["Confined"]
    with start_server(RecordingHandler) as origin:
        attempts = f"fetch('{origin}/fetch'), import('{origin}/import.js'), fetch('style.css')"
        body = f"""
            const attempts = await Promise.allSettled([{attempts}]);
            if (attempts.some(({{ value }}) => value) || globalThis.document) throw new Error("not confined");
            return kernel(inputs, options);
        """
        wrap_kernel(directory, body)
        bundle = Bundle.open(directory)
        (directory / "index.js").write_text("edited after the digests were checked")
        with launch_session([bundle], find_chromium(), use_gpu=False) as session:
            report = verify_modules(session, [(bundle, {})], write_inputs(tmp_path))
    assert (report.errors, [result.passed for result in report.results], requests) == ([], [True], [])
