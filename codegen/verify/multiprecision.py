"""Reference values for float64 kernels, from mpmath, since float64 cannot measure its own errors."""

import itertools
import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from mpmath import MPContext

from codegen.ir.dtypes import Floats
from codegen.ir.primitives import PRIMITIVES

_MP = MPContext()
_MP.prec = 96
# Past this, every function is so near its limit that the float64 reference is exact.
_SATURATION_THRESHOLD = 4096


def evaluate_primitive(name: str, operands: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """A pair (nearest, relative_residual) represents nearest · (1 + relative_residual).

    Infinity, NaN and division by zero are left to the float64 reference.
    """
    primitive = PRIMITIVES[name]
    doubles = [nearest for nearest, _ in operands]
    nearest = primitive.evaluate(*doubles)
    relative_residual = np.zeros_like(nearest)
    limit = math.inf if primitive.is_exact else _SATURATION_THRESHOLD
    is_in_range = np.logical_and.reduce([np.abs(double) < limit for double in doubles])
    if name == "/":
        is_in_range &= doubles[1] != 0
    # mpmath is slow, and verify's large tensors repeat a few values.
    table = np.stack([part[is_in_range] for operand in operands for part in operand], axis=1)
    rows, row_indices = np.unique(table.view(f"V{table.itemsize * table.shape[1]}"), return_inverse=True)
    results = np.array([_evaluate_element(name, row) for row in rows.tolist()]).reshape(-1, 2)
    nearest[is_in_range], relative_residual[is_in_range] = results[row_indices.reshape(-1)].T
    return nearest, relative_residual


def _join_residual(nearest: float, relative_residual: float) -> Any:
    x = _MP.mpf(nearest)
    return x + x * relative_residual if relative_residual else x


@lru_cache(maxsize=1 << 16)
def _evaluate_element(name: str, packed: bytes) -> tuple[float, float]:
    form = PRIMITIVES[name].float64
    assert form, f"{name} has no float64 form"
    value = form.evaluate(_MP, *itertools.starmap(_join_residual, struct.iter_unpack("2d", packed)))
    nearest = float(value)
    return nearest, float(value / nearest - 1) if 0 < abs(nearest) < math.inf else 0.0
