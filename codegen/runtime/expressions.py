"""Evaluates the expressions of a plan, which are in the Hub's dialect of Jinja.

A plan may come from a stranger, and Jinja's sandbox bounds neither time nor memory. So Jinja only parses:
the syntax is the closed list in `_compile`, and every computed value must be small.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, TemplateError, nodes
from jinja2.parser import Parser

from codegen.errors import BundleError

MAX_LENGTH = 16384
MAX_DEPTH = 64
MAX_TEXT = 4096
MAX_LIST = 128
MAX_NUMBER = 2**64

Compiled = Callable[[Mapping[str, Any]], Any]


def broadcast_shape(a: list[int], b: list[int]) -> list[int]:
    """Where the two clash it has the length of `a`, and the plan's rules then refuse `b`."""
    return [y if x == 1 else x for x, y in zip_longest(a[::-1], b[::-1], fillvalue=1)][::-1]


_JINJA = Environment()
_HELPERS: dict[str, Callable[..., Any]] = {
    "broadcastable": lambda shape, target: broadcast_shape(shape, target) == target,
    "broadcastShape": broadcast_shape,
    "ceilDiv": lambda a, b: -(-a // b),
    "fill": lambda value, length: [value] * min(length, MAX_LIST + 1),
    "inner": lambda shape, axis: math.prod(shape[axis + 1 :]),
    "max": max,
    "min": min,
    "numel": math.prod,
    "prefix": lambda shape, length: shape[:length],
    "sameShape": operator.eq,
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    # On a string or a list, these two would repeat or format it.
    "*": lambda a, b: operator.index(a) * operator.index(b),
    "%": lambda a, b: operator.index(a) % operator.index(b),
    "//": operator.floordiv,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
}


def parse(expression: str) -> nodes.Expr:
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    parser = Parser(_JINJA, expression, state="variable")
    tree = parser.parse_expression()
    if not parser.stream.eos:
        raise ValueError("it is more than one expression")
    return tree


def evaluate_expression(expression: str, scope: Mapping[str, Any]) -> Any:
    # Most uniforms are just the name of a derived integer.
    if type(value := scope.get(expression)) is int and expression.isidentifier():
        return value
    try:
        return _compiled(expression)(scope)
    except RecursionError:
        reason = f"it is nested more than {MAX_DEPTH} deep"
    except KeyError as error:
        reason = f"{error} is undefined"
    except (TemplateError, ArithmeticError, IndexError, TypeError, ValueError) as error:
        reason = str(error)
    raise BundleError(f"the plan's expression {expression[:80]!r} failed: {reason}")


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> Compiled:
    return _apply(lambda value: value, _compile(parse(expression), MAX_DEPTH))


def _small(value: Any) -> Any:
    if isinstance(value, int):
        fits = abs(value) <= MAX_NUMBER
    elif isinstance(value, float):
        fits = True
    elif isinstance(value, str):
        fits = len(value) <= MAX_TEXT
    elif isinstance(value, list) and all(isinstance(item, int) for item in value):
        fits = len(value) <= MAX_LIST
    else:
        raise TypeError("a value must be a number, a string or a list of whole numbers")
    if not fits:
        raise ValueError("a value is too large")
    return value


def _apply(function: Callable[..., Any], *operands: Compiled) -> Compiled:
    # Most have one or two, and a list would cost more than the operation.
    match operands:
        case [only]:
            return lambda scope: _small(function(only(scope)))
        case [left, right]:
            return lambda scope: _small(function(left(scope), right(scope)))
    return lambda scope: _small(function(*[operand(scope) for operand in operands]))


def _compile(node: nodes.Node, levels: int) -> Compiled:
    if not levels:
        raise RecursionError

    def each(*children: nodes.Node) -> list[Compiled]:
        return [_compile(child, levels - 1) for child in children]

    match node:
        case nodes.Const(value=int() | float() | str() as value):
            _small(value)
            return lambda scope: value
        case nodes.Name(name=name):
            return operator.itemgetter(name)
        case nodes.Getattr(node=owner, attr=name):
            # Only ever a key, so no Python attribute is within reach.
            return _compile(nodes.Getitem(owner, nodes.Const(name), "load"), levels)
        case nodes.Getitem(node=owner, arg=nodes.Slice(start=nodes.Expr() as start, stop=None, step=None)):
            return _apply(lambda items, first: items[first:], *each(owner, start))
        case nodes.Getitem(node=owner, arg=key):
            container, index = each(owner, key)
            return lambda scope: container(scope)[index(scope)]
        case nodes.List(items=items):
            return _apply(lambda *values: list(values), *each(*items))
        case nodes.Call(node=nodes.Name(name=name), kwargs=[], dyn_args=None, dyn_kwargs=None) if (
            name in _HELPERS
        ):
            return _apply(_HELPERS[name], *each(*node.args))
        case nodes.Filter(name="join", node=nodes.Expr() as items, args=[nodes.Const(value=", ")], kwargs=[]):
            return _apply(lambda values: ", ".join(map(str, values)), *each(items))
        case nodes.Concat(nodes=parts) if len(parts) <= MAX_LIST:
            return _apply(lambda *values: "".join(map(str, values)), *each(*parts))
        case nodes.Not(node=operand):
            return _apply(operator.not_, *each(operand))
        case nodes.And(left=left, right=right):
            first, second = each(left, right)
            return lambda scope: first(scope) and second(scope)
        case nodes.Or(left=left, right=right):
            first, second = each(left, right)
            return lambda scope: first(scope) or second(scope)
        case (
            nodes.BinExpr(operator=name, left=left, right=right)
            | nodes.Compare(expr=left, ops=[nodes.Operand(op=name, expr=right)])
        ) if name in _OPERATORS:
            return _apply(_OPERATORS[name], *each(left, right))
        case nodes.CondExpr(test=test, expr1=chosen, expr2=nodes.Expr() as otherwise):
            condition, first, second = each(test, chosen, otherwise)
            return lambda scope: first(scope) if condition(scope) else second(scope)
    raise ValueError(f"this use of {type(node).__name__} is not allowed in a plan")
