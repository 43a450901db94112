"""The benchmark still drives every library. Nothing here depends on a time."""

import dataclasses
from contextlib import closing

import pytest

from benchmarks.peers import measure
from benchmarks.peers.workloads import WORKLOADS, Row
from codegen.ir.dtypes import FLOAT32


def test_every_mode_of_every_library_is_checked_and_timed(browser, monkeypatch):
    monkeypatch.setattr(measure, "_BATCH_SECONDS", 0)
    row = Row(WORKLOADS[1], FLOAT32, "small")
    wrong_workload = dataclasses.replace(row.workload, reference=lambda a, b: a * b)
    with measure.serve_site() as site, closing(measure.BenchmarkSession(browser, site)) as session:
        result = session.measure_row(row)
        with pytest.raises(RuntimeError, match="SwiGLU float32 small, plain: relative error"):
            session.measure_row(Row(wrong_workload, FLOAT32, "small"))
    assert result["left_out"] == {}
    assert [len(modes) for modes in result["microseconds"].values()] == [8, 4, 4, 2]
