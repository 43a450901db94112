"""Prints expressions in the Hub's dialect of Jinja and in WGSL."""

import json
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import ClassVar

import numpy as np

from codegen.ir.expression import Expr
from codegen.ir.int_expr import ZERO, IntExpr, split_coefficient


class Precedence(IntEnum):
    CONDITIONAL = 0
    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    SUM = 5
    PRODUCT = 6
    ATOM = 7


Printed = tuple[str, Precedence]

_INFIX = {
    "or": Precedence.OR,
    "and": Precedence.AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], Precedence.COMPARISON),
    **dict.fromkeys(["*", "//", "%"], Precedence.PRODUCT),
}
# Where a plan finds the value of each query.
_NAMESPACES = {
    "shape": "shapes",
    "rank": "ranks",
    "present": "present",
    "attribute": "attrs",
    "limit": "device.limits",
    "dtype": "logicalDtypes",
    "tunable": "tunables",
}


class Printer:
    """The Hub's dialect. Another language overrides the syntax that differs.

    The text must mean the same in Python's Jinja and in @huggingface/jinja, so it has no chained comparison,
    exponent, unary minus or boolean literal.
    """

    # Infix operators that have another token.
    OPERATORS: ClassVar[dict[str, str]] = {}
    # What precedes the name of a derived value, a namespace or a helper function.
    SCOPE = ""

    def format(self, node: Expr, context: int = Precedence.CONDITIONAL) -> str:
        text, precedence = self.format_node(node)
        return text if precedence >= context else f"({text})"

    def format_node(self, node: Expr) -> Printed:
        operation, operands = node.operation, node.operands
        if operation in ("//", "%") and isinstance(operands[0], IntExpr) and operands[0].bounds[0] < 0:
            raise ValueError(f"hosts round {operation} differently for a negative dividend: {operands[0]}")
        if operation in _INFIX:
            precedence = _INFIX[operation]
            first = self.format(operands[0], precedence + (precedence == Precedence.COMPARISON))
            others = (self.format(operand, precedence + 1) for operand in operands[1:])
            return f" {self.OPERATORS.get(operation, operation)} ".join([first, *others]), precedence
        if operation in _NAMESPACES:
            return self.SCOPE + _format_member(_NAMESPACES[operation], node.value), Precedence.ATOM
        match operation, operands:
            case "constant", _:
                return self.format_constant(node.value)
            case "symbol", _:
                return self.SCOPE + node.value.name, Precedence.ATOM
            case "+", _:
                return self._format_sum(node), Precedence.SUM
            case "select", (condition, if_true, if_false):
                sides = self.format(if_true, Precedence.OR), self.format(condition, Precedence.OR)
                return "{} if {} else {}".format(*sides, self.format(if_false)), Precedence.CONDITIONAL
            case "not", (operand,):
                return f"not {self.format(operand, Precedence.ATOM)}", Precedence.NOT
            case "list", _:
                return f"[{self.format_arguments(node)}]", Precedence.ATOM
            case "item" | "slice", (shape, index):
                suffix = ":" * (operation == "slice")
                return f"{self.format(shape, Precedence.ATOM)}[{self.format(index)}{suffix}]", Precedence.ATOM
            case "concatenate", _:
                return " + ".join(self.format(shape, Precedence.SUM) for shape in operands), Precedence.SUM
            case "join", (shape,):
                return f'({self.format(shape, Precedence.ATOM)} | join(", "))', Precedence.ATOM
            case "text", _:
                return " ~ ".join(self.format(part, Precedence.ATOM) for part in operands), Precedence.SUM
        return f"{self.SCOPE}{operation}({self.format_arguments(node)})", Precedence.ATOM

    def format_arguments(self, node: Expr) -> str:
        return ", ".join(map(self.format, node.operands))

    def format_constant(self, value: bool | float | str) -> Printed:
        if isinstance(value, bool):
            return f"1 == {value:d}", Precedence.COMPARISON
        if isinstance(value, str):
            return json.dumps(value), Precedence.ATOM
        # A float stays one, however large it is.
        digits = (
            str(abs(value)) if isinstance(value, int) else np.format_float_positional(abs(value), trim="0")
        )
        return (f"0 - {digits}", Precedence.SUM) if value < 0 else (digits, Precedence.ATOM)

    def _format_sum(self, node: Expr) -> str:
        terms = [term for term in node.operands if isinstance(term, IntExpr)]
        subtracted = [term for term in terms if split_coefficient(term)[1] < 0]
        added = [term for term in terms if term not in subtracted] or [ZERO]
        text = " + ".join(self.format(term, Precedence.PRODUCT) for term in added)
        return " - ".join([text, *(self.format(term * -1, Precedence.PRODUCT) for term in subtracted)])


def _format_member(namespace: str, name: str) -> str:
    # A host that uses Python's Jinja would find a dict's own method first, and some words are literals.
    is_reserved = hasattr(dict, name) or name.lower() in ("true", "false", "none")
    return f'{namespace}["{name}"]' if is_reserved else f"{namespace}.{name}"


@cache
def format_for_hub(node: Expr) -> str:
    return Printer().format(node)


class WgslPrinter(Printer):
    """Scalar `u32` arithmetic, in which an intermediate result may wrap around."""

    OPERATORS: ClassVar[dict[str, str]] = {"//": "/", "and": "&&", "or": "||"}

    def __init__(self, format_symbol: Callable[[Expr], str]) -> None:
        self._format_symbol = format_symbol

    def format_node(self, node: Expr) -> Printed:
        match node.operation, node.operands:
            case "symbol", _:
                return self._format_symbol(node), Precedence.ATOM
            case "select", operands:
                return f"select({', '.join(map(self.format, reversed(operands)))})", Precedence.ATOM
            case "ceilDiv", (IntExpr() as dividend, IntExpr() as divisor):
                sum_text = self.format(dividend + divisor - 1, Precedence.PRODUCT)
                return f"{sum_text} / {self.format(divisor, Precedence.ATOM)}", Precedence.PRODUCT
            case "not", (operand,):
                return f"!{self.format(operand, Precedence.ATOM)}", Precedence.ATOM
            case "and" | "or", _:
                # WGSL gives the two no relative precedence.
                terms = (self.format(operand, Precedence.NOT) for operand in node.operands)
                return f" {self.OPERATORS[node.operation]} ".join(terms), Precedence.OR
        if node.operation not in (*_INFIX, "constant", "+", "min", "max"):
            raise ValueError(f"a shader cannot compute {node.operation}; define it as a uniform")
        return super().format_node(node)

    def format_constant(self, value: bool | float | str) -> Printed:
        return json.dumps(value) if isinstance(value, bool) else f"{int(value) % 2**32}u", Precedence.ATOM
