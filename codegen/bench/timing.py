"""Measures how long the device takes over a dispatch."""

import statistics
import time
from collections.abc import Sequence

import wgpu

from codegen.runtime.pipelines import BoundDispatch, record_dispatches

# Long enough that submitting and waiting cost under a hundredth of it.
_BATCH_SECONDS = 0.03
_MAX_REPEATS = 1000
_ROUNDS = 5

Work = Sequence[BoundDispatch]


def _seconds_each(device: wgpu.GPUDevice, work: Work, repeats: int) -> float:
    # Encoding happens before the clock starts.
    commands = record_dispatches(device, [*work] * repeats).finish()
    start = time.perf_counter()
    device.queue.submit([commands])
    device.queue.on_submitted_work_done_sync()
    return (time.perf_counter() - start) / repeats


def _calibrate(device: wgpu.GPUDevice, work: Work) -> int:
    # The first dispatch may compile, and pays for the uploads.
    _seconds_each(device, work, 1)
    repeats = 1
    for _ in range(2):
        repeats = max(1, min(round(_BATCH_SECONDS / _seconds_each(device, work, repeats)), _MAX_REPEATS))
    return repeats


def measure_median_seconds(device: wgpu.GPUDevice, contenders: Sequence[Work]) -> list[float]:
    """The time of each contender. They take turns, so a change of clock speed reaches all alike."""
    batches = [(work, _calibrate(device, work)) for work in contenders]
    rounds = [[_seconds_each(device, *batch) for batch in batches] for _ in range(_ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
