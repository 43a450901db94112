"""Expressions for what a host knows about a call: shapes, attributes, the dtype and device limits."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.ir.dtypes import DTYPES
from codegen.ir.expression import Condition, Expr
from codegen.ir.int_expr import IntExpr, IntLike, select_int, to_int_expr


class ShapeExpr(Expr):
    """A list of axis lengths, whose rank is known only when the op is called."""

    def __add__(self, other: ShapeExpr) -> ShapeExpr:
        return ShapeExpr.create("concatenate", self, other)

    @property
    def element_count(self) -> IntExpr:
        return IntExpr.create("numel", self)

    def get_length(self, axis: IntLike) -> IntExpr:
        return IntExpr.create("item", self, to_int_expr(axis))

    def count_elements_after(self, axis: IntLike) -> IntExpr:
        return IntExpr.create("inner", self, to_int_expr(axis))

    def take_axes(self, count: IntLike) -> ShapeExpr:
        return ShapeExpr.create("prefix", self, to_int_expr(count))

    def drop_axes(self, count: IntLike) -> ShapeExpr:
        return ShapeExpr.create("slice", self, to_int_expr(count))

    def broadcast_with(self, other: ShapeExpr) -> ShapeExpr:
        """Hugging Face's loader throws if the two do not broadcast."""
        return ShapeExpr.create("broadcastShape", self, other)

    def broadcasts_to(self, target: ShapeExpr) -> Condition:
        return Condition.create("broadcastable", self, target)

    def equals(self, other: ShapeExpr) -> Condition:
        return Condition.create("sameShape", self, other)


def create_shape(*lengths: IntLike) -> ShapeExpr:
    return ShapeExpr.create("list", *map(to_int_expr, lengths))


def create_unit_shape(rank: IntLike) -> ShapeExpr:
    return ShapeExpr.create("fill", to_int_expr(1), to_int_expr(rank))


def create_literal(value: str | float) -> Expr:
    return Expr.create("constant", value=value)


def create_message(*parts: str | Expr) -> Expr:
    """The concatenation of `parts`, in which a shape reads as `[2, 3]`."""
    merged: list[str | Expr] = []
    for part in parts:
        for item in ("[", Expr.create("join", part), "]") if isinstance(part, ShapeExpr) else (part,):
            if isinstance(item, str) and merged and isinstance(previous := merged[-1], str):
                merged[-1] = previous + item
            else:
                merged.append(item)
    return Expr.create("text", *(create_literal(item) if isinstance(item, str) else item for item in merged))


def query_shape(port: str) -> ShapeExpr:
    return ShapeExpr.create("shape", value=port)


def query_rank(port: str) -> IntExpr:
    return IntExpr.create("rank", value=port)


def query_presence(port: str) -> Condition:
    return Condition.create("present", value=port)


def query_attribute(name: str) -> Expr:
    return Expr.create("attribute", value=name)


def query_int_attribute(name: str) -> IntExpr:
    return IntExpr.create("attribute", value=name)


def query_limit(name: str) -> IntExpr:
    return IntExpr.create("limit", value=name)


def query_element_bytes(dtypes: Sequence[str]) -> IntExpr:
    """The size of the call's dtype, which is one of `dtypes`."""
    last_size = DTYPES[dtypes[-1]].size
    size = to_int_expr(last_size)
    for name in reversed(dtypes):
        if DTYPES[name].size != last_size:
            size = select_int(matches_dtype(name), DTYPES[name].size, size)
    return size


def matches_dtype(name: str) -> Condition:
    return Condition.create("==", Expr.create("dtype", value="T"), create_literal(name))


def matches_workgroup_size(size: int) -> Condition:
    return IntExpr.create("tunable", value="WORKGROUP_SIZE").equals(size)
