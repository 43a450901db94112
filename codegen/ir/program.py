"""A kernel's computation, as a flat list of typed steps in static single assignment form."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from codegen.ir.dtypes import BOOL, DType
from codegen.ir.int_expr import IntExpr
from codegen.ir.primitives import PRIMITIVES, Primitive

ReduceKind = Literal["sum", "mean", "max"]


@dataclass(frozen=True)
class Step:
    """`operands` are the indices of earlier steps. Arithmetic widens a 16-bit operand exactly."""

    dtype: DType
    operands: tuple[int, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Load(Step):
    port: str
    # One for each dimension of the port's type, in terms of the kernel's axes.
    indices: tuple[IntExpr, ...]


@dataclass(frozen=True)
class Parameter(Step):
    """A numeric attribute."""

    name: str


@dataclass(frozen=True)
class Constant(Step):
    value: float


@dataclass(frozen=True)
class Cast(Step):
    """Rounds its operand to `dtype`, which no compiler may skip even if that is the compute type."""


@dataclass(frozen=True)
class Apply(Step):
    name: str

    @property
    def primitive(self) -> Primitive:
        return PRIMITIVES[self.name]


@dataclass(frozen=True)
class Reduce(Step):
    kind: ReduceKind
    # The index variable of the axis that it removes.
    axis: IntExpr


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    # The step that each output port stores.
    outputs: Mapping[str, int]

    @property
    def loads(self) -> list[Load]:
        return [step for step in self.steps if isinstance(step, Load)]

    @property
    def cost(self) -> int:
        return sum(s.primitive.cost if isinstance(s, Apply) else bool(s.operands) for s in self.steps)

    @cached_property
    def reductions(self) -> dict[int, Reduce]:
        return {index: step for index, step in enumerate(self.steps) if isinstance(step, Reduce)}

    @cached_property
    def depths(self) -> list[int]:
        """For each step, how many reductions must run one after another before it is known."""
        depths: list[int] = []
        for step in self.steps:
            depths.append(
                max((depths[index] for index in step.operands), default=0) + isinstance(step, Reduce)
            )
        return depths

    @cached_property
    def row_steps(self) -> set[int]:
        """The steps that depend on loads only through reductions, and so have one value for each row."""
        indices: set[int] = set()
        for index, step in enumerate(self.steps):
            if isinstance(step, Reduce) or (not isinstance(step, Load) and indices.issuperset(step.operands)):
                indices.add(index)
        return indices

    @cached_property
    def reduced_ports(self) -> set[str]:
        """The inputs that some reduction depends on."""
        roots = {str(index): index for index in self.reductions}
        return {load.port for load in eliminate_dead_steps(self.steps, roots).loads}

    def select_outputs(self, names: Collection[str]) -> Program:
        return eliminate_dead_steps(self.steps, {name: self.outputs[name] for name in names})

    def compose_primitives(self) -> Program:
        """Replace each pair of functions for which a cheaper composition exists."""
        compositions = {each.composes: each.name for each in PRIMITIVES.values() if each.composes}
        steps = list(self.steps)
        for index, step in enumerate(self.steps):
            inner = self.steps[step.operands[0]] if step.operands else None
            if (
                isinstance(step, Apply)
                and isinstance(inner, Apply)
                and (step.name, inner.name) in compositions
            ):
                name = compositions[step.name, inner.name]
                steps[index] = Apply(step.dtype, name, operands=inner.operands + step.operands[1:])
        return eliminate_dead_steps(steps, self.outputs)

    def match_apply(self, index: int, name: str) -> tuple[int, ...]:
        """The operands of step `index` if it applies the primitive `name`, and otherwise none."""
        step = self.steps[index]
        return step.operands if isinstance(step, Apply) and step.name == name else ()

    def find_subtracted_reduction(self, index: int, kind: ReduceKind) -> int | None:
        """The step of the reduction, if step `index` is u minus the reduction of u."""
        match self.match_apply(index, "-"):
            case (value, subtrahend) if reduction := self.reductions.get(subtrahend):
                return subtrahend if (reduction.kind, reduction.operands) == (kind, (value,)) else None
        return None

    def find_subtracted_mean(self, index: int) -> int | None:
        """The step of the mean, if step `index` is u - row_mean(u) or its square."""
        match self.match_apply(index, "*"):
            case (left, right) if left == right:
                index = left
        return self.find_subtracted_reduction(index, "mean")

    def find_compared_constants(self, name: str) -> list[float]:
        """The constants that the attribute `name` is compared with."""
        pairs = [
            [self.steps[index] for index in step.operands]
            for step in self.steps
            if isinstance(step, Apply) and step.primitive.kind == "comparison"
        ]
        pairs = [pair for pair in pairs if any(isinstance(s, Parameter) and s.name == name for s in pair)]
        return [side.value for pair in pairs for side in pair if isinstance(side, Constant)]

    def validate(self, compute: DType) -> None:
        """Raise a TypeError unless each step has the operands and the dtype that its kind needs."""
        for index, step in enumerate(self.steps):
            if not all(0 <= operand < index for operand in step.operands):
                raise TypeError(f"step {index} uses a step that does not precede it: {step}")
            actual = [self.steps[operand].dtype.compute for operand in step.operands], step.dtype.compute
            if actual != _infer_signature(step, compute):
                raise TypeError(f"step {index} has operands of {[each.name for each in actual[0]]}: {step}")
        for name, index in self.outputs.items():
            if self.steps[index].dtype == BOOL:
                raise TypeError(f"output {name} stores a condition")


def _infer_signature(step: Step, compute: DType) -> tuple[list[DType], DType]:
    if not isinstance(step, Apply):
        return [compute] * isinstance(step, Cast | Reduce), compute
    primitive = step.primitive
    operands = [BOOL if primitive.kind == "logic" else compute] * len(primitive.parameters)
    if primitive.kind == "select":
        operands[0] = BOOL
    return operands, BOOL if primitive.returns_bool else compute


def eliminate_dead_steps(steps: Sequence[Step], outputs: Mapping[str, int]) -> Program:
    live = set(outputs.values())
    for index, step in reversed(list(enumerate(steps))):
        if index in live:
            live.update(step.operands)
    new_indices = {old: new for new, old in enumerate(sorted(live))}
    return Program(
        tuple(
            replace(steps[index], operands=tuple(new_indices[operand] for operand in steps[index].operands))
            for index in new_indices
        ),
        {name: new_indices[index] for name, index in outputs.items()},
    )
