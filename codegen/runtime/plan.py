"""Reads plan.json, and resolves a call into shaders, uniforms and dispatch sizes."""

import math
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from codegen.bundle.hub_manifest import format_size_condition
from codegen.errors import BundleError, CallError, describe_unknown
from codegen.ir.attribute import INFINITE, AttributeValue
from codegen.ir.operator import MAX_SHADERS
from codegen.runtime.expressions import evaluate_expression
from codegen.validation import Entries, Items, StrictModel

Shape = tuple[int, ...]
Shapes = Mapping[str, Sequence[int]]
BindingKind = Literal["read-only-storage", "storage", "uniform"]

_STRUCT_FORMATS = {"u32": "I", "i32": "i", "f32": "f"}
# A plan may come from an untrusted source. These limits admit every plan that a build writes.
_MAX_8_ITEMS = Field(max_length=8)
_MAX_40_ITEMS = Field(max_length=40)
_MAX_128_ITEMS = Field(max_length=128)
_WorkgroupSize = Annotated[int, Field(ge=1, le=256)]


@dataclass(frozen=True)
class Shader:
    file: str
    layout: tuple[BindingKind, ...]


@dataclass(frozen=True)
class Dispatch:
    shader: Shader
    # For each binding, a port's name or a uniform block's bytes.
    bindings: tuple[str | bytes, ...]
    grid: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Launch:
    variant: str
    output_shapes: Mapping[str, Shape]
    dispatches: tuple[Dispatch, ...]
    # The bytes of each buffer that only the dispatches use.
    scratch: Mapping[str, int] = field(default_factory=dict)


class _Node(StrictModel):
    """Hugging Face's loader may give a meaning to a key that verify would ignore, so none is ignored."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel)


class _Port(_Node):
    description: str = ""
    onnx: str = ""
    shape_class: str
    optional: bool = False
    # The input or intermediate that is bound instead of an optional port that a call omits.
    placeholder: str | None = Field(default=None, alias="standIn")


class _Input(_Port):
    dtype: Literal["T"]


class _Output(_Port):
    dtype: Literal["T", "float32"]
    shape: str


class _Intermediate(_Node):
    id: str
    dtype: Literal["float32"]
    shape: str


class _Field(_Node):
    name: str
    type: Literal["u32", "i32", "f32"]
    value: str

    def evaluate_value(self, scope: Mapping[str, Any]) -> Any:
        value = evaluate_expression(self.value, scope)
        return value * math.inf if value in (INFINITE, -INFINITE) else value


class _Uniform(_Node):
    name: str
    struct: Annotated[Items[_Field], _MAX_128_ITEMS]

    def pack_values(self, scope: Mapping[str, Any]) -> bytes:
        layout = (
            "<" + "".join(_STRUCT_FORMATS[each.type] for each in self.struct) + "4x" * (-len(self.struct) % 4)
        )
        try:
            return struct.pack(layout, *(each.evaluate_value(scope) for each in self.struct))
        except (struct.error, OverflowError) as error:
            raise BundleError(f"the plan gives a uniform a value outside its type's range: {error}") from None


class _Grid(_Node):
    x: str
    y: str


class _Pass(_Node):
    id: str
    shader: str
    bindings: Annotated[Items[str | _Uniform], Field(max_length=16)]
    dispatch: _Grid


class _Requirements(_Node):
    features: Annotated[Items[str], _MAX_8_ITEMS] = Field(default_factory=list)


class Variant(_Node):
    id: str
    when: Annotated[Items[str], _MAX_128_ITEMS]
    requires: _Requirements = Field(default_factory=_Requirements)
    derive: Annotated[Entries[str, str], _MAX_128_ITEMS]
    intermediates: Annotated[Items[_Intermediate], _MAX_40_ITEMS] = Field(default_factory=list)
    passes: Annotated[Items[_Pass], Field(max_length=64)]

    @property
    def features(self) -> frozenset[str]:
        """The device features that it requires, by WebGPU's names."""
        return frozenset(self.requires.features)


class _Tunable(_Node):
    default: _WorkgroupSize
    values: Annotated[Items[_WorkgroupSize], _MAX_8_ITEMS]


class _Tunables(_Node):
    workgroup_size: _Tunable = Field(alias="WORKGROUP_SIZE")


