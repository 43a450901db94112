"""Which axes of a caller's tensors form the rows that a formula reduces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codegen.ir.attribute import AttributeValue

MAX_BROADCAST_RANK = 8
# The workgroups of a long row each merge all their partial results, which past this outweighs the row itself.
MAX_ROW_LENGTH = 1 << 26


class Geometry(NamedTuple):
    """A tensor as (outer, length, stride). A row runs along the middle one."""

    outer: int
    length: int
    stride: int


@dataclass(frozen=True)
class RowAxes:
    # The row's first axis, or the name of the attribute that holds it.
    first: str | int = -1
    # Otherwise a row also has all the later axes.
    is_single_axis: bool = False

    def resolve_first_axis(self, attributes: Mapping[str, AttributeValue]) -> int:
        return int(attributes[self.first] if isinstance(self.first, str) else self.first)

    def _resolve_axes(self, rank: int, attributes: Mapping[str, AttributeValue]) -> range:
        first = self.resolve_first_axis(attributes) % rank
        return range(first, first + 1 if self.is_single_axis else rank)

    def compute_geometry(self, shape: Sequence[int], attributes: Mapping[str, AttributeValue]) -> Geometry:
        axes = self._resolve_axes(len(shape), attributes)
        parts = shape[: axes.start], shape[axes.start : axes.stop], shape[axes.stop :]
        return Geometry(*map(math.prod, parts))

    def compute_reduced_shape(
        self, shape: Sequence[int], attributes: Mapping[str, AttributeValue]
    ) -> tuple[int, ...]:
        """The shape with one value for each row."""
        axes = self._resolve_axes(len(shape), attributes)
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))

    def build_sample_shape(
        self, row_count: int, length: int, attributes: Mapping[str, AttributeValue]
    ) -> tuple[int, ...]:
        """A shape with rows of `length`, and as many of `row_count` as the axis allows."""
        # No tensor has an axis this far out, and the plan will say so.
        axis = max(-16, min(self.resolve_first_axis(attributes), 16))
        if axis < 0:
            before, after = int(-axis < MAX_BROADCAST_RANK), -axis - 1
        else:
            before, after = axis, int(axis + 1 < MAX_BROADCAST_RANK)
        if self.is_single_axis:
            inner = (_find_factor(row_count) if before else row_count) if after else 1
            first_length, outer = length, row_count // max(inner, 1)
        else:
            inner = _find_factor(length) if after else 1
            first_length, outer = length // inner, row_count
        leading = (outer, *[1] * (before - 1)) if before else ()
        return (*leading, first_length, *([*[1] * (after - 1), inner] if after else []))


def _find_factor(number: int) -> int:
    """As strides, the first two exceed a workgroup's size and a short row's thread count."""
    return next((factor for factor in (131, 64, 3, 2, 5, 7) if number % factor == 0), 1)
