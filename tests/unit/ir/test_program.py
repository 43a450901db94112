from dataclasses import replace

import mpmath
import numpy as np
import pytest

from codegen.backend.wgsl.library import Dependencies, get_library
from codegen.backend.wgsl.lowering import lower_program
from codegen.frontend.formula import has_float64_form
from codegen.ir.dtypes import BOOL, DTYPES, FLOAT16, FLOAT32, FLOAT64
from codegen.ir.int_expr import create_variable
from codegen.ir.primitives import FUNCTIONS, PRIMITIVES
from codegen.ir.program import Apply, Cast, Constant, Load, Parameter, Program, Reduce
from tests.helpers import make_op


def make_spec(formula, *arguments, dtype=FLOAT16, **keys):
    return make_op(formula, *arguments, dtypes=[dtype.name], **keys).get_spec(dtype, {})


def test_every_step_has_a_dtype():
    spec = make_spec("round_to_T(x * k) if x < 1 else row_sum(x)", attributes={"k": {"default": 2}})
    assert [(type(step), step.dtype) for step in spec.program.steps] == [
        (Load, FLOAT16),
        (Constant, FLOAT32),
        (Apply, BOOL),
        (Parameter, FLOAT32),
        (Apply, FLOAT32),
        (Cast, FLOAT16),
        (Reduce, FLOAT32),
        (Apply, FLOAT32),
    ]
    assert spec.program.steps[6].axis is spec.axes[1].index


def test_a_statistic_may_have_a_dtype_of_its_own():
    outputs = {"y": {"formula": "row_sum(x)", "shape": "per_row", "dtype": "float32"}}
    spec = make_spec("", outputs=outputs)
    assert [port.type.dtype for port in spec.ports.values()] == [FLOAT16, FLOAT32]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Apply(FLOAT32, "negate", operands=(0,))], "does not precede it"),
        ([Constant(FLOAT32, 1), Apply(FLOAT32, "+", operands=(0,))], "step 1 has operands"),
        ([Constant(FLOAT32, 1), Apply(BOOL, "not", operands=(0,))], "step 1 has operands"),
        ([Constant(FLOAT32, 1), Apply(FLOAT32, "<", operands=(0, 0))], "step 1 has operands"),
        ([Constant(FLOAT64, 1)], "step 0 has operands"),
        ([Constant(FLOAT32, 1), Apply(BOOL, "<", operands=(0, 0))], "stores a condition"),
        ([Load(FLOAT32, "x", ())], "no input x has the dtype float32"),
        ([Load(FLOAT16, "x", ())], "x has 1 dimensions, not 0"),
        ([Load(FLOAT16, "x", (create_variable("k"),))], "indexed by k, which is not an axis"),
        ([Parameter(FLOAT32, "k")], "k is not a parameter"),
        ([Constant(FLOAT32, 1), Reduce(FLOAT32, "sum", create_variable("k"), operands=(0,))], "not an axis"),
    ],
)
def test_an_ill_typed_kernel_is_rejected(steps, message):
    with pytest.raises(TypeError, match=message):
        replace(make_spec("x"), program=Program(tuple(steps), {"y": len(steps) - 1})).validate()


def test_selecting_outputs_removes_their_dead_steps_and_stores():
    outputs = {"y": {"formula": "exp(a) * b"}, "z": {"formula": "-b"}}
    spec = make_spec("", "ab", outputs=outputs).select_outputs(["z"])
    spec.validate()
    assert ([load.port for load in spec.program.loads], len(spec.program.steps)) == (["b"], 2)
    assert list(spec.stores) == ["z"]


def test_a_composition_replaces_its_pair_and_keeps_a_shared_inner_step():
    program = make_spec("tanh(softplus(x)) + softplus(x) * clip(x, 0, 6)").program.compose_primitives()
    names = [step.name for step in program.steps if isinstance(step, Apply)]
    assert names == ["softplus", "tanh_of_softplus", "clip", "*", "+"]
    assert PRIMITIVES["clip"].evaluate(np.array([-1.0, 3, 9]), 0, 6).tolist() == [0, 3, 6]


@pytest.mark.parametrize("name", [name for name, primitive in PRIMITIVES.items() if primitive.float64])
def test_a_primitives_two_meanings_agree(name):
    primitive = PRIMITIVES[name]
    for arguments in ([-2.25, 0.75], [0.3, -1.5], [3.5, 2.0]):
        arguments = arguments[: len(primitive.parameters)]
        expected = float(primitive.float64.evaluate(mpmath.mp, *map(mpmath.mpf, arguments)))
        assert primitive.evaluate(*map(np.float64, arguments)) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_monotonic_on_each_side_of_its_turning_point(name):
    """The oracle's interval rule for functions of one argument rests on this."""
    primitive = FUNCTIONS[name]
    for direction in (-1, 1):
        x = primitive.turning_point + direction * np.geomspace(1e-5, 8, 200)
        with np.errstate(invalid="ignore"):
            values = primitive.evaluate(x, *[2.0] * (len(primitive.parameters) - 1))
        differences = np.diff(values[~np.isnan(values)])
        assert (differences >= 0).all() or (differences <= 0).all()
        assert primitive.nonnegative != "always" or not np.signbit(values).any()


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_every_function_has_wgsl(dtype):
    for name in (name for name in FUNCTIONS if dtype != FLOAT64 or has_float64_form(name)):
        dependencies = Dependencies()
        arguments = ", ".join("x" for _ in FUNCTIONS[name].parameters)
        (call,) = lower_program(make_spec(f"{name}({arguments})", dtype=dtype), dependencies).code.values()
        function = call.partition("(")[0]
        assert function == "abs" or f"fn {function}(" in "".join(
            get_library(dtype).collect_sources(dependencies)
        )
