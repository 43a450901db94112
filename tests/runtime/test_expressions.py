import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2.sandbox import SandboxedEnvironment

from codegen import BundleError
from codegen.runtime.expressions import evaluate_expression

SCOPE = {"n": 7, "shapes": {"x": [2, 3], "values": [4]}, "text": "a" * 4000, "wide": [2**60] * 100}


@pytest.mark.parametrize(
    "expression",
    [
        '"a" * 200000000',
        "[1] * 200000000",
        '"%200000000d" % 1',
        "9 ** 99999999",
        'numel(["a", 200000000])',
        "numel(wide)",
        "wide + wide",
        "text ~ text",
        "text + text",
        "[wide, wide]",
        "wide | join(text)",
        '"a" | center(200000000)',
        '"a".ljust(200000000)',
        "range(9)",
        "lipsum(999)",
        "n.__class__",
        "shapes.items",
        "shapes",
        "max(*wide)",
        "max(wide, key=n)",
        "{1: 2}",
        "n is odd",
        "1 < n < 9",
        "1 if n",
        "shapes.x[0:1]",
        "shapes.x[2]",
        "n }} {{ n",
        "n // 0",
        "",
        "9" * 5000,
        "(" * 5000 + "1" + ")" * 5000,
        "1" + " + 1" * 100,
        "1" + "~1" * 200,
        "1" + " " * 20000,
    ],
    ids=lambda text: text[:24],
)
def test_what_is_not_listed_or_not_small_is_refused(expression):
    with pytest.raises(BundleError, match="the plan's expression"):
        evaluate_expression(expression, SCOPE)


def test_a_port_may_be_named_as_a_method():
    assert evaluate_expression('shapes.values + shapes["values"]', SCOPE) == [4, 4]


numbers = st.recursive(
    st.sampled_from(["0", "3", "n", "shapes.x[1]", "numel(shapes.x + [n])"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "and", "or"]), inner)
        | st.builds("({} {} 4)".format, inner, st.sampled_from(["//", "%"]))
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds(
            "({} if not {} {} 3 else {})".format,
            inner,
            inner,
            st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
            inner,
        )
    ),
    max_leaves=10,
)


@given(numbers, numbers)
def test_it_agrees_with_jinja(first, second):
    expression = f'{first} ~ " and " ~ ([{first}, {second}] | join(", "))'
    by_jinja = SandboxedEnvironment().compile_expression(expression)
    assert evaluate_expression(expression, SCOPE) == by_jinja(SCOPE, min=min, max=max, numel=math.prod)
