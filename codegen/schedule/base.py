"""The interface of a schedule, and the description of shaders and passes that it hands to the backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from codegen.ir.expression import TRUE, Condition
from codegen.ir.int_expr import IntExpr, IntLike, ceil_div, maximum, minimum
from codegen.ir.queries import query_limit
from codegen.ir.spec import Axis, KernelSpec
from codegen.schedule.access import Access, Addressing
from codegen.schedule.uniforms import Uniform

# The most that every device has, in compatibility mode too.
DEFAULT_WORKGROUP_SIZE = 128
MAX_GRID_SIZE = 65535
GRID_LIMIT = minimum(query_limit("maxComputeWorkgroupsPerDimension"), MAX_GRID_SIZE).define("grid_limit")


@dataclass(frozen=True)
class Target:
    workgroup_size: int = DEFAULT_WORKGROUP_SIZE
    # The optional WebGPU features that a variant may require.
    features: frozenset[str] = frozenset({"shader-f16", "subgroups"})


@dataclass(frozen=True)
class Tile:
    """A workgroup's share of the work. The shader, its dispatch and its header all follow from this."""

    workgroup_size: int
    # The 16-byte vectors that an invocation takes, and the elements in each.
    unroll_count: int
    lane_count: int

    @property
    def elements_per_invocation(self) -> int:
        return self.unroll_count * self.lane_count

    @property
    def element_count(self) -> int:
        return self.workgroup_size * self.elements_per_invocation


@dataclass(frozen=True)
class Scratch:
    """A buffer of float32s that only the passes of one call use."""

    name: str
    element_count: IntExpr
    description: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Shader:
    """A schedule subclasses this with what its template needs besides."""

    # Its file in templates/wgsl/kernels.
    template: ClassVar[str]

    # Part of the file's name.
    kind: str
    # With only the outputs that this shader stores.
    spec: KernelSpec
    tile: Tile
    addressing: Addressing
    # By port, for each one that it loads or stores.
    accesses: Mapping[str, Access]
    # In terms of uniforms.
    workgroup_count: IntExpr
    scratch: Sequence[Scratch] = ()
    # Sentences for the header: what it computes, and for which shapes.
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Pass:
    name: str
    shader: Shader
    # A call dispatches it only if this holds.
    guard: Condition = TRUE
    # The uniforms whose value depends on the pass.
    constants: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """One way to run a kernel. A call takes the first whose guard holds and whose features the device has."""

    passes: Sequence[Pass]
    # The layout of the uniform block. Its shaders share the offsets, so that one buffer can serve them all.
    uniforms: Sequence[Uniform]
    # A call that is too large to bind is split along this axis, which must be the outermost.
    split_axis: Axis
    # Distinguishes it from the other variants of its kernel, in ids and file names.
    name: str = ""
    guard: Condition = TRUE
    features: frozenset[str] = frozenset()

    @property
    def shaders(self) -> list[Shader]:
        return list(dict.fromkeys(each.shader for each in self.passes))


class Schedule(ABC):
    @abstractmethod
    def accepts_spec(self, spec: KernelSpec) -> bool: ...

    @abstractmethod
    def list_workgroup_sizes(self, preferred_size: int) -> list[int]:
        """The sizes to build, with the default first."""

    @abstractmethod
    def generate_variants(self, spec: KernelSpec, target: Target) -> Iterator[Variant]:
        """The preferred first. The last must have no guard and need no feature."""

    def build_variants(self, spec: KernelSpec, target: Target) -> list[Variant]:
        variants = [each for each in self.generate_variants(spec, target) if each.features <= target.features]
        if variants[-1].features or variants[-1].guard is not TRUE:
            raise TypeError(f"{type(self).__name__} has no variant for every call on every device")
        return variants


def fold_grid(workgroup_count: IntExpr, limit: IntLike = GRID_LIMIT) -> tuple[IntExpr, IntExpr]:
    """The x and y of a dispatch of at least `workgroup_count` workgroups, with neither over `limit`."""
    height = ceil_div(workgroup_count, limit)
    return ceil_div(workgroup_count, maximum(height, 1)), height
