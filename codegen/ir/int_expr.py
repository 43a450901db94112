"""Symbolic integers for shapes, indices, guards, uniforms and grids. Each constructor simplifies."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property

from codegen.ir.expression import FALSE, TRUE, Condition, Expr, Symbol, require_all, require_any, select

Bounds = tuple[float, float]


class IntExpr(Expr):
    """`//` and `%` round as in Python. A sum or a product is flat, and holds its constant last."""

    operands: tuple[IntExpr, ...]

    def __add__(self, other: IntLike) -> IntExpr:
        return add(self, other)

    def __radd__(self, other: int) -> IntExpr:
        return add(other, self)

    def __sub__(self, other: IntLike) -> IntExpr:
        return add(self, multiply(other, -1))

    def __rsub__(self, other: int) -> IntExpr:
        return add(other, self * -1)

    def __mul__(self, other: IntLike) -> IntExpr:
        return multiply(self, other)

    def __rmul__(self, other: int) -> IntExpr:
        return multiply(other, self)

    def __floordiv__(self, other: IntLike) -> IntExpr:
        return _divide_with_remainder(self, to_int_expr(other))[0]

    def __mod__(self, other: IntLike) -> IntExpr:
        return _divide_with_remainder(self, to_int_expr(other))[1]

    def __lt__(self, other: IntLike) -> Condition:
        return compare("<", self, other)

    def __le__(self, other: IntLike) -> Condition:
        return compare("<=", self, other)

    def __gt__(self, other: IntLike) -> Condition:
        return compare(">", self, other)

    def __ge__(self, other: IntLike) -> Condition:
        return compare(">=", self, other)

    def equals(self, other: IntLike) -> Condition:
        return compare("==", self, other)

    @cached_property
    def bounds(self) -> Bounds:
        """The least and the greatest possible value. Either may be infinite."""
        return _compute_bounds(self)

    @cached_property
    def divisor(self) -> int:
        """A number that always divides it. Every number divides 0, whose divisor is 0."""
        match self.operation:
            case "constant":
                return abs(int(self.value))
            case "symbol":
                definition = self.value.definition
                return int(self.value.divisor if definition is None else definition.divisor)
            case "*":
                return math.prod(factor.divisor for factor in self.operands)
            case "+" | "%" | "min" | "max" | "select":
                return math.gcd(*(each.divisor for each in self.operands if isinstance(each, IntExpr)))
        return 1

    def substitute(self, replacements: Mapping[IntExpr, IntLike]) -> IntExpr:
        """Replace subexpressions, outermost first, and simplify. Definitions are not entered."""
        return _substitute_nodes(self, replacements)  # type: ignore[return-value]

    def split_linear(self, variable: IntExpr) -> tuple[IntExpr, IntExpr] | None:
        """(base, step) such that this is base + variable * step, or None if it is not linear."""
        base: list[IntExpr] = []
        step: list[IntExpr] = []
        for term in _list_terms(self):
            factors = list(_list_factors(term))
            is_linear = variable in factors
            if is_linear:
                factors.remove(variable)
            if any(variable in factor.free_symbols for factor in factors):
                return None
            (step if is_linear else base).append(multiply(*factors))
        return add(*base), add(*step)


IntLike = IntExpr | int


def to_int_expr(value: IntLike) -> IntExpr:
    return value if isinstance(value, IntExpr) else IntExpr.create("constant", value=int(value))


ZERO, ONE = to_int_expr(0), to_int_expr(1)


def create_variable(name: str, extent: IntLike | None = None, divisor: int = 1) -> IntExpr:
    """An index in range(extent) that is a multiple of `divisor`."""
    limit = None if extent is None else to_int_expr(extent)
    return ZERO if limit is ONE else IntExpr.create("symbol", value=Symbol(name, None, "", 0, limit, divisor))


def _list_terms(value: IntExpr) -> tuple[IntExpr, ...]:
    return value.operands if value.operation == "+" else (value,)


def _list_factors(value: IntExpr) -> tuple[IntExpr, ...]:
    return value.operands if value.operation == "*" else (value,)


def _join_operands(operation: str, operands: list[IntExpr], identity: IntExpr) -> IntExpr:
    operands = [operand for operand in operands if operand is not identity]
    return IntExpr.create(operation, *operands) if len(operands) > 1 else (*operands, identity)[0]


def split_coefficient(term: IntExpr) -> tuple[IntExpr, int]:
    """A product as its symbolic part and its constant factor."""
    *others, last = _list_factors(term)
    return (_join_operands("*", others, ONE), last.value) if last.is_constant else (term, 1)


def add(*values: IntLike) -> IntExpr:
    coefficients: Counter[IntExpr] = Counter()
    for term in (term for value in values for term in _list_terms(to_int_expr(value))):
        symbolic_part, coefficient = split_coefficient(term)
        coefficients[symbolic_part] += coefficient
    constant = coefficients.pop(ONE, 0)
    return _join_operands(
        "+", [*(part * count for part, count in coefficients.items()), to_int_expr(constant)], ZERO
    )


def multiply(*values: IntLike) -> IntExpr:
    factors = [factor for value in values for factor in _list_factors(to_int_expr(value))]
    constant = math.prod(factor.value for factor in factors if factor.is_constant)
    symbolic = [factor for factor in factors if not factor.is_constant]
    if constant == 0:
        return ZERO
    if len(symbolic) == 1 and symbolic[0].operation == "+" and constant != 1:
        return add(*(term * constant for term in symbolic[0].operands))
    return _join_operands("*", [*symbolic, to_int_expr(constant)], ONE)


def _divide_exactly(term: IntExpr, divisor: IntExpr) -> IntExpr | None:
    symbolic_part, coefficient = split_coefficient(term)
    if divisor.is_constant:
        return symbolic_part * (coefficient // divisor.value) if coefficient % divisor.value == 0 else None
    factors = list(_list_factors(term))
    if divisor not in factors:
        return None
    factors.remove(divisor)
    return multiply(*factors)


def _is_index_into(value: IntExpr, extent: IntExpr) -> bool:
    """Whether 0 <= value < extent always holds."""
    if value.symbol and value.symbol.extent is extent:
        return True
    if value.operation == "%" and value.operands[1] is extent:
        return True
    return value.bounds[0] >= 0 and (value is ZERO or value.bounds[1] < extent.bounds[0])


def _divide_with_remainder(dividend: IntExpr, divisor: IntExpr) -> tuple[IntExpr, IntExpr]:
    """The quotient and the remainder, for a positive divisor."""
    if dividend.is_constant and divisor.is_constant:
        return to_int_expr(dividend.value // divisor.value), to_int_expr(dividend.value % divisor.value)
    # A negative term stays with the others, or what is left to divide could be negative.
    quotients = {t: _divide_exactly(t, divisor) for t in _list_terms(dividend)}
    if any(term.bounds[0] < 0 and quotient is None for term, quotient in quotients.items()):
        quotients = {dividend: None}
    exact = add(*(quotient for quotient in quotients.values() if quotient is not None))
    inexact = add(*(term for term, quotient in quotients.items() if quotient is None))
    if _is_index_into(inexact, divisor):
        return exact, inexact
    is_multiple = divisor.is_constant and inexact.divisor % divisor.value == 0
    remainder = ZERO if is_multiple else IntExpr.create("%", inexact, divisor)
    return exact + IntExpr.create("//", inexact, divisor), remainder


def ceil_div(dividend: IntLike, divisor: IntLike) -> IntExpr:
    dividend, divisor = to_int_expr(dividend), to_int_expr(divisor)
    if dividend.is_constant and divisor.is_constant:
        return to_int_expr(-(-dividend.value // divisor.value))
    exact = _divide_exactly(dividend, divisor)
    return IntExpr.create("ceilDiv", dividend, divisor) if exact is None else exact


def minimum(left: IntLike, right: IntLike) -> IntExpr:
    return _create_extremum("min", to_int_expr(left), to_int_expr(right))


def maximum(left: IntLike, right: IntLike) -> IntExpr:
    return _create_extremum("max", to_int_expr(left), to_int_expr(right))


def _create_extremum(operation: str, left: IntExpr, right: IntExpr) -> IntExpr:
    for low, high in ((left, right), (right, left)):
        if (low <= high) is TRUE:
            return low if operation == "min" else high
    return IntExpr.create(operation, left, right)


def select_int(condition: Condition, if_true: IntLike, if_false: IntLike) -> IntExpr:
    return select(condition, to_int_expr(if_true), to_int_expr(if_false))


_RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def compare(relation: str, left: IntLike, right: IntLike) -> Condition:
    low, high = (to_int_expr(left) - right).bounds
    # Every relation is decided by the sign of the difference.
    outcomes = {_RELATIONS[relation](value, 0) for value in (low, high, min(max(0, low), high))}
    if len(outcomes) == 1:
        return TRUE if outcomes.pop() else FALSE
    return Condition.create(relation, to_int_expr(left), to_int_expr(right))


def _multiply_bounds(left: Bounds, right: Bounds) -> Bounds:
    products = [a * b if a and b else 0 for a in left for b in right]
    return min(products), max(products)


def _compute_bounds(node: IntExpr) -> Bounds:
    operands = [operand.bounds for operand in node.operands if isinstance(operand, IntExpr)]
    lows, highs = [low for low, _ in operands], [high for _, high in operands]
    match node.operation:
        case "constant":
            return node.value, node.value
        case "symbol":
            symbol = node.value
            low, high = (-math.inf, math.inf) if symbol.definition is None else symbol.definition.bounds
            high = high if symbol.extent is None else symbol.extent.bounds[1] - 1
            return low if symbol.minimum is None else symbol.minimum, high
        case "+":
            return sum(lows), sum(highs)
        case "*":
            product: Bounds = (1, 1)
            for bounds in operands:
                product = _multiply_bounds(product, bounds)
            return product
        case "//" | "ceilDiv":
            return min(lows[0], 0), max(highs[0], 0)
        case "%":
            return 0, highs[1] - 1
        case "min":
            return min(lows), min(highs)
        case "max":
            return max(lows), max(highs)
        case "select":
            return min(lows), max(highs)
        case "attribute":
            return -math.inf, math.inf
    # A rank, a length or a limit.
    return 0, math.inf


_CONSTRUCTORS: dict[str, Callable[..., Expr]] = {
    "+": add,
    "*": multiply,
    "//": operator.floordiv,
    "%": operator.mod,
    "ceilDiv": ceil_div,
    "min": minimum,
    "max": maximum,
    "select": select,
    "not": operator.invert,
    "and": lambda *conditions: require_all(conditions),
    "or": lambda *conditions: require_any(conditions),
}


def _substitute_nodes(node: Expr, replacements: Mapping[IntExpr, IntLike]) -> Expr:
    if isinstance(node, IntExpr) and node in replacements:
        return to_int_expr(replacements[node])
    operands = tuple(_substitute_nodes(operand, replacements) for operand in node.operands)
    if operands == node.operands:
        return node
    if node.operation in _RELATIONS:
        return compare(node.operation, *operands)  # type: ignore[arg-type]
    if node.operation in _CONSTRUCTORS:
        return _CONSTRUCTORS[node.operation](*operands)
    return node.create(node.operation, *operands, value=node.value)
