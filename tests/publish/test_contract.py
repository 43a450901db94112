import pytest

from codegen.publish.contract import find_breaking_changes
from tests.helpers import make_op

PUBLISHED = {
    "inputs": {"x": {}, "g": {"shape": "per_row"}},
    "outputs": {"y": {"formula": "x"}, "z": {"formula": "g"}},
    "dtypes": ["float32", "float16"],
    "attributes": {
        "scale": {"default": 1.0},
        "count": {"type": "int"},
        "mode": {"default": "a", "values": ["a", "b"]},
    },
}


def override_attribute(name, **keys):
    return {"attributes": PUBLISHED["attributes"] | {name: keys}}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"summary": "Other words.", "dtypes": ["bfloat16", "float16", "float32"]}, []),
        ({"outputs": {name: {"formula": "x * g"} for name in "yzw"}}, []),
        (override_attribute("extra", default=0), []),
        (override_attribute("scale", default=1), []),
        (override_attribute("count", default=3), []),
        (override_attribute("mode", default="a", values=["c", "b", "a"]), []),
        ({"inputs": {"x": {}, "g": {"shape": "broadcast"}}}, []),
        ({"id": "test.op"}, ["the id changes from test.Op to test.op"]),
        ({"dtypes": ["float32"]}, ["dtype float16 is dropped"]),
        ({"outputs": {"y": {"formula": "x"}}}, ["output z is dropped"]),
        ({"inputs": {"x": {}, "g": {}}}, ["input g changes its shape from per_row to full"]),
        (
            {"inputs": {"x": {}, "h": {}}, "outputs": {name: {"formula": "x"} for name in "yz"}},
            ["input g is dropped", "input h is new and required"],
        ),
        ({"attributes": {}}, [f"attribute {name} is dropped" for name in PUBLISHED["attributes"]]),
        (override_attribute("extra"), ["attribute extra is new and required"]),
        (override_attribute("scale"), ["attribute scale loses its default, 1.0"]),
        (override_attribute("scale", default=2.0), ["attribute scale changes its default from 1.0 to 2.0"]),
        (override_attribute("scale", default=1, type="int"), ["attribute scale now takes only integers"]),
        (override_attribute("count", values=[1, 2]), ["attribute count now takes only 1, 2"]),
        (override_attribute("mode", default="a", values=["a"]), ["attribute mode no longer takes 'b'"]),
    ],
)
def test_only_breaking_changes_are_reported(change, expected):
    assert (
        list(find_breaking_changes(make_op("", **PUBLISHED), make_op("", **PUBLISHED | change))) == expected
    )


def test_an_optional_input_may_be_added_but_not_changed():
    def make_bias_op(**keys):
        return make_op("x", {"x": {}, "bias": keys})

    optional = make_bias_op(optional=True, default=0)
    assert (
        list(find_breaking_changes(make_op("x"), optional))
        == list(find_breaking_changes(make_bias_op(), optional))
        == []
    )
    assert list(find_breaking_changes(optional, make_bias_op())) == ["input bias is no longer optional"]
    changed = make_bias_op(optional=True, default=1)
    assert list(find_breaking_changes(optional, changed)) == [
        "input bias changes its default from 0.0 to 1.0"
    ]


def test_a_row_op_keeps_its_axes_and_its_output_types():
    def make_sum_op(row=None, **keys):
        return make_op("", outputs={"y": {"formula": "x"}, "s": {"formula": "row_sum(x)", **keys}}, row=row)

    assert list(find_breaking_changes(make_sum_op(optional=True), make_sum_op(row={"from": -1}))) == []
    assert list(
        find_breaking_changes(make_sum_op(), make_sum_op({"axis": 0}, shape="per_row", optional=True))
    ) == [
        "output s changes its shape or dtype",
        "output s becomes optional",
        "`row` changes",
    ]
