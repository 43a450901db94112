"""The node of every symbolic expression over a call's shapes and attributes, and the boolean kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NoReturn, Self, TypeVar

Node = TypeVar("Node", bound="Expr")


@dataclass(frozen=True)
class Symbol:
    """A name in an expression: a value that the host derives, or a variable of a shader."""

    name: str
    # How the host computes it. A shader's variable has none.
    definition: Expr | None = None
    description: str = ""
    # For an integer: a lower bound that the definition does not show, an exclusive upper bound, a factor.
    minimum: int | None = None
    extent: Expr | None = None
    divisor: int = 1


@dataclass(frozen=True, eq=False)
class Expr:
    """An immutable tree. Nodes are interned, so equal expressions are the same object."""

    operation: str
    operands: tuple[Expr, ...] = ()
    # A constant's value, a symbol, or the name that a query takes.
    value: Any = field(default=None)

    @classmethod
    def create(cls, operation: str, *operands: Expr, value: Any = None) -> Self:
        return _intern_node(cls, operation, operands, value)  # type: ignore[arg-type, return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern_node, (type(self), self.operation, self.operands, self.value)

    def __bool__(self) -> NoReturn:
        raise TypeError("a symbolic expression has no truth value; use select, &, | or ~")

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    @property
    def symbol(self) -> Symbol | None:
        return self.value if isinstance(self.value, Symbol) else None

    @cached_property
    def free_symbols(self) -> tuple[Expr, ...]:
        """In order of first use. Definitions are not entered."""
        if self.symbol:
            return (self,)
        return tuple(dict.fromkeys(symbol for operand in self.operands for symbol in operand.free_symbols))

    def define(self, name: str, description: str = "", minimum: int | None = None) -> Self:
        """A symbol that stands for this expression, which the host then computes once."""
        return self.create("symbol", value=Symbol(name, self, description, minimum))


@lru_cache(maxsize=None, typed=True)
def _intern_node(kind: type[Expr], operation: str, operands: tuple[Expr, ...], value: Any) -> Expr:
    return kind(operation, operands, value)


class Condition(Expr):
    def __and__(self, other: Condition) -> Condition:
        return require_all([self, other])

    def __or__(self, other: Condition) -> Condition:
        return require_any([self, other])

    def __invert__(self) -> Condition:
        if self.is_constant:
            return FALSE if self is TRUE else TRUE
        if self.operation in _NEGATIONS:
            return Condition.create(_NEGATIONS[self.operation], *self.operands)
        operand = self.operands[0] if self.operation == "not" else None
        return operand if isinstance(operand, Condition) else Condition.create("not", self)


TRUE, FALSE = Condition.create("constant", value=True), Condition.create("constant", value=False)
_NEGATIONS = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def _join_conditions(operation: str, identity: Condition, conditions: Iterable[Condition]) -> Condition:
    """The order is kept, since an earlier condition may protect a later one."""
    nested = (each.operands if each.operation == operation else (each,) for each in conditions)
    terms = dict.fromkeys(term for group in nested for term in group if term is not identity)
    if ~identity in terms:
        return ~identity
    if len(terms) > 1:
        return Condition.create(operation, *terms)
    return next((term for term in terms if isinstance(term, Condition)), identity)


def require_all(conditions: Iterable[Condition]) -> Condition:
    return _join_conditions("and", TRUE, conditions)


def require_any(conditions: Iterable[Condition]) -> Condition:
    return _join_conditions("or", FALSE, conditions)


def select(condition: Condition, if_true: Node, if_false: Node) -> Node:
    """Only the chosen side is evaluated."""
    if condition.is_constant or if_true is if_false:
        return if_true if condition is TRUE else if_false
    if isinstance(if_true, Condition) and isinstance(if_false, Condition) and if_false is TRUE:
        return ~condition | if_true  # type: ignore[return-value]
    return if_true.create("select", condition, if_true, if_false)


def generate_definitions(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each defined symbol that `roots` need, once, and after those that its own definition needs."""
    visited: set[Expr] = set()

    def visit_expression(expression: Expr) -> Iterator[Expr]:
        for node in expression.free_symbols:
            if node not in visited and node.value.definition is not None:
                visited.add(node)
                yield from visit_expression(node.value.definition)
                yield node

    for root in roots:
        yield from visit_expression(root)
