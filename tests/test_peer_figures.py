import json

import pytest

from benchmarks.peers.report import render_report
from benchmarks.peers.targets import Outcome
from benchmarks.peers.workloads import WORKLOADS, Row, generate_rows
from codegen.ir.dtypes import FLOAT32
from tests.helpers import ROOT

RESULTS = json.loads((ROOT / "benchmarks/peers/results.json").read_text())


def test_the_docs_contain_the_report_of_the_stored_results():
    files = render_report(RESULTS)
    assert list(RESULTS["rows"]) == [row.name for row in generate_rows()]
    assert files["tables.md"] in (ROOT / "docs/measurements.md").read_text()
    assert files["peers.svg"] == (ROOT / "docs/peers.svg").read_text()


@pytest.mark.parametrize(
    ("size", "mode", "our_time", "peer_times", "is_target_met"),
    [
        ("small", "plain", 10, {"plain": 90, "captured": 40, "graph": 9}, True),
        ("small", "plain", 10, {"plain": 90, "captured": 39}, False),
        ("small", "prepared", 6, {"plain": 90, "graph": 7}, True),
        ("small", "prepared", 6.1, {"plain": 90, "graph": 9}, False),
        # A bare dispatch would be ten times faster than this peer, so the call must be too.
        ("small", "prepared", 6, {"plain": 55}, False),
        ("large", "plain", 55, {"plain": 300, "graph": 80}, True),
        ("large", "plain", 56, {"plain": 300, "graph": 80}, False),
        ("large", "plain", 55, {"graph": 105}, False),
        ("large", "host", 100, {"host": 131}, True),
        ("large", "host, into", 100, {"host": 199}, False),
        ("odd", "host", 100, {"host": 99}, False),
        ("odd", "host", 100, {}, False),
    ],
)
def test_a_comparison_applies_the_documented_target(size, mode, our_time, peer_times, is_target_met):
    times = {"ours": {"bare": 5, "copy": 50, mode: our_time}, "jax-js": peer_times}
    assert Outcome(Row(WORKLOADS[0], FLOAT32, size), times).compare_mode(mode).is_target_met == is_target_met
