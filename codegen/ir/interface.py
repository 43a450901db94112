"""What a caller sees of an op, in any dtype: its tensors, its attributes and its row axes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from codegen.ir.attribute import Attribute, AttributeValue, resolve_attributes
from codegen.ir.dtypes import DTYPES, FLOAT32, DType
from codegen.ir.rows import RowAxes

ShapeClass = Literal["full", "per_row", "per_channel", "scalar", "broadcast"]
LIMIT_SIGNS = {"lowest": -1, "highest": 1}


@dataclass(frozen=True)
class Declaration:
    doc: str
    onnx: str | None
    optional: bool
    shape_class: ShapeClass


@dataclass(frozen=True)
class Input(Declaration):
    # For an optional one: a number, or a key of LIMIT_SIGNS.
    default: float | str | None

    def resolve_default(self, dtype: DType) -> float:
        """The value of an optional input in a call of `dtype` that leaves it out."""
        if isinstance(self.default, str):
            return LIMIT_SIGNS[self.default] * dtype.largest
        return math.nan if self.default is None else self.default

    def resolve_shape(self, full_shape: Sequence[int]) -> tuple[int, ...]:
        """Its largest shape in a call whose outputs have `full_shape`."""
        shapes = {"per_row": (*full_shape[:-1], 1), "per_channel": full_shape[-1:], "scalar": ()}
        return tuple(shapes.get(self.shape_class, full_shape))


@dataclass(frozen=True)
class Output(Declaration):
    # If it does not follow the inputs.
    dtype: str | None

    def resolve_dtype(self, input_dtype: DType) -> DType:
        return DTYPES[self.dtype] if self.dtype else input_dtype


@dataclass(frozen=True)
class Interface:
    dtypes: list[str]
    inputs: Mapping[str, Input]
    outputs: Mapping[str, Output]
    attributes: Mapping[str, Attribute]
    # Whether a formula has a reduction, for some choice of the string attributes.
    reduces: bool
    rows: RowAxes

    @property
    def ports(self) -> dict[str, Declaration]:
        return {**self.inputs, **self.outputs}

    @cached_property
    def input_classes(self) -> dict[str, ShapeClass]:
        """An input with nothing to broadcast to counts as a full one."""
        classes = {name: port.shape_class for name, port in self.inputs.items()}
        is_alone = [each for each in classes.values() if each in ("full", "broadcast")] == ["broadcast"]
        return {name: "full" if is_alone and each == "broadcast" else each for name, each in classes.items()}

    def select_inputs(self, *shape_classes: ShapeClass) -> list[str]:
        return [name for name, shape_class in self.input_classes.items() if shape_class in shape_classes]

    def select_outputs(self, shape_class: ShapeClass) -> list[str]:
        return [name for name, port in self.outputs.items() if port.shape_class == shape_class]

    @cached_property
    def required_outputs(self) -> list[str]:
        return [name for name, port in self.outputs.items() if not port.optional]

    @cached_property
    def optional_outputs(self) -> list[str]:
        return [name for name, port in self.outputs.items() if port.optional]

    @cached_property
    def optional_inputs(self) -> list[str]:
        return [name for name, port in self.inputs.items() if port.optional]

    @cached_property
    def shaping_inputs(self) -> list[str]:
        """The inputs whose shapes, broadcast together, are that of the outputs. The first is required."""
        full = self.select_inputs("full")
        names = sorted(full or self.select_inputs("broadcast"), key=lambda name: self.inputs[name].optional)
        return names[:1] if full else names

    @cached_property
    def numeric_attributes(self) -> dict[str, Attribute]:
        return {name: attribute for name, attribute in self.attributes.items() if not attribute.is_string}

    @cached_property
    def string_attributes(self) -> dict[str, list[str]]:
        strings = {name: attribute for name, attribute in self.attributes.items() if attribute.is_string}
        return {name: list(map(str, attribute.values or [])) for name, attribute in strings.items()}

    @property
    def choices(self) -> list[dict[str, str]]:
        """Every combination of the string attributes' values."""
        strings = self.string_attributes
        return [dict(zip(strings, values, strict=True)) for values in itertools.product(*strings.values())]

    def compute_output_shape(
        self, name: str, full_shape: Sequence[int], attributes: Mapping[str, AttributeValue]
    ) -> tuple[int, ...]:
        if self.outputs[name].shape_class == "full":
            return tuple(full_shape)
        return self.rows.compute_reduced_shape(full_shape, attributes)

    def build_sample_attributes(self, choices: Mapping[str, str]) -> dict[str, AttributeValue]:
        """`choices`, and a valid value for each number that has no default."""
        numbers = self.numeric_attributes.items()
        return {**choices, **{n: (a.values or [a.clamp(1)])[0] for n, a in numbers if a.default is None}}

    def build_sample_shape(self, row_count: int, length: int, choices: Mapping[str, str]) -> tuple[int, ...]:
        """A full shape that is valid with `build_sample_attributes`."""
        attributes = resolve_attributes(self.attributes, self.build_sample_attributes(choices))
        return self.rows.build_sample_shape(row_count, length, attributes)

    def round_attributes(self, attributes: Mapping[str, AttributeValue], dtype: DType) -> dict[str, float]:
        """The numeric attributes as a kernel has them. A float is ONNX's, a float32, in every dtype."""
        return {
            name: float((dtype.compute if each.is_integer else FLOAT32).create_array(float(attributes[name])))
            for name, each in self.numeric_attributes.items()
        }
