"""Compares a row's times with those of its fastest peer and with the targets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.peers.measure import OURS
from benchmarks.peers.workloads import Row, generate_rows
from codegen.bundle.hub_manifest import Json

# A peer's modes that run one workload per call.
_SINGLE_CALL_MODES = ("plain", "captured")
_MIN_COPY_FRACTION = 0.9
_MAX_BARE_RATIO = 1.2
_MAX_HANDWRITTEN_RATIO = 1.3
_MAX_MEMORY_RATIO = 3


@dataclass(frozen=True)
class Comparison:
    our_time: float
    peer: str
    peer_time: float
    is_target_met: bool

    @property
    def speedup(self) -> float:
        return self.peer_time / self.our_time


@dataclass(frozen=True)
class Outcome:
    row: Row
    microseconds: Json

    @property
    def our_times(self) -> dict[str, float]:
        return dict(self.microseconds[OURS])

    @property
    def bandwidth_bound(self) -> float:
        """The microseconds that the row's memory traffic takes at the bandwidth of a copy."""
        return self.our_times["copy"] * self.row.traffic_ratio

    def _find_fastest_peer(self, *modes: str) -> tuple[float, str]:
        peers = {library: times for library, times in self.microseconds.items() if library != OURS}
        candidates = [(times[mode], name) for name, times in peers.items() for mode in modes if mode in times]
        # With no peer, no target counts as met.
        return min(candidates, default=(math.nan, ""))

    def compare_mode(self, mode: str) -> Comparison:
        our_time, size = self.our_times[mode], self.row.size
        if mode.startswith("host"):
            peer_time, peer = self._find_fastest_peer("host")
            required_speedup = {"small": 2, "large": 2 if mode == "host, into" else 1.3}.get(size, 1)
            return Comparison(our_time, peer, peer_time, peer_time >= required_speedup * our_time)
        # A plain call is compared with a peer's single calls, unless the row is GPU-bound.
        peer_time, peer = self._find_fastest_peer(
            *_SINGLE_CALL_MODES, *["graph"] * (mode == "prepared" or size == "large")
        )
        if size == "large":
            is_target_met = peer_time >= 2 * our_time or (
                peer_time < 2 * self.bandwidth_bound and self.bandwidth_bound >= _MIN_COPY_FRACTION * our_time
            )
        elif size == "small" and mode == "prepared":
            bare_time = self.our_times["bare"]
            is_target_met = peer_time >= 10 * our_time or (
                peer_time < 10 * bare_time and our_time <= min(peer_time, _MAX_BARE_RATIO * bare_time)
            )
        else:
            is_target_met = peer_time >= (4 if size == "small" else 1) * our_time
        return Comparison(our_time, peer, peer_time, is_target_met)


def list_outcomes(results: Json) -> list[Outcome]:
    row_results = results["rows"]
    return [
        Outcome(row, row_results[row.name]["microseconds"])
        for row in generate_rows()
        if row.name in row_results
    ]


def find_missed_targets(results: Json) -> Iterator[str]:
    for outcome in list_outcomes(results):
        for mode in ("plain", "prepared", "host", "host, into"):
            if not (comparison := outcome.compare_mode(mode)).is_target_met:
                description = (
                    f"{comparison.speedup:.2f}x {comparison.peer}" if comparison.peer else "no peer ran"
                )
                yield f"{outcome.row.name}, {mode}: {description}"
    start_times, python_results = results["page_start_ms"], results["python"]
    if start_times[OURS] > min(start_times.values()):
        yield "page start"
    for size, times in python_results["microseconds"].items():
        if times["ours"] > _MAX_HANDWRITTEN_RATIO * times["by hand"]:
            yield f"Python, {size}: {times['ours'] / times['by hand']:.2f}x the hand-written time"
    if python_results["memory"]["peak"] > _MAX_MEMORY_RATIO * python_results["memory"]["tensors"]:
        yield "Python's memory"
