"""The schedule of a kernel that reduces rows.

Up to a workgroup of threads holds a chunk of a row in registers. Short rows share a workgroup. A row of
several chunks takes a dispatch for each phase, and its partial results pass through a scratch buffer.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from codegen.ir.expression import FALSE, TRUE, Condition, require_all, require_any
from codegen.ir.int_expr import (
    ONE,
    ZERO,
    IntExpr,
    IntLike,
    ceil_div,
    create_variable,
    maximum,
    select_int,
    to_int_expr,
)
from codegen.ir.queries import query_presence
from codegen.ir.spec import KernelSpec
from codegen.schedule.access import Access, Addressing, build_accesses
from codegen.schedule.base import (
    DEFAULT_WORKGROUP_SIZE,
    Pass,
    Schedule,
    Scratch,
    Shader,
    Target,
    Tile,
    Variant,
)
from codegen.schedule.broadcast import list_broadcast_maps
from codegen.schedule.stages import Reduction, Stage, build_stages
from codegen.schedule.uniforms import Uniform, build_uniforms, create_uniform

WORKGROUP_SIZE = DEFAULT_WORKGROUP_SIZE
_ELEMENTS_PER_THREAD = 32
CHUNK_SIZE = _ELEMENTS_PER_THREAD * WORKGROUP_SIZE
# Up to this many float32s, each thread takes half as many, or a row's loads would not coalesce.
MAX_SHORT_LENGTH = 64
# A workgroup with one row loads up to this many inputs before its first reduction, to hide their latency.
# More would spill registers, and so would any weight where a row has fewer threads.
_MAX_PRELOADED_INPUTS = 3


@dataclass(frozen=True)
class RowKind:
    """What a shader may assume about its rows. Each assumption removes branches or index arithmetic."""

    name: str
    # For the header.
    length_note: str = ""
    # The stride is 1, and with `is_vectorized` the length is a whole number of vectors.
    is_contiguous: bool = False
    is_vectorized: bool = False
    is_short: bool = False
    has_one_row: bool = False
    # It takes rows of more than a chunk, and so has phases and a scratch buffer.
    has_chunks: bool = True
    # It takes any broadcast, and is rare enough to be compact rather than fast.
    is_general: bool = False


def _define_vector_kind(name: str, length_note: str, **assumptions: bool) -> RowKind:
    options = {"has_chunks": False, **assumptions}
    return RowKind(name, length_note, is_contiguous=True, is_vectorized=True, **options)


_SHORT_ROWS = _define_vector_kind("shortrows", f"at most {MAX_SHORT_LENGTH}", is_short=True)
_ROWS = _define_vector_kind("rows", f"at most {CHUNK_SIZE}")
_WIDE_ROWS = _define_vector_kind("widerows", f"at most {CHUNK_SIZE}", has_one_row=True)
_LONG_ROWS = _define_vector_kind("longrows", f"over {CHUNK_SIZE}", has_one_row=True, has_chunks=True)
_WORD_ROWS = RowKind("wordrows", is_contiguous=True)
_ODD_ROWS = RowKind("oddrows")
_ANY_ROWS = RowKind("anyrows", is_general=True)
_STATISTICS = RowKind("statistics", is_general=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowShader(Shader):
    template = "reduction"

    rows: RowKind
    has_stride: bool
    stages: list[Stage]
    preloaded_inputs: list[str]

    @property
    def reductions(self) -> list[Reduction]:
        return [reduction for stage in self.stages for reduction in stage.reductions]

    @property
    def row_outputs(self) -> list[str]:
        return [name for name in self.spec.outputs if self.accesses[name].is_invariant]


class ReductionSchedule(Schedule):
    def accepts_spec(self, spec: KernelSpec) -> bool:
        steps = spec.program.reductions.values()
        return len(spec.axes) == 3 and all(step.axis is spec.axes[1].index for step in steps)

    def list_workgroup_sizes(self, preferred_size: int) -> list[int]:
        return [WORKGROUP_SIZE]

    def generate_variants(self, spec: KernelSpec, target: Target) -> Iterator[Variant]:
        planner = _Planner(spec)
        uniforms = build_uniforms(spec, planner.list_geometry_uniforms())
        yield Variant(list(planner.generate_passes()), uniforms, spec.axes[0])


class _Planner:
    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.outer, self.position, self.inner = spec.axes
        self.length, self.stride = self.position.extent, self.inner.extent
        self.row_count = (self.outer.extent * self.stride).define("row_count", "the number of rows")
        description = f"ceil(row_length / {CHUNK_SIZE})"
        self.chunk_count = maximum(ceil_div(self.length, CHUNK_SIZE), 1).define("chunks", description)
        self.is_regular = self._define_regularity()
        is_aligned = self.stride.equals(1) & (self.length % spec.dtype.lane_count).equals(0)
        self.is_vectorized = (self.is_regular & is_aligned).define("is_vectorized")
        self.is_short = (
            self.is_vectorized & (self.length <= MAX_SHORT_LENGTH) if spec.dtype.size == 4 else FALSE
        )
        self.threads_per_row = self._define_threads_per_row()

    def _define_regularity(self) -> Condition:
        """Whether each broadcast input has the outputs' shape, or at least their whole rows."""
        row_rank = self.position.rank + self.inner.rank
        conditions = [
            ~self._query_presence(each.port_name)
            | each.is_identity
            | (self.stride.equals(1) & each.preserves_rows(row_rank, self.length))
            for each in list_broadcast_maps(self.spec)
        ]
        return require_all(conditions).define("is_regular") if conditions else TRUE

    def _query_presence(self, port: str) -> Condition:
        return query_presence(port) if self.spec.ports[port].is_optional else TRUE

    def _define_threads_per_row(self) -> IntExpr:
        elements_per_thread = select_int(self.is_short, _ELEMENTS_PER_THREAD // 2, _ELEMENTS_PER_THREAD)
        needed_count = ceil_div(self.length, elements_per_thread).define("needed_threads")
        count = to_int_expr(WORKGROUP_SIZE)
        for exponent in reversed(range(WORKGROUP_SIZE.bit_length() - 1)):
            count = select_int(needed_count <= 1 << exponent, 1 << exponent, count)
        return count.define("threads_per_row", "see below")

    def list_geometry_uniforms(self) -> list[Uniform]:
        return [
            *map(create_uniform, (self.row_count, self.length)),
            Uniform("stride", ONE, "always 1") if self.stride is ONE else create_uniform(self.stride),
            *map(create_uniform, (self.chunk_count, self.threads_per_row)),
            Uniform("phase", ZERO, "see below"),
        ]

    def _select_kinds(self) -> dict[RowKind, Condition]:
        """The kinds for elementwise outputs. Exactly one guard holds for any call."""
        is_long, fills_workgroup = self.chunk_count > 1, self.threads_per_row.equals(WORKGROUP_SIZE)
        is_odd = self.is_regular & ~self.is_vectorized
        # Adjacent 16-bit elements move as words. If the stride is always 1, oddrows does that itself.
        is_packed = self.stride.equals(1) if self.spec.dtype.size == 2 and self.stride is not ONE else FALSE
        guards = {
            _SHORT_ROWS: self.is_short,
            _ROWS: self.is_vectorized & ~self.is_short & ~fills_workgroup,
            _WIDE_ROWS: self.is_vectorized & fills_workgroup & ~is_long,
            _LONG_ROWS: self.is_vectorized & is_long,
            _WORD_ROWS: is_odd & is_packed,
            _ODD_ROWS: is_odd & ~is_packed,
            _ANY_ROWS: ~self.is_regular,
        }
        return {kind: guard for kind, guard in guards.items() if guard is not FALSE}

    def generate_passes(self) -> Iterator[Pass]:
        stores = self.spec.stores
        elementwise = [n for n in stores if any(self.position.index in i.free_symbols for i in stores[n])]
        groups = [(kind, guard, elementwise) for kind, guard in self._select_kinds().items()]
        groups.append((_STATISTICS, TRUE, [name for name in stores if name not in elementwise]))
        for kind, kind_guard, outputs in groups:
            if not outputs:
                continue
            shader = self._create_shader(kind, self.spec.select_outputs(outputs))
            guard = (
                (self.spec.element_count > 0) & kind_guard & require_any(map(self._query_presence, outputs))
            )
            last_phase = shader.stages[-1].phase
            for phase in range(last_phase if kind.has_chunks else 0):
                yield Pass(f"{kind.name}{phase}", shader, guard & (self.chunk_count > 1), {"phase": phase})
            yield Pass(f"{kind.name}{last_phase}", shader, guard, {"phase": last_phase})

    def _create_shader(self, kind: RowKind, spec: KernelSpec) -> RowShader:
        lane_count = spec.dtype.lane_count
        tile = Tile(WORKGROUP_SIZE, _ELEMENTS_PER_THREAD // lane_count // (1 + kind.is_short), lane_count)
        stride = ONE if kind.is_contiguous else self.stride
        # The template declares these three.
        row, valid_length = create_variable("row"), create_variable("valid_length")
        row_offset = create_variable("row_offset", divisor=lane_count if kind.is_vectorized else 1)
        mapping: dict[IntExpr, IntLike] = {
            self.outer.index: row // stride,
            self.outer.index * self.stride + self.inner.index: row,
            spec.element_index: row_offset + self.position.index * stride,
        }
        accesses = build_accesses(spec, self.position.index, mapping, "element" if kind.is_general else "row")
        stages = build_stages(spec.program)
        return RowShader(
            kind=kind.name,
            spec=spec,
            tile=tile,
            addressing=Addressing(
                "vector" if kind.is_vectorized else "slots",
                self.position.index,
                extent=self.length,
                limit=valid_length,
                row_offset=row_offset if stride is ONE else None,
                is_compact=kind.is_general,
            ),
            accesses=accesses,
            workgroup_count=ceil_div(
                self.row_count * self.chunk_count * self.threads_per_row, WORKGROUP_SIZE
            ),
            scratch=[self._create_scratch(spec)] if kind.has_chunks else [],
            notes=list(self._generate_notes(kind, tile, stages[-1].phase)),
            rows=kind,
            has_stride=stride is not ONE,
            stages=stages,
            preloaded_inputs=self._select_preloaded_inputs(kind, accesses),
        )

    def _create_scratch(self, spec: KernelSpec) -> Scratch:
        bank_count = max(len(spec.program.reductions), 1)
        count = select_int(
            self.chunk_count > 1, maximum(self.row_count * self.chunk_count * bank_count, 1), 1
        )
        description = f"{4 * bank_count} bytes for each chunk of each row if chunks > 1, else 4 bytes"
        return Scratch("partials", count, description)

    def _select_preloaded_inputs(self, kind: RowKind, accesses: Mapping[str, Access]) -> list[str]:
        inputs = [access for name, access in accesses.items() if name in self.spec.inputs]
        contiguous = [access.name for access in inputs if access.is_contiguous]
        if kind is _WIDE_ROWS and len(contiguous) <= _MAX_PRELOADED_INPUTS:
            return contiguous
        # A broadcast input that no reduction reads is most often a weight, which stays in the cache.
        return [
            access.name
            for access in inputs
            if not kind.is_general
            and access.port.type.element_count is self.spec.element_count
            and (not access.broadcast or access.name in self.spec.program.reduced_ports)
        ]

    def _generate_notes(self, kind: RowKind, tile: Tile, last_phase: int) -> Iterator[str]:
        yield "Element j of row r is at ((r / stride) * row_length + j) * stride + r % stride."
        if self.is_regular is not TRUE and not kind.is_general:
            yield "Each broadcast input must have count elements or, with stride = 1, all of the row's axes."
            yield "Otherwise use the anyrows shader."
        if kind.is_contiguous:
            multiple = f" and a row_length that is a multiple of {tile.lane_count}" * kind.is_vectorized
            yield f"This shader needs stride = 1{multiple}. Otherwise use the oddrows shader."
        if kind.length_note:
            threads = f", and threads_per_row = {WORKGROUP_SIZE}" * kind.has_one_row
            yield f"It also needs a row_length of {kind.length_note}{threads}."
        yield (
            f"threads_per_row is the least power of two that is at least "
            f"row_length / {tile.elements_per_invocation}, but at most {WORKGROUP_SIZE}."
        )
        yield f"Set phase = {last_phase}."
        if last_phase and kind.has_chunks:
            yield "If chunks > 1, first dispatch the same with each lower phase in turn, from 0."
