"""The contents of test.json and bench.json."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from codegen.ir.dtypes import DType
from codegen.validation import Dimensions, DTypeName, Entries, Items, NonNegative, Scalar

Preset = Literal["smoke", "model", "stress"]

# A bundle may come from an untrusted source. These limits admit any that a build writes.
MAX_ELEMENTS = 1 << 26
_MAX_CASES = Field(max_length=20_000)


class _Node(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, ser_json_inf_nan="strings"
    )


class Port(_Node):
    dtype: DTypeName
    shape: Dimensions

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        # An empty tensor takes no memory, but NumPy must still be able to count its strides.
        if math.prod(filter(None, self.shape)) > (2**59 if 0 in self.shape else MAX_ELEMENTS):
            raise ValueError(f"shape {self.shape} is too large; a case has at most {MAX_ELEMENTS} elements")
        return self


class Data(_Node):
    kind: Literal["values"] = "values"
    values: Items[float]


class PinnedTensor(Port):
    data: Data

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if len(self.data.values) != math.prod(self.shape):
            raise ValueError(f"shape {self.shape} does not hold {len(self.data.values)} values")
        return self


class PinnedResult(PinnedTensor):
    tolerance: NonNegative = 0
    rel_tolerance: NonNegative = 0


class PinnedCase(_Node):
    name: str
    attrs: Entries[str, Scalar] = Field(default_factory=dict)
    inputs: Entries[str, PinnedTensor]
    outputs: Entries[str, PinnedResult]
    any_row_length: bool = Field(default=False, exclude_if=operator.not_)


class PinnedCases(_Node):
    cases: Annotated[Items[PinnedCase], _MAX_CASES]


class RandomTensor(Port):
    dist: Literal["normal"] = "normal"
    seed: Annotated[int, Field(ge=0)]
    scale: NonNegative


class Metric(_Node):
    type: Literal["bandwidth"] = "bandwidth"
    value: int


class Metrics(_Node):
    metrics: Annotated[Items[Metric], Field(min_length=1)]


class BenchCase(_Node):
    name: str
    preset: Preset
    attrs: Entries[str, Scalar] = Field(default_factory=dict)
    inputs: Annotated[Entries[str, RandomTensor], Field(min_length=1)]
    outputs: Entries[str, Port]
    bench: Metrics


class BenchCases(_Node):
    tunable_space: Entries[str, Items[int]]
    cases: Annotated[Items[BenchCase], _MAX_CASES]


def create_random_inputs(dtype: DType, shapes: Mapping[str, Sequence[int]]) -> dict[str, RandomTensor]:
    return {
        name: RandomTensor(dtype=dtype.name, shape=list(shape), seed=seed, scale=2)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def format_case_name(dtype: DType, choices: Mapping[str, str], shapes: Iterable[Sequence[int]]) -> str:
    """Such as f32_tanh_512x4096, with each distinct shape once."""
    labels = dict.fromkeys("x".join(map(str, shape)) or "scalar" for shape in shapes)
    return "_".join([dtype.short_name, *choices.values(), *labels])
