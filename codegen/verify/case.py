"""One call that verify runs, with any outputs that an example pins."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from codegen.ir.dtypes import Tensor
from codegen.runtime.call import Call


@dataclass(frozen=True)
class PinnedOutput:
    """A result passes within `absolute + relative * |values|`."""

    values: Tensor
    absolute: float
    relative: float


@dataclass(frozen=True)
class Case:
    name: str
    call: Call
    pinned: Mapping[str, PinnedOutput] = field(default_factory=dict)
    # Also run it with outputs bound past their end, and with the grid folded into rows.
    probe_edges: bool = False

    @property
    def launch_key(self) -> tuple[object, ...]:
        """Equal for cases that differ only in their values, and so share their launches."""
        call = self.call
        return (
            call.dtype,
            *call.shapes.items(),
            *call.attrs.items(),
            call.requested_outputs,
            self.probe_edges,
        )
