"""Builds an op's IR from its manifest. An invalid manifest raises ValueError."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

from codegen.frontend.call_checks import list_call_checks
from codegen.frontend.control_characters import escape_control_characters
from codegen.frontend.flatten import Flattener
from codegen.frontend.formula import Expression, Name, convert_to_number, is_condition, parse_formula
from codegen.frontend.limits import check_interface, check_program
from codegen.frontend.manifest import Manifest
from codegen.frontend.shape_classes import Shapes
from codegen.ir.dtypes import DTYPES, FLOAT32, DType
from codegen.ir.int_expr import ZERO
from codegen.ir.interface import Interface
from codegen.ir.operator import MAX_SHADERS, Operator
from codegen.ir.program import Load, Parameter, Step
from codegen.ir.rows import RowAxes
from codegen.ir.spec import KernelSpec, Port
from codegen.text import collapse_whitespace


class _Formulas(NamedTuple):
    lets: dict[str, Expression]
    outputs: dict[str, Expression]


def parse_manifest(document: Mapping[str, Any]) -> Operator:
    return _build_operator(Manifest.model_validate(document))


def parse_manifest_json(content: bytes) -> Operator:
    return _build_operator(Manifest.model_validate_json(content))


def _build_operator(original: Manifest) -> Operator:
    manifest = escape_control_characters(original)
    interface = Interface(
        dtypes=manifest.dtypes,
        inputs={name: port.convert_to_ir() for name, port in manifest.inputs.items()},
        outputs={name: port.convert_to_ir() for name, port in manifest.outputs.items()},
        attributes={name: attribute.convert_to_ir() for name, attribute in manifest.attributes.items()},
        reduces=False,
        rows=manifest.row.convert_to_ir() if manifest.row else RowAxes(),
    )
    if math.prod(map(len, interface.string_attributes.values())) > MAX_SHADERS:
        raise ValueError(f"attributes: the string values need more than {MAX_SHADERS} shaders")
    # An error's position refers to the text as it was written.
    formulas = _parse_formulas(original, interface)
    interface = replace(interface, reduces=_has_reductions(interface, formulas))
    check_interface(interface, declares_row=manifest.row is not None)
    shapes = Shapes(interface)
    return Operator(
        **{field.name: getattr(interface, field.name) for field in fields(interface)},
        id=manifest.id,
        summary=manifest.summary,
        version=manifest.version,
        opset=manifest.opset,
        license=manifest.license,
        max_ulp=manifest.max_ulp,
        args={name: argument.doc for name, argument in manifest.args.items()},
        output_shapes={name: shapes.infer_output_shape(name) for name in interface.outputs},
        checks=list_call_checks(manifest.id, shapes),
        specs={
            (dtype, *choices.values()): _build_spec(shapes, formulas, DTYPES[dtype], choices)
            for dtype in interface.dtypes
            for choices in interface.choices
        },
        examples=[example.convert_to_ir() for example in manifest.examples],
        step_formulas={name: collapse_whitespace(text) for name, text in manifest.let.items()},
        output_formulas={name: collapse_whitespace(port.formula) for name, port in manifest.outputs.items()},
        source=manifest.model_dump_json(indent=2, by_alias=True, exclude_none=True) + "\n",
    )


def _parse_formulas(manifest: Manifest, interface: Interface) -> _Formulas:
    names = {name: Name(name) for name in [*interface.inputs, *interface.numeric_attributes]}
    dtypes = [DTYPES[name] for name in interface.dtypes]
    unavailable = dict.fromkeys(manifest.outputs, "is an output; to use it here, make it a [let] step")
    unavailable |= dict.fromkeys(
        manifest.let, "is not defined yet; a [let] step can use only those before it"
    )

    def parse_entry(key: str, text: str) -> Expression:
        try:
            return parse_formula(text, names, interface.string_attributes, dtypes, unavailable)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None

    formulas = _Formulas({}, {})
    for name, text in manifest.let.items():
        formulas.lets[name] = parse_entry(f"let.{name}", text)
        names[name] = Name(name, is_condition(formulas.lets[name]))
    for name, port in manifest.outputs.items():
        formulas.outputs[name] = convert_to_number(parse_entry(f"outputs.{name}.formula", port.formula))
    return formulas


def _has_reductions(interface: Interface, formulas: _Formulas) -> bool:
    """The axes depend on the answer, so this flattens without them. A reduction may be dead code."""
    leaves = {name: Parameter(FLOAT32, name) for name in [*interface.inputs, *interface.numeric_attributes]}
    flatteners = (Flattener(FLOAT32, choices, leaves, ZERO) for choices in interface.choices)
    return any(flattener.build_program(*formulas).reductions for flattener in flatteners)


def _build_spec(shapes: Shapes, formulas: _Formulas, dtype: DType, choices: Mapping[str, str]) -> KernelSpec:
    interface = shapes.interface
    leaves: dict[str, Step] = {name: Parameter(dtype.compute, name) for name in interface.numeric_attributes}
    inputs, outputs, stores = {}, {}, {}
    for name, declaration in interface.inputs.items():
        tensor_type, indices = shapes.expand_input(name, dtype)
        inputs[name] = Port(name, tensor_type, declaration.optional, declaration.resolve_default(dtype))
        leaves[name] = Load(dtype, name, indices)
    for name, output in interface.outputs.items():
        tensor_type, stores[name] = shapes.expand_output(name, output.resolve_dtype(dtype))
        outputs[name] = Port(name, tensor_type, output.optional)
    reduction_axis = shapes.axes[1].index if interface.reduces else ZERO
    program = Flattener(dtype, choices, leaves, reduction_axis).build_program(*formulas)
    check_program(interface, program)
    spec = KernelSpec(
        dtype,
        inputs,
        outputs,
        interface.numeric_attributes,
        shapes.axes,
        shapes.element_count,
        shapes.dimensions,
        program,
        stores,
    )
    spec.validate()
    return spec
