"""One record for each operation of a program: its arity, meaning, error bound and WGSL function."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np

from codegen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats


@dataclass(frozen=True)
class Bound:
    """At most `ulp + per_depth·d + per_square·d² + per_height·h + per_binade·b` ULP from the true result.

    d = max(-x, 0), h = max(x, 0) and b = |log2 |result||. The ULP are those of the kernel's compute type.
    """

    ulp: float
    per_depth: float = 0
    per_square: float = 0
    per_height: float = 0
    per_binade: float = 0


EXACT = Bound(0)
# In float32. A float64 quotient is correctly rounded.
DIVISION_ULP = 3
FUNCTION_COST = 8


@dataclass(frozen=True)
class Float64Form:
    bound: Bound
    # The meaning in multiple precision, as a function of an mpmath context and the arguments.
    evaluate: Callable[..., Any]


@dataclass(frozen=True)
class Primitive:
    name: str
    # The meaning, on float64 arrays.
    evaluate: Callable[..., Any]
    # The bounds in float32 kernels and in 16-bit ones, whose store discards 13 bits or more. Operators have
    # interval rules instead.
    precise: Bound = EXACT
    fast: Bound = EXACT
    float64: Float64Form | None = None
    parameters: tuple[str, ...] = ("x",)
    # A formula calls a `function` by its name. An `internal` one comes from the compiler's rewrites.
    kind: Literal["function", "internal", "arithmetic", "comparison", "logic", "select"] = "function"
    # Its macro in templates/wgsl, if WGSL's syntax or built-in functions rule out `name`.
    wgsl_name: str = ""
    # The one point where it may change direction, or begin to be defined.
    turning_point: float = 0.0
    # Whether it has jumps, so that a rounding of the argument can change the result by a whole step.
    is_discontinuous: bool = False
    # Whether the sign bit of its result is always clear, or is clear if those of the arguments are.
    nonnegative: Literal["always", "if_arguments_are", "unknown"] = "unknown"
    # The size of its code, where an operator is 1. Compilers inline every call.
    cost: int = FUNCTION_COST
    # For a function of a function: their names, outer first. In float32 arithmetic it replaces the pair,
    # and stays within the bound that the two have together.
    composes: tuple[str, str] | None = None

    @property
    def is_exact(self) -> bool:
        return self.fast == EXACT

    @property
    def returns_bool(self) -> bool:
        return self.kind in ("comparison", "logic")

    def get_bound(self, dtype: DType) -> Bound:
        if dtype == FLOAT64 and self.float64:
            return self.float64.bound
        return self.precise if is_precise(dtype) else self.fast


def is_precise(dtype: DType) -> bool:
    return dtype == FLOAT32


def _load_scipy(name: str) -> Callable[[Floats], Any]:
    """SciPy is slow to import, so that waits for the first call."""
    return lambda x: getattr(import_module("scipy.special"), name)(x)


def _define_float64(evaluate: Callable[..., Any] | str, ulp: float = 0) -> Float64Form:
    """`evaluate` is the name of an mpmath function, or a function that needs no context."""
    if isinstance(evaluate, str):
        return Float64Form(Bound(ulp), lambda mp, *x: getattr(mp, evaluate)(*x))
    return Float64Form(Bound(ulp), lambda _, *x: evaluate(*x))


def _define_arithmetic(name: str, evaluate: Callable[..., Any], wgsl_name: str, **options: Any) -> Primitive:
    options = {"parameters": _BINARY, "nonnegative": "if_arguments_are", "cost": 1, **options}
    float64 = _define_float64(evaluate)
    return Primitive(name, evaluate, float64=float64, kind="arithmetic", wgsl_name=wgsl_name, **options)


def _define_predicate(name: str, evaluate: Callable[..., Any], **options: Any) -> Primitive:
    return Primitive(name, evaluate, is_discontinuous=True, cost=1, **{"parameters": _BINARY, **options})


def _define_exact(name: str, evaluate: Callable[..., Any], float64: Any, **options: Any) -> Primitive:
    return Primitive(name, evaluate, float64=_define_float64(float64), **options)


def _gelu_tanh(x: Floats) -> Any:
    # The same as x (1 + tanh u) / 2, which cancels even in float64.
    return x * _load_scipy("expit")(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def _gelu_tanh_multiprecision(mp: Any, x: Any) -> Any:
    return x * mp.sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


_BINARY = ("x", "y")
# What exp(u - row_max(u)) becomes. It cannot overflow, and 16-bit kernels take a cheaper form.
EXP_BELOW_MAX = "exp_below_max"

_OPERATORS = (
    _define_arithmetic("+", operator.add, "add"),
    _define_arithmetic("-", operator.sub, "subtract", nonnegative="unknown"),
    _define_arithmetic("*", operator.mul, "multiply"),
    _define_arithmetic("/", operator.truediv, "divide"),
    _define_arithmetic("negate", operator.neg, "negate", parameters=("x",), nonnegative="unknown"),
    _define_predicate("<", np.less, kind="comparison", wgsl_name="less"),
    _define_predicate("<=", np.less_equal, kind="comparison", wgsl_name="less_equal"),
    _define_predicate("==", np.equal, kind="comparison", wgsl_name="equal"),
    _define_predicate("and", np.logical_and, kind="logic"),
    _define_predicate("or", np.logical_or, kind="logic"),
    _define_predicate("not", np.logical_not, kind="logic", parameters=("x",)),
    Primitive("select", np.where, kind="select", cost=1, parameters=("condition", *_BINARY)),
)

_FUNCTIONS = (
    _define_exact("abs", np.abs, abs, wgsl_name="magnitude", nonnegative="always"),
    _define_exact("sign", np.sign, "sign", wgsl_name="signum", is_discontinuous=True),
    _define_exact("floor", np.floor, "floor", wgsl_name="round_down", is_discontinuous=True),
    _define_exact("ceil", np.ceil, "ceil", wgsl_name="round_up", is_discontinuous=True),
    _define_exact("round", np.rint, "nint", wgsl_name="round_even", is_discontinuous=True),
    _define_exact("min", np.minimum, min, wgsl_name="minimum", parameters=_BINARY),
    _define_exact("max", np.maximum, max, wgsl_name="maximum", parameters=_BINARY),
    Primitive("erf", _load_scipy("erf"), Bound(4), Bound(8), _define_float64("erf", 1)),
    Primitive(
        "erfc", _load_scipy("erfc"), Bound(8), Bound(24), _define_float64("erfc", 3), nonnegative="always"
    ),
    Primitive(
        "exp",
        np.exp,
        Bound(3),
        Bound(3),
        _define_float64("exp", 2),
        wgsl_name="exponential",
        nonnegative="always",
    ),
    Primitive("expm1", np.expm1, Bound(4), Bound(32, per_height=5)),
    Primitive(
        "gelu",
        lambda x: x * _load_scipy("ndtr")(x),
        Bound(8),
        Bound(48, per_square=3),
        Float64Form(Bound(3), lambda mp, x: x * mp.erfc(-x * mp.sqrt(0.5)) / 2),
        turning_point=-0.7517915246935645,
    ),
    Primitive(
        "gelu_tanh",
        _gelu_tanh,
        Bound(8),
        Bound(16, per_square=16),
        Float64Form(Bound(6), _gelu_tanh_multiprecision),
        turning_point=-0.7524614220710163,
    ),
    Primitive("log", np.log, Bound(3), Bound(48), wgsl_name="logarithm"),
    Primitive("log1p", np.log1p, Bound(4), Bound(48), turning_point=-1.0),
    Primitive(
        "pow",
        np.float_power,
        Bound(8),
        Bound(8, per_binade=8),
        parameters=_BINARY,
        wgsl_name="power",
        cost=4 * FUNCTION_COST,
    ),
    # Either zero gives +infinity.
    Primitive("rsqrt", lambda x: 1 / np.sqrt(x + 0.0), Bound(3), Bound(3)),
    Primitive(
        "sigmoid",
        _load_scipy("expit"),
        Bound(6),
        Bound(8, per_depth=5),
        _define_float64("sigmoid", 2),
        nonnegative="always",
    ),
    Primitive(
        "softplus", lambda x: np.logaddexp(x, 0), Bound(6), Bound(32, per_depth=5), nonnegative="always"
    ),
    Primitive("sqrt", np.sqrt, Bound(5), Bound(5), wgsl_name="square_root"),
    Primitive("tanh", np.tanh, Bound(5), Bound(24), wgsl_name="hyperbolic_tangent"),
)

FUNCTIONS = {primitive.name: primitive for primitive in _FUNCTIONS}


def _define_composition(name: str, outer_name: str, inner_name: str) -> Primitive:
    outer, inner = FUNCTIONS[outer_name], FUNCTIONS[inner_name]
    arity = len(inner.parameters)
    return Primitive(
        name,
        lambda *x: outer.evaluate(inner.evaluate(*x[:arity]), *x[arity:]),
        parameters=inner.parameters + outer.parameters[1:],
        kind="internal",
        cost=outer.cost + inner.cost,
        composes=(outer_name, inner_name),
    )


_INTERNAL = (
    Primitive(
        EXP_BELOW_MAX, np.exp, Bound(3), Bound(4, per_depth=5), kind="internal", nonnegative="always", cost=1
    ),
    _define_composition("tanh_of_softplus", "tanh", "softplus"),
    _define_composition("clip", "min", "max"),
)

PRIMITIVES = {primitive.name: primitive for primitive in (*_OPERATORS, *_FUNCTIONS, *_INTERNAL)}


def count_sum_roundings(length: int) -> int:
    """A sum of `length` terms is off by at most this many times 2^-24 of the sum of their magnitudes."""
    return min(length - 1, 40 if length < 4096 else 96 + (length >> 19))
