"""Prints a plan's expressions as JavaScript, so that the module needs no interpreter and no eval."""

import json
from functools import cache
from typing import ClassVar

from codegen.ir.expression import Expr
from codegen.ir.printing import Precedence, Printed, Printer

_FORMS = {
    "//": "Math.floor({} / {})",
    "not": "!{}",
    "slice": "{}.slice({})",
    "concatenate": "{}.concat({})",
    "join": '{}.join(", ")',
}


class _JsPrinter(Printer):
    OPERATORS: ClassVar[dict[str, str]] = {"and": "&&", "or": "||", "==": "===", "!=": "!=="}
    SCOPE = "s."

    def format_node(self, node: Expr) -> Printed:
        match node.operation:
            case "select":
                condition, if_true, if_false = node.operands
                sides = self.format(condition, Precedence.OR), self.format(if_true), self.format(if_false)
                return "{} ? {} : {}".format(*sides), Precedence.CONDITIONAL
            case "text":
                return f'[{self.format_arguments(node)}].join("")', Precedence.ATOM
            case operation if operation in _FORMS:
                operands = (self.format(operand, Precedence.ATOM) for operand in node.operands)
                return _FORMS[operation].format(*operands), Precedence.ATOM
        return super().format_node(node)

    def format_constant(self, value: bool | float | str) -> Printed:
        text = json.dumps(value)
        return text, Precedence.SUM if text.startswith("-") else Precedence.ATOM


@cache
def compile_expression(expression: Expr) -> str:
    """An arrow function of the scope, which holds the namespaces, the helpers and the derived values."""
    return f"s => {_JsPrinter().format(expression)}"
