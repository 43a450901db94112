"""`codegen bench --shape`."""

import json
import math

import pytest

from codegen.backend.build import build_bundles
from codegen.bench import benchmark
from codegen.bench.ceiling import time_beside_copy
from codegen.bench.workloads import infer_input_shapes
from codegen.frontend.catalogue import read_manifest
from codegen.ir.dtypes import DTYPES
from codegen.resources import MANIFESTS
from tests.helpers import GATED_ADD, GELU, SWIGLU, make_op, run_cli

MIXED_INPUTS = {
    "x": {},
    "residual": {},
    "gate": {"shape": "per_row"},
    "bias": {"shape": "per_channel"},
    "limit": {"shape": "scalar"},
    "weight": {"shape": "broadcast"},
}


@pytest.fixture(scope="module")
def broadcast_dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("broadcast")
    build_bundles(
        [make_op("a + b", {name: {"shape": "broadcast"} for name in "ab"}, dtypes=["float16"])], directory
    )
    return directory


def run_bench(dist, arguments):
    result = run_cli("bench", "--dist", dist, "--json", *arguments.split())
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["results"]


@pytest.mark.parametrize("named_shapes", [{"x": (2, 5, 8)}, {"residual": (2, 5, 8), "weight": (2, 1, 8)}])
def test_unnamed_inputs_follow_their_shape_class(named_shapes):
    op = make_op("min(x * weight + residual * gate + bias, limit)", MIXED_INPUTS)
    expected = {
        "x": (2, 5, 8),
        "residual": (2, 5, 8),
        "gate": (2, 5, 1),
        "bias": (8,),
        "limit": (),
        "weight": (8,),
    }
    assert infer_input_shapes(op, named_shapes) == expected | named_shapes


@pytest.mark.parametrize(
    ("name", "named_shapes", "expected"),
    [
        ("Add", {"b": (3, 4)}, {"a": (3, 4), "b": (3, 4)}),
        ("Add", {"a": (3, 1), "b": (4,)}, {"a": (3, 1), "b": (4,)}),
        ("LayerNormalization", {"x": (3, 4)}, {"x": (3, 4), "scale": (4,), "b": (4,)}),
    ],
)
def test_input_shapes_of_built_in_ops(name, named_shapes, expected):
    assert infer_input_shapes(read_manifest(MANIFESTS / f"ai.onnx.{name}.toml"), named_shapes) == expected


def test_a_shape_is_timed_in_every_dtype_at_every_workgroup_size(dist):
    timings = run_bench(dist, "GatedAdd --shape Y=2,5,7")
    assert [(timing["case"], timing["preset"], timing["workgroup_size"]) for timing in timings] == [
        (f"{dtype}_2x5x7", "custom", size) for dtype in ("f32", "f16", "bf16") for size in (64, 128, 256)
    ]
    for timing in timings:
        byte_count = (3 * 70 + 10) * DTYPES[timing["dtype"]].size
        assert timing["gb_per_s"] == pytest.approx(byte_count / timing["microseconds"] / 1e3)


@pytest.mark.parametrize(
    ("a", "b", "case", "input_count", "output_count", "copy_bytes"),
    [
        ("2,1,8", "2,5,8", "f16_2x5x8_2x1x8", 96, 80, 160),
        ("9,1", "7", "f16_9x7_9x1_7", 16, 63, 128),
        ("", "24", "f16_24_scalar", 25, 24, 48),
        ("", "", "f16_scalar", 2, 1, 16),
    ],
)
def test_the_copy_has_the_size_of_the_largest_tensor(
    broadcast_dist, monkeypatch, a, b, case, input_count, output_count, copy_bytes
):
    copy_sizes = []

    def record_copy(device, candidates, source, target):
        copy_sizes.append((source.size, target.size))
        return time_beside_copy(device, candidates, source, target)

    monkeypatch.setattr(benchmark, "time_beside_copy", record_copy)
    timing, *_ = run_bench(broadcast_dist, f"--shape a={a} --shape b={b}")
    seconds = timing["microseconds"] / 1e6
    assert (timing["case"], copy_sizes) == (case, [(copy_bytes, copy_bytes)])
    assert timing["gb_per_s"] * 1e9 * seconds == pytest.approx(2 * (input_count + output_count))
    assert timing["elements_per_s"] * seconds == pytest.approx(output_count)
    assert 0 < timing["copy_gb_per_s"] < math.inf


def test_a_preset_is_timed_only_if_it_is_named_too(broadcast_dist):
    timings = run_bench(broadcast_dist, "--shape a=8 --preset smoke")
    assert [timing["preset"] for timing in timings] == ["smoke"] * 3 + ["custom"] * 3


def test_each_op_takes_the_shapes_of_its_inputs(dist):
    timings = run_bench(dist, "SwiGLU GatedAdd --shape a=3,8 --shape X=16")
    sizes = {(timing["op"], timing["case"].rpartition("_")[2]) for timing in timings}
    assert sizes == {(SWIGLU, "3x8"), (GATED_ADD, "16")}


def test_a_dtype_in_which_the_shape_is_oversized_is_skipped(dist, monkeypatch):
    workloads = []
    monkeypatch.setattr(benchmark, "time_workloads", lambda *arguments: workloads.extend(arguments[2]) or [])
    result = run_cli("bench", "Gelu", "--dist", dist, "--shape", "x=4096,8192")
    assert (result.exit_code, result.stderr.count("skipped")) == (0, 1)
    assert f"{GELU}: skipped float64: a tensor of shape [4096, 8192] exceeds" in result.stderr
    assert [workload.name for workload in workloads] == [
        f"{dtype}_{form}_4096x8192" for dtype in ("f32", "f16", "bf16") for form in ("none", "tanh")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[
            (f"Gelu --shape {setting}", "--shape takes PORT=DIMENSIONS")
            for setting in ("x", "2,3", "x=2x3", "x=2,,3", "x=-1", "x=1.5", "x=[2]", "x=" + "9" * 30)
        ],
        ("Gelu --shape X=4", "unknown input 'X'; did you mean 'x'?"),
        ("Gelu --shape y=4", "unknown input 'y'; known: x"),
        ("Gelu --shape x=4 --shape x=8", "--shape names x twice"),
        ("Gelu --shape x=4,0", "the tensor is empty"),
        ("Gelu --shape x=1" + ",1" * 40, "x has rank 41; expected at most 32"),
        ("Gelu --shape x=100000,100000", "exceeds WebGPU's default limit of 128 MiB in every dtype"),
        ("GatedAdd --shape X=4 --shape gate=100000,100000", "exceeds WebGPU's default limit"),
        ("GatedAdd --shape gate=4,1", "--shape must name the input X or Y"),
        ("GatedAdd --shape X=2,3 --shape gate=2,3", "gate has shape [2, 3]; expected [2, 1]"),
        ("GatedAdd --shape X=", "X has shape []"),
        ("SwiGLU --shape a=2 --shape b=3", "b has shape [3]; expected [2]"),
        ("Gelu SwiGLU --shape x=4", f"{SWIGLU}: --shape must name the input a or b"),
    ],
)
def test_an_invalid_shape_exits_2_before_any_timing(dist, monkeypatch, arguments, message):
    monkeypatch.setattr(benchmark, "time_workloads", None)
    result = run_cli("bench", "--dist", dist, *arguments.split())
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
