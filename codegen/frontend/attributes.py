"""The schema of a manifest's attributes and arguments."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from codegen.frontend.fields import Table, define_field
from codegen.ir import attribute as ir
from codegen.validation import Items, Scalar, create_pattern_check


def _check_limit(value: Any) -> Any:
    if not ir.is_float32_number(value):
        raise ValueError(f"expected a finite number in float32's range, not {value!r}")
    return value


_Limit = Annotated[int | float, BeforeValidator(_check_limit)]
# A string value becomes part of a file name.
_check_choice = create_pattern_check(
    r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", "a string value: up to 32 ASCII letters, digits, _ . or -"
)


class Attribute(Table):
    """A number is a uniform; a string chooses a shader. With no default, a call must give it."""

    doc: str = define_field("What it does.", default="")
    default: Scalar | None = define_field("Without one, a call must give the attribute.", default=None)
    values: Annotated[Items[Scalar], Field(min_length=1)] | None = define_field(
        "The allowed values. A string attribute needs them.", default=None
    )
    type: Literal["int"] | None = define_field("A 32-bit integer. Other numbers are float32s.", default=None)
    min: _Limit | None = define_field("The least value that a call may give.", default=None)
    max: _Limit | None = define_field("The greatest value that a call may give.", default=None)

    def convert_to_ir(self) -> ir.Attribute:
        return ir.Attribute(self.doc, self.default, self.values, self.type == "int", self.min, self.max)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        attribute = self.convert_to_ir()
        if attribute.describe_range() and self.values is not None:
            raise ValueError("give either `values` or a range, with `min` and `max`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` is {self.min}, which is greater than `max`, {self.max}")
        for limit in (self.min, self.max):
            if limit is not None:
                attribute.convert_value(limit)
        if isinstance(self.default, str) and self.values is None:
            raise ValueError("a string attribute needs `values`, the list of strings that it may be")
        if self.values is not None:
            if any(isinstance(value, str) != attribute.is_string for value in self.values):
                raise ValueError("`values` mixes strings and numbers")
            if attribute.is_string and self.type:
                raise ValueError("a string attribute has no `type`")
            if len(set(self.values)) < len(self.values):
                raise ValueError("`values` lists a value twice")
            for value in self.values:
                attribute.convert_value(_check_choice(value) if isinstance(value, str) else value)
        if self.default is not None:
            attribute.check_value(self.default)
        return self


class Argument(Table):
    """An optional scalar of Hugging Face's contracts, which is a hint and cannot change the result."""

    doc: str = define_field("What it tells the kernel.", default="")
