"""The interval of pow, whose sign and domain depend on its exponent."""

import numpy as np

from codegen.ir.dtypes import FLOAT32, Floats
from codegen.ir.primitives import Bound
from codegen.verify.intervals import Interval, compute_error_margin, get_underflow_threshold, negate


def power(bound: Bound, x: Interval, y: Interval) -> Interval:
    """C's pow in float32. Within its bound of overflow, a result may be on either side."""

    def bound_magnitudes(base: Interval) -> Interval:
        images = np.float_power(base.list_points(1.0)[:, None], y.list_points()[None, :]).reshape(
            -1, len(x.low)
        )
        ends = Interval.from_candidates(images, base, y)
        # Each end has its own margin, since they can be many binades apart.
        low, high = (
            compute_error_margin(FLOAT32, bound, end[None], end[None]) for end in (ends.low, ends.high)
        )
        return (
            Interval(ends.low - low, ends.high + high, ends.may_be_nan)
            .round_to(FLOAT32)
            .allow_flush_to_zero(get_underflow_threshold(FLOAT32))
        )

    def bound_absolute_value(low: Floats, high: Floats) -> Interval:
        return (
            Interval.from_values(np.abs(x.low))
            if x.is_point
            else Interval(np.abs(np.maximum(low, 0)), np.abs(high), x.may_be_nan)
        )

    positive_base_result = bound_magnitudes(bound_absolute_value(x.low, x.high))
    negative_base_result = (
        positive_base_result if x.is_point else bound_magnitudes(bound_absolute_value(-x.high, -x.low))
    )
    # The integers that y may be.
    first, last = np.ceil(y.low), np.floor(y.high)
    has_several_integers, first_is_odd = first < last, np.abs(np.fmod(first, 2)) == 1
    may_be_odd = has_several_integers | ((first == last) & first_is_odd)
    may_be_even = has_several_integers | ((first == last) & ~first_is_odd)
    may_have_fraction = ~((y.low == y.high) & (first == last))
    # Either zero may have either sign.
    may_be_negative = x.low <= 0
    result = (
        positive_base_result.where(~(x.high < 0))
        | negative_base_result.where(may_be_negative & (may_be_even | (may_have_fraction & np.isinf(x.low))))
        | negate(FLOAT32, negative_base_result).where(may_be_negative & may_be_odd)
    )
    # Where one operand is NaN, the other can still make the result 1.
    may_be_one = (x.may_be_nan & y.contains(np.zeros(1))) | (y.may_be_nan & x.contains(np.ones(1)))
    result |= Interval.from_values(np.ones_like(x.low)).where(may_be_one)
    is_invalid = (x.low < 0) & (x.high > -np.inf) & may_have_fraction
    nan_x, nan_y = (
        x.may_be_nan & ~((y.low == 0) & (y.high == 0)),
        y.may_be_nan & ~((x.low == 1) & (x.high == 1)),
    )
    return Interval(result.low, result.high, is_invalid | nan_x | nan_y | (x.may_be_nan & y.may_be_nan))
