"""Seeded random manifests that reduce rows compile to shaders that meet the derived tolerance."""

import itertools
import math
import random

import pytest

from codegen.frontend.formula import REDUCTIONS
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.results import Result
from codegen.verify.verifier import run_cases
from tests.helpers import create_default_suite, make_op, render_in_memory

DTYPE_NAMES = ("float32", "float16", "bfloat16")
SHAPE_CLASSES = ("full", "per_row", "per_channel", "scalar", "broadcast")
ROW_FORMS = list(itertools.product(("axis", "from"), ("constant", "attribute")))
# The last two have merge rules that save a long row a phase.
REDUCED_TERMS = ("{0}", "{0}", "exp({0} - row_max({0}))", "({0} - row_mean({0})) * ({0} - row_mean({0}))")
UNARY_FORMS = ("abs({})", "tanh({})", "(-{})", "round_to_T({})", "rsqrt(abs({}) + 1)")
BINARY_FORMS = (
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} / (abs({}) + 1))",
    "max({}, {})",
    "({} if k < {} else 1.5)",
)
MAX_ELEMENT_COUNT = 20_000


def generate_formula(rng, names, depth):
    """An elementwise formula of `names`."""
    if depth == 0:
        return rng.choice(names)
    form = rng.choice(UNARY_FORMS + 2 * BINARY_FORMS)
    return form.format(*(generate_formula(rng, names, rng.randrange(depth)) for _ in range(form.count("{}"))))


def generate_manifest(seed):
    """The dtype, the form of the row and the inputs' shape classes cycle with `seed`. The rest is random."""
    rng = random.Random(seed)
    inputs = {"x": {}}
    for name, index in (("g", seed), ("h", 2 * seed + 1 + seed // len(SHAPE_CLASSES))):
        options = {"optional": True, "default": rng.choice([0.0, 0.5])} if rng.random() < 0.4 else {}
        inputs[name] = {"shape": SHAPE_CLASSES[index % len(SHAPE_CLASSES)], **options}
    steps = {}
    for index in range(rng.randint(2, 3)):
        # A reduction of an earlier one is nested. The others run in parallel.
        operand = rng.choice([*steps, "g", "h"] if steps else ["g", "h"])
        term = rng.choice(BINARY_FORMS).format(
            generate_formula(rng, ["x", "x", "g", "h"], rng.randrange(2)), operand
        )
        steps[f"r{index}"] = f"{rng.choice(sorted(REDUCTIONS))}({rng.choice(REDUCED_TERMS).format(term)})"
    *earlier_steps, last_step = steps
    statistic = {
        "formula": " - ".join([generate_formula(rng, [*steps, "k"], 1), *earlier_steps]),
        "shape": "per_row",
    }
    outputs = {
        "y": {"formula": f"{generate_formula(rng, [*inputs, *steps], 2)} + x * {last_step} + g * h"},
        "z": statistic | rng.choice([{}, {"dtype": "float32"}]) | {"optional": rng.random() < 0.5},
    }
    attributes = {"k": {"default": 0.75}}
    (key, source), axis = ROW_FORMS[seed % len(ROW_FORMS)], rng.choice([-1, -1, -2, 1])
    if source == "attribute":
        attributes["dim"] = {"default": axis, "type": "int"}
    return {
        "dtypes": [DTYPE_NAMES[seed % len(DTYPE_NAMES)]],
        "row": {key: "dim" if source == "attribute" else axis},
        "inputs": inputs,
        "attributes": attributes,
        "let": steps,
        "outputs": outputs,
    }


def sample_cases(suite, seed):
    """Ordinary values in each shader, and a fifth of the other small cases."""
    cases = itertools.chain(suite.generate_value_cases(), suite.generate_shape_cases())
    for index, case in enumerate(cases, seed):
        is_small = math.prod(case.call.compute_full_shape(suite.op)) <= MAX_ELEMENT_COUNT
        if case.name == "normal values" or (is_small and index % 5 == 0):
            yield case


@pytest.mark.parametrize("seed", range(8))
def test_any_formula_with_reductions_meets_the_derived_tolerance(seed):
    manifest = generate_manifest(seed)
    op = make_op("", **manifest)
    bundle, result = render_in_memory(op), Result(op.id, op.dtypes[0], {}, None)
    kernel = Kernel(bundle, get_baseline_device())
    run_cases(
        op, DeviceRunner(kernel), sample_cases(create_default_suite(bundle, op.dtypes[0]), seed), result
    )
    assert result.failures == [], manifest
    assert result.measured > 0
    assert len(result.shaders) >= 5
