"""Each script runs in a new process, because these tests depend on which devices the process has opened."""

import subprocess
import sys
import textwrap

import pytest

from tests.helpers import GELU

PRELUDE = """\
import os, signal, sys
import numpy as np
import codegen

path, adapter = sys.argv[1:]
inputs = {"x": np.ones(1, np.float32)}

def print_result(get_kernel):
    try:
        print(f"{get_kernel()(inputs)['y'][0]:.6f}", flush=True)
    except codegen.DeviceError as error:
        print("spawn" if 'get_context("spawn")' in str(error) else error, flush=True)

def run_in_child(function):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        function()
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""

needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")


@pytest.fixture
def run_script(dist, adapter):
    def run_in_subprocess(script):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), dist / GELU, adapter]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    return run_in_subprocess


@needs_fork
def test_a_forked_child_gets_an_error_that_names_spawn_and_keeps_its_exit_status(run_script):
    script = """
    kernel = codegen.load(path, adapter=adapter)
    print_result(lambda: kernel)

    def use_gpu():
        print_result(lambda: kernel)
        print_result(lambda: codegen.load(path, adapter=adapter))
        print_result(lambda: codegen.load(path, device=kernel.device))

    run_in_child(use_gpu)
    print_result(lambda: kernel)
    """
    assert run_script(script) == ["0.841345", "spawn", "spawn", "spawn", "7", "0.841345"]


@needs_fork
def test_a_fork_is_rejected_only_after_the_parent_has_requested_an_adapter(run_script):
    script = """
    import wgpu.backends.wgpu_native

    def use_gpu():
        print_result(lambda: codegen.load(path, adapter=adapter))

    run_in_child(use_gpu)
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    run_in_child(use_gpu)
    """
    assert run_script(script) == ["0.841345", "7", "spawn", "7"]


def test_threads_that_load_concurrently_share_one_device(run_script):
    script = """
    from concurrent.futures import ThreadPoolExecutor
    from threading import Barrier

    barrier = Barrier(8)

    def load_and_call(_):
        barrier.wait()
        kernel = codegen.load(path, adapter=adapter)
        return kernel.device, f"{kernel(inputs)['y'][0]:.6f}"

    with ThreadPoolExecutor(8) as pool:
        devices, values = zip(*pool.map(load_and_call, range(8)))
    print(len(set(devices)), *set(values))
    """
    assert run_script(script) == ["1", "0.841345"]
