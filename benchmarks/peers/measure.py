"""Times the candidates in Chromium, with one page per library and interleaved batches."""

import base64
import json
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from playwright.sync_api import Browser, Error, Page

from benchmarks.peers.workloads import WORKLOADS, Row, get_value_pool
from codegen.backend.build import build_bundles
from codegen.bundle.hub_manifest import Json
from codegen.frontend.catalogue import read_directory
from codegen.ir.dtypes import FLOAT16, FLOAT32, Floats
from codegen.resources import MANIFESTS
from codegen.runtime.copy_shader import render_copy_shader
from tools.browser import serve_in_background

ROOT = Path(__file__).parents[2]
OURS = "ours"
# Each library's module under page/, and its URL.
LIBRARIES = {
    OURS: ("ours", "/dist/index.js"),
    "ORT": ("ort", "/node_modules/onnxruntime-web/dist/ort.bundle.min.mjs"),
    "ORT /webgpu": ("ort", "/node_modules/onnxruntime-web/dist/ort.webgpu.bundle.min.mjs"),
    "jax-js": ("jax", "/node_modules/@jax-js/jax/dist/index.js"),
}
# Synchronizing after a batch takes 1 to 2 ms. Equal batch durations bias all candidates equally.
_BATCH_SECONDS = 0.03
_ROUND_COUNT = 5
# A browser's round trip varies twofold from batch to batch, and dominates a small host call.
_ROUND_TRIP_ROUND_COUNT = 11
# A call that takes longer than a batch runs fewer rounds.
_SLOW_ROUND_COUNT = 3
# On a small row these two must be within 1.2x, but single batches vary by more, so they run more batches.
_EXTRA_BATCHES = [(OURS, "prepared"), (OURS, "bare")] * 3
_COPY_WORKGROUP_SIZE = 256
# These modes measure the cost of a submit, which does not depend on the size.
_SMALL_ONLY_MODES = ("plain, own device", "bare, own submit")
# Relative to the largest magnitude in a row. It rejects incorrect results and accepts inaccurate ones.
_TOLERANCE = {FLOAT32: 1e-4, FLOAT16: 0.03}

# A library and one of its modes.
Candidate = tuple[str, str]


@dataclass(frozen=True)
class Site:
    directory: Path
    url: str

    def create_task(self, row: Row) -> Json:
        """Writes the row's ONNX models, and returns the `Task` of page/types.d.ts."""
        model_names = [f"{row.name} {repeats}.onnx" for repeats in (1, row.graph_length)]
        for name, repeats in zip(model_names, (1, row.graph_length), strict=True):
            (self.directory / name).write_bytes(row.build_onnx_model(repeats))
        return {
            "workload": row.workload.name,
            "op": row.workload.op_id,
            "dtype": row.dtype.name,
            "shape": list(row.shape),
            "inputs": {
                name: {"shape": shape, "start": row.pool_offsets[name]} for name, shape in row.shapes.items()
            },
            "models": [f"/{name}" for name in model_names],
            "graphLength": row.graph_length,
        }

    def write_pool(self, name: str, values: Floats) -> str:
        (self.directory / name).write_bytes(values.astype(np.float32).tobytes())
        return f"/{name}"


@contextmanager
def serve_site() -> Iterator[Site]:
    """Builds the kernels, and serves them on loopback with the peers and the pages' scripts."""
    with TemporaryDirectory() as path:
        directory = Path(path)
        op_ids = {workload.op_id for workload in WORKLOADS}
        manifests = [*read_directory(MANIFESTS), *read_directory(ROOT / "examples")]
        build_bundles([op for op in manifests if op.id in op_ids], directory / "dist")
        (directory / "copy.json").write_text(
            json.dumps({"size": _COPY_WORKGROUP_SIZE, "code": render_copy_shader(_COPY_WORKGROUP_SIZE)})
        )
        (directory / "index.html").write_text('<!doctype html><link rel="icon" href="/copy.json">')
        for name in ("node_modules", "templates"):
            (directory / name).symlink_to(ROOT / name)
        (directory / "page").symlink_to(Path(__file__).with_name("page"))
        # The peers compile WebAssembly and evaluate strings.
        with serve_in_background(directory, policy="default-src 'self' 'unsafe-eval' blob:") as url:
            yield Site(directory, url)


