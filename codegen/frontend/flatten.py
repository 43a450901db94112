"""Turns parsed formulas into a typed program, for one dtype and one choice of the string attributes."""

from collections.abc import Mapping
from dataclasses import replace

from codegen.frontend import formula
from codegen.frontend.formula import REDUCTIONS, ROUND_TO_T, Choice, Expression, Name, Number
from codegen.ir.dtypes import BOOL, DType
from codegen.ir.int_expr import IntExpr
from codegen.ir.primitives import EXP_BELOW_MAX, PRIMITIVES
from codegen.ir.program import Apply, Cast, Constant, Program, Reduce, Step, eliminate_dead_steps

MAX_STEPS = 512

# A step's index, or the value of a condition that the string attributes decide.
_Result = int | bool


class Flattener:
    """`leaves` has the step for each input and numeric attribute. Equal steps are computed once."""

    def __init__(
        self, dtype: DType, choices: Mapping[str, str], leaves: Mapping[str, Step], reduction_axis: IntExpr
    ) -> None:
        self._dtype = dtype
        self._choices = choices
        self._leaves = leaves
        self._reduction_axis = reduction_axis
        self._indices: dict[Step, int] = {}
        self._named_results: dict[str, _Result] = {}
        self._visited: dict[int, _Result] = {}

    def build_program(self, lets: Mapping[str, Expression], outputs: Mapping[str, Expression]) -> Program:
        for name, expression in lets.items():
            self._named_results[name] = self._visit_expression(expression)
        results = {name: self._visit_expression(expression) for name, expression in outputs.items()}
        program = eliminate_dead_steps(list(self._indices), results)
        return replace(program, steps=tuple(_specialize_exp(program, i) for i in range(len(program.steps))))

    def _add_step(self, step: Step) -> int:
        index = self._indices.setdefault(step, len(self._indices))
        if index >= MAX_STEPS:
            raise ValueError(f"the formulas have more than {MAX_STEPS} steps in all")
        return index

    def _visit_expression(self, expression: Expression) -> _Result:
        if id(expression) not in self._visited:
            self._visited[id(expression)] = self._flatten_expression(expression)
        return self._visited[id(expression)]

    def _flatten_expression(self, expression: Expression) -> _Result:
        match expression:
            case Choice(attribute, value):
                return self._choices[attribute] == value
            case Name(name):
                return (
                    self._add_step(self._leaves[name]) if name in self._leaves else self._named_results[name]
                )
            case Number(value):
                return self._add_step(Constant(self._dtype.compute, value))
            case formula.Apply("select", (test, if_true, if_false)) if isinstance(
                self._visit_expression(test), bool
            ):
                return self._visit_expression(if_true if self._visit_expression(test) else if_false)
        return self._flatten_call(
            expression.operation, tuple(map(self._visit_expression, expression.arguments))
        )

    def _flatten_call(self, name: str, operands: tuple[_Result, ...]) -> _Result:
        match name, operands:
            case "not", (bool(known),):
                return not known
            case "and" | "or", (bool(known), other) | (other, bool(known)):
                return other if known == (name == "and") else known
        compute = self._dtype.compute
        if name == ROUND_TO_T:
            return self._add_step(Cast(self._dtype, operands=operands))
        if name in REDUCTIONS:
            return self._add_step(Reduce(compute, REDUCTIONS[name], self._reduction_axis, operands=operands))
        return self._add_step(
            Apply(BOOL if PRIMITIVES[name].returns_bool else compute, name, operands=operands)
        )


def _specialize_exp(program: Program, index: int) -> Step:
    step = program.steps[index]
    match program.match_apply(index, "exp"):
        case (exponent,) if program.find_subtracted_reduction(exponent, "max") is not None:
            return Apply(step.dtype, EXP_BELOW_MAX, operands=step.operands)
    return step
