"""Prevents a forked process from using its parent's GPU driver, whose threads it does not inherit."""

import os
import sys

from codegen.errors import DeviceError

_has_inherited_driver = False


def reject_forked_process() -> None:
    """Call this before taking a lock, which a thread of the parent may have held at the fork."""
    if _has_inherited_driver:
        raise DeviceError(
            "this process was forked from one that had used the GPU, and the driver does not survive a fork; "
            'start it with the spawn method, as in multiprocessing.get_context("spawn")'
        )


def _disable_inherited_driver() -> None:
    global _has_inherited_driver
    # wgpu creates its instance at the first request for an adapter, whether the caller's or ours.
    helpers = sys.modules.get("wgpu.backends.wgpu_native._helpers")
    if helpers is None or helpers._the_instance is None:
        return
    _has_inherited_driver = True
    import ctypes

    # Releasing a device would wait forever for the driver's threads.
    sys.modules["wgpu"].GPUObjectBase.__del__ = lambda _: None
    # Mesa's exit handlers crash when they join those threads. The handler that is registered last runs
    # first, after Python has shut down, so this one skips them and keeps the exit status.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)


def register_fork_handler() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_disable_inherited_driver)
