"""The schema of a manifest's examples: values that come from outside the formula."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from codegen.frontend.fields import Table, define_field
from codegen.ir import operator as ir
from codegen.ir.dtypes import DTYPES, FLOAT64
from codegen.validation import Dimensions, DTypeName, Entries, Items, NonNegative, Scalar


class ExampleTensor(Table):
    shape: Dimensions
    values: Items[float] | None = None
    bits: Items[Annotated[int, Field(ge=0)]] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.values is None) == (self.bits is None):
            raise ValueError("give either `values` or `bits`")
        count = len(self.values or self.bits or [])
        if count != math.prod(self.shape):
            raise ValueError(f"shape {self.shape} holds {math.prod(self.shape)} values, not {count}")
        return self

    def convert_to_ir(self) -> ir.ExampleTensor:
        return ir.ExampleTensor(self.shape, self.values, self.bits)


def _parse_nested_list(tensor: Any) -> Any:
    if isinstance(tensor, dict):
        return tensor
    cells = np.array(tensor, dtype=object)
    values = cells.reshape(-1).tolist()
    if any(isinstance(value, list) for value in values):
        raise ValueError("the rows of a nested list must have equal lengths")
    return {"shape": list(cells.shape), "values": values}


class Tolerance(Table):
    """A result passes within `abs + rel·|expected|`."""

    abs: NonNegative = 0.0
    rel: NonNegative = 0.0


_NESTED_LIST = BeforeValidator(_parse_nested_list, json_schema_input_type=ExampleTensor | list[Any] | float)
Tensors = Entries[str, Annotated[ExampleTensor, _NESTED_LIST]]


class Example(Table):
    """Values from outside the formula, which verify holds the shaders to."""

    name: str | None = define_field("What a failure calls it.", default=None)
    dtype: DTypeName = define_field("The dtype of its tensors.", default="float32")
    attrs: Entries[str, Scalar] = define_field("Attributes by name.", default_factory=dict)
    inputs: Tensors = define_field("Tensors by name: a nested list, { shape, values } or { shape, bits }.")
    outputs: Tensors = define_field("The expected tensors by name.", min_length=1)
    tolerance: Tolerance | None = define_field("{ abs, rel }; {} means exact.", default=None)
    any_row_length: bool = define_field(
        "Its rows have one element, and the results hold with that element repeated to any length.",
        default=False,
    )

    def convert_to_ir(self) -> ir.Example:
        inputs, outputs = (
            {name: tensor.convert_to_ir() for name, tensor in side.items()}
            for side in (self.inputs, self.outputs)
        )
        tolerance = self._resolve_tolerance()
        return ir.Example(
            self.name,
            self.dtype,
            self.attrs,
            inputs,
            outputs,
            tolerance.abs,
            tolerance.rel,
            self.any_row_length,
        )

    def _resolve_tolerance(self) -> Tolerance:
        """The default allows for a reference that was computed as the kernel is, and for one 16-bit ULP."""
        if self.tolerance:
            return self.tolerance
        if self.dtype == FLOAT64.name:
            return Tolerance(abs=2e-16, rel=4e-15)
        return Tolerance(abs=1e-7, rel=max(2e-6, 2.0 ** -DTYPES[self.dtype].mantissa_bits))
