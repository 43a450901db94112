import re

import numpy as np
import pytest
from pydantic import ValidationError

from codegen import CallError
from codegen.publish.contract import find_breaking_changes
from codegen.runtime.device import DEFAULT_LIMITS, get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.plan import Plan
from codegen.verify.settings import list_attribute_settings
from tests.helpers import make_op, render_in_memory


def make_ranged_op(**keys):
    return make_op("x * k", dtypes=["float32"], attributes={"k": keys})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"min": 2, "max": 1}, "`min` is 2, which is greater than `max`, 1"),
        ({"min": 1, "default": 0.5}, "expected at least 1, not 0.5"),
        ({"min": 0, "values": [1]}, "either `values` or a range"),
        ({"max": 0.5, "type": "int"}, "expected a 32-bit integer, not 0.5"),
        ({"max": float("nan")}, "expected a finite number"),
        ({"min": "0"}, "expected a finite number"),
    ],
)
def test_a_bad_range_is_explained(keys, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        make_ranged_op(**keys)


def test_calls_and_the_plan_reject_values_outside_the_range():
    bundle = render_in_memory(make_ranged_op(min=-1e-7, max=0.1))
    kernel, plan = Kernel(bundle, get_baseline_device()), bundle.parse_json("plan.json", Plan)
    for value in (-1e-7, 0.1, np.float32(0.1)):
        assert kernel({"x": np.float32(1)}, {"k": value})["y"] == np.float32(value)
    for value in (-0.5, 0.125):
        message = f"test.Op: attribute k: expected at least -1e-07 and at most 0.1, not {value}"
        with pytest.raises(CallError, match=message):
            kernel({"x": np.float32(1)}, {"k": value})
        with pytest.raises(CallError, match=message):
            plan.resolve_launch("float32", {"x": [1]}, {"k": value}, 128, DEFAULT_LIMITS)
    assert "at least -1e-07 and at most 0.1" in bundle.files["README.md"].decode()


@pytest.mark.parametrize("keys", [{"min": 5}, {"max": -3, "type": "int"}, {"min": 0.25, "max": 0.5}])
def test_verify_tries_the_limits_and_stays_within_them(keys):
    values = [setting["k"] for setting in list_attribute_settings(make_ranged_op(**keys), {})]
    assert {keys[key] for key in ("min", "max") if key in keys} < set(values)
    assert all(keys.get("min", -np.inf) <= value <= keys.get("max", np.inf) for value in values)


def test_only_a_narrower_range_breaks_the_contract():
    wide, narrow = make_ranged_op(min=0), make_ranged_op(min=0, max=4)
    assert list(find_breaking_changes(narrow, wide)) == []
    assert list(find_breaking_changes(wide, narrow)) == ["attribute k must now be at least 0 and at most 4"]
