"""dist/index.html, as a visitor uses it."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from codegen.backend.build import build_bundles
from codegen.backend.index import write_index
from codegen.backend.render import render_bundle
from codegen.bundle.reader import WEBGPU
from codegen.frontend.catalogue import read_manifest
from codegen.ir.dtypes import DTYPES, widen
from codegen.resources import MANIFESTS, TEMPLATES
from tests.cli.mutant_modules import edit_definition
from tests.helpers import CORE, ROOT, make_op
from tools.browser import serve_in_background

MARKUP_TEXT = "</script><img src=x onerror=alert(1)><!-- &amp;"
DOUBLED = {"inputs": {"x": [1.0, -np.inf, np.nan]}, "outputs": {"y": [2.0, -np.inf, np.nan]}}
OPS = [
    make_op("x + x", id="test.Double", dtypes=["bfloat16", "float32"], examples=[DOUBLED]),
    make_op("x + x", id="test.Single", dtypes=["float32"], examples=[DOUBLED]),
]
TRACK_DEVICES = """
globalThis.devices = new Set();
const { requestDevice } = GPUAdapter.prototype;
GPUAdapter.prototype.requestDevice = async function () {
  const device = await requestDevice.call(this);
  devices.add(device);
  device.lost.then(() => devices.delete(device));
  return device;
};"""
LOSE_THE_FIRST_DEVICE = """
const { createCommandEncoder } = GPUDevice.prototype;
GPUDevice.prototype.createCommandEncoder = function () {
  GPUDevice.prototype.createCommandEncoder = createCommandEncoder;
  this.destroy();
  return createCommandEncoder.call(this);
};"""

# From a call of pauseCompiler() to one of resumeCompiler(), a compilation does not finish.
PAUSABLE_COMPILER = """
let isPaused, resumed;
globalThis.pauseCompiler = () => { isPaused = true; };
const { createShaderModule } = GPUDevice.prototype;
GPUDevice.prototype.createShaderModule = function (descriptor) {
  if (isPaused) resumed ??= new Promise((resolve) => { globalThis.resumeCompiler = resolve; });
  return createShaderModule.call(this, descriptor);
};
for (const name of ["popErrorScope", "createComputePipelineAsync"]) {
  const method = GPUDevice.prototype[name];
  GPUDevice.prototype[name] = function (descriptor) {
    return method.call(this, descriptor).finally(() => resumed);
  };
}
"""


def build_substitution_script(*rules):
    """Each rule has a pattern of shader files, and the source to compile instead; $& is the original."""
    return f"""
    const {{ createShaderModule }} = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function ({{ label, code }}) {{
      const rule = {json.dumps(rules)}.find(([pattern]) => label?.match(pattern));
      return createShaderModule.call(this, {{ label, code: rule ? code.replace(/.+/s, rule[1]) : code }});
    }};"""


def build_mutation_script(mutant_op, pattern):
    """Replaces the shaders that match `pattern` with those of `mutant_op`, which has the same file names."""
    files = {
        path.removeprefix(WEBGPU): content.decode() for path, content in render_bundle(mutant_op).items()
    }
    rules = [(re.escape(name), source) for name, source in files.items() if re.search(pattern, name)]
    assert rules
    return build_substitution_script(*rules)


def build_site(directory, ops):
    build_bundles(ops, directory)
    return directory


@pytest.fixture(scope="module")
def small_dist(tmp_path_factory):
    """Ops that compile quickly. Read only."""
    return build_site(tmp_path_factory.mktemp("small"), OPS)


@pytest.fixture
def writable_dist(small_dist, tmp_path):
    return shutil.copytree(small_dist, tmp_path / "dist")


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(viewport={"width": 320, "height": 640}) as browser_context:
        browser_context.grant_permissions(["clipboard-read", "clipboard-write"])
        browser_context.set_default_timeout(120_000)
        yield browser_context


@pytest.fixture
def visit(context):
    """Opens a directory's page and waits for its tests. Fails on uncaught errors and policy violations."""
    errors = []
    with ExitStack() as stack:

        def open_page(directory, script="", url=None, wait_for=wait_until_done):
            url = url or stack.enter_context(serve_in_background(directory))
            tab = stack.enter_context(context.new_page())
            tab.on("pageerror", errors.append)
            tab.on(
                "console", lambda line: "Content Security Policy" in line.text and errors.append(line.text)
            )
            tab.add_init_script(script)
            tab.goto(url)
            wait_for(tab)
            return tab

        yield open_page
    assert errors == []


