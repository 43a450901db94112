"""Interval arithmetic over what a conforming shader may compute, in float32 or float64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from codegen.ir.dtypes import FLOAT32, DType, Floats
from codegen.ir.primitives import DIVISION_ULP, EXACT, Bound

Mask = NDArray[np.bool_]

# What the intermediates of a float32 function lose where they are subnormal.
_SUBNORMAL_ERROR = 2.0**-140


def get_underflow_threshold(compute: DType) -> float:
    """Below this magnitude no ULP bound holds. For float32, a function's intermediates may flush to zero."""
    return 2.0**-120 if compute == FLOAT32 else compute.smallest_normal


@dataclass(frozen=True)
class Interval:
    """The allowed values of each element. Both ends are NaN where NaN is the only one."""

    low: Floats
    high: Floats
    may_be_nan: Mask

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        return cls(values, values, np.isnan(values))

    @classmethod
    def from_candidates(cls, candidates: Floats, *operands: Self) -> Self:
        """The hull of the rows of `candidates`, which were computed from `operands`."""
        may_be_nan: Mask = np.logical_or.reduce(np.isnan(candidates))
        for operand in operands:
            may_be_nan |= operand.may_be_nan
        low = np.fmin.reduce(candidates)
        return cls(low, low if len(candidates) == 1 else np.fmax.reduce(candidates), may_be_nan)

    @property
    def is_point(self) -> bool:
        """Whether it is known, at no cost, that each element has one allowed value."""
        return self.low is self.high

    @property
    def ends(self) -> tuple[Floats, ...]:
        return (self.low,) if self.is_point else (self.low, self.high)

    def contains(self, values: Floats) -> Mask:
        return np.where(np.isnan(values), self.may_be_nan, (self.low <= values) & (values <= self.high))

    def list_points(self, interior_point: float = 0.0) -> Floats:
        """Both ends, and the member nearest to `interior_point`."""
        if self.is_point:
            return self.low[None]
        return np.array([self.low, np.minimum(np.maximum(interior_point, self.low), self.high), self.high])

    def round_to(self, dtype: DType) -> "Interval":
        low = dtype.round(self.low)
        return Interval(low, low if self.is_point else dtype.round(self.high), self.may_be_nan)

    def widen_by(self, margin: Floats) -> "Interval":
        with np.errstate(over="ignore"):
            return Interval(self.low - margin, self.high + margin, self.may_be_nan)

    def allow_flush_to_zero(self, threshold: float = FLOAT32.smallest_normal) -> "Interval":
        """Also allow zero wherever a value smaller than `threshold` is allowed."""
        positive, negative = (
            (self.low > 0) & (self.low < threshold),
            (self.high < 0) & (self.high > -threshold),
        )
        if not (positive.any() or negative.any()):
            return self
        return Interval(
            np.where(positive, 0.0, self.low), np.where(negative, 0.0, self.high), self.may_be_nan
        )

    def where(self, possible: Mask) -> "Interval":
        """The interval is empty where `possible` is false."""
        low, high = (np.where(possible, end, np.nan) for end in (self.low, self.high))
        return Interval(low, high, possible & self.may_be_nan)

    def __or__(self, other: "Interval") -> "Interval":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Interval(low, high, self.may_be_nan | other.may_be_nan)


def combine_intervals(operation: Callable[..., Floats], a: Interval, b: Interval) -> Interval:
    # Zero is among the points, since 0 * infinity and x / 0 are not between any two corners.
    results = operation(a.list_points()[:, None], b.list_points()[None, :])
    return Interval.from_candidates(results.reshape(-1, len(a.low)), a, b)


def add(compute: DType, a: Interval, b: Interval) -> Interval:
    return combine_intervals(np.add, a, b).round_to(compute)


def negate(compute: DType, a: Interval) -> Interval:
    low = -a.high
    return Interval(low, low if a.is_point else -a.low, a.may_be_nan)


def subtract(compute: DType, a: Interval, b: Interval) -> Interval:
    return add(compute, a, negate(compute, b))


