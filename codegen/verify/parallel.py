"""Verifies many bundles on several cores. The oracle, not the device, is the bottleneck."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import active_children, get_context
from typing import TypeVar

from codegen.bundle.reader import Bundle
from codegen.errors import DeviceError
from codegen.ir.attribute import AttributeValue
from codegen.progress import ProgressTracker, ignore_progress
from codegen.runtime.device import get_baseline_device
from codegen.verify.results import Result
from codegen.verify.signals import override_signals
from codegen.verify.verifier import verify_bundle

# A bundle, and the attributes to fix.
Job = tuple[Bundle, Mapping[str, AttributeValue]]
Output = TypeVar("Output")

# Each worker opens the device, and takes a second or two to start.
_MAX_WORKERS = 4
_JOBS_PER_WORKER = 2


def verify_all(
    jobs: Sequence[Job], adapter: str | None, thorough: bool = False, track: ProgressTracker = ignore_progress
) -> list[Result]:
    tasks = [partial(_verify_job, job, adapter, thorough) for job in jobs]
    return [result for results in run_tasks(tasks, thorough, track) for result in results]


def run_tasks(
    tasks: Sequence[Callable[[ProgressTracker], Output]], thorough: bool, track: ProgressTracker
) -> list[Output]:
    """The output of each task, in order. Tasks may run in other processes, so they must be picklable."""
    # A thorough run holds gigabytes.
    worker_count = min(os.cpu_count() or 1, 2 if thorough else _MAX_WORKERS, len(tasks) // _JOBS_PER_WORKER)
    if worker_count < 2:
        return [task(track) for task in tasks]
    unrelated_processes = set(active_children())
    # A forked process could not use the driver. Ctrl-C reaches the workers too, and ends them silently.
    pool = ProcessPoolExecutor(
        worker_count, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL)
    )
    try:
        # Workers inherit this until their initializer runs, so Ctrl-C during imports prints no traceback.
        with override_signals([signal.SIGINT], signal.SIG_IGN):
            futures = [pool.submit(task, ignore_progress) for task in tasks]
        return [future.result() for future in track(futures, "Verifying")]
    except BrokenProcessPool:
        raise DeviceError(
            "a process of verify died, in the driver or for lack of memory; try one op at a time"
        ) from None
    except BaseException:
        # Otherwise shutdown would wait for the running tasks.
        for process in set(active_children()) - unrelated_processes:
            process.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _verify_job(job: Job, adapter: str | None, thorough: bool, track: ProgressTracker) -> list[Result]:
    bundle, fixed = job
    return verify_bundle(bundle, get_baseline_device(adapter), fixed, thorough, track)