def wait_until_done(tab):
    tab.wait_for_selector("body[data-state=done], body[data-state=unavailable]")


def get_statuses(tab):
    return {
        row.get_attribute("data-op"): row.locator(".status").inner_text() for row in tab.locator("li").all()
    }


def get_row_text(tab, op_id):
    return tab.inner_text(f"li[data-op='{op_id}']")


def list_problems(tab, status="failed"):
    """The report's lines of this status, each as its dtypes and its detail."""
    return re.findall(rf"^  ([\w, ]+) {status}: (.*)$", tab.input_value("#report"), re.MULTILINE)


def run_benchmark(tab, dtype):
    tab.select_option("#size", "smoke")
    tab.select_option("#dtype", dtype)
    tab.click("#bench")
    wait_until_done(tab)


def test_good_bundles_pass_in_every_dtype_and_the_report_can_be_copied(visit, dist):
    tab = visit(dist, "delete globalThis.Float16Array")
    assert get_statuses(tab) == dict.fromkeys(CORE, "passed")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
    tab.click("#copy")
    tab.get_by_text("Copied").wait_for()
    report, adapter = tab.evaluate("navigator.clipboard.readText()"), tab.inner_text("#adapter")
    assert f"Browser: {tab.evaluate('navigator.userAgent')}\nAdapter: {adapter}\n" in report
    assert "3 ops: 3 passed, 0 failed" in report
    for op_id in CORE:
        counts = re.findall(r"^([\w, ]+) passed: (\d+) of \2 shaders", get_row_text(tab, op_id), re.MULTILINE)
        shaders = [
            path for pattern in ("*.wg128.*", "*.tail.*") for path in (dist / op_id / WEBGPU).glob(pattern)
        ]
        assert sum(len(dtypes.split()) * int(count) for dtypes, count in counts) == len(shaders)
    assert ("software adapter" in tab.inner_text("main")) == ("swiftshader" in adapter)


def test_a_wrong_pinned_value_fails_with_its_case(visit, writable_dist):
    for op_id, index in (("test.Single", 0), ("test.Double", 2)):
        path = writable_dist / op_id / WEBGPU / "test.json"
        pinned = json.loads(path.read_text())
        pinned["cases"][0]["outputs"]["y"]["data"]["values"][index] = 2.5
        path.write_text(json.dumps(pinned))
    tab = visit(writable_dist)
    assert tab.inner_text("#summary") == "2 ops: 0 passed, 2 failed"
    assert re.search(r"example_0: y\[0\]: expected 2\.5 ± \S+, actual 2\n", get_row_text(tab, "test.Single"))
    assert re.search(
        r"y\[2\]: expected 2\.5 ± \S+, actual NaN\s+bfloat16 not checked", get_row_text(tab, "test.Double")
    )


def test_a_wrong_shader_fails_where_no_example_reaches_it(visit, small_dist):
    squares = make_op("x * x", id="test.Double", dtypes=["bfloat16", "float32"])
    [(dtype, detail)] = list_problems(visit(small_dist, build_mutation_script(squares, "bf16.bulk")))
    assert dtype == "bfloat16"
    assert re.fullmatch(
        r"double.bf16.bulk\S+: random 1x4096: y\[0\] is \S+, but \S+ in double.f32.bulk\S+", detail
    )
    [(dtype, detail)] = list_problems(visit(small_dist, build_mutation_script(squares, "f32.bulk")))
    assert dtype == "float32"
    assert re.match(r"double.f32.bulk\S+: example_0, \d+ times over: y\[0\]", detail)


