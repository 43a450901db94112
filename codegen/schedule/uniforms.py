"""The layout of a kernel's uniform block. Hosts of raw WGSL rely on its order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from codegen.ir.attribute import Attribute, format_value
from codegen.ir.expression import Expr
from codegen.ir.int_expr import ZERO, IntExpr, select_int
from codegen.ir.queries import query_attribute, query_presence
from codegen.ir.spec import KernelSpec
from codegen.schedule.broadcast import list_broadcast_maps


@dataclass(frozen=True)
class Uniform:
    name: str
    value: Expr
    description: str
    type: Literal["u32", "i32", "f32"] = "u32"


def create_uniform(symbol: IntExpr, type_name: Literal["u32", "i32"] = "u32") -> Uniform:
    """The field through which a shader reads `symbol`."""
    return Uniform(symbol.value.name, symbol, symbol.value.description, type_name)


def build_uniforms(
    spec: KernelSpec, geometry: Sequence[Uniform], tiling: Sequence[Uniform] = ()
) -> list[Uniform]:
    """The fields that every kernel has, around a schedule's own. Every shader must read the first."""
    uniforms = [
        create_uniform(spec.element_count),
        *geometry,
        Uniform("zero", ZERO, "always 0; it keeps compilers from removing roundings"),
        *map(create_uniform, spec.dimensions),
        *(
            Uniform(f"has_{name}", select_int(query_presence(name), 1, 0), f"1 if {name} is given, else 0")
            for name, port in spec.ports.items()
            if port.is_optional
        ),
        *tiling,
    ]
    broadcasts = list_broadcast_maps(spec)
    uniforms += map(create_uniform, broadcasts[0].inner_counts if broadcasts else ())
    for broadcast in broadcasts:
        uniforms.append(create_uniform(broadcast.size))
        uniforms += (create_uniform(delta, "i32") for delta in broadcast.stride_deltas)
    return uniforms + [_create_attribute_uniform(*entry) for entry in spec.parameters.items()]


def _create_attribute_uniform(name: str, attribute: Attribute) -> Uniform:
    default = "required" if attribute.default is None else f"by default {format_value(attribute.default)}"
    description = ", ".join(filter(None, [attribute.describe_range(), default]))
    return Uniform(
        f"attr_{name}", query_attribute(name), description, "i32" if attribute.is_integer else "f32"
    )
