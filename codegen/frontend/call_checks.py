"""The conditions under which a host rejects a call, each with its message."""

import math
from collections.abc import Iterator

from codegen.frontend.shape_classes import Shapes
from codegen.ir.dtypes import WORD_BYTES
from codegen.ir.expression import TRUE, Condition, Expr, require_all, require_any
from codegen.ir.int_expr import ZERO, ceil_div, maximum
from codegen.ir.interface import Interface
from codegen.ir.operator import CallCheck
from codegen.ir.queries import (
    ShapeExpr,
    create_literal,
    create_message,
    create_shape,
    query_attribute,
    query_element_bytes,
    query_int_attribute,
    query_limit,
    query_rank,
    query_shape,
)
from codegen.ir.rows import MAX_BROADCAST_RANK, MAX_ROW_LENGTH


class _Rule:
    """A condition under which a call is invalid, and the parts of its message."""

    def __init__(self, is_violated: Condition, *parts: str | Expr) -> None:
        self.is_violated = is_violated
        self.parts = parts


def list_call_checks(op_id: str, shapes: Shapes) -> list[CallCheck]:
    rules = [
        *_generate_range_rules(shapes.interface),
        *(_generate_row_rules(shapes) if shapes.interface.reduces else ()),
        *_generate_broadcast_rules(shapes),
        *_generate_shape_rules(shapes),
        *_generate_size_rules(shapes),
    ]
    return [CallCheck(rule.is_violated, create_message(f"{op_id}: ", *rule.parts)) for rule in rules]


def _generate_range_rules(interface: Interface) -> Iterator[_Rule]:
    """Hugging Face's loader has no constraint for a range, so every host gets it from the plan."""
    for name, attribute in interface.numeric_attributes.items():
        value = query_attribute(name)
        limits = [pair for pair in zip("<>", attribute.limits, strict=True) if math.isfinite(pair[1])]
        if limits:
            is_outside = require_any(
                Condition.create(sign, value, create_literal(limit)) for sign, limit in limits
            )
            yield _Rule(is_outside, f"attribute {name}: expected {attribute.describe_range()}, not ", value)


def _generate_row_rules(shapes: Shapes) -> Iterator[_Rule]:
    first_axis, rank, row_length = shapes.interface.rows.first, shapes.rank, shapes.axes[1].extent
    subject = f"{shapes.reference_port} has shape ", shapes.full_shape
    if isinstance(first_axis, str):
        axis = query_int_attribute(first_axis)
        yield _Rule((axis >= rank) | (axis + rank < 0), f"{first_axis} is ", axis, ", but ", *subject)
    else:
        min_rank = max(first_axis + 1, -first_axis)
        yield _Rule(rank < min_rank, *subject, f"; expected a rank of {min_rank} or more")
    yield _Rule(row_length > MAX_ROW_LENGTH, *subject, f"; a row may have at most {MAX_ROW_LENGTH} elements")
    if statistics := shapes.interface.select_outputs("per_row"):
        is_requested = require_any(map(shapes.query_presence, statistics))
        has_empty_rows = row_length.equals(0) & (shapes.row_count > 0)
        yield _Rule(has_empty_rows & is_requested, *subject, "; empty rows have no statistics")


def _create_port_rule(shapes: Shapes, port: str, is_violated: Condition, *expected: str | Expr) -> _Rule:
    condition = shapes.query_presence(port) & is_violated
    return _Rule(condition, f"{port} has shape ", query_shape(port), "; expected ", *expected)


def _require_shape(shapes: Shapes, port: str, expected: ShapeExpr, reason: str) -> _Rule:
    return _create_port_rule(shapes, port, ~query_shape(port).equals(expected), expected, f", {reason}")


def _generate_broadcast_rules(shapes: Shapes) -> Iterator[_Rule]:
    interface, reference, full_shape = shapes.interface, shapes.reference_port, shapes.full_shape
    ports = interface.select_inputs("broadcast")

    def broadcast_all_to(target: ShapeExpr) -> Condition:
        return require_all(
            shapes.select_if_present(p, query_shape(p).broadcasts_to(target), TRUE) for p in ports
        )

    if reference in interface.outputs:
        joint_shape = shapes.infer_output_shape(reference)
        listing = [part for p in ports for part in (", ", f"{p} ", shapes.query_shape_or_scalar(p))][1:]
        # Only a call that is invalid either way gets as far as broadcastShape.
        is_violated = ~broadcast_all_to(full_shape) & ~broadcast_all_to(joint_shape)
        yield _Rule(is_violated, "these shapes do not broadcast together: ", *listing)
        yield _require_shape(shapes, reference, joint_shape, "which the inputs broadcast to")
    else:
        for port in ports:
            expected = "one that broadcasts to ", full_shape, f", the shape of {reference}"
            yield _create_port_rule(shapes, port, ~query_shape(port).broadcasts_to(full_shape), *expected)
    for port in interface.shaping_inputs if ports else ():
        is_violated = query_rank(port) > MAX_BROADCAST_RANK
        yield _create_port_rule(shapes, port, is_violated, f"a rank of at most {MAX_BROADCAST_RANK}")


def _generate_shape_rules(shapes: Shapes) -> Iterator[_Rule]:
    interface, reference, channels = shapes.interface, shapes.reference_port, shapes.channel_count
    for port in [*interface.select_inputs("full"), *interface.select_outputs("full")]:
        if port != reference:
            yield _require_shape(shapes, port, shapes.full_shape, f"the shape of {reference}")
    if interface.select_inputs("per_row"):
        yield _create_port_rule(shapes, reference, channels.equals(0), "a last dimension of 1 or more")
    elif interface.select_inputs("per_channel"):
        yield _create_port_rule(shapes, reference, shapes.rank.equals(0), "a rank of 1 or more")
    row_shape = (shapes.full_shape.take_axes(maximum(shapes.rank - 1, 0)) + create_shape(1)).define(
        "row_shape"
    )
    for port in interface.select_inputs("per_row"):
        yield _require_shape(shapes, port, row_shape, f"one value for each row of {reference}")
    for port in interface.select_inputs("per_channel"):
        yield _require_shape(
            shapes, port, create_shape(channels), f"one value for each channel of {reference}"
        )
    for port in interface.select_inputs("scalar"):
        is_violated = ~query_shape(port).broadcasts_to(create_shape(1))
        yield _create_port_rule(shapes, port, is_violated, "a single value, of shape [] or [1]")
    for port in interface.select_outputs("per_row"):
        expected = shapes.infer_output_shape(port)
        yield _require_shape(shapes, port, expected, f"one value for each row of {reference}")


def _generate_size_rules(shapes: Shapes) -> Iterator[_Rule]:
    name = "maxStorageBufferBindingSize"
    # Verify finds this symbol in stored bundles by its name.
    element_bytes = query_element_bytes(shapes.interface.dtypes).define("elementBytes")
    padded_bytes = ceil_div(shapes.element_count * element_bytes, WORD_BYTES) * WORD_BYTES
    sizes = {shapes.reference_port: padded_bytes.define("byte_count")}
    # Over rows of one 16-bit element, a float32 statistic is the largest tensor.
    for port, output in shapes.interface.outputs.items():
        if output.dtype:
            sizes[port] = shapes.select_if_present(port, shapes.row_count * WORD_BYTES, ZERO)
    for port, size in sizes.items():
        limit = query_limit(name)
        yield _Rule(
            size > limit,
            f"{port} takes ",
            size,
            " bytes, over the limit of ",
            limit,
            f" on this device ({name})",
        )
