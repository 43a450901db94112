import math

import numpy as np
import pytest

from codegen.frontend.formula import Apply, Name, Number, parse_formula
from codegen.ir.dtypes import DTYPES, FLOAT16, FLOAT64
from codegen.ir.program import Constant
from codegen.verify.oracle import compute_expected
from tests.helpers import make_op


def get_program(op, **choices):
    return op.get_spec(DTYPES[op.dtypes[0]], choices).program


def parse_over_x(formula):
    return parse_formula(formula, {"x": Name("x")}, {"mode": ["a", "b"]}, [FLOAT16, FLOAT64])


def test_a_formula_may_span_lines():
    assert parse_over_x("\n  x\n  + 2\n") == Apply("+", (Name("x"), Number(2)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "invalid syntax"),
        ("x +", "invalid syntax"),
        ("x) + (x", "unmatched"),
        ("xx", "unknown name 'xx'; did you mean 'x'"),
        ("gelo(x)", "did you mean 'gelu'"),
        ("gelu(x, x)", r"expected gelu\(x\)"),
        ("gelu(x=x)", r"expected gelu\(x\)"),
        ("clip(x, 1)", r"expected clip\(x, low, high\)"),
        ("x ** 2", r"pow\(x, y\)"),
        ("x.real", "only numbers"),
        ("True", "only numbers"),
        ("__import__('os').getcwd()", "only numbers"),
        ("x # note", "'#' is not allowed"),
        ("\uff58", "is not allowed"),
        ("x\0", "is not allowed"),
        ("x * 1e39", "too large for float32"),
        ("x * 1" + "0" * 400, "too large for float32"),
        ("mode", "can only be tested"),
        ("x if mode == 'c' else x", "unknown value of mode 'c'"),
        ("x if x else x", "a number is not a condition"),
        ("x > 0 and x", "a number is not a condition"),
        ("x if mode < 'a' else x", "can only be tested"),
        ("x if x in x else x", "only numbers"),
        ("x if mod == 'a' else x", "did you mean 'mode'"),
        (" or ".join(["x < 1"] * 400), "nested more than 64"),
        ("x" + " < x" * 900, "nested more than 64"),
        ("1 + sqrt(x)", "sqrt has no float64 form"),
        ("x if mode == 'a' else (x if mode != 'a' else oops)", "unknown name 'oops'"),
        ("-" * 4000 + "x", "nested more than 64"),
        ("x" + "+x" * 2000, "nested more than 64"),
        ("(" * 1000 + "x" + ")" * 1000, "too many nested"),
        ("x" + " + x" * 2000, "longer than 4096"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_a_bad_formula_is_rejected_with_its_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        parse_over_x(formula)


def test_an_error_points_at_its_column():
    with pytest.raises(ValueError, match="unknown name") as error:
        parse_over_x("x * oops")
    assert str(error.value).endswith("\n    x * oops\n        ^")


def test_named_steps_form_a_graph_rather_than_text():
    doublings = {f"s{k + 1}": f"s{k} + s{k}" for k in range(200)}
    program = get_program(make_op("s200", let={"s0": "x", **doublings, "unused": "gelu(x)"}))
    assert len(program.steps) == 201
    assert {step.name for step in program.steps[1:]} == {"+"}


def test_a_string_attribute_chooses_the_steps():
    op = make_op("gelu(x) if mode != 'a' else -x", attributes={"mode": {"values": ["a", "b"]}})
    assert [get_program(op, **choices).steps[-1].name for choices in op.choices] == ["negate", "gelu"]


def test_a_float64_op_takes_constants_up_to_the_largest_double():
    assert get_program(make_op("1.7976931348623157e308", dtypes=["float64"])).steps == (
        Constant(FLOAT64, FLOAT64.largest),
    )
    for literal in ("1e309", "9" * 400):
        with pytest.raises(ValueError, match="too large for float64"):
            make_op(literal, dtypes=["float64"])


def test_a_float64_op_has_a_lower_limit_on_its_steps():
    calls = "gelu(" * 16 + "x" + ")" * 16
    assert len(get_program(make_op(calls, dtypes=["float64"])).steps) == 17
    with pytest.raises(ValueError, match="with float64, the formulas may have 128 operations"):
        make_op(f"{calls} + x", dtypes=["float64"])


def test_a_repeated_argument_is_not_expanded_again_and_again():
    assert len(get_program(make_op("silu(" * 60 + "x" + ")" * 60)).steps) == 121
    assert get_program(make_op("(0 < " * 30 + "x" + " < 1)" * 30)).steps


@pytest.mark.parametrize(
    "formula",
    [
        "x * (x > 0) + (x != 1)",
        "1 if -1 < x <= 1 else 2",
        "1 if x < 0 or x > 1 and not x == 2 else 2",
        "x if mode == 'a' and x > 0 else -x",
        "x if 'a' != mode or not (mode == 'a' or x > 0) else 7",
        "x if wide and mode == 'b' else wide",
        "mode == 'b'",
    ],
)
def test_conditions_mean_what_they_do_in_python(formula):
    op = make_op(formula, attributes={"mode": {"values": ["a", "b"]}}, let={"wide": "abs(x) > 1"})
    values = [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0, math.nan]
    for mode in "ab":
        ideal = compute_expected(
            op.get_spec(FLOAT16, {"mode": mode}).program, FLOAT16, {"x": np.array(values)}
        )["y"].reference_value
        expected = [eval(formula, {"x": x, "mode": mode, "wide": abs(x) > 1}) for x in values]
        np.testing.assert_array_equal(ideal, np.array(expected, float))
