"""Parses a formula, written in Python syntax, against a closed list of nodes. Nothing is executed."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import NoReturn

from codegen.errors import describe_unknown
from codegen.ir.dtypes import FLOAT64, DType
from codegen.ir.primitives import FUNCTIONS, PRIMITIVES
from codegen.ir.program import ReduceKind
from codegen.text import collapse_whitespace

ROUND_TO_T = "round_to_T"
REDUCTIONS: dict[str, ReduceKind] = {"row_sum": "sum", "row_max": "max", "row_mean": "mean"}
# Each has its parameters and a formula, and so the error bound that follows from that.
_MACROS = {
    "clip": (("x", "low", "high"), "min(max(x, low), high)"),
    "silu": (("x",), "x * sigmoid(x)"),
}
# Everything that a formula may call.
PARAMETERS = {
    **{name: function.parameters for name, function in FUNCTIONS.items()},
    **{name: parameters for name, (parameters, _) in _MACROS.items()},
    **dict.fromkeys([ROUND_TO_T, *REDUCTIONS], ("x",)),
}

MAX_LENGTH = 4096
MAX_DEPTH = 64

_OPERATORS: dict[type[ast.AST], str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
# Each as a primitive, with the sides swapped for > and >=, and negated for !=.
_TESTS: dict[type[ast.AST], str] = {
    **dict.fromkeys([ast.Lt, ast.Gt], "<"),
    **dict.fromkeys([ast.LtE, ast.GtE], "<="),
    **dict.fromkeys([ast.Eq, ast.NotEq], "=="),
}
_TOO_DEEP = f"the formula is nested more than {MAX_DEPTH} deep; name parts of it in [let]"
_ALLOWED = "a formula has only numbers, names, + - * /, comparisons, and, or, not, calls and `a if c else b`"


@dataclass(frozen=True)
class Name:
    name: str
    is_condition: bool = False


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Apply:
    """A primitive, `round_to_T` or a reduction, on its arguments."""

    operation: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Choice:
    """The condition `attribute == value`, which is decided when a shader is built."""

    attribute: str
    value: str


Expression = Name | Number | Apply | Choice


def has_float64_form(name: str) -> bool:
    return name not in REDUCTIONS and (name not in FUNCTIONS or FUNCTIONS[name].float64 is not None)


def is_condition(expression: Expression) -> bool:
    match expression:
        case Apply(operation):
            return operation in PRIMITIVES and PRIMITIVES[operation].returns_bool
        case Name():
            return expression.is_condition
    return isinstance(expression, Choice)


def convert_to_number(expression: Expression) -> Expression:
    """A condition counts as 1 or 0, as in Python."""
    return Apply("select", (expression, Number(1), Number(0))) if is_condition(expression) else expression


def parse_formula(
    formula: str,
    names: Mapping[str, Expression],
    choices: Mapping[str, Collection[str]],
    dtypes: Collection[DType],
    unavailable_names: Mapping[str, str] | None = None,
) -> Expression:
    """Parse a formula over the values `names` and the string attributes `choices`, or raise ValueError.

    `unavailable_names` says why each other name of the op cannot be used here.
    The result may hold one node more than once, so a traversal must memoize.
    """
    return _Parser(collapse_whitespace(formula), names, choices, dtypes, unavailable_names or {}).parse_text()


def _join_conditions(operation: str, conditions: list[Expression]) -> Expression:
    return reduce(lambda left, right: Apply(operation, (left, right)), conditions)


@dataclass(frozen=True)
class _Parser:
    text: str
    names: Mapping[str, Expression]
    choices: Mapping[str, Collection[str]]
    dtypes: Collection[DType]
    unavailable_names: Mapping[str, str]

    def parse_text(self) -> Expression:
        if len(self.text) > MAX_LENGTH:
            raise ValueError(f"the formula is longer than {MAX_LENGTH} characters; name parts of it in [let]")
        for column, character in enumerate(self.text):
            if character in "#\\" or not " " <= character <= "~":
                self.raise_error(column, f"{character!r} is not allowed in a formula")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text, mode="eval")
        except SyntaxError as error:
            self.raise_error((error.offset or len(self.text) + 1) - 1, error.msg)
        except (RecursionError, MemoryError):
            raise ValueError(_TOO_DEEP) from None
        return self.parse_expression(tree.body, 1)

    def raise_error(self, column: int, reason: str) -> NoReturn:
        start = max(0, column - 60)
        excerpt = self.text[start : column + 30]
        raise ValueError(f"{reason}\n    {excerpt}\n    {' ' * (column - start)}^") from None

    def parse_numbers(self, depth: int, *nodes: ast.expr) -> tuple[Expression, ...]:
        return tuple(convert_to_number(self.parse_expression(node, depth + 1)) for node in nodes)

    def parse_condition(self, node: ast.expr, depth: int) -> Expression:
        parsed = self.parse_expression(node, depth + 1)
        if not is_condition(parsed):
            self.raise_error(node.col_offset, "a number is not a condition; compare it, as in x != 0")
        return parsed

    def parse_expression(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                for compute in (dtype.compute for dtype in self.dtypes):
                    if value > FLOAT64.largest or value >= compute.overflow:
                        self.raise_error(node.col_offset, f"this number is too large for {compute.name}")
                return Number(float(value))
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Name(name) if name in self.choices:
                self.raise_error(
                    node.col_offset,
                    f"{name!r} is a string attribute, so it can only be tested, as in {name} == 'value'",
                )
            case ast.Name(name) if name in self.unavailable_names:
                self.raise_error(node.col_offset, f"{name!r} {self.unavailable_names[name]}")
            case ast.Name(name):
                self.raise_error(
                    node.col_offset, describe_unknown("name", name, [*self.names, *self.choices])
                )
            case ast.UnaryOp(ast.USub(), operand):
                return Apply("negate", self.parse_numbers(depth, operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.parse_numbers(depth, operand)[0]
            case ast.UnaryOp(ast.Not(), operand):
                return Apply("not", (self.parse_condition(operand, depth),))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Apply(_OPERATORS[type(operator)], self.parse_numbers(depth, left, right))
            case ast.BinOp(op=ast.Pow() | ast.BitXor()):
                self.raise_error(node.col_offset, "write a power as x * x or pow(x, y)")
            case ast.BoolOp(operator, values):
                # Each further term nests the first one deeper.
                terms = [self.parse_condition(term, depth + len(values) - 2) for term in values]
                return _join_conditions("and" if isinstance(operator, ast.And) else "or", terms)
            case ast.Compare(ops=operators) if all(type(operator) in _TESTS for operator in operators):
                return self.parse_comparison(node, depth + len(operators) - 1)
            case ast.Call(ast.Name(function)):
                return self.parse_call(function, node, depth)
            case ast.IfExp(test, body, orelse):
                return Apply(
                    "select", (self.parse_condition(test, depth), *self.parse_numbers(depth, body, orelse))
                )
        self.raise_error(node.col_offset, _ALLOWED)

    def parse_call(self, function: str, node: ast.Call, depth: int) -> Expression:
        if function not in PARAMETERS:
            self.raise_error(node.col_offset, describe_unknown("function", function, PARAMETERS))
        parameters = PARAMETERS[function]
        if len(node.args) != len(parameters) or node.keywords:
            self.raise_error(
                node.col_offset, f"expected {function}({', '.join(parameters)}), without keywords"
            )
        if FLOAT64 in self.dtypes and not has_float64_form(function):
            self.raise_error(node.col_offset, f"{function} has no float64 form; take float64 out of `dtypes`")
        arguments = self.parse_numbers(depth, *node.args)
        if function in _MACROS:
            names = dict(zip(parameters, arguments, strict=True))
            return replace(self, text=_MACROS[function][1], names=names).parse_text()
        return Apply(function, arguments)

    def parse_comparison(self, node: ast.Compare, depth: int) -> Expression:
        def apply_negation(operator: ast.cmpop, test: Expression) -> Expression:
            return Apply("not", (test,)) if isinstance(operator, ast.NotEq) else test

        match node.ops, [node.left, *node.comparators]:
            case (
                [ast.Eq() | ast.NotEq() as operator],
                [ast.Name(name), ast.Constant(str(value))] | [ast.Constant(str(value)), ast.Name(name)],
            ):
                if name not in self.choices:
                    self.raise_error(
                        node.col_offset, describe_unknown("string attribute", name, self.choices)
                    )
                if value not in self.choices[name]:
                    self.raise_error(
                        node.col_offset, describe_unknown(f"value of {name}", value, self.choices[name])
                    )
                return apply_negation(operator, Choice(name, value))
        tests = []
        pairs = pairwise(self.parse_numbers(depth, node.left, *node.comparators))
        for relation, (left, right) in zip(node.ops, pairs, strict=True):
            sides = (right, left) if isinstance(relation, ast.Gt | ast.GtE) else (left, right)
            tests.append(apply_negation(relation, Apply(_TESTS[type(relation)], sides)))
        return _join_conditions("and", tests)
