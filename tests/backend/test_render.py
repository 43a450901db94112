import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from markdown_it import MarkdownIt

from codegen.backend.cases import build_bench_cases
from codegen.backend.render import render_bundle
from codegen.backend.wgsl.literals import format_f32
from codegen.bundle.reader import WEBGPU, Bundle
from codegen.errors import ManifestError
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.plan import Plan
from codegen.verify.consistency import find_inconsistencies
from tests.helpers import (
    CORE,
    GELU,
    ROOT,
    SAMPLE,
    extract_code_blocks,
    make_op,
    read_tree,
    render_in_memory,
    run_cli,
)


def test_the_tracked_bundles_are_what_a_build_writes():
    result = run_cli("build", *CORE, "--check", "--out", ROOT / "dist")
    assert result.exit_code == 0, result.output


def test_a_build_in_another_process_and_directory_gives_the_same_bytes(dist, tmp_path):
    command = [sys.executable, "-m", "codegen", "build", *CORE]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert read_tree(tmp_path / "dist") == read_tree(dist)


def test_there_is_a_shader_for_each_dtype_form_and_workgroup_size(dist):
    for dtype in ("f32", "f16", "bf16"):
        for form in ("none", "tanh"):
            for size in (64, 128, 256):
                shader = (dist / GELU / WEBGPU / f"gelu.{dtype}.{form}.bulk.wg{size}.wgsl").read_text()
                assert f"@workgroup_size({size})" in shader
                assert ("fn gelu_tanh" in shader) == (form == "tanh")


def test_no_python_or_template_names_an_op():
    for path in [*(ROOT / "codegen").rglob("*.py"), *(ROOT / "templates").rglob("*.*")]:
        assert not re.search(r"Gelu|SwiGLU|GatedAdd", path.read_text()), path


def test_float_literals_are_short_exact_and_in_range():
    assert [format_f32(value) for value in (0.1, 2, 1e-7)] == ["0.1", "2.0", "1e-07"]
    largest = np.finfo(np.float32).max
    assert float(format_f32(largest)) <= float(largest) == float(np.float32(format_f32(largest)))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a | b\n# c",
        "[x](http://a) ![y](b) `c` *d* _e_",
        "1. x",
        "- x",
        "---",
        "&amp; \\",
    ],
)
def test_users_text_stays_text_on_the_card(text):
    card = render_bundle(make_op("x", {"x": {"doc": text}}, summary=text))["README.md"].decode()
    tokens = MarkdownIt().enable("table").parse(card)
    plain = [t.children[0].content for t in tokens if t.children and [c.type for c in t.children] == ["text"]]
    assert plain.count(" ".join(text.split())) == 2


def test_names_that_wgsl_jinja_or_the_hub_reserve_just_work():
    names = ["f16", "params", "values", "true", "fn", "count"]
    op = make_op(
        "f16 + params + values + true + fn + count * items",
        names,
        summary="{{ 1 }} */ {% if %}",
        attributes={"items": {"default": 2, "type": "int"}, "loop": {"default": "1h", "values": ["1h"]}},
    )
    bundle = render_in_memory(op)
    result = Kernel(bundle, get_baseline_device())({name: np.ones(3, np.float16) for name in names})
    assert result["y"].tolist() == [7, 7, 7]


def test_a_port_may_have_the_name_of_a_binding_of_ours():
    outputs = {
        name: {"formula": "row_sum(placeholder1)", "optional": name != "y"} for name in ("y", "a", "a_")
    }
    inputs = {name: np.ones(2, np.float32) for name in ("placeholder1", "placeholder1_", "partials")}
    op = make_op("", inputs.keys(), dtypes=["float32"], outputs=outputs)
    assert Kernel(render_in_memory(op), get_baseline_device())(inputs)["y"].tolist() == [2, 2]


def test_an_op_whose_row_is_the_whole_tensor_has_bench_cases_of_each_size():
    op = make_op("x / row_sum(x)", dtypes=["float32"], row={"from": 0})
    sizes = [np.prod(case.inputs["x"].shape) for case in build_bench_cases(op, [128]).cases]
    assert sizes[:3] == [1 << 12, 1 << 21, 1 << 25]


def test_too_many_optional_tensors_are_rejected():
    outputs = {
        f"y{k}": {"formula": "row_max(x)", "optional": k > 0, "shape": "full" if k < 6 else "per_row"}
        for k in range(12)
    }
    with pytest.raises(ManifestError, match="doubles with each optional tensor"):
        render_bundle(make_op("", outputs=outputs, attributes={"mode": {"values": ["a", "b", "c"]}}))


def test_many_optional_tensors_give_a_bundle_that_opens():
    outputs = {"y": {"formula": "x"}} | {f"z{k}": {"formula": "x", "optional": True} for k in range(5)}
    outputs |= {f"s{k}": {"formula": "row_sum(x)", "shape": "per_row", "optional": True} for k in range(6)}
    bundle = Bundle("test", render_bundle(make_op("", outputs=outputs)))
    assert list(find_inconsistencies(bundle, bundle.parse_json("plan.json", Plan))) == []


def test_special_values_in_examples_are_valid_json():
    values = [float("nan"), float("inf"), -float("inf"), 0.1]
    op = make_op("x", examples=[{"dtype": "float16", "inputs": {"x": values}, "outputs": {"y": values}}])
    (case,) = json.loads(render_bundle(op)[WEBGPU + "test.json"])["cases"]
    assert case["inputs"]["x"]["data"]["values"] == ["NaN", "Infinity", "-Infinity", float(np.float16(0.1))]


def test_the_cards_python_example_runs(catalogue, monkeypatch):
    monkeypatch.chdir(catalogue)
    for op_id in SAMPLE:
        scope = {}
        exec(extract_code_blocks(catalogue / op_id / "README.md", "python")[-1], scope)
        assert [tensor.shape for tensor in scope["result"].values()] == [(2, 3)]


def test_string_values_that_make_too_long_a_file_name_are_rejected():
    attributes = {f"mode{k}": {"values": ["v" * 32]} for k in range(9)}
    with pytest.raises(ManifestError, match=r"a file name of 3.. characters, and the limit is 255"):
        render_bundle(make_op("x", attributes=attributes))