class Plan(_Node):
    domain: str
    name: str
    description: str
    since_version: int
    inputs: Entries[str, _Input]
    outputs: Annotated[Entries[str, _Output], _MAX_40_ITEMS]
    attributes: Entries[str, dict[str, Any]] = Field(default_factory=dict)
    attribute_constraints: Entries[str, Any] = Field(default_factory=dict)
    type_constraints: Entries[str, Items[str]]
    tunables: _Tunables
    derive: Annotated[Entries[str, str], _MAX_128_ITEMS]
    variants: Annotated[Items[Variant], Field(max_length=MAX_SHADERS)]

    @model_validator(mode="after")
    def _check_bindings(self) -> Self:
        required = [name for name, port in self.inputs.items() if not port.optional]
        for variant in self.variants:
            scratch = [intermediate.id for intermediate in variant.intermediates]
            for ports, allowed in ((self.inputs, required), (self.outputs, scratch)):
                for name, port in ports.items():
                    if port.optional and port.placeholder not in allowed:
                        raise ValueError(f"{name}: {describe_unknown('standIn', port.placeholder, allowed)}")
            buffers = [*self.inputs, *self.outputs, *scratch]
            if len(set(buffers)) < len(buffers):
                raise ValueError(f"{variant.id}: two buffers have the same name")
            for compute_pass in variant.passes:
                for binding in compute_pass.bindings:
                    if isinstance(binding, str) and binding not in buffers:
                        raise ValueError(
                            f"{compute_pass.shader}: {describe_unknown('port', binding, buffers)}"
                        )
        return self

    @property
    def shaders(self) -> list[Shader]:
        return self.collect_shaders(self.variants)

    def list_shaders(self, workgroup_sizes: Collection[int]) -> list[Shader]:
        """The shaders of the variants for `workgroup_sizes`, whatever features they require."""
        return self.collect_shaders(self.list_variants(workgroup_sizes))

    def list_variants(self, workgroup_sizes: Collection[int]) -> list[Variant]:
        """The variants for `workgroup_sizes`, in the order in which a call tries them."""
        conditions = set(map(format_size_condition, workgroup_sizes))
        return [variant for variant in self.variants if conditions.intersection(variant.when)]

    def collect_shaders(self, variants: Iterable[Variant]) -> list[Shader]:
        passes = (compute_pass for variant in variants for compute_pass in variant.passes)
        return list(dict.fromkeys(map(self._describe_shader, passes)))

    def resolve_launch(
        self,
        dtype: str,
        shapes: Shapes,
        attrs: Mapping[str, AttributeValue],
        workgroup_size: int,
        limits: Mapping[str, int],
        requested_outputs: Collection[str] = (),
        features: Collection[str] = (),
    ) -> Launch:
        """The launch of the first variant that accepts the call and requires only `features`.

        Raises CallError if the call is invalid.
        """
        (launch,) = self.resolve_launches(
            dtype, shapes, attrs, [workgroup_size], limits, requested_outputs, features
        )
        return launch

    def resolve_launches(
        self,
        dtype: str,
        shapes: Shapes,
        attrs: Mapping[str, AttributeValue],
        workgroup_sizes: Sequence[int],
        limits: Mapping[str, int],
        requested_outputs: Collection[str] = (),
        features: Collection[str] = (),
    ) -> list[Launch]:
        """`resolve_launch` at several workgroup sizes, which share the checks of the call."""
        scope = self._check_call(dtype, shapes, attrs, limits, requested_outputs)
        return [
            self._build_launch(shapes, scope | {"tunables": {"WORKGROUP_SIZE": size}}, features)
            for size in workgroup_sizes
        ]

    def _build_launch(self, shapes: Shapes, scope: dict[str, Any], features: Collection[str]) -> Launch:
        variant = self._select_variant(scope, features)
        _evaluate_definitions(variant.derive, scope)
        output_shapes = self._get_output_shapes(scope)
        # A workgroup covers at least one element, and folding the grid at most doubles it.
        max_workgroups = 2 * max(map(math.prod, [*shapes.values(), *output_shapes.values()]))
        placeholders = {
            name: port.placeholder
            for name, port in {**self.inputs, **self.outputs}.items()
            if not scope["present"][name]
        }
        dispatches = []
        for compute_pass in variant.passes:
            grid = (
                evaluate_expression(compute_pass.dispatch.x, scope),
                evaluate_expression(compute_pass.dispatch.y, scope),
            )
            if not all(isinstance(size, int) and 0 <= size < 2**32 for size in grid):
                raise BundleError(f"the plan dispatches {compute_pass.shader} on {grid}, which is not a grid")
            if math.prod(grid) > max_workgroups:
                raise BundleError(
                    f"the plan dispatches {compute_pass.shader} on {grid}, far more than the call needs"
                )
            if all(grid):
                bindings = tuple(
                    placeholders.get(binding) or binding
                    if isinstance(binding, str)
                    else binding.pack_values(scope)
                    for binding in compute_pass.bindings
                )
                dispatches.append(Dispatch(self._describe_shader(compute_pass), bindings, grid))
        scratch = {
            each.id: 4 * math.prod(_evaluate_shape(each.id, each.shape, scope))
            for each in variant.intermediates
        }
        if max(scratch.values(), default=0) > 16 * max(max_workgroups, 1):
            raise BundleError("the plan asks for far more scratch memory than the call needs")
        return Launch(variant.id, output_shapes, tuple(dispatches), scratch)

    def compute_output_shapes(
        self,
        dtype: str,
        shapes: Shapes,
        attrs: Mapping[str, AttributeValue],
        limits: Mapping[str, int],
        requested_outputs: Collection[str] = (),
    ) -> dict[str, Shape]:
        """Check a call as `resolve_launch` does, without selecting a variant."""
        return self._get_output_shapes(self._check_call(dtype, shapes, attrs, limits, requested_outputs))

    def compute_split_rank(
        self,
        dtype: str,
        shapes: Shapes,
        attrs: Mapping[str, AttributeValue],
        limits: Mapping[str, int],
        requested_outputs: Collection[str] = (),
    ) -> int | None:
        """The number of leading axes of the full shape along which the call may be split. None means all."""
        scope = self._check_call(dtype, shapes, attrs, limits, requested_outputs)
        # Stored format-1 plans name it rowAxis, and omit it for a pointwise op.
        split_rank = scope.get("splitRank", scope.get("rowAxis"))
        if split_rank is not None and not (isinstance(split_rank, int) and split_rank >= 0):
            raise BundleError(f"the plan's splitRank is {split_rank!r}; expected a number of axes")
        return split_rank

    def _get_output_shapes(self, scope: Mapping[str, Any]) -> dict[str, Shape]:
        return {name: tuple(scope["shapes"][name]) for name in self.outputs if scope["present"][name]}

    def _check_call(
        self,
        dtype: str,
        shapes: Shapes,
        attrs: Mapping[str, AttributeValue],
        limits: Mapping[str, int],
        requested_outputs: Collection[str],
    ) -> dict[str, Any]:
        def describe_shapes(port_shapes: Mapping[str, list[int]]) -> dict[str, Any]:
            return {"shapes": port_shapes, "ranks": {name: len(shape) for name, shape in port_shapes.items()}}

        given_shapes = {name: list(shape) for name, shape in shapes.items()}
        ports = {**self.inputs, **self.outputs}
        present = {
            name: not port.optional or name in given_shapes or name in requested_outputs
            for name, port in ports.items()
        }
        scope = describe_shapes(given_shapes) | {
            "present": present,
            "attrs": attrs,
            "logicalDtypes": {"T": dtype},
        }
        inferred_shapes = {
            name: _evaluate_shape(name, port.shape, scope)
            for name, port in self.outputs.items()
            if present[name]
        }
        scope |= describe_shapes(inferred_shapes | given_shapes) | {"device": {"limits": limits}}
        _evaluate_definitions(self.derive, scope)
        if problem := evaluate_expression("problem", scope):
            raise CallError(str(problem))
        return scope

    def _select_variant(self, scope: Mapping[str, Any], features: Collection[str]) -> Variant:
        for variant in self.variants:
            is_supported = all(name in features for name in variant.requires.features)
            if is_supported and all(evaluate_expression(condition, scope) for condition in variant.when):
                return variant
        raise BundleError(f"{self.domain}.{self.name}: no variant of the plan accepts this call")

    def _describe_shader(self, compute_pass: _Pass) -> Shader:
        def get_binding_kind(binding: str | _Uniform) -> BindingKind:
            if isinstance(binding, _Uniform):
                return "uniform"
            return "read-only-storage" if binding in self.inputs else "storage"

        return Shader(compute_pass.shader, tuple(map(get_binding_kind, compute_pass.bindings)))


def _evaluate_shape(name: str, expression: str, scope: Mapping[str, Any]) -> list[int]:
    shape = evaluate_expression(expression, scope)
    if not isinstance(shape, list) or min(shape, default=0) < 0:
        raise BundleError(f"the plan gives {name} the shape {shape!r}, which is not a shape")
    return shape


def _evaluate_definitions(expressions: Mapping[str, str], scope: dict[str, Any]) -> None:
    for name, expression in expressions.items():
        if name in scope:
            raise BundleError(f"the plan derives {name!r}, which is already defined")
        scope[name] = evaluate_expression(expression, scope)
