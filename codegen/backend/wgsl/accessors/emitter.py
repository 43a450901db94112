"""Builds WGSL text from statements and integer expressions, and records the uniforms that it reads."""

from collections.abc import Iterable, Sequence

from codegen.backend.wgsl.library import Dependencies
from codegen.ir.dtypes import FLOAT64, DType
from codegen.ir.expression import Expr
from codegen.ir.int_expr import ONE, IntExpr, create_variable
from codegen.ir.printing import Precedence, Printed, WgslPrinter
from codegen.schedule.uniforms import Uniform

COMPONENTS = "xyzw"
# Variables that print as constant vectors: the element in each word, in each low half, and in each high half.
LANES, EVEN_LANES, ODD_LANES = _LANE_OFFSETS = tuple(
    create_variable("vec4u({}u, {}u, {}u, {}u)".format(*offsets))
    for offsets in (range(4), range(0, 8, 2), range(1, 8, 2))
)


def format_block(head: str, statements: Iterable[str]) -> str:
    lines = (line for statement in statements for line in statement.split("\n"))
    return "\n".join([f"{head} {{", *(f"  {line}" for line in lines), "}"])


class Emitter(WgslPrinter):
    def __init__(self, dtype: DType, uniforms: Sequence[Uniform], dependencies: Dependencies) -> None:
        super().__init__(self._format_variable)
        self.dependencies = dependencies
        self._is_unsigned = {each.name: each.type == "u32" or dtype == FLOAT64 for each in uniforms}

    def _format_variable(self, node: Expr) -> str:
        name: str = node.value.name
        if node.value.definition is None:
            return name
        field = self.dependencies.params[name]
        return field if self._is_unsigned[name] else f"u32({field})"

    def format_node(self, node: Expr) -> Printed:
        if isinstance(node, IntExpr) and node.operation in ("//", "%"):
            for lanes in _LANE_OFFSETS:
                if (linear := node.operands[0].split_linear(lanes)) and linear[1] is ONE:
                    return self._format_lane_division(node, linear[0], lanes)
        return super().format_node(node)

    def _format_lane_division(self, node: IntExpr, first: IntExpr, lanes: IntExpr) -> Printed:
        """Nearby numbers share one division."""
        dividend, divisor = node.operands
        self.dependencies.require_functions("divide_lanes")
        quotients = f"divide_lanes({', '.join(map(self.format, (first, lanes, divisor)))})"
        if node.operation == "//":
            return quotients, Precedence.ATOM
        product = f"{quotients} * {self.format(divisor, Precedence.ATOM)}"
        return f"{self.format(dividend, Precedence.SUM)} - {product}", Precedence.SUM
