"""Shares kernels between tests, because compiling their shaders takes longer than most tests' calls."""

from functools import cache

import codegen
from codegen.runtime.device import get_baseline_device


def load_cached(path, device=None):
    """The kernel must not be modified. `device` defaults to the best adapter's baseline device."""
    return _load_on_device(path, device or get_baseline_device())


@cache
def _load_on_device(path, device):
    return codegen.load(path, device=device)
