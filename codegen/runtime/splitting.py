"""Splits a call on tensors that are too large to bind."""

from collections.abc import Iterator, Mapping

import numpy as np

from codegen.ir.dtypes import Tensor

_MAX_CHUNK_BYTES = 64 << 20


def split_tensors(
    tensors: Mapping[str, Tensor], max_bytes: int, unsplit_rank: int
) -> Iterator[Mapping[str, Tensor]]:
    """Views of every port's tensor, halved along the outermost axis until they fit in `max_bytes`.

    Shapes align at their last axis, as in broadcasting, and a tensor that lacks the axis is in both halves.
    The last `unsplit_rank` axes are never split, so a chunk may still be too large.
    """
    largest = max(tensors.values(), key=lambda tensor: tensor.size)
    axis = next((axis for axis in range(-largest.ndim, -unsplit_rank) if largest.shape[axis] > 1), None)
    if axis is None or max(tensor.nbytes for tensor in tensors.values()) <= max_bytes:
        yield tensors
        return
    halves = {
        name: np.array_split(tensor, 2, axis)
        if tensor.ndim >= -axis and tensor.shape[axis] > 1
        else [tensor] * 2
        for name, tensor in tensors.items()
    }
    # Once a split is necessary, small chunks keep peak memory low.
    max_bytes = min(max_bytes, _MAX_CHUNK_BYTES)
    for half_index in (0, 1):
        yield from split_tensors(
            {name: pair[half_index] for name, pair in halves.items()}, max_bytes, unsplit_rank
        )
