"""Times a formula in NumPy and SciPy on one core, the alternative to float64 shaders."""

import timeit
from collections.abc import Mapping

import numpy as np

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import FLOAT64, Tensor
from codegen.ir.operator import Operator
from codegen.ir.program import Apply, Cast, Constant, Load, Parameter

# Small enough to stay in the CPU cache, where NumPy is fastest.
_ELEMENT_COUNT = 1 << 15


def measure_cpu_throughput(
    op: Operator, inputs: Mapping[str, Tensor], attrs: Mapping[str, AttributeValue]
) -> float:
    """Elements per second."""
    program = op.get_spec(FLOAT64, attrs).program
    values = {
        name: np.resize(tensor.flat[:_ELEMENT_COUNT], _ELEMENT_COUNT) for name, tensor in inputs.items()
    }
    values |= {name: np.array(number) for name, number in op.round_attributes(attrs, FLOAT64).items()}

    def evaluate_program() -> None:
        steps: list[Tensor] = []
        for step in program.steps:
            match step:
                case Load(port=name) | Parameter(name=name):
                    steps.append(values[name])
                case Constant(value=value):
                    steps.append(np.array(value))
                case Cast(operands=(operand,)):
                    steps.append(steps[operand])
                case Apply():
                    steps.append(step.primitive.evaluate(*(steps[index] for index in step.operands)))

    with np.errstate(all="ignore"):
        return _ELEMENT_COUNT / min(timeit.repeat(evaluate_program, number=1, repeat=20))
