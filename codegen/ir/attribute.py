"""An op's attributes, and the check of the values that a call gives them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from codegen.errors import describe_unknown
from codegen.ir.dtypes import FLOAT32

AttributeValue = str | int | float

# JSON has no infinity. As a float32, which is what a shader gets, this number is one.
INFINITE = 1e39


def encode_infinity(value: Any) -> Any:
    return math.copysign(INFINITE, value) if isinstance(value, float) and math.isinf(value) else value


def format_value(value: AttributeValue) -> str:
    return str(float(value) * math.inf if value in (INFINITE, -INFINITE) else value)


@dataclass(frozen=True)
class Attribute:
    """A number is a uniform; a string chooses a shader. With no default, a call must give it."""

    doc: str = ""
    default: AttributeValue | None = None
    values: list[AttributeValue] | None = None
    is_integer: bool = False
    min: int | float | None = None
    max: int | float | None = None

    @property
    def is_string(self) -> bool:
        return self.values is not None and isinstance(self.values[0], str)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """`min` and `max`. Each also admits its nearest float32, which is the same number to a shader."""
        low, high = -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        if self.is_integer:
            return low, high
        return float(min(low, float(np.float32(low)))), float(max(high, float(np.float32(high))))

    def describe_range(self) -> str:
        """Such as "at least 0", or "" without `min` and `max`."""
        limits = {"at least": self.min, "at most": self.max}
        return " and ".join(f"{words} {limit}" for words, limit in limits.items() if limit is not None)

    def clamp(self, number: float) -> float:
        """The nearest number from `min` to `max`."""
        number = number if self.min is None else max(number, self.min)
        return number if self.max is None else min(number, self.max)

    def check_value(self, value: object) -> AttributeValue:
        """`value` as a built-in type, or a ValueError that says what was expected."""
        converted = self.convert_value(value)
        if self.values is not None and converted not in self.values:
            raise ValueError(f"expected one of {', '.join(map(repr, self.values))}, not {value!r}")
        if not isinstance(converted, str) and not self.limits[0] <= converted <= self.limits[1]:
            raise ValueError(f"expected {self.describe_range()}, not {format_value(converted)}")
        return converted

    def convert_value(self, value: object) -> AttributeValue:
        """`check_value` for the type alone."""
        if self.is_string:
            return value if isinstance(value, str) else ""
        if self.is_integer:
            if (
                isinstance(value, bool)
                or not isinstance(value, Integral)
                or not -(2**31) <= int(value) < 2**31
            ):
                raise ValueError(f"expected a 32-bit integer, not {value!r}")
            return int(value)
        number = encode_infinity(value.item() if isinstance(value, np.generic) else value)
        is_infinite_default = isinstance(number, float) and abs(number) == INFINITE and number == self.default
        if not (is_float32_number(number) or is_infinite_default):
            raise ValueError(f"expected a finite number in float32's range, not {value!r}")
        # Adding zero turns -0 into 0, which caches cannot tell apart anyway.
        return float(number) + 0.0


def is_float32_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= FLOAT32.largest


def resolve_attributes(
    declared: Mapping[str, Attribute], given: Mapping[str, object]
) -> dict[str, AttributeValue]:
    """Every attribute's value for a call, defaults included. Raises ValueError."""
    for name in given:
        if name not in declared:
            raise ValueError(describe_unknown("attribute", name, declared))
    values = {}
    for name, attribute in declared.items():
        if name not in given and attribute.default is None:
            raise ValueError(f"attribute {name} is required")
        try:
            values[name] = attribute.check_value(given.get(name, attribute.default))
        except ValueError as error:
            raise ValueError(f"attribute {name}: {error}") from None
    return values
