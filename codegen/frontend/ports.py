"""The schema of a manifest's inputs, outputs and row axes."""

import math
import operator
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from codegen.frontend.fields import Table, create_choice_check, define_field
from codegen.ir import interface as ir
from codegen.ir.interface import LIMIT_SIGNS, ShapeClass
from codegen.ir.rows import RowAxes

# JSON has no infinity, so op.json stores these strings.
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}


def _parse_default(value: object) -> object:
    if isinstance(value, str) and value not in _INFINITIES | LIMIT_SIGNS:
        raise ValueError(f'expected a number, "lowest" or "highest", not {value[:80]!r}')
    return _INFINITIES.get(value, value) if isinstance(value, str) else value


_Default = Annotated[float | Literal["lowest", "highest"], BeforeValidator(_parse_default)]


class Port(Table):
    doc: str = define_field("What it holds.", default="")
    onnx: str | None = define_field("Its name in ONNX, for the card.", default=None)
    optional: bool = define_field("Whether a call may leave it out.", default=False, exclude_if=operator.not_)


class Input(Port):
    shape: Annotated[ShapeClass, create_choice_check("shape", *get_args(ShapeClass))] = define_field(
        "Beside outputs of shape (..., C): full is the same, per_row is (..., 1), per_channel is (C,), "
        "scalar is one value, and broadcast follows NumPy.",
        default="full",
    )
    default: _Default | None = define_field(
        'Every element, when it is left out. "lowest" and "highest" are the finite limits of the dtype.',
        default=None,
    )

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.optional and self.default is None:
            raise ValueError("an optional input needs a `default`, its value when a call leaves it out")
        if self.default is not None and not self.optional:
            raise ValueError("only an input with `optional = true` has a `default`")
        if isinstance(self.default, float) and math.isnan(self.default):
            raise ValueError("the `default` must be a number or an infinity, not nan")
        return self

    def convert_to_ir(self) -> ir.Input:
        return ir.Input(self.doc, self.onnx, self.optional, self.shape, self.default)


class Output(Port):
    formula: str = define_field("An expression in Python's syntax, over inputs, attributes and [let] steps.")
    shape: Annotated[Literal["full", "per_row"], create_choice_check("shape", "full", "per_row")] = (
        define_field(
            "per_row has one value for each row, and 1 for each axis that is reduced.",
            default="full",
            exclude_if="full".__eq__,
        )
    )
    dtype: Literal["float32"] | None = define_field(
        "For a per_row output: float32, whatever the inputs are.", default=None
    )

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.dtype and self.shape != "per_row":
            raise ValueError('only an output with `shape = "per_row"` can have a `dtype` of its own')
        return self

    def convert_to_ir(self) -> ir.Output:
        return ir.Output(self.doc, self.onnx, self.optional, self.shape, self.dtype)


_Axis = str | Annotated[int, Field(ge=-8, lt=8)]


class Row(Table):
    """The axes that a formula reduces. Each key takes an int attribute's name, or a number."""

    model_config = ConfigDict(serialize_by_alias=True)

    axis: _Axis | None = define_field("This one axis.", default=None)
    start: _Axis | None = define_field("This axis and all after it.", default=None, alias="from")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.axis is None) == (self.start is None):
            raise ValueError("give either `axis` or `from`")
        return self

    def convert_to_ir(self) -> RowAxes:
        return RowAxes(self.start or 0) if self.axis is None else RowAxes(self.axis, is_single_axis=True)
