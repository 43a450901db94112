"""Evaluates a formula in higher precision, and carries each function's error bound through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from codegen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats
from codegen.ir.primitives import PRIMITIVES
from codegen.ir.program import Apply, Cast, Constant, Load, Parameter, Program, Reduce, ReduceKind
from codegen.verify import intervals, reductions
from codegen.verify.intervals import Interval, Mask
from codegen.verify.power import power

_ARITHMETIC: dict[str, Callable[..., Interval]] = {
    "+": intervals.add,
    "-": intervals.subtract,
    "*": intervals.multiply,
    "/": intervals.divide,
    "negate": intervals.negate,
}


@dataclass(frozen=True)
class Expected:
    # The formula's value on the kernel's constants, with no rounding but round_to_T.
    reference_value: Floats
    allowed: Interval
    # Where no step is tiny, on the edge of overflow or of a branch, so that an error in ULP has a meaning.
    is_measurable: Mask
    # For a float64 kernel, the value is reference_value · (1 + relative_residual).
    relative_residual: Floats

    def broadcast_to_length(self, length: int) -> "Expected":
        """With each value repeated, for a row or for all rows, if that is needed to reach `length`."""
        if (repeat_count := length // len(self.reference_value)) == 1:
            return self
        low, high = self.allowed.low.repeat(repeat_count), self.allowed.high.repeat(repeat_count)
        allowed = Interval(
            low, low if self.allowed.is_point else high, self.allowed.may_be_nan.repeat(repeat_count)
        )
        return Expected(
            self.reference_value.repeat(repeat_count),
            allowed,
            self.is_measurable.repeat(repeat_count),
            self.relative_residual.repeat(repeat_count),
        )

    def round_to_dtype(self, dtype: DType) -> "Expected":
        return replace(self, allowed=self.allowed.round_to(dtype))

    def measure_tolerance_share(self, actual: Floats, dtype: DType) -> Floats:
        """Each error, less the store's rounding, as a fraction of the distance to that end of its interval.

        Zero where an error has no meaning.
        """
        low, high = self.allowed.low, self.allowed.high
        with np.errstate(all="ignore"):
            center = np.minimum(np.maximum(self.reference_value, low), high)
            error = np.abs(actual - center) - dtype.ulp(actual) / 2
            shares = error / np.where(actual > center, high - center, center - low)
        return np.where(
            self.is_measurable & (shares > 0) & np.isfinite(actual), np.minimum(shares, FLOAT32.largest), 0.0
        )

    def measure_ulp_error(self, actual: Floats, dtype: DType) -> Floats:
        """Zero where it has no meaning. Infinity counts as the number after the largest."""
        ulp = dtype.ulp(self.reference_value)
        with np.errstate(invalid="ignore", over="ignore"):
            limit = 2 * (2.0**dtype.max_exponent / ulp)
            actual, reference_value = (
                np.clip(values / ulp, -limit, limit) for values in (actual, self.reference_value)
            )
            error = np.abs(actual - reference_value - reference_value * self.relative_residual)
        return np.where(self.is_measurable & ~np.isnan(error), np.minimum(error, FLOAT64.largest), 0.0)


def compute_expected(
    program: Program, dtype: DType, values: Mapping[str, Floats], row_length: int = 1
) -> dict[str, Expected]:
    """What each output may be, before it is stored.

    `values` has every input, flat and row after row. An attribute needs only one value. A result that is
    the same all along a row has one value for each row.
    """
    count = max(map(len, values.values()))
    steps: list[Expected] = []
    with np.errstate(all="ignore"):
        for step in program.steps:
            match step:
                case Load(port=name) | Parameter(name=name):
                    result = _create_exact(values[name])
                case Constant(value=value):
                    result = _create_exact(dtype.compute.round(np.array([value])))
                case Cast(dtype=target, operands=(operand,)):
                    result = _cast_value(steps[operand], target)
                case Reduce(kind=kind, operands=(term,)):
                    result = _reduce_rows(kind, steps[term].broadcast_to_length(count), row_length)
                    if (mean := program.find_subtracted_mean(term)) is not None and kind != "max":
                        result = _allow_nan_at_overflow(result, steps[mean])
                case Apply(name=name, operands=arguments):
                    length = max(len(steps[index].reference_value) for index in arguments)
                    result = _apply_primitive(
                        name, [steps[index].broadcast_to_length(length) for index in arguments], dtype
                    )
            steps.append(_apply_range_limits(result, dtype.compute))
    row_count = count // row_length
    return {
        name: steps[i].broadcast_to_length(max(len(steps[i].reference_value), row_count))
        for name, i in program.outputs.items()
    }


def _reduce_rows(kind: ReduceKind, terms: Expected, length: int) -> Expected:
    table = terms.reference_value.reshape(-1, length)
    if kind == "max":
        return replace(
            _create_exact(table.max(axis=1)), allowed=reductions.bound_row_max(terms.allowed, length)
        )
    total = replace(_create_exact(table.sum(axis=1)), allowed=reductions.bound_row_sum(terms.allowed, length))
    if kind == "sum":
        return total
    return _apply_primitive(
        "/",
        [
            _apply_range_limits(total, FLOAT32),
            _create_exact(FLOAT32.round(np.full(len(table), float(length)))),
        ],
        FLOAT32,
    )


def _allow_nan_at_overflow(total: Expected, mean: Expected) -> Expected:
    """A long row's parts are summed around their own means. An infinite one cannot be corrected."""
    may_be_nan = total.allowed.may_be_nan | np.isinf(mean.allowed.low) | np.isinf(mean.allowed.high)
    return replace(total, allowed=replace(total.allowed, may_be_nan=may_be_nan))


