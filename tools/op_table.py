"""Writes the table of built-in ops.

python -m tools.op_table > docs/ops.md
"""

from codegen.frontend.catalogue import read_directory
from codegen.ir.attribute import format_value
from codegen.ir.operator import Operator
from codegen.resources import MANIFESTS

_INTRODUCTION = """\
# Built-in ops

Generated from `manifests/` by `python -m tools.op_table > docs/ops.md`.

Every op takes float32, float16 and bfloat16. `?` marks an optional tensor, and a word in brackets is
[a shape](manifests.md#shapes) other than `full`. The last column is the bound in ULP that verify enforces at
the default attributes, for float32 and for 16 bits. Every op also meets
[the tolerance derived from its formula](numerics.md#how-verify-checks-results).

| Op | Inputs | Attributes | Formula | ULP |
|---|---|---|---|---|
"""


def _format_row(op: Operator) -> str:
    inputs = (
        f"`{name}`{'?' * port.optional}" + ("" if port.shape_class == "full" else f" ({port.shape_class})")
        for name, port in op.inputs.items()
    )
    attributes = (
        f"`{name}`" + ("" if attribute.default is None else f" = {format_value(attribute.default)}")
        for name, attribute in op.attributes.items()
    )
    formulas = dict(op.step_formulas) | {
        name + "?" * port.optional: op.output_formulas[name] for name, port in op.outputs.items()
    }
    cells = [
        op.id + " (also float64)" * ("float64" in op.dtypes),
        ", ".join(inputs),
        ", ".join(attributes),
        "<br>".join(f"`{name} = {formula}`" for name, formula in formulas.items()),
        ", ".join(
            f"{op.max_ulp[dtype]:g}" if dtype in op.max_ulp else "none"
            for dtype in ("float32", "float16")
            if op.max_ulp
        ),
    ]
    return f"| {' | '.join(cells)} |\n"


def render_op_table() -> str:
    return _INTRODUCTION + "".join(_format_row(op) for op in read_directory(MANIFESTS))


if __name__ == "__main__":
    print(render_op_table(), end="")
