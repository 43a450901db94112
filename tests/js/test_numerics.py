"""The shaders under Chromium's compiler, called through the emitted module."""

import itertools
import json
import tomllib
from contextlib import closing, contextmanager

import numpy as np
import pytest

from codegen.backend.build import build_bundles
from codegen.bundle.cases import PinnedCases
from codegen.bundle.reader import Bundle
from codegen.frontend.builder import parse_manifest
from codegen.ir.dtypes import DTYPES
from codegen.resources import MANIFESTS
from codegen.runtime.call import check_call
from codegen.runtime.plan import Plan
from codegen.verify.browser.channel import Channel
from codegen.verify.browser.chromium import find_chromium
from codegen.verify.browser.runner import BrowserRunner
from codegen.verify.browser.session import launch_session
from codegen.verify.case import Case
from codegen.verify.examples import generate_example_cases
from codegen.verify.results import Result
from codegen.verify.verifier import run_cases
from tests.helpers import (
    CATALOGUE,
    EXAMPLES,
    GELU,
    SAMPLE,
    create_default_suite,
    make_op,
    make_operation_coverage_ops,
    render_in_memory,
    run_cli,
)

ALL_OPS = CATALOGUE + EXAMPLES


@pytest.fixture(scope="module")
def spot_check_session(catalogue):
    bundles = [Bundle.open(catalogue / op_id) for op_id in ALL_OPS]
    with launch_session(bundles, find_chromium(), use_gpu=False) as session:
        yield session


@contextmanager
def open_module(session, index, bundle):
    """Yield a function that asserts that some cases pass."""
    with closing(Channel(session.url, index)) as channel:
        runner = BrowserRunner(bundle, channel, {}, is_full_suite=False)

        def check_cases(cases, max_ulp=None):
            result = Result(bundle.op.id, "", {}, max_ulp)
            run_cases(bundle.op, runner, cases, result)
            assert (result.failures, result.elements > 0) == ([], True)

        yield check_cases
        channel.exchange({"type": "close", "passed": True})


@pytest.mark.parametrize("op_id", SAMPLE)
def test_every_shader_compiles_without_a_warning(document, site, op_id):
    shaders = [path.relative_to(site).as_posix() for path in (site / "dist" / op_id).rglob("*.wgsl")]
    assert len(shaders) >= 7
    assert document.evaluate("(urls) => import('./bridge.js').then((m) => m.compileAll(urls))", shaders) == []


@pytest.mark.parametrize(
    ("op_id", "dtypes", "options"),
    [
        (GELU, ["float32", "float64"], []),
        ("ai.onnx.Add", ["bfloat16"], []),
        ("ai.onnx.LayerNormalization", ["float16"], ["--attr=axis=-1", "--attr=epsilon=1e-5"]),
    ],
)
def test_verify_runs_every_shader_of_the_module(tmp_path, op_id, dtypes, options):
    """SwiftShader is slow, so each kind of op takes only some of the dtypes."""
    manifest = tomllib.loads((MANIFESTS / f"{op_id}.toml").read_text(encoding="utf-8"))
    op = parse_manifest(manifest | {"dtypes": dtypes, "examples": [], "max_ulp": {}})
    build_bundles([op], tmp_path)
    result = run_cli("verify", tmp_path / op_id, "--browser", "--json", *options)
    assert result.exit_code == 0, result.output
    plan = Bundle.open(tmp_path / op_id).parse_json("plan.json", Plan)
    executed = {
        shader for row in json.loads(result.stdout)["browser"]["results"] for shader in row["shaders"]
    }
    assert executed == {shader.file for shader in plan.list_shaders([plan.tunables.workgroup_size.default])}


@pytest.mark.parametrize("op_id", ALL_OPS)
def test_every_op_runs_in_every_dtype(spot_check_session, catalogue, op_id):
    bundle = Bundle.open(catalogue / op_id)
    op = bundle.op
    with open_module(spot_check_session, ALL_OPS.index(op_id), bundle) as check_cases:
        examples = bundle.parse_json("test.json", PinnedCases).cases
        check_cases([next(generate_example_cases(op, example)) for example in examples])
        for dtype in op.dtypes:
            cases = create_default_suite(bundle, dtype).generate_value_cases()
            check_cases(itertools.islice(cases, 2 if op.reduces else 6), op.max_ulp.get(dtype))


def test_a_users_op_runs_whatever_its_names_and_text():
    special_text = "*/ `${alert(1)}` </script> \\ \u2028 '\""
    op = make_op(
        "",
        {
            "constructor": {"doc": special_text},
            "toString": {"shape": "per_row"},
            "isPrototypeOf": {"optional": True, "default": 1},
        },
        id="test.default",
        summary=special_text,
        attributes={
            "valueOf": {"default": 3, "type": "int", "doc": special_text},
            "length": {"values": ["a-b", "0"]},
        },
        outputs={
            "then": {"formula": "constructor / toString - valueOf * isPrototypeOf"},
            "hasOwnProperty": {"formula": "-constructor if length == '0' else constructor * 3.4028235e38"},
        },
    )
    inputs = {name: np.full(port.resolve_shape((3, 5)), 0.25, np.float32) for name, port in op.inputs.items()}
    cases = [Case(value, check_call(op, inputs, {"length": value})) for value in ("a-b", "0")]
    cases.append(Case("absent", check_call(op, inputs | {"isPrototypeOf": None}, {"length": "0"})))
    bundle = render_in_memory(op)
    with (
        launch_session([bundle], find_chromium(), use_gpu=False) as session,
        open_module(session, 0, bundle) as check_cases,
    ):
        check_cases(cases)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_operation_meets_its_bound(dtype):
    bundles = [render_in_memory(op) for op in make_operation_coverage_ops(dtype)]
    with launch_session(bundles, find_chromium(), use_gpu=False) as session:
        for index, bundle in enumerate(bundles):
            with open_module(session, index, bundle) as check_cases:
                check_cases(list(create_default_suite(bundle, dtype).generate_value_cases())[1::4])