def test_each_invalid_shader_of_softmax_is_named_under_its_own_dtype(visit, tmp_path):
    softmax = read_manifest(MANIFESTS / "ai.onnx.Softmax.toml")
    pattern = r"shortrows|\.rows|longrows"
    tab = visit(build_site(tmp_path, [softmax]), build_substitution_script((pattern, "$& invalid")))
    invalid_shaders = [path.name for path in tmp_path.rglob("*.wgsl") if re.search(pattern, path.name)]
    failures = {detail.partition(": compile error: ")[0]: dtype for dtype, detail in list_problems(tab)}
    assert (get_statuses(tab), len(invalid_shaders)) == ({softmax.id: "failed"}, 7)
    assert sorted(failures) == sorted(invalid_shaders)
    assert all(f".{DTYPES[dtype].short_name}." in shader for shader, dtype in failures.items())


def make_row_op(formula, dtypes):
    example = {"inputs": {"x": [1.0, 2.0, 4.0]}, "outputs": {"y": [-3.0, -2.0, 0.0]}}
    return make_op(formula, dtypes=dtypes, examples=[example])


def test_a_wrong_float32_shader_is_not_reported_against_the_16_bit_dtypes(visit, tmp_path):
    dtypes = ["float32", "float16", "bfloat16"]
    script = build_mutation_script(make_row_op("x + row_max(x)", dtypes), "f32.widerows")
    tab = visit(build_site(tmp_path, [make_row_op("x - row_max(x)", dtypes)]), script)
    [(dtype, detail)] = list_problems(tab)
    assert (dtype, detail.partition(":")[0]) == ("float32", "op.f32.widerows.wg128.wgsl")
    assert "float16, bfloat16 passed: 4 of 4 shaders" in get_row_text(tab, "test.Op")


def test_an_op_of_one_dtype_is_compared_across_layouts(visit, tmp_path):
    inputs = {name: {"shape": "broadcast"} for name in "ab"}
    example = {"inputs": {"a": [1.0, 2.0, 4.0], "b": [3.0, 1.0, 0.0]}, "outputs": {"y": [-2.0, 1.0, 4.0]}}
    op, mutant_op = (make_op(f, inputs, dtypes=["float32"], examples=[example]) for f in ("a - b", "b - a"))
    assert "float32 passed: 4 of 4 shaders" in get_row_text(visit(build_site(tmp_path, [op])), op.id)
    problems = list_problems(visit(tmp_path, build_mutation_script(mutant_op, "broadcast")))
    # Only these two shaders take that case, and the example reaches neither.
    assert sorted(detail.split(".")[2] for _, detail in problems) == ["broadcast", "bulk"]
    assert all(detail.endswith("Either may be the wrong one.") for _, detail in problems)


def test_a_shader_that_was_not_run_or_not_compared_is_listed_and_does_not_pass(visit, tmp_path):
    tab = visit(build_site(tmp_path, [make_row_op("x - row_max(x)", ["float32"])]))
    [(_, detail)] = list_problems(tab, "not checked")
    assert (get_statuses(tab), detail.count(".wgsl")) == ({"test.Op": "partly checked"}, 4)
    assert detail.endswith("only run, with nothing to compare with")
    (tmp_path / "test.Op" / WEBGPU / "plan.json").write_text("{}")
    write_index(tmp_path)
    tab = visit(tmp_path)
    files = ", ".join(f"op.f32.{kind}.wg128.wgsl" for kind in ("shortrows", "rows", "longrows"))
    assert (get_statuses(tab), list_problems(tab, "not run")) == (
        {"test.Op": "partly checked"},
        [("float32", files)],
    )


