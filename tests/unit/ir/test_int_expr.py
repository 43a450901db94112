import operator
import pickle

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from codegen.ir.expression import FALSE, TRUE, generate_definitions, require_all, select
from codegen.ir.int_expr import (
    ONE,
    ZERO,
    ceil_div,
    create_variable,
    maximum,
    minimum,
    select_int,
    to_int_expr,
)
from codegen.ir.printing import WgslPrinter, format_for_hub
from codegen.ir.queries import create_literal, create_message, create_shape, query_attribute, query_shape
from tests.unit.evaluation import evaluate_on_host

N, A, B = map(create_variable, "nab")
INDEX, ALIGNED = create_variable("index", extent=N), create_variable("aligned", divisor=8)
VARIABLES = {"n": N, "a": A, "b": B, "index": INDEX, "aligned": ALIGNED}

# Each operation on expressions and on Python's integers. A divisor is made positive first.
OPERATIONS = [
    (operator.add, lambda x, y, n: x + y),
    (operator.sub, lambda x, y, n: x - y),
    (operator.mul, lambda x, y, n: x * y),
    (minimum, lambda x, y, n: min(x, y)),
    (maximum, lambda x, y, n: max(x, y)),
    (lambda x, y: x // maximum(y, 1), lambda x, y, n: x // max(y, 1)),
    (lambda x, y: x % maximum(y, 1), lambda x, y, n: x % max(y, 1)),
    (lambda x, y: (x * N + y) // N, lambda x, y, n: (x * n + y) // n),
    (lambda x, y: (x * N + y) % N, lambda x, y, n: (x * n + y) % n),
    (lambda x, y: ceil_div(x, maximum(y, 1)), lambda x, y, n: -(-x // max(y, 1))),
    (
        lambda x, y: select_int((x < y) | x.equals(4), x, y * 2),
        lambda x, y, n: x if x < y or x == 4 else y * 2,
    ),
]
TREES = st.recursive(
    st.sampled_from(list(VARIABLES)) | st.sampled_from([-3, 0, 1, 2, 4, 8, 9]),
    lambda inner: st.tuples(st.integers(0, len(OPERATIONS) - 1), inner, inner),
    max_leaves=8,
)


def build_expression(tree):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][0](*map(build_expression, tree[1:]))
    return VARIABLES[tree] if isinstance(tree, str) else to_int_expr(tree)


def compute_directly(tree, values):
    if not isinstance(tree, tuple):
        return values.get(tree, tree)
    x, y = (compute_directly(operand, values) for operand in tree[1:])
    return OPERATIONS[tree[0]][1](x, y, values["n"])


@st.composite
def draw_values(draw):
    n, a, b = draw(st.integers(1, 12)), draw(st.integers(0, 20)), draw(st.integers(0, 20))
    return {
        "n": n,
        "a": a,
        "b": b,
        "index": draw(st.integers(0, n - 1)),
        "aligned": 8 * draw(st.integers(0, 5)),
    }


@settings(max_examples=600)
@given(TREES, draw_values())
def test_simplification_keeps_the_value_within_its_bounds_and_divisor(tree, values):
    expression, expected = build_expression(tree), compute_directly(tree, values)
    assert expression.substitute({VARIABLES[name]: value for name, value in values.items()}) is to_int_expr(
        expected
    )
    assert expression.bounds[0] <= expected <= expression.bounds[1]
    assert expected % expression.divisor == 0 if expression.divisor else expected == 0


@settings(max_examples=300)
@given(TREES, draw_values())
def test_the_hubs_dialect_has_the_same_value(tree, values):
    expression = build_expression(tree)
    try:
        format_for_hub(expression)
    except ValueError:
        assume(False)
    assert evaluate_on_host(expression, dict(values)) == compute_directly(tree, values)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (A + B - A, B),
        (2 * (A + 1) - 2, A * 2),
        (A * 0, ZERO),
        ((A * N + INDEX) // N, A),
        ((A * N + INDEX) % N, INDEX),
        ((ALIGNED + A * 8) // 8, A + ALIGNED // 8),
        (ALIGNED % 4, ZERO),
        (A // 4 * 4 % 4, ZERO),
        (A % N // N, ZERO),
        (ceil_div(A * 8, 4), A * 2),
        (maximum(A, 0), A),
        (minimum(A, A + 1), A),
        (create_variable("only", extent=1), ZERO),
        (A >= 0, TRUE),
        (A % 4 > 3, FALSE),
        (~(A < B), A >= B),
        (require_all([TRUE, A < B, A < B]), A < B),
        (select(TRUE, A, B), A),
    ],
)
def test_equal_expressions_simplify_to_one_object(actual, expected):
    assert actual is expected


def test_an_expression_splits_into_base_and_step():
    assert (A * N + INDEX * B + 3).split_linear(INDEX) == (A * N + 3, B)
    assert (A + INDEX).split_linear(INDEX) == (A, ONE)
    assert A.split_linear(INDEX) == (A, ZERO)
    assert (INDEX % 4).split_linear(INDEX) is None
    assert (INDEX * INDEX).split_linear(INDEX) is None


def test_an_expression_has_no_truth_value():
    with pytest.raises(TypeError, match="no truth value"):
        bool(A < B)


def test_an_unpickled_expression_is_the_same_object():
    expression = (A * N + 1).define("size") // 4
    assert pickle.loads(pickle.dumps(expression)) is expression


def test_definitions_come_once_and_in_dependency_order():
    first = (A + 1).define("first")
    second = (first * first).define("second")
    assert list(generate_definitions([second + first, first])) == [first, second]


@pytest.mark.parametrize(
    ("expression", "hub", "wgsl"),
    [
        (3 - A * 2, "3 - a * 2", "3u - a * 2u"),
        (A * (B // 4), "a * (b // 4)", "a * (b / 4u)"),
        ((A + 1) % (B * N), "(a + 1) % (b * n)", "(a + 1u) % (b * n)"),
        (ceil_div(A, 8), "ceilDiv(a, 8)", "(a + 7u) / 8u"),
        (select_int(A < B, 1, A) * N, "(1 if a < b else a) * n", "select(a, 1u, a < b) * n"),
        ((A < B) & (A < N) | (B < N), "a < b and a < n or b < n", "(a < b && a < n) || b < n"),
    ],
)
def test_printing_uses_each_languages_syntax(expression, hub, wgsl):
    assert format_for_hub(expression) == hub
    assert WgslPrinter(lambda node: node.value.name).format(expression) == wgsl


def test_what_hosts_would_disagree_on_is_not_printed():
    with pytest.raises(ValueError, match="negative dividend"):
        format_for_hub((A - B) % 4)
    with pytest.raises(ValueError, match="cannot compute numel"):
        WgslPrinter(str).format(query_shape("x").element_count)
    assert format_for_hub(create_literal(-1e-7)) == "0 - 0.0000001"
    assert format_for_hub(query_attribute("items")) == 'attrs["items"]'


def test_a_message_keeps_its_text_as_text():
    message = create_message('a "quoted" }} ', create_shape(2, A), " and ", A + 1)
    assert evaluate_on_host(message, {"a": 3}) == 'a "quoted" }} [2, 3] and 4'