def multiply(compute: DType, a: Interval, b: Interval) -> Interval:
    """Rounded, or for float32 also exact, as in a fused multiply-add."""
    exact = combine_intervals(np.multiply, a, b)
    return exact | exact.round_to(compute)


def divide(compute: DType, a: Interval, b: Interval) -> Interval:
    # The sign of a zero is unspecified, so neither is the sign of the infinity that it gives.
    zero_quotients = a.list_points() / np.where(b.contains(np.zeros(1)), 0.0, np.nan)
    magnitude = np.fmax.reduce(np.abs(zero_quotients))
    exact = combine_intervals(np.divide, a, b)
    hull = Interval(np.fmin(exact.low, -magnitude), np.fmax(exact.high, magnitude), exact.may_be_nan)
    if compute != FLOAT32:
        return hull
    ends = np.stack([hull.low, hull.high])
    margin = np.fmax.reduce(np.where(np.isfinite(ends), DIVISION_ULP * FLOAT32.ulp(ends), 0))
    return hull.widen_by(margin).round_to(FLOAT32)


def compare(operator: str, a: Interval, b: Interval) -> Interval:
    """1 where it must hold, 0 where it cannot, and both where it may go either way."""
    if operator == "==":
        may_hold, must_hold = (a.low <= b.high) & (b.low <= a.high), (a.low == b.high) & (a.high == b.low)
    else:
        test = np.less if operator == "<" else np.less_equal
        may_hold, must_hold = test(a.low, b.high), test(a.high, b.low)
    must_hold &= ~(a.may_be_nan | b.may_be_nan)
    return Interval(must_hold.astype(np.float64), may_hold.astype(np.float64), np.zeros_like(may_hold))


def square(compute: DType, a: Interval) -> Interval:
    product = multiply(compute, a, a)
    return Interval(np.maximum(product.low, 0), product.high, product.may_be_nan)


def apply_logic(operator: str, a: Interval, *others: Interval) -> Interval:
    if operator == "not":
        return Interval(1 - a.high, 1 - a.low, a.may_be_nan)
    return combine_intervals(np.minimum if operator == "and" else np.maximum, a, *others)


def select(condition: Interval, a: Interval, b: Interval) -> Interval:
    return a.where(condition.high > 0) | b.where(condition.low == 0)


def apply_function(compute: DType, bound: Bound, x: Interval, points: Floats, images: Floats) -> Interval:
    """A library function, given its `images` of points of x between which it is monotonic."""
    hull = Interval.from_candidates(images, x)
    if bound == EXACT:
        return hull
    margin = compute_error_margin(compute, bound, points, images)
    # A result overflows exactly where the true one does.
    low, high = (
        np.where(
            np.abs(end) < compute.overflow,
            np.clip(end + change, -compute.largest, compute.largest),
            end * np.inf,
        )
        for end, change in ((hull.low, -margin), (hull.high, margin))
    )
    result = Interval(low, high, hull.may_be_nan)
    return result.allow_flush_to_zero(get_underflow_threshold(compute)) if compute == FLOAT32 else result


def compute_error_margin(compute: DType, bound: Bound, points: Floats, images: Floats) -> Floats:
    ulps: Floats = np.asarray(bound.ulp, np.float64)
    if bound.per_depth or bound.per_square:
        depth = np.clip(-points, 0, FLOAT32.largest)
        ulps = ulps + (bound.per_depth + bound.per_square * depth) * depth
    if bound.per_height:
        ulps = ulps + bound.per_height * np.clip(points, 0, FLOAT32.largest)
    if bound.per_binade:
        ulps = ulps + bound.per_binade * np.fmin(np.abs(np.log2(np.abs(images))), compute.max_exponent + 1)
    error = ulps * compute.ulp(images)
    # However small a result is, it is never off by more than itself, or for float64 by one ULP.
    if compute == FLOAT32:
        error = np.minimum(error + _SUBNORMAL_ERROR, np.abs(images))
    else:
        error = np.minimum(error, np.abs(images) + compute.smallest)
    margin: Floats = np.fmax.reduce(np.where(np.isfinite(images), error, 0))
    return margin