def test_each_variant_runs_on_a_device_with_its_features_or_is_listed_as_not_run(visit, writable_dist):
    def add_variant(op_id, feature):
        statements = """
            const variant = op.variants.find(({ dtype }) => dtype === "float32");
            const passes = variant.passes.map((pass, index) => {
              op.shaders[`extra${index}.wgsl`] = op.shaders[pass.shader];
              return { ...pass, shader: `extra${index}.wgsl` };
            });
            op.variants.unshift({ ...variant, features: ["FEATURE"], passes })"""
        edit_definition(writable_dist / op_id, statements.replace("FEATURE", feature))

    add_variant("test.Double", "depth-clip-control")
    add_variant("test.Single", "unknown-feature")
    tab = visit(writable_dist)
    assert get_statuses(tab) == {"test.Double": "passed", "test.Single": "partly checked"}
    assert "float32 passed: 4 of 4 shaders" in get_row_text(tab, "test.Double")
    assert list_problems(tab, "not run") == [
        ("float32", f"extra{index}.wgsl: the adapter lacks unknown-feature") for index in range(2)
    ]


def test_a_bundle_of_an_earlier_release_passes(visit, tmp_path):
    shutil.copytree(ROOT / "tests/data/format-1/acme.Stored", tmp_path / "acme.Stored")
    write_index(tmp_path)
    assert "float16 passed: 2 of 2 shaders" in get_row_text(visit(tmp_path), "acme.Stored")


def test_a_lost_device_fails_only_its_dtype(visit, small_dist):
    tab = visit(small_dist, LOSE_THE_FIRST_DEVICE)
    assert get_statuses(tab) == {"test.Double": "failed", "test.Single": "passed"}
    assert {dtype for dtype, _ in list_problems(tab)} == {"bfloat16"}
    assert "device was lost" in get_row_text(tab, "test.Double")
    assert "float32 passed" in get_row_text(tab, "test.Double")


def test_a_missing_file_is_named_and_is_no_kernel_failure(visit, tmp_path):
    paths = ["test.A/kernel.js", "test.B/float64.js", f"test.C/{WEBGPU}test.json"]
    dtypes = ["float32", "float64"]
    build_site(
        tmp_path, [make_op("x + x", id=f"test.{name}", dtypes=dtypes, examples=[DOUBLED]) for name in "ABC"]
    )
    for path in paths:
        (tmp_path / path).unlink()
    tab = visit(tmp_path)
    assert tab.inner_text("#summary") == "3 ops: 0 passed, 0 failed, 3 not loaded"
    causes = [detail.partition(". Run")[0] for _, detail in list_problems(tab, "not loaded")]
    assert causes == [f"{path}: HTTP status 404" for path in paths]
    assert "float32 passed" in get_row_text(tab, "test.B")
    (tmp_path / "index.js").unlink()
    assert "not loaded: index.js: HTTP status 404" in get_row_text(visit(tmp_path), "test.A")


def test_nothing_unchecked_passes_and_users_text_stays_text(visit, tmp_path):
    wrong_example = DOUBLED | {"name": MARKUP_TEXT}
    empty = {"inputs": {"x": []}, "outputs": {"y": []}}
    residue = {"inputs": {"x": [1.0]}, "outputs": {"y": [0.0]}}
    ops = [
        make_op("x", id="test.Bare", dtypes=["float32", "bfloat16"]),
        make_op("x", id="test.Empty", dtypes=["float32"], examples=[empty]),
        make_op("x", id="test.Markup", dtypes=["float32"], summary=MARKUP_TEXT, examples=[wrong_example]),
        make_op("round_to_T(x * x) - x * x", dtypes=["float32", "bfloat16"], examples=[residue]),
    ]
    tab = visit(build_site(tmp_path, ops))
    assert tab.inner_text("#summary") == "4 ops: 0 passed, 1 failed, 1 partly checked, 2 not checked"
    assert next(iter(get_statuses(tab))) == "test.Markup"
    assert "round_to_T may explain" in get_row_text(tab, "test.Op")
    assert (get_row_text(tab, "test.Markup").count(MARKUP_TEXT), tab.locator("img").count()) == (3, 0)


