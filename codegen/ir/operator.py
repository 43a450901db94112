"""An op as the frontend delivers it: an interface, call checks, and a kernel for each specialization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DType, Tensor
from codegen.ir.expression import Condition, Expr
from codegen.ir.interface import Interface
from codegen.ir.queries import ShapeExpr
from codegen.ir.spec import KernelSpec

MAX_SHADERS = 100


class CallCheck(NamedTuple):
    """A call is rejected with `message` if `is_violated` holds."""

    is_violated: Condition
    message: Expr


@dataclass(frozen=True)
class ExampleTensor:
    shape: Sequence[int]
    # Its elements as numbers, or else as bit patterns.
    values: Sequence[float] | None
    bits: Sequence[int] | None

    def create_array(self, dtype: DType) -> Tensor:
        if self.values is not None:
            return dtype.create_array(self.values).reshape(self.shape)
        if any(pattern >> dtype.bit_width for pattern in self.bits or []):
            raise ValueError(f"a bit pattern is too wide for {dtype.name}")
        return np.array(self.bits, dtype.bits).view(dtype.numpy).reshape(self.shape)


@dataclass(frozen=True)
class Example:
    """Expected results that do not come from the formula."""

    name: str | None
    dtype: str
    attrs: dict[str, AttributeValue]
    inputs: Mapping[str, ExampleTensor]
    outputs: Mapping[str, ExampleTensor]
    absolute_tolerance: float
    relative_tolerance: float
    any_row_length: bool


@dataclass(frozen=True)
class Operator(Interface):
    id: str
    summary: str
    version: int
    opset: int | None
    license: str | None
    max_ulp: Mapping[str, float]
    # The description of each hint that a call may pass.
    args: Mapping[str, str]
    output_shapes: Mapping[str, ShapeExpr]
    # In the order in which a host tries them.
    checks: Sequence[CallCheck]
    # By the dtype's name, followed by the value of each string attribute.
    specs: Mapping[tuple[str, ...], KernelSpec]
    examples: Sequence[Example]
    # For documentation alone: the text of each named step, and of each output's formula.
    step_formulas: Mapping[str, str]
    output_formulas: Mapping[str, str]
    # The contents of op.json, which only the frontend reads.
    source: str
    source_path: Path | None = None

    @property
    def domain(self) -> str:
        return self.id.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.id.rpartition(".")[2]

    @cached_property
    def weight_inputs(self) -> list[str]:
        """The broadcast inputs that are most often one row: beside a full input, and not reduced."""
        reduced = {name for spec in self.specs.values() for name in spec.program.reduced_ports}
        names = self.select_inputs("broadcast") if self.select_inputs("full") else []
        return [name for name in names if name not in reduced]

    def get_spec(self, dtype: DType, attributes: Mapping[str, AttributeValue]) -> KernelSpec:
        return self.specs[dtype.name, *(str(attributes[name]) for name in self.string_attributes)]