def _call_driver(page: Page, function: str, *arguments: object) -> Any:
    script = f"(args) => import('/page/driver.js').then((driver) => driver.{function}(...args))"
    return page.evaluate(script, list(arguments))


def _find_result_error(row: Row, mode: str, response: Json) -> str | None:
    if response["dispatches"] < response["repeats"]:
        return f"{response['dispatches']} dispatches for {response['repeats']} calls"
    expected = row.sample_inputs()[0] if mode == "copy" else row.compute_expected()
    actual = _decode_values(response).reshape(expected.shape)
    error = (np.abs(actual - expected).max(-1) / np.abs(expected).max(-1)).max()
    tolerance = _TOLERANCE[row.dtype]
    return None if error <= tolerance else f"relative error {error:.2g} exceeds the tolerance of {tolerance}"


def _decode_values(response: Json) -> Floats:
    return np.frombuffer(base64.b64decode(response["values"]), np.float32).astype(np.float64)


class BenchmarkSession:
    def __init__(self, browser: Browser, site: Site) -> None:
        self._browser, self._site = browser, site
        self._pool_url = site.write_pool("normal.f32", get_value_pool())
        self._pages = {library: self._open_page() for library in LIBRARIES}
        self._candidates = [
            (library, mode)
            for library, page in self._pages.items()
            for mode in _call_driver(page, "openLibrary", *LIBRARIES[library])
        ]

    def close(self) -> None:
        for page in self._pages.values():
            page.close()

    def _open_page(self) -> Page:
        # The page shares no process, cache or garbage collector with another.
        page = self._browser.new_page()
        page.goto(self._site.url)
        return page

    def get_adapter_name(self) -> str:
        """Reveals whether Chromium has silently fallen back to a software adapter."""
        script = "navigator.gpu.requestAdapter().then(({ info }) => `${info.vendor} ${info.architecture}`)"
        return str(self._pages[OURS].evaluate(script)).strip()

    def _measure_call_seconds(self, library: str, mode: str, call_count: int) -> float:
        return float(_call_driver(self._pages[library], "timeMode", mode, call_count)) / call_count

    def _measure_batch(self, library: str, mode: str, call_count: int) -> tuple[int, float]:
        """Increases `call_count` until a batch is long enough. Returns it, and the seconds per call."""
        while True:
            seconds = self._measure_call_seconds(library, mode, call_count)
            if seconds * call_count >= _BATCH_SECONDS * 0.8:
                return call_count, seconds
            call_count = round(_BATCH_SECONDS / seconds) + 1

    def _set_up_pages(self, row: Row, pool_url: str) -> None:
        task = self._site.create_task(row)
        for page in self._pages.values():
            _call_driver(page, "setUpRow", task, pool_url)

    def _measure_interleaved(
        self, batch_order: Sequence[Candidate], round_count: int
    ) -> dict[Candidate, float]:
        """The seconds per call of each candidate. Batches are interleaved, so drift affects all equally."""
        call_counts = dict.fromkeys(batch_order, 1)
        times: dict[Candidate, list[float]] = {candidate: [] for candidate in batch_order}
        for round_index in range(round_count):
            for candidate in batch_order:
                if round_index < _SLOW_ROUND_COUNT or call_counts[candidate] > 1:
                    call_counts[candidate], seconds = self._measure_batch(*candidate, call_counts[candidate])
                    times[candidate].append(seconds)
        # A busy host runs at one of two speeds, and a median would alternate between them.
        return {candidate: statistics.mean(sorted(seconds)[1:-1]) for candidate, seconds in times.items()}

    def measure_row(self, row: Row) -> Json:
        """The microseconds of each mode, and the reasons for exclusions. Raises if one of ours fails."""
        self._set_up_pages(row, self._pool_url)
        is_small = row.size == "small"
        candidates = [
            (library, mode) for library, mode in self._candidates if is_small or mode not in _SMALL_ONLY_MODES
        ]
        microseconds: Json = {library: {} for library in LIBRARIES}
        excluded_modes = {}
        # Host modes run separately, since the GPU idles during transfers and is briefly slower afterwards.
        for on_host in (False, True):
            repeats = {}
            for library, mode in candidates:
                if mode.startswith("host") != on_host:
                    continue
                try:
                    response = _call_driver(self._pages[library], "checkMode", mode, row.checked_rows)
                    failure = _find_result_error(row, mode, response)
                except Error as error:
                    failure = error.message.removeprefix("Page.evaluate: ").splitlines()[0][:200]
                if not failure:
                    repeats[library, mode] = response["repeats"]
                elif library == OURS:
                    raise RuntimeError(f"{row.name}, {mode}: {failure}")
                else:
                    excluded_modes[f"{library}: {mode}"] = failure
            batch_order = [*repeats, *(_EXTRA_BATCHES if is_small and not on_host else [])]
            round_count = _ROUND_TRIP_ROUND_COUNT if is_small and on_host else _ROUND_COUNT
            for (library, mode), seconds in self._measure_interleaved(batch_order, round_count).items():
                microseconds[library][mode] = round(seconds / repeats[library, mode] * 1e6, 1)
        return {"microseconds": microseconds, "left_out": excluded_modes}

    def measure_timing_methods(self) -> dict[str, float]:
        """The microseconds of one bare dispatch of a large Gelu, for each timing method."""
        row, page = Row(WORKLOADS[0], FLOAT32, "large"), self._pages[OURS]
        _call_driver(page, "setUpRow", self._site.create_task(row), self._pool_url)
        for mode in ("bare", "bare, own submit"):
            _call_driver(page, "checkMode", mode, [0])

        def measure_median(mode: str, call_count: int, idle_seconds: float = 0) -> float:
            times = []
            for _ in range(_SLOW_ROUND_COUNT):
                page.wait_for_timeout(idle_seconds * 1000)
                times.append(self._measure_call_seconds(OURS, mode, call_count))
            return round(statistics.median(times) * 1e6, 1)

        microseconds = {
            f"{call_count} in a batch": measure_median("bare", call_count)
            for call_count in (2000, 200, 20, 1)
        }
        microseconds["200, each with its own submit"] = measure_median("bare, own submit", 200)
        microseconds["The same, after 2 s of idling"] = measure_median(
            "bare, own submit", 200, idle_seconds=2
        )
        return microseconds

    def measure_gelu_errors(self) -> Json:
        """Each library's maximum error in ULP, over two million evenly spaced values of each range."""
        row = Row(WORKLOADS[0], FLOAT32, "prefill")
        errors: Json = {library: {} for library in LIBRARIES}
        for low, high in ((-3, 3), (-10, 6)):
            x = FLOAT32.round(np.linspace(low, high, row.shape[0] * row.shape[1]))
            expected = row.workload.reference(x)
            self._set_up_pages(row, self._site.write_pool(f"sweep{low}.f32", x))
            for library, page in self._pages.items():
                y = _decode_values(_call_driver(page, "checkMode", "host", list(range(row.shape[0]))))
                max_error = np.max(np.abs(y - expected) / FLOAT32.ulp(expected))
                errors[library][f"[{low}, {high}]"] = round(float(max_error), 1)
        return errors

    def measure_page_starts(self) -> dict[str, float]:
        """Each library's milliseconds from its import in a new page, with empty caches, to its first Gelu."""
        row = Row(WORKLOADS[0], FLOAT32, "small")
        (x,), task = row.sample_inputs(), self._site.create_task(row)
        times: dict[str, list[float]] = {library: [] for library in LIBRARIES}
        for _ in range(_ROUND_COUNT):
            for library, source in LIBRARIES.items():
                with self._open_page() as page:
                    seconds, y = _call_driver(page, "timeFirstResult", *source, task, x[0].tolist())
                np.testing.assert_allclose(y, row.compute_expected()[0], atol=_TOLERANCE[FLOAT32])
                times[library].append(seconds)
        return {library: round(statistics.median(seconds) * 1e3) for library, seconds in times.items()}
