import gzip
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.helpers import CORE, GELU, ROOT, run_cli

START_WORKER = """
const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
export const result = new Promise((resolve) => { worker.onmessage = ({ data }) => resolve(data); });
"""


def run_npm_tool(name, *arguments, cwd):
    result = subprocess.run(
        [ROOT / "node_modules/.bin" / name, *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("op_id", CORE)
def test_the_runtime_and_one_op_fit_in_16_kb_gzipped(dist, op_id):
    for index in (dist / "index.js", dist / op_id / "index.js"):
        assert (
            sum(len(gzip.compress(path.read_bytes(), 6)) for path in (index, dist / op_id / "kernel.js"))
            <= 16_000
        )


def test_the_module_has_no_way_to_reach_the_network_or_evaluate_strings(catalogue):
    for path in set(catalogue.rglob("*.js")) - {catalogue / "index.page.js"}:
        assert not re.search(
            r"\b(eval|Function|WebAssembly|fetch|XMLHttpRequest|require)\b", path.read_text()
        )


def test_the_index_loads_only_the_ops_that_are_used(page, url):
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix(url)))
    page.evaluate("import('./dist/index.js').then((m) => m.getKernel('ai.onnx.Gelu')).then(() => 0)")
    assert [path for path in requests if "dist" in path] == ["/dist/index.js", f"/dist/{GELU}/kernel.js"]


def test_float64_shaders_load_on_first_use_and_not_before(page):
    requests = []
    page.on("request", lambda request: requests.append(request.url.rpartition("/")[2]))
    script = """async (Type) => {
      const gelu = await (await import("./dist/ai.onnx.Gelu/index.js")).getKernel("ai.onnx.Gelu");
      await gelu.compile({ attrs: { approximate: "tanh" } });
      await gelu({ x: { data: new globalThis[Type](1), shape: [1] } });
    }"""
    page.evaluate(script, "Float32Array")
    assert "float64.js" not in requests
    page.evaluate(script, "Float64Array")
    assert requests.count("float64.js") == 1


def test_it_runs_in_a_web_worker(page, site):
    (site / "start-worker.js").write_text(START_WORKER)
    assert page.evaluate("import('./start-worker.js').then((module) => module.result)") == [10, 20]


def test_a_module_service_worker_runs_what_it_imports_statically(page):
    script = """async () => {
      const { serviceWorker } = navigator;
      await serviceWorker.register("./service-worker.js", { type: "module" });
      (await serviceWorker.ready).active.postMessage(null);
      return new Promise((resolve) => { serviceWorker.onmessage = ({ data }) => resolve(data); });
    }"""
    float32, float64, float64_error, index_error = page.evaluate(script)
    assert float32 == pytest.approx(0.8413447, rel=2e-7)
    assert float64 == pytest.approx(0.841344746068543, abs=3e-16)
    assert "a service worker must import ai.onnx.SwiGLU/float64.js statically" in float64_error
    assert "a service worker must import ai.onnx.Neg/index.js statically" in index_error


def test_a_bundler_keeps_a_static_import_of_the_float64_shaders(dist, tmp_path):
    shutil.copytree(dist / GELU, tmp_path / GELU)
    (tmp_path / "main.js").write_text(f'import "./{GELU}/float64.js";')
    (tmp_path / "index.html").write_text('<script type="module" src="/main.js"></script>')
    run_npm_tool("vite", "build", cwd=tmp_path)
    assert any(".lazy.float64=" in path.read_text() for path in (tmp_path / "dist/assets").glob("*.js"))


def test_it_runs_from_a_vite_build_on_the_page_and_in_a_worker(page, site, url):
    app = site / "app"
    assert run_cli("build", "Gelu", "SwiGLU", "--out", app / "src/kernels").exit_code == 0
    worker = (site / "worker.js").read_text().replace("./dist/", "./kernels/")
    (app / "src/worker.js").write_text(worker)
    on_page = worker.replace(
        "runKernel().then(", "globalThis.results = Promise.all([runKernel(), result]);\n//"
    )
    (app / "src/main.js").write_text(START_WORKER + on_page)
    (app / "index.html").write_text('<script type="module" src="/src/main.js"></script>')
    (app / "vite.config.js").write_text('export default { base: "./", worker: { format: "es" } };')
    run_npm_tool("vite", "build", cwd=app)
    shutil.rmtree(app / "src")
    page.goto(f"{url}/app/dist/")
    assert page.evaluate("globalThis.results") == [[10, 20], [10, 20]]


def test_the_types_know_the_names_of_each_op(site):
    options = [
        "--noEmit",
        "--strict",
        "--module",
        "nodenext",
        "--target",
        "esnext",
        "--types",
        "",
        "--ignoreConfig",
    ]
    run_npm_tool("tsc", *options, "typed.ts", cwd=site)


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/data/format-*")), ids=lambda path: path.name)
def test_a_stored_bundle_runs_alone_and_under_the_current_index(page, site, stored):
    shutil.copytree(stored / "acme.Stored", site / stored.name / "acme.Stored")
    assert run_cli("build", "GatedAdd", "--out", site / stored.name).exit_code == 0
    script = """async (path) => {
      const kernel = await (await import(path)).getKernel("acme.Stored", { version: 2 });
      const half = (value) => ({ data: Float16Array.of(value), shape: [1] });
      return (await kernel({ x: half(10), gate: half(3) })).y.data[0];
    }"""
    paths = [f"./{stored.name}/index.js", f"./{stored.name}/acme.Stored/index.js"]
    assert [page.evaluate(script, path) for path in paths] == [30, 30]


def test_a_buffer_from_a_stored_bundle_may_be_destroyed_right_after_a_call(page, site):
    shutil.copytree(ROOT / "tests/data/format-1/acme.Stored", site / "earlier")
    script = """async () => {
      const [current, earlier] = await Promise.all([import("./dist/index.js"), import("./earlier/index.js")]);
      const neg = await current.getKernel("ai.onnx.Neg");
      // The two runtimes share no state, so the earlier one needs the device.
      const { device } = neg;
      const x = earlier.upload({ data: Float32Array.of(3), shape: [1] }, { device });
      const [y, z] = [0, 0].map(() => current.upload({ data: Float32Array.of(0), shape: [1] }));
      await neg({ x: z }, { outputs: { y }, output: "gpu" });
      await neg({ x }, { outputs: { y: z }, output: "gpu" });
      await neg({ x }, { outputs: { y }, output: "gpu" });
      x.buffer.destroy();
      return (await earlier.download(y, { device })).data[0];
    }"""
    assert page.evaluate(script) == -3


def test_a_stored_row_bundle_is_split_between_its_rows_under_the_current_index(page, site):
    shutil.copytree(ROOT / "tests/data/format-1/acme.Optional", site / "stored-rows/acme.Optional")
    assert run_cli("build", "GatedAdd", "--out", site / "stored-rows").exit_code == 0
    script = """async (shape) => {
      const { createLimitedDevice, createTensor } = await import("./support.js");
      const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
      const kernel = await (await import("./stored-rows/index.js")).getKernel("acme.Optional", { device });
      const call = kernel({ x: createTensor(Array(600).keys(), shape) });
      return call.then(({ y }) => [...y.data], (error) => error.message);
    }"""
    centered_row = np.arange(200) - 99.5
    expected_row = centered_row / np.sqrt(np.mean(centered_row**2) + 1)
    assert page.evaluate(script, [3, 200]) == pytest.approx(np.tile(expected_row, 3), rel=1e-5)
    assert "over the limit of 1024" in page.evaluate(script, [2, 300])
