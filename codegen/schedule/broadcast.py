"""Broadcast indexing, with one division for each axis at which an input starts or stops repeating."""

from dataclasses import dataclass
from functools import cached_property

from codegen.ir.expression import Condition, require_all
from codegen.ir.int_expr import IntExpr, maximum, minimum, select_int
from codegen.ir.queries import ShapeExpr, create_unit_shape
from codegen.ir.rows import MAX_BROADCAST_RANK
from codegen.ir.spec import Broadcast, KernelSpec

_LAST_AXIS = MAX_BROADCAST_RANK - 1

BROADCAST_NOTE = """\
Element i reads a broadcast input at the sum of stride_deltaK * floor(i / innerK) over K, where inner0 = 1.
Let strideK be its stride along the K-th axis from the last (K = 0), or 0 if it has length 1 there.
Then stride_delta0 = stride0, and for K > 0,
stride_deltaK = strideK - stride(K-1) * innerK / inner(K-1), or 0 if innerK = count."""


def _pad_shape(shape: ShapeExpr, rank: IntExpr) -> ShapeExpr:
    return create_unit_shape(maximum(MAX_BROADCAST_RANK - rank, 0)) + shape


@dataclass(frozen=True)
class BroadcastMap:
    """Maps an index in the outputs to an offset in one input, as BROADCAST_NOTE says."""

    port_name: str
    broadcast: Broadcast
    output_count: IntExpr

    @cached_property
    def _shape(self) -> ShapeExpr:
        return _pad_shape(self.broadcast.shape, self.broadcast.rank).define(f"padded_{self.port_name}")

    @cached_property
    def size(self) -> IntExpr:
        name = self.port_name
        return self._shape.element_count.define(f"size_{name}", f"the number of elements of {name}")

    @cached_property
    def inner_counts(self) -> list[IntExpr]:
        """innerK from K = 1 on. All of a kernel's inputs share them."""
        target = _pad_shape(self.broadcast.target, self.broadcast.target_rank).define("target_shape")
        return [
            target.count_elements_after(_LAST_AXIS - k).define(
                f"inner{k}", f"the product of the full shape's last {f'{k} axes' if k > 1 else 'axis'}"
            )
            for k in range(1, MAX_BROADCAST_RANK)
        ]

    @cached_property
    def stride_deltas(self) -> list[IntExpr]:
        """stride_deltaK from K = 0 on."""
        # 1 for each axis that the input has, and 0 for each along which it repeats, from the last.
        has_axis = [minimum(self._shape.get_length(_LAST_AXIS - k), 2) - 1 for k in range(MAX_BROADCAST_RANK)]
        deltas = [has_axis[0]]
        for k, inner_count in enumerate(self.inner_counts, 1):
            delta = self._shape.count_elements_after(_LAST_AXIS - k) * (has_axis[k] - has_axis[k - 1])
            deltas.append(select_int(inner_count < self.output_count, delta, 0))
        return [
            delta.define(f"stride_delta{k}_{self.port_name}", "see below") for k, delta in enumerate(deltas)
        ]

    @property
    def is_identity(self) -> Condition:
        return self.size.equals(self.output_count)

    def preserves_vectors(self, lane_count: int) -> Condition:
        """Whether each aligned vector of the outputs reads an aligned vector, or a single value."""
        levels = zip(self.stride_deltas[1:], self.inner_counts, strict=True)
        return self.is_identity | require_all(
            delta.equals(0) | (n % lane_count).equals(0) for delta, n in levels
        )

    def preserves_rows(self, row_rank: IntExpr, row_length: IntExpr) -> Condition:
        """Whether the input has all of the last `row_rank` axes, which hold `row_length` elements."""
        row_shape = self._shape.drop_axes(maximum(MAX_BROADCAST_RANK - row_rank, 0))
        return row_shape.element_count.equals(row_length)


def list_broadcast_maps(spec: KernelSpec) -> list[BroadcastMap]:
    broadcasts = ((name, port.type.broadcast) for name, port in spec.inputs.items())
    return [BroadcastMap(name, broadcast, spec.element_count) for name, broadcast in broadcasts if broadcast]
