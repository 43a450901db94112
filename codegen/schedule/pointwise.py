"""The schedule of a kernel with one flat axis: a pass over whole vectors, and a tail pass over words."""

from collections.abc import Iterator
from dataclasses import dataclass

from codegen.ir.dtypes import FLOAT64
from codegen.ir.expression import FALSE, TRUE, Condition, require_all
from codegen.ir.int_expr import IntExpr, ceil_div, maximum, minimum, select_int
from codegen.ir.queries import query_presence
from codegen.ir.spec import KernelSpec
from codegen.schedule.access import Addressing, BroadcastUnit, build_accesses
from codegen.schedule.base import (
    DEFAULT_WORKGROUP_SIZE,
    GRID_LIMIT,
    Pass,
    Schedule,
    Shader,
    Target,
    Tile,
    Variant,
)
from codegen.schedule.broadcast import list_broadcast_maps
from codegen.schedule.uniforms import build_uniforms, create_uniform

WORKGROUP_SIZES = (64, 128, 256)
_TAIL_WORKGROUP_SIZE = 64
# Vectors that an invocation loads, over all its inputs. Fewer leave memory idle; more spill registers.
_LOADS_IN_FLIGHT = 4
# A program that costs more is compute-bound, and its unrolled copies are slow to compile.
_MAX_UNROLLED_COST = 96
# In vectors. Under this, the loads of adjacent invocations would not coalesce.
_MIN_PERIOD = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorShader(Shader):
    template = "pointwise"

    # Whether an invocation's vectors are `period` apart, so that they share each cyclic input's values.
    is_periodic: bool

    @property
    def invariant_inputs(self) -> list[str]:
        """Those with the same values for all of an invocation's vectors."""
        return [name for name, each in self.accesses.items() if each.is_invariant or each.match_division("%")]


@dataclass(frozen=True, eq=False, kw_only=True)
class TailShader(Shader):
    template = "pointwise_tail"


class PointwiseSchedule(Schedule):
    def accepts_spec(self, spec: KernelSpec) -> bool:
        return len(spec.axes) == 1 and not spec.program.reductions

    def list_workgroup_sizes(self, preferred_size: int) -> list[int]:
        return list(dict.fromkeys([preferred_size, *WORKGROUP_SIZES]))

    def generate_variants(self, spec: KernelSpec, target: Target) -> Iterator[Variant]:
        planner = _Planner(spec)
        tiling = [] if planner.period is None else [create_uniform(planner.period)]
        uniforms = build_uniforms(spec, [create_uniform(planner.split)], tiling)
        yield Variant(list(planner.generate_passes(target.workgroup_size)), uniforms, spec.axes[0])