def _create_exact(values: Floats) -> Expected:
    return Expected(values, Interval.from_values(values), np.ones(values.shape, bool), np.zeros_like(values))


def _compute_reference(name: str, dtype: DType, *operands: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    if dtype != FLOAT64 or PRIMITIVES[name].returns_bool:
        value = np.asarray(PRIMITIVES[name].evaluate(*(nearest for nearest, _ in operands)), np.float64)
        return value, np.zeros_like(value)
    # mpmath is slow to import, and only float64 needs it.
    from codegen.verify.multiprecision import evaluate_primitive

    return evaluate_primitive(name, operands)


def _cast_value(operand: Expected, dtype: DType) -> Expected:
    rounded = dtype.round(dtype.compute.round(operand.reference_value))
    hull = operand.allowed.round_to(dtype.compute).round_to(dtype)
    return Expected(rounded, hull, operand.is_measurable.copy(), np.zeros_like(rounded))


def _apply_primitive(name: str, operands: list[Expected], dtype: DType) -> Expected:
    if name == "select":
        return _select_branch(*operands)
    allowed = [x.allowed for x in operands]
    is_measurable = np.logical_and.reduce([x.is_measurable for x in operands])
    primitive = PRIMITIVES[name]
    reference_value, relative_residual = _compute_reference(
        name, dtype, *((x.reference_value, x.relative_residual) for x in operands)
    )
    if name == "*" and operands[0] is operands[1]:
        hull = intervals.square(dtype.compute, allowed[0])
    elif name in _ARITHMETIC:
        hull = _ARITHMETIC[name](dtype.compute, *allowed)
    elif primitive.kind == "comparison":
        hull = intervals.compare(name, *allowed)
    elif primitive.kind == "logic":
        hull = intervals.apply_logic(name, *allowed)
    elif name in ("min", "max"):
        hull = intervals.combine_intervals(primitive.evaluate, *allowed)
    elif name == "pow":
        hull = power(primitive.get_bound(dtype), *allowed)
    elif len(operands) > 1:
        raise NotImplementedError(f"{name} has several arguments, so it needs an interval rule here")
    else:
        points = allowed[0].list_points(primitive.turning_point)
        # An input's only allowed value is its reference value, whose image is known.
        is_exact_input = allowed[0].is_point and allowed[0].low is operands[0].reference_value
        images = (
            reference_value[None]
            if is_exact_input
            else _compute_reference(name, dtype, (points, np.zeros_like(points)))[0]
        )
        hull = intervals.apply_function(dtype.compute, primitive.get_bound(dtype), allowed[0], points, images)
    # Near a discontinuity, the kernel's roundings may put the result on the other side.
    if primitive.is_discontinuous:
        is_measurable &= (reference_value == hull.low) & (reference_value == hull.high)
    return Expected(reference_value, hull, is_measurable, relative_residual)


def _select_branch(condition: Expected, if_true: Expected, if_false: Expected) -> Expected:
    holds = condition.reference_value > 0
    return Expected(
        np.where(holds, if_true.reference_value, if_false.reference_value),
        intervals.select(condition.allowed, if_true.allowed, if_false.allowed),
        condition.is_measurable & np.where(holds, if_true.is_measurable, if_false.is_measurable),
        np.where(holds, if_true.relative_residual, if_false.relative_residual),
    )


def _is_in_normal_range(values: Floats, compute: DType) -> bool:
    """Whether each is zero, or else a number of the compute type's range that is not tiny."""
    magnitude = np.abs(values)
    tiny_count = np.count_nonzero(magnitude < intervals.get_underflow_threshold(compute))
    return bool(
        magnitude.max() <= compute.largest and (not tiny_count or tiny_count == np.count_nonzero(values == 0))
    )


def _apply_range_limits(step: Expected, compute: DType) -> Expected:
    """Between steps, values overflow as the compute type does, and float32s may flush."""
    reference_value, allowed = step.reference_value, step.allowed
    # The fast path: no value overflows or is tiny.
    if all(
        _is_in_normal_range(values, compute)
        for values in (reference_value, *(e for e in allowed.ends if e is not reference_value))
    ):
        return step
    magnitude = np.abs(reference_value)
    may_overflow = np.isinf(allowed.low) | np.isinf(allowed.high)
    must_overflow = (allowed.low > compute.largest) | (allowed.high < -compute.largest)
    tiny = (magnitude > 0) & (magnitude < intervals.get_underflow_threshold(compute))
    return Expected(
        np.where(magnitude >= compute.overflow, reference_value * np.inf, reference_value),
        allowed.allow_flush_to_zero() if compute == FLOAT32 else allowed,
        step.is_measurable & ~tiny & (may_overflow == must_overflow),
        step.relative_residual,
    )
