"""How a shader addresses its tensors. The backend turns this into load_<port> and store_<port> functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from codegen.ir.int_expr import ONE, ZERO, IntExpr, IntLike
from codegen.ir.spec import KernelSpec, Port
from codegen.schedule.broadcast import BroadcastMap

# How often a shader maps an index through a broadcast. The schedule's guards must justify the choice.
# - "never": the input is as large as the outputs.
# - "row": once for each row, which is contiguous in the input.
# - "vector": once for each vector, which is contiguous in the input or is one value.
# - "element": at any shapes.
BroadcastUnit = Literal["never", "row", "vector", "element"]


@dataclass(frozen=True)
class Addressing:
    """What one call of an accessor covers. It always moves four words."""

    # - "vector": 16 aligned bytes along `variable`, by the vector's index.
    # - "words": any four words of a flat tensor, by their indices.
    # - "slots": any four words' worth of a row, which may be strided or start inside a word.
    unit: Literal["vector", "words", "slots"]
    # The element index that the lanes run along. Offsets are in terms of it.
    variable: IntExpr
    # Loads repeat an element instead of passing `extent`, and stores stop at `limit`. Without them, the
    # template keeps its indices in range.
    extent: IntExpr | None = None
    limit: IntExpr | None = None
    # The offset of a row in the outputs, if its elements are adjacent.
    row_offset: IntExpr | None = None
    # Whether to prefer small code to fast code.
    is_compact: bool = False


@dataclass(frozen=True)
class Access:
    port: Port
    # In elements, before the broadcast.
    offset: IntExpr
    variable: IntExpr
    broadcast: BroadcastMap | None = None
    broadcast_unit: BroadcastUnit = "never"

    @property
    def name(self) -> str:
        return self.port.name

    @property
    def is_invariant(self) -> bool:
        """Whether all lanes have the same element."""
        return self._find_step() is ZERO

    @property
    def is_contiguous(self) -> bool:
        return self._find_step() is ONE

    @property
    def base(self) -> IntExpr:
        """The offset at which `variable` is 0."""
        return self.offset.substitute({self.variable: 0})

    def match_division(self, operation: Literal["//", "%"]) -> tuple[IntExpr, IntExpr] | None:
        """The dividend and the divisor, if the offset divides consecutive numbers with `operation`."""
        if self.broadcast or self.offset.operation != operation:
            return None
        dividend, divisor = self.offset.operands
        linear = dividend.split_linear(self.variable)
        return (dividend, divisor) if linear and linear[1] is ONE else None

    def _find_step(self) -> IntExpr | None:
        linear = self.offset.split_linear(self.variable)
        return linear[1] if linear and self.broadcast_unit in ("never", "row") else None


def build_accesses(
    spec: KernelSpec, variable: IntExpr, mapping: Mapping[IntExpr, IntLike], broadcast_unit: BroadcastUnit
) -> dict[str, Access]:
    """`mapping` replaces the kernel's axes with the shader's variables."""
    loads = {load.port: load.indices for load in spec.program.loads}
    if len(loads) < len(spec.program.loads):
        raise TypeError("a port that is loaded at several indices needs an accessor for each")
    indices = {**loads, **spec.stores}
    accesses = {}
    for name, port in spec.ports.items():
        if name in indices:
            offset = port.type.compute_offset(indices[name]).substitute(mapping)
            if port.type.broadcast and broadcast_unit != "never":
                broadcast = BroadcastMap(name, port.type.broadcast, spec.element_count)
                accesses[name] = Access(port, offset, variable, broadcast, broadcast_unit)
            else:
                accesses[name] = Access(port, offset, variable)
    return accesses