class _Planner:
    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.lane_count = spec.dtype.lane_count
        self.broadcasts = list_broadcast_maps(spec)
        is_compute_bound = spec.dtype == FLOAT64 or spec.program.cost > _MAX_UNROLLED_COST
        self.load_count = 1 if is_compute_bound else _LOADS_IN_FLIGHT
        self.split = self._define_split()
        self.period = self._define_period()

    def _define_split(self) -> IntExpr:
        # Under three million elements, a ragged tensor goes to the tail shader alone: one dispatch beats two.
        # The threshold follows the grid limit, which verify lowers so that small cases reach both paths.
        count, lanes = self.spec.element_count, self.lane_count
        is_tail_only = (count % lanes > 0) & (count < maximum(48 * GRID_LIMIT, 4096))
        description = "the first element of the tail: at most count, and a whole number of 16 bytes"
        return select_int(is_tail_only, 0, count // lanes * lanes).define("split", description)

    def _define_period(self) -> IntExpr | None:
        """A cyclic input is one whose single dimension repeats along the flat axis."""
        shapes = (port.type.shape for port in self.spec.inputs.values())
        lengths = [
            shape[0] for shape in shapes if len(shape) == 1 and shape[0] is not self.spec.element_count
        ]
        if not lengths:
            return None
        (length,), lanes = set(lengths), self.lane_count
        cycle = maximum(select_int(length % lanes > 0, length, length // lanes), 1).define("cycle")
        description = (
            f"a number of 16-byte vectors that holds whole rows; best {_MIN_PERIOD} or a little more"
        )
        return (cycle * ceil_div(_MIN_PERIOD, cycle)).define("period", description)

    def generate_passes(self, workgroup_size: int) -> Iterator[Pass]:
        spec = self.spec
        stream_count = sum(port.type.element_count is spec.element_count for port in spec.inputs.values())
        is_dense, is_aligned = self._define_guards()
        notes = ["It needs every broadcast input to have count elements."] if self.broadcasts else []
        unroll_count = max(1, self.load_count // stream_count)
        yield self._create_vector_pass("bulk", is_dense, workgroup_size, unroll_count, "never", notes)
        if self.broadcasts and is_aligned is not FALSE:
            notes = [f"It needs innerK to be a multiple of {self.lane_count} wherever a smaller input's"]
            notes += ["stride_deltaK is not 0. Otherwise use the gather shader."]
            # Usually one input is large, and the offsets of the others are cheaper to compute in fours.
            unroll_count = max(1, self.load_count // (stream_count - 1))
            guard = ~is_dense & is_aligned
            yield self._create_vector_pass("broadcast", guard, workgroup_size, unroll_count, "vector", notes)
        if self.broadcasts:
            guard = ~is_dense & ~is_aligned
            yield self._create_vector_pass("gather", guard, DEFAULT_WORKGROUP_SIZE, 1, "element", [])
        yield self._create_tail_pass()

    def _define_guards(self) -> tuple[Condition, Condition]:
        """Whether no input is broadcast, and whether every broadcast preserves vectors."""
        if not self.broadcasts:
            return TRUE, FALSE
        # An absent input is never read.
        is_dense = require_all(
            ~query_presence(each.port_name) | each.is_identity
            if self.spec.inputs[each.port_name].is_optional
            else each.is_identity
            for each in self.broadcasts
        ).define("is_dense")
        if self.spec.dtype == FLOAT64:
            return is_dense, FALSE
        is_aligned = require_all(each.preserves_vectors(self.lane_count) for each in self.broadcasts)
        return is_dense, is_aligned.define("is_aligned")

    def _create_vector_pass(
        self, kind: str, guard: Condition, size: int, unroll_count: int, unit: BroadcastUnit, notes: list[str]
    ) -> Pass:
        tile, element = Tile(size, unroll_count, self.lane_count), self.spec.element_index
        workgroup_count = ceil_div(self.split, tile.element_count)
        is_periodic = self.period is not None and unroll_count > 1
        if self.period is not None and is_periodic:
            invocation_count = ceil_div(self.split, self.period * tile.elements_per_invocation) * self.period
            workgroup_count = ceil_div(minimum(invocation_count, self.split // tile.lane_count), size)
        accesses = build_accesses(self.spec, element, {}, unit)
        summary = [f"This {kind} shader computes the elements before split, and the tail shader the rest."]
        if all(access.is_contiguous for access in accesses.values()):
            summary.append(
                "To do without the tail shader, pad each tensor to 16 bytes "
                f"and round count and split up to a multiple of {tile.lane_count}."
            )
        shader = VectorShader(
            kind=kind,
            spec=self.spec,
            tile=tile,
            addressing=Addressing("vector", element),
            accesses=accesses,
            workgroup_count=workgroup_count,
            notes=summary + notes,
            is_periodic=is_periodic,
        )
        return Pass(kind, shader, guard)

    def _create_tail_pass(self) -> Pass:
        # With one vector each, launching such small workgroups would take longer than their work.
        tile = Tile(_TAIL_WORKGROUP_SIZE, min(self.load_count, 2), self.lane_count)
        element, count = self.spec.element_index, self.spec.element_count
        shader = TailShader(
            kind="tail",
            spec=self.spec,
            tile=tile,
            addressing=Addressing("words", element, count, count),
            accesses=build_accesses(self.spec, element, {}, "element"),
            workgroup_count=ceil_div(count - self.split, tile.element_count),
            notes=[
                "This tail shader computes the elements from split to count.",
                "With split = 0 it computes any tensor alone, which saves a dispatch.",
                "On a large tensor, the other shaders do the part before split faster.",
            ],
        )
        return Pass("tail", shader)
