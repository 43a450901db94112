"""Pydantic types and error messages that manifests and a bundle's JSON files share."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from codegen.errors import describe_unknown
from codegen.ir.attribute import AttributeValue, encode_infinity
from codegen.ir.dtypes import DTYPES

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
# These stop at the first error. Only that one is reported, and collecting all can take gigabytes.
Items = Annotated[list[_Item], Field(fail_fast=True)]
Entries = Annotated[dict[_Key, _Item], Field(fail_fast=True)]


class StrictModel(BaseModel):
    """Rejects a key that it does not know, and suggests the closest."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("expected a table, such as {}")
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                raise ValueError(describe_unknown("key", key, known))
        return data


def create_pattern_check(pattern: str, expected: str) -> Callable[[str], str]:
    def check_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not {expected}")
        return text

    return check_text


def _check_dtype(name: str) -> str:
    if name not in DTYPES:
        raise ValueError(f"dtype {name!r} is not supported; use {', '.join(DTYPES)}")
    return name


def _check_scalar(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected a number or a string")
    return encode_infinity(value)


Scalar = Annotated[AttributeValue, BeforeValidator(_check_scalar)]
DTypeName = Annotated[str, AfterValidator(_check_dtype), WithJsonSchema({"enum": list(DTYPES)})]
Dimensions = Annotated[Items[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=32)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def describe_error(error: ValueError) -> str:
    """For a ValidationError, its first entry as `key.subkey: reason`."""
    if not isinstance(error, ValidationError):
        return str(error)
    entry = error.errors()[0]
    location = ".".join(str(part) for part in entry["loc"] if part != "[key]")
    reason = "this key is required" if entry["type"] == "missing" else entry["msg"]
    reason = reason.removeprefix("Value error, ").replace("Input should", "the value should")
    return f"{location}: {reason}" if location else reason
