"""The Python harness, @huggingface/jinja and the compiled JavaScript resolve every call identically."""

import random

from codegen import CallError
from codegen.backend.build import build_bundles
from codegen.bundle.reader import Bundle
from codegen.ir.dtypes import HUB_DTYPES
from codegen.resources import TEMPLATES
from codegen.runtime.plan import Plan
from tests.helpers import SAMPLE, make_op

LENGTHS = [0, 1, 1, 2, 3, 4, 7, 8, 64, 1023, 4096, 3145679, 3145681, 2**22]


def generate_call(rng, op):
    def generate_shape():
        return [rng.choice(LENGTHS) for _ in range(rng.choice([0, 1, 1, 2, 2]))] + [1] * rng.randrange(2)

    full_shape = (
        generate_shape()
        if rng.random() < 0.8
        else [rng.choice([1, 2, 3, 8]) for _ in range(rng.randint(3, 9))]
    )
    shapes = {name: list(port.resolve_shape(full_shape)) for name, port in op.inputs.items()}
    for name in op.select_inputs("broadcast"):
        shapes[name] = [rng.choice([length, length, 1]) for length in full_shape][rng.randrange(2) :]
    for name in op.optional_inputs:
        if rng.random() < 0.4:
            del shapes[name]
    if rng.random() < 0.3:
        shapes[rng.choice([*op.inputs, *op.outputs])] = rng.choice(
            [generate_shape(), full_shape, full_shape[:-1], [1, *full_shape]]
        )
    numbers = {
        name: rng.randint(-3, 2) if attribute.is_integer else rng.choice([0.0, 2.0, 1e-7, rng.uniform(-9, 9)])
        for name, attribute in op.numeric_attributes.items()
    }
    limits = {
        "maxStorageBufferBindingSize": rng.choice([1024, 2**27, 2**32 - 2**16]),
        "maxComputeWorkgroupsPerDimension": rng.choice([3, 65535, 2**31 - 1]),
    }
    return {
        "dtype": rng.choice(op.dtypes),
        "shapes": shapes,
        "attrs": numbers | rng.choice(op.choices),
        "limits": limits,
        "outputs": {
            n: True
            for n, port in op.outputs.items()
            if not port.optional or n in shapes or rng.random() < 0.5
        },
    }


def resolve_with_python(plan, call):
    try:
        launch = plan.resolve_launch(
            call["dtype"], call["shapes"], call["attrs"], 128, call["limits"], call["outputs"]
        )
    except CallError as error:
        return {"error": str(error)}
    return {
        "shapes": call["shapes"] | {name: list(shape) for name, shape in launch.output_shapes.items()},
        "dispatches": [
            [d.shader.file, list(d.bindings[:-1]), d.bindings[-1].hex(), list(d.grid)]
            for d in launch.dispatches
        ],
    }


def test_random_calls_get_the_same_shaders_shapes_uniforms_dispatch_and_error(node, catalogue, tmp_path):
    reserved_names_op = make_op(
        "values * items + none * keys",
        {
            "items": {"shape": "per_row"},
            "values": {"shape": "broadcast"},
            "none": {"shape": "broadcast", "optional": True, "default": 1},
        },
        attributes={
            "keys": {"type": "int", "min": -2},
            "pop": {"min": -9.5, "max": 1e20},
            "get": {"values": ["a", "b"]},
        },
    )
    build_bundles([reserved_names_op], tmp_path)
    rng, calls, expected = random.Random(0), [], []
    for directory in [
        *(catalogue / op_id for op_id in (*SAMPLE, "com.microsoft.SkipLayerNormalization")),
        tmp_path / reserved_names_op.id,
    ]:
        bundle = Bundle.open(directory)
        plan = bundle.parse_json("plan.json", Plan)
        for _ in range(200):
            calls.append(generate_call(rng, bundle.op) | {"bundle": directory.as_uri()})
            expected.append(resolve_with_python(plan, calls[-1]))
    results = node(
        "evaluate-plans.js", {"runtime": (TEMPLATES / "js/runtime/plan.js").as_uri(), "calls": calls}
    )
    for call, python, result in zip(calls, expected, results, strict=True):
        assert result == {"compiled": python, "jinja": python if call["dtype"] in HUB_DTYPES else None}, call
    errors = " ".join(outcome.get("error", "") for outcome in expected)
    assert all(
        message in errors
        for message in (
            "the shape of",
            "one value for each",
            "last dimension",
            "over the limit",
            "broadcasts to",
            "at most 8",
            "a single value",
            "broadcast together",
            "axis is",
            "expected at least -2, not -3",
        )
    )
    assert {len(outcome["dispatches"]) for outcome in expected if "error" not in outcome} >= {0, 1, 2}
