import json

import pytest

from codegen.bundle.reader import WEBGPU
from tests.helpers import GATED_ADD, run_cli


def test_bench_reports_every_variant_against_a_copy(dist):
    report = json.loads(run_cli("bench", "GatedAdd", "--dist", dist, "--preset", "smoke", "--json").stdout)
    assert len({timing["variant"] for timing in report["results"]}) == 9
    for timing in report["results"]:
        moved = (3 * 4096 + 1) * (4 if timing["dtype"] == "float32" else 2)
        assert timing["gb_per_s"] == pytest.approx(moved / timing["microseconds"] / 1e3)
        assert timing["share_of_copy"] == pytest.approx(timing["gb_per_s"] / timing["copy_gb_per_s"])


def test_the_table_names_the_adapter_and_its_units(dist):
    table = run_cli("bench", dist / "ai.onnx.SwiGLU", "--preset", "smoke").stdout
    assert all(
        words in table for words in ("Adapter: ", "GB/s", "Of copy", "bf16_1x4096", "SciPy on one core")
    )


def test_stress_cases_fill_a_default_binding_and_include_odd_rows(dist):
    cases = json.loads((dist / GATED_ADD / WEBGPU / "bench.json").read_text())["cases"]
    ports = [case["inputs"]["X"] for case in cases if case["preset"] == "stress"]
    assert [port["shape"] for port in ports if port["dtype"] == "float16"] == [
        [16384, 4096],
        [65600, 1023],
        [16380, 4097],
    ]


def test_float64_alone_is_set_beside_scipy(dist):
    report = json.loads(run_cli("bench", "Gelu", "--dist", dist, "--preset", "smoke", "--json").stdout)
    for timing in report["results"]:
        assert timing["elements_per_s"] == pytest.approx(4096e6 / timing["microseconds"])
        assert bool(timing["scipy_elements_per_s"]) == (timing["dtype"] == "float64")
    assert "float64" in {timing["dtype"] for timing in report["results"]}
