"""The intervals of row reductions."""

import numpy as np

from codegen.ir.dtypes import FLOAT32
from codegen.ir.primitives import count_sum_roundings
from codegen.verify.intervals import Interval


def bound_row_max(terms: Interval, length: int) -> Interval:
    low, high = (end.reshape(-1, length).max(axis=1) for end in (terms.low, terms.high))
    return Interval(low, high, np.logical_or.reduce(terms.may_be_nan.reshape(-1, length), axis=1))


def bound_row_sum(terms: Interval, length: int) -> Interval:
    """In float32, in any order of bounded depth."""
    low, high = terms.low.reshape(-1, length), terms.high.reshape(-1, length)
    # An exact product may be finite here, though it overflows when it is rounded.
    finite_low, finite_high = (np.clip(end, -FLOAT32.largest, FLOAT32.largest) for end in (low, high))
    magnitude_sums = np.maximum(np.abs(finite_low), np.abs(finite_high)).sum(axis=1)
    # Partial sums may flush.
    margin = count_sum_roundings(length) * 2.0**-24 * magnitude_sums + (length - 1) * FLOAT32.smallest_normal
    may_be_positive_infinity = np.maximum(high, 0).sum(axis=1) + margin >= FLOAT32.overflow
    may_be_negative_infinity = np.minimum(low, 0).sum(axis=1) - margin <= -FLOAT32.overflow
    has_positive_infinity, has_negative_infinity = (low == np.inf).any(axis=1), (high == -np.inf).any(axis=1)
    lower_bound = np.where(
        has_positive_infinity,
        np.inf,
        np.where(may_be_negative_infinity, -np.inf, finite_low.sum(axis=1) - margin),
    )
    upper_bound = np.where(
        has_negative_infinity,
        -np.inf,
        np.where(may_be_positive_infinity, np.inf, finite_high.sum(axis=1) + margin),
    )
    number = Interval(lower_bound, upper_bound, np.zeros_like(may_be_positive_infinity)).where(
        ~np.isnan(magnitude_sums) & ~(has_positive_infinity & has_negative_infinity)
    )
    may_be_nan = terms.may_be_nan.reshape(-1, length).any(axis=1) | (
        may_be_positive_infinity & may_be_negative_infinity
    )
    return Interval(number.low, number.high, may_be_nan).round_to(FLOAT32)
