"""Assembles the one plan, in the Hub's schema: call checks, variant choice, uniforms and dispatch.

Its expressions stay symbolic until `format_plan` prints them, or kernel.js compiles them to JavaScript.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from codegen.backend.variants import NamedVariant
from codegen.bundle.hub_manifest import Json, convert_to_hub_manifest, select_hub_variants
from codegen.bundle.reader import MAX_JSON_VALUES
from codegen.errors import ManifestError
from codegen.ir.expression import TRUE, Condition, Expr, generate_definitions, select
from codegen.ir.int_expr import maximum, select_int, to_int_expr
from codegen.ir.interface import Declaration
from codegen.ir.operator import CallCheck, Operator
from codegen.ir.printing import format_for_hub
from codegen.ir.queries import (
    create_literal,
    create_shape,
    matches_dtype,
    matches_workgroup_size,
    query_attribute,
    query_element_bytes,
)
from codegen.runtime.expressions import MAX_DEPTH, MAX_LENGTH
from codegen.schedule.base import Pass, fold_grid


def build_plan(op: Operator, variants: Sequence[NamedVariant]) -> Json:
    """The plan without the choice of a workgroup size."""
    entries = [_describe_variant(op, variant) for variant in variants]
    (split_rank,) = {variant.scheduled.split_axis.rank for variant in variants}
    # Hosts read splitRank and problem by name.
    roots = [split_rank.define("splitRank"), *(variant.scheduled.guard for variant in variants)]
    # What every variant needs is derived once, before one is chosen.
    needed = [list(generate_definitions(_generate_expressions(entry))) for entry in entries]
    shared = set(needed[0]).intersection(*needed)
    roots += [*(symbol for symbol in needed[0] if symbol in shared), _define_problem(op.checks)]
    common = list(generate_definitions(roots))
    for entry, symbols in zip(entries, needed, strict=True):
        specific = [symbol for symbol in symbols if symbol not in common]
        entry["derive"] = _index_definitions(specific, reserved=common)
    return _describe_contract(op) | {"derive": _index_definitions(common), "variants": entries}


def _define_problem(checks: Sequence[CallCheck]) -> Expr:
    """The message of the first check that fails, or "". A long chain is split to fit the runtime's limits."""
    problem, chain_length = create_literal(""), 0
    for index, check in reversed(list(enumerate(checks))):
        extended = select(check.is_violated, check.message, problem)
        if chain_length and (chain_length >= MAX_DEPTH // 2 or len(format_for_hub(extended)) > MAX_LENGTH):
            extended = select(check.is_violated, check.message, problem.define(f"problem_after{index}"))
            chain_length = 0
        problem, chain_length = extended, chain_length + 1
    return problem.define("problem")


def format_plan(op: Operator, variants: Sequence[NamedVariant], default_size: int) -> Json:
    """The contents of plan.json."""
    plan = build_plan(op, variants)
    for variant, entry in zip(variants, plan["variants"], strict=True):
        entry["when"].append(matches_workgroup_size(variant.workgroup_size))
    sizes = sorted({variant.workgroup_size for variant in variants})
    tunables = {"WORKGROUP_SIZE": {"default": default_size, "values": sizes}}
    return {key: _format_expressions(value) for key, value in plan.items()} | {"tunables": tunables}


def build_hub_manifest(op: Operator, plan: Json) -> Json:
    _check_hub_size(op, plan)
    manifest = convert_to_hub_manifest(plan)
    # So that it does not even name a dtype that the loader lacks.
    element_bytes = query_element_bytes(manifest["typeConstraints"]["T"] or op.dtypes)
    return manifest | {"derive": manifest["derive"] | {"elementBytes": format_for_hub(element_bytes)}}


def _check_hub_size(op: Operator, plan: Json) -> None:
    """Each set of absent tensors has a case in manifest.json and a variant in metadata.json."""
    optional_count = len(op.optional_inputs + op.optional_outputs)
    values_per_set = sum(4 * optional_count + len(v["passes"]) for v in select_hub_variants(plan))
    if values_per_set << optional_count > MAX_JSON_VALUES // 2:
        raise ManifestError(
            "manifest.json would be too large: it doubles with each optional tensor; split the op"
        )


def _generate_expressions(value: Any) -> Iterator[Expr]:
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _generate_expressions(item)


def _format_expressions(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _format_expressions(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_format_expressions(item) for item in value]
    return format_for_hub(value) if isinstance(value, Expr) else value


def _index_definitions(symbols: Sequence[Expr], reserved: Sequence[Expr] = ()) -> dict[str, Expr]:
    counts = Counter(symbol.value.name for symbol in (*reserved, *symbols))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise TypeError(f"these names each stand for several symbols or passes of one plan: {repeated}")
    return {symbol.value.name: symbol.value.definition for symbol in symbols}


def _omit_empty(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def _describe_contract(op: Operator) -> Json:
    def describe_port(port: Declaration, stand_in: str, **fields: Any) -> Json:
        described = _omit_empty(description=port.doc, onnx=port.onnx, **fields, shapeClass=port.shape_class)
        return described | ({"optional": True, "standIn": stand_in} if port.optional else {})

    constraints = {
        name: _omit_empty(required=True if attribute.default is None else None, values=attribute.values)
        for name, attribute in op.attributes.items()
    }
    return _omit_empty(
        domain=op.domain,
        name=op.name,
        description=op.summary,
        sinceVersion=op.opset or 1,
        inputs={
            name: describe_port(port, op.shaping_inputs[0], dtype="T") for name, port in op.inputs.items()
        },
        outputs={
            name: describe_port(
                port, _name_placeholder(op, name), dtype=port.dtype or "T", shape=op.output_shapes[name]
            )
            for name, port in op.outputs.items()
        },
        attributes={
            name: _omit_empty(default=a.default, description=a.doc) for name, a in op.attributes.items()
        },
        attributeConstraints=_omit_empty(**constraints),
        typeConstraints={"T": op.dtypes},
    )


def _describe_variant(op: Operator, variant: NamedVariant) -> Json:
    scheduled = variant.scheduled
    shapes = {_name_placeholder(op, name): create_shape(4) for name in op.optional_outputs}
    scratch = [each for shader in scheduled.shaders for each in shader.scratch]
    for name in dict.fromkeys(each.name for each in scratch):
        counts = dict.fromkeys(each.element_count for each in scratch if each.name == name)
        shapes[_name_binding(op, name)] = create_shape(reduce(maximum, counts))
    choices = (
        Condition.create("==", query_attribute(n), create_literal(v)) for n, v in variant.choices.items()
    )
    return _omit_empty(
        id=variant.id,
        when=[
            matches_dtype(variant.dtype.name),
            *choices,
            *[scheduled.guard] * (scheduled.guard is not TRUE),
        ],
        requires=_omit_empty(features=sorted(scheduled.features)),
        intermediates=[{"id": name, "dtype": "float32", "shape": shape} for name, shape in shapes.items()],
        passes=[_describe_pass(op, variant, each) for each in scheduled.passes],
    )


def _describe_pass(op: Operator, variant: NamedVariant, kernel_pass: Pass) -> Json:
    shader, constants = (
        kernel_pass.shader,
        {name: to_int_expr(value) for name, value in kernel_pass.constants.items()},
    )
    fields = [
        {"name": uniform.name, "type": uniform.type, "value": constants.get(uniform.name, uniform.value)}
        for uniform in variant.scheduled.uniforms
    ]
    buffers = [*shader.spec.ports, *(_name_binding(op, each.name) for each in shader.scratch)]
    workgroup_count = select_int(kernel_pass.guard, shader.workgroup_count, 0).define(
        f"{kernel_pass.name}_workgroups"
    )
    return {
        "id": kernel_pass.name,
        "shader": variant.get_file_name(shader),
        "bindings": [*buffers, {"name": _name_binding(op, "params"), "struct": fields}],
        "dispatch": dict(zip("xy", fold_grid(workgroup_count), strict=True)),
    }


def _name_placeholder(op: Operator, output: str) -> str:
    """The buffer that is bound for an absent output. With the number, no suffix can make two names equal."""
    return _name_binding(op, f"placeholder{list(op.outputs).index(output)}")


def _name_binding(op: Operator, name: str) -> str:
    """`name`, with a suffix if a port has it."""
    return _name_binding(op, f"{name}_") if name in op.ports else name
