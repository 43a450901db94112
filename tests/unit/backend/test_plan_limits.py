"""The largest valid manifests give plans that the runtime's limits admit."""

import pytest

from codegen import CallError
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Plan
from tests.helpers import make_op, render_in_memory


def test_the_deepest_chain_of_reductions_has_a_pass_for_each_phase():
    steps = {"s0": "x"} | {f"s{k + 1}": f"s{k} / row_sum(abs(s{k}))" for k in range(8)}
    outputs = {"y": {"formula": "s8 * w"}, "total": {"formula": "row_sum(abs(s7))", "shape": "per_row"}}
    inputs = {"x": {}, "w": {"shape": "broadcast"}}
    op = make_op("", inputs, dtypes=["float16"], row={"axis": 1}, let=steps, outputs=outputs)
    plan = render_in_memory(op).parse_json("plan.json", Plan)
    launch = plan.resolve_launch("float16", {"x": [2, 4099], "w": [4099]}, {}, 128, DEFAULT_LIMITS)
    assert len(launch.dispatches) == 2 * 9


def test_many_checks_with_long_names_still_report_the_first_that_fails():
    inputs = {f"x{k}".ljust(64, "_"): {"shape": "broadcast"} for k in range(7)}
    attributes = {f"a{k}".ljust(64, "_"): {"default": 1, "min": -1e38, "max": 1e38} for k in range(32)}
    op = make_op("+".join(inputs), inputs, dtypes=["float32"], attributes=attributes)
    plan = render_in_memory(op).parse_json("plan.json", Plan)

    def resolve_launch(shapes, attrs):
        shapes, attrs = dict.fromkeys(inputs, (3,)) | shapes, dict.fromkeys(attributes, 1) | attrs
        return plan.resolve_launch("float32", shapes, attrs, 128, DEFAULT_LIMITS)

    assert resolve_launch({}, {}).output_shapes == {"y": (3,)}
    wrong_shape = {next(iter(inputs)): (2,)}
    with pytest.raises(CallError, match="do not broadcast"):
        resolve_launch(wrong_shape, {})
    for name in list(attributes)[::31]:
        with pytest.raises(CallError, match=f"attribute {name}: expected"):
            resolve_launch(wrong_shape, {name: 2e38})