def test_each_benchmark_stays_on_the_page_with_its_dtype_and_size(visit, small_dist):
    tab = visit(small_dist, TRACK_DEVICES)
    run_benchmark(tab, "bfloat16")
    run_benchmark(tab, "float32")
    pattern = r"Benchmark (\d), (\w+), 4,096 elements: \S+ GB/s, (\d+)% of a copy"
    timings = re.findall(pattern, get_row_text(tab, "test.Double"))
    assert [timing[:2] for timing in timings] == [("1", "bfloat16"), ("2", "float32")]
    assert re.findall(pattern, tab.input_value("#report"))[:2] == timings
    kernel, copy = (bar.bounding_box()["width"] for bar in tab.locator(".bar").all()[:2])
    assert 100 * kernel / copy == pytest.approx(int(timings[0][2]), rel=0.05, abs=1)
    assert tab.evaluate("devices.size") == 0


def stop_during_compilation(tab):
    tab.wait_for_function("() => globalThis.resumeCompiler")
    tab.click("#bench")
    assert (tab.inner_text("#progress").startswith("Stopping"), tab.is_disabled("#bench")) == (True, True)
    tab.evaluate("resumeCompiler()")
    wait_until_done(tab)
    assert (tab.evaluate("devices.size"), tab.inner_text("#bench")) == (0, "Run benchmark")


def test_stop_is_acknowledged_during_compilation_and_the_benchmark_is_reported(visit, small_dist):
    tab = visit(small_dist, TRACK_DEVICES + PAUSABLE_COMPILER)
    tab.evaluate("pauseCompiler()")
    tab.click("#bench")
    stop_during_compilation(tab)
    summary = "Benchmark 1, float32, 2 million elements: stopped, 0 of 2 ops timed"
    assert (tab.inner_text("#progress"), tab.locator(".bar").count()) == (summary, 0)
    assert summary in tab.input_value("#report")


def test_the_tests_can_be_stopped(visit, small_dist):
    tab = visit(
        small_dist, TRACK_DEVICES + PAUSABLE_COMPILER + "pauseCompiler()", wait_for=stop_during_compilation
    )
    assert set(get_statuses(tab).values()) == {"not run"}
    assert "The tests were stopped" in tab.input_value("#report")


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("delete Navigator.prototype.gpu", "HTTPS or localhost"),
        ("GPU.prototype.requestAdapter = async () => null", "no adapter. Turn on hardware acceleration"),
        ("", "opened from file://"),
    ],
)
def test_the_page_explains_why_it_cannot_run(visit, small_dist, script, advice):
    tab = visit(small_dist, script, None if script else (small_dist / "index.html").as_uri())
    assert advice in tab.inner_text("#notice")
    assert advice in tab.input_value("#report")
    assert (set(get_statuses(tab).values()), tab.is_disabled("#bench")) == ({"not run"}, True)


@pytest.mark.parametrize("name", ["kernels", "my 核 kernels", "it's $HOME"])
def test_the_serve_hint_names_the_directory_of_the_page(visit, small_dist, tmp_path, name):
    directory = shutil.copytree(small_dist, tmp_path / name)
    notice = visit(directory, url=(directory / "index.html").as_uri()).inner_text("#notice")
    assert shlex.split(re.search("“(.+)”", notice)[1]) == ["codegen", "serve", "--dist", str(directory)]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_the_page_rounds_to_16_bits_as_verify_does(context, name):
    dtype = DTYPES[name]
    exact = widen(np.arange(0, 1 << 16, 7, dtype=np.uint16).view(dtype.numpy))
    exact = exact[np.isfinite(exact)]
    values = [exact + dtype.ulp(exact) * offset for offset in (0, 0.49, 0.5, -0.25)]
    values = np.concatenate([*values, [np.nan, np.inf, -np.inf, dtype.largest, dtype.overflow, 1e300]])
    script = """async ([dtype, json]) => {
      const values = JSON.parse(json).map(Number);
      const { getRoundedValues } = await import("./values.js");
      return getRoundedValues({ dtype, shape: [values.length], data: { values } }).join();
    }"""
    encoded_values = json.dumps([json.dumps(value) for value in values.tolist()])
    with serve_in_background(TEMPLATES / "js/page") as url, context.new_page() as tab:
        tab.goto(url)
        rounded = np.array(tab.evaluate(script, [name, encoded_values]).split(","), float)
    np.testing.assert_array_equal(rounded, dtype.round(values))
