"""Expands shape classes, which are shorthand, into axes, tensor types and indices.

A host evaluates these expressions before it checks any shape, so none may throw.
"""

from functools import cached_property, reduce

from codegen.ir.dtypes import DType
from codegen.ir.expression import Condition, Node, select
from codegen.ir.int_expr import ONE, ZERO, IntExpr, create_variable, maximum, minimum, select_int, to_int_expr
from codegen.ir.interface import Interface
from codegen.ir.queries import (
    ShapeExpr,
    create_shape,
    create_unit_shape,
    query_int_attribute,
    query_presence,
    query_rank,
    query_shape,
)
from codegen.ir.spec import Axis, Broadcast, TensorType, flatten_axes


class Shapes:
    """The symbolic shapes of an op. The full shape is that of its elementwise outputs."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        # A port that has the full shape. An output stands for broadcastShape, which may throw.
        shaping = interface.shaping_inputs
        self.reference_port = shaping[0] if len(shaping) == 1 else interface.required_outputs[0]
        self.full_shape, self.rank = query_shape(self.reference_port), query_rank(self.reference_port)
        self.element_count = self.full_shape.element_count.define("count", "the number of elements")
        last_length = select_int(self.rank > 0, self.full_shape.get_length(self.rank - 1), 0)
        self.channel_count = last_length.define("channels", "the last dimension, at least 1")

    @property
    def dimensions(self) -> tuple[IntExpr, ...]:
        return (self.channel_count,) if self.interface.select_inputs("per_row", "per_channel") else ()

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """One flat axis, or those before, along and after a row."""
        if not self.interface.reduces:
            return (Axis(create_variable("element", self.element_count), self.element_count, self.rank),)
        shape, first = self.full_shape, self._first_row_axis.define("row_axis")
        length = select_int(self.rank > 0, shape.get_length(first), 1)
        trailing_count = select_int(self.rank > 0, shape.count_elements_after(first), 1)
        rows = self.interface.rows
        axis_name = f"attr_{rows.first}" if isinstance(rows.first, str) else rows.first
        if rows.is_single_axis:
            length = length.define("row_length", f"the length of axis {axis_name}, at least 1")
            stride, row_rank = trailing_count.define("stride", "the product of the axes after that one"), ONE
            stride = ONE if self._is_row_axis_always_last else stride
        else:
            description = f"the product of axis {axis_name} and all after it, at least 1"
            length = (length * trailing_count).define("row_length", description)
            stride, row_rank = ONE, self.rank - first
        extents = {
            "outer_index": (shape.take_axes(first).element_count.define("outer_count"), first),
            "position": (length, row_rank),
            "inner_index": (stride, self.rank - first - row_rank),
        }
        return tuple(Axis(create_variable(name, size), size, rank) for name, (size, rank) in extents.items())

    @property
    def _is_row_axis_always_last(self) -> bool:
        rows, last_axes = self.interface.rows, {-1, self.interface.rows.max_rank - 1}
        if not isinstance(rows.first, str):
            return rows.first in last_axes
        attribute = self.interface.attributes[rows.first]
        low, high = attribute.limits
        return (
            last_axes.issuperset(attribute.values) if attribute.values else low == high and low in last_axes
        )

    @property
    def row_count(self) -> IntExpr:
        return self.axes[0].extent * self.axes[2].extent

    @property
    def _first_row_axis(self) -> IntExpr:
        """Counted from the front, and in range even where the call's is not."""
        first = self.interface.rows.first
        axis = query_int_attribute(first) if isinstance(first, str) else to_int_expr(first)
        return maximum(minimum(axis + select_int(axis < 0, self.rank, 0), self.rank - 1), 0)

    def query_presence(self, port: str) -> Condition:
        return query_presence(port, self.interface.ports[port].optional)

    def select_if_present(self, port: str, if_present: Node, if_absent: Node) -> Node:
        return select(self.query_presence(port), if_present, if_absent)

    def query_shape_or_scalar(self, port: str) -> ShapeExpr:
        return self.select_if_present(port, query_shape(port), create_shape())

    def infer_output_shape(self, port: str) -> ShapeExpr:
        """From the inputs alone, with no symbol: a host needs it before it derives any."""
        shapes = map(self.query_shape_or_scalar, self.interface.shaping_inputs)
        full_shape = reduce(ShapeExpr.broadcast_with, shapes)
        if self.interface.outputs[port].shape_class == "full":
            return full_shape
        axis = self._first_row_axis
        if self.interface.rows.is_single_axis:
            return full_shape.take_axes(axis) + create_shape(1) + full_shape.drop_axes(axis + 1)
        return full_shape.take_axes(axis) + create_unit_shape(self.rank - axis)

    def expand_input(self, port: str, dtype: DType) -> tuple[TensorType, tuple[IntExpr, ...]]:
        """Its type, and the indices at which a formula that names it loads it."""
        element, channels = flatten_axes(self.axes), self.channel_count
        if self.interface.reduces and self.interface.rows.first == -1:
            # A row is the last axis, so these indices simplify to the row and the position in it.
            outer, position, _ = self.axes
            channels, element = position.extent, outer.index * position.extent + position.index
        match self.interface.input_classes[port]:
            case "scalar":
                return TensorType(dtype, ()), ()
            case "per_channel":
                return TensorType(dtype, (channels,)), (element % channels,)
            case "per_row":
                return TensorType(dtype, (self.element_count // channels, ONE)), (element // channels, ZERO)
            case "broadcast":
                rank = self.select_if_present(port, query_rank(port), ZERO)
                broadcast = Broadcast(self.query_shape_or_scalar(port), rank, self.full_shape, self.rank)
                return TensorType(dtype, (self.element_count,), broadcast), (flatten_axes(self.axes),)
        return TensorType(dtype, (self.element_count,)), (flatten_axes(self.axes),)

    def expand_output(self, port: str, dtype: DType) -> tuple[TensorType, tuple[IntExpr, ...]]:
        """Its type, and the indices at which it is stored."""
        if self.interface.outputs[port].shape_class == "full":
            return TensorType(dtype, (self.element_count,)), (flatten_axes(self.axes),)
        outer, _, inner = self.axes
        return TensorType(dtype, (outer.extent, inner.extent)), (outer.index, inner.index)
