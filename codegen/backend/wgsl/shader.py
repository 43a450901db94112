"""Renders a shader: its schedule's template, and around that the header, the bindings and the library."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from codegen.backend.wgsl.accessors import create_accessors
from codegen.backend.wgsl.library import WGSL_TEMPLATES, Dependencies, get_library
from codegen.backend.wgsl.lowering import lower_program
from codegen.ir.dtypes import FLOAT64, WORD_BYTES
from codegen.ir.expression import Expr
from codegen.ir.int_expr import create_variable
from codegen.ir.operator import Operator
from codegen.ir.printing import Precedence, Printed, Printer
from codegen.schedule.base import MAX_GRID_SIZE, Shader, Variant, fold_grid
from codegen.schedule.broadcast import BROADCAST_NOTE, list_broadcast_maps
from codegen.schedule.uniforms import Uniform


class _HeaderPrinter(Printer):
    def format_node(self, node: Expr) -> Printed:
        if function := {"ceilDiv": "ceil", "//": "floor"}.get(node.operation):
            dividend, divisor = node.operands
            quotient = (
                f"{self.format(dividend, Precedence.PRODUCT)} / {self.format(divisor, Precedence.ATOM)}"
            )
            return f"{function}({quotient})", Precedence.ATOM
        return super().format_node(node)


def render_shader(op: Operator, choices: Mapping[str, str], variant: Variant, shader: Shader) -> str:
    """Only the header's comment comes from `op` and `choices`."""
    dtype, dependencies = shader.spec.dtype, Dependencies()
    accessors = create_accessors(shader, variant.uniforms, dependencies)
    body = WGSL_TEMPLATES.get_template(f"kernels/{shader.template}.wgsl.jinja").render(
        shader=shader,
        spec=shader.spec,
        tile=shader.tile,
        program=lower_program(shader.spec, dependencies),
        accessors=accessors,
        params=dependencies.params,
        uses=dependencies.require_functions,
        is_16_bit=dtype.size == 2,
        is_float64=dtype == FLOAT64,
        Values="vec4f" if dtype.size == WORD_BYTES else "UnpackedWords",
    )
    library_sources = get_library(dtype).collect_sources(dependencies)
    header = WGSL_TEMPLATES.get_template("kernels/header.txt.jinja").render(
        op=op,
        choices=choices,
        shader=shader,
        spec=shader.spec,
        uniforms=variant.uniforms,
        max_grid_size=MAX_GRID_SIZE,
        broadcast_note=BROADCAST_NOTE if list_broadcast_maps(shader.spec) else "",
        grid=fold_grid(create_variable("n"), MAX_GRID_SIZE),
        format=_HeaderPrinter().format,
    )
    return WGSL_TEMPLATES.get_template("kernels/module.wgsl.jinja").render(
        header=header,
        shader=shader,
        extensions=[feature.removeprefix("shader-") for feature in sorted(variant.features)],
        fields=_declare_fields(variant.uniforms, dependencies, as_bits=dtype == FLOAT64),
        library_sources=library_sources,
        accessors=accessors,
        body=body.strip(),
    )


def _declare_fields(uniforms: Sequence[Uniform], dependencies: Dependencies, as_bits: bool) -> list[str]:
    """The fields that the shader reads. @size keeps each at its offset; as bits, none is flushed to zero."""
    names = [uniform.name for uniform in uniforms]
    indices = sorted(map(names.index, dependencies.params))
    if indices[:1] != [0]:
        raise TypeError(f"a shader must read {names[0]}, since WGSL cannot skip a struct's first bytes")
    fields = []
    for index, next_index in pairwise([*indices, indices[-1] + 1]):
        size = f"@size({WORD_BYTES * (next_index - index)}) " if next_index > index + 1 else ""
        fields.append(f"{size}{names[index]}: {'u32' if as_bits else uniforms[index].type}")
    return fields
