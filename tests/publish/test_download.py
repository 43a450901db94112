"""A downloaded bundle is a stranger's: its digests are right, and all else may be wrong."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from codegen.bundle.cases import Data, PinnedCase
from codegen.bundle.reader import METADATA, WEBGPU, compute_digest
from codegen.ir.operator import Operator
from codegen.runtime import bundle
from codegen.runtime.plan import Plan
from tests.helpers import read_tree, rewrite_bundle, run_cli
from tests.publish.conftest import REPO

EXAMPLE = ('"x + x" }', '"x + x" }\n[[examples]]\ninputs.x = [1]\noutputs.y = [2]')


def verify_from_hub(hub, files, *options, address=f"hf://{REPO}"):
    hub.repos.clear()
    hub.add("kernel", REPO).commit("v1", files)
    return run_cli("verify", address, *options)


def with_value(files, name, path, value):
    """The bundle, signed again, with one value of a JSON file replaced."""
    document = owner = json.loads(files[WEBGPU + name])
    for key in path[:-1]:
        owner = owner[key]
    owner[path[-1]] = value
    edited = {WEBGPU + name: json.dumps(document).encode()}
    metadata = json.loads(files[METADATA])
    metadata["digest"]["files"][name] = compute_digest(edited[WEBGPU + name])
    return files | {METADATA: json.dumps(metadata).encode()} | edited


def test_json_names_the_commit_and_nothing_is_written(hub, build, tmp_path):
    files, before = read_tree(build()), read_tree(tmp_path)
    report = json.loads(verify_from_hub(hub, files, "--json", address=f"hf://kernels/{REPO}@v1").stdout)
    commit = hub.repos["kernel", REPO].refs["v1"]
    assert (report["passed"], read_tree(tmp_path)) == (True, before)
    assert report["notes"][0] == (
        f"Downloaded hf://kernels/{REPO}@{commit}. Its JavaScript was not run, so it is not verified."
    )
    assert all(commit in request for request in hub.requests if "/resolve/" in request)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://me", "not of the form"),
        (f"hf://{REPO}@", "not of the form"),
        (f"hf://{REPO}/build", "not of the form"),
        (f"hf://datasets/{REPO}", "not of the form"),
        ("hf://../..", "not of the form"),
        ("hf://me/Double", "there is no kernel or model repository me/Double"),
        (f"hf://models/{REPO}", "there is no model repository"),
        (f"hf://{REPO}@v7", "with the revision 'v7'"),
        (f"hf://{REPO}@main", "it has no build/webgpu/metadata.json"),
    ],
)
def test_a_bad_address_exits_2(hub, build, address, message):
    result = verify_from_hub(hub, read_tree(build()), address=address)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


PASS = ("variants", 0, "passes", 0)


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("metadata.json", ("codegen", "files", "../../outside"), "", "not a path inside the bundle"),
        ("metadata.json", ("digest", "files", "/etc/hostname"), "", "not a path inside the bundle"),
        ("metadata.json", ("digest", "files", "a\\..\\b"), "", "not a path inside the bundle"),
        ("metadata.json", ("digest", "files"), {f"f{n}": "" for n in range(999)}, "at most 256"),
        ("metadata.json", ("codegen", "files", "index.js"), "", "does not match its digest"),
        ("metadata.json", ("codegen", "format"), 99, "upgrade wgsl-codegen"),
        ("op.json", ("id",), "acme.Other", "must be named as its op"),
        ("plan.json", ("derive", "bytes"), '"a" * 200000000', "failed"),
        ("plan.json", ("derive", "shapes"), "1", "already has a meaning"),
        ("plan.json", ("derive", "problem"), '"\\x1b[2J"', "\\x1b[2J"),
        ("plan.json", ("outputs", "y", "shape"), "7", "not a shape"),
        ("plan.json", ("inputs", "other"), {"dtype": "T", "shapeClass": "full"}, "disagree about the inputs"),
        ("plan.json", (*PASS, "shader"), "../../index.js", "no digest for"),
        ("plan.json", (*PASS, "dispatch"), {"x": "65535", "y": "65535"}, "far more than the call needs"),
        ("plan.json", ("tunables", "WORKGROUP_SIZE", "values"), [64, 128] * 999, "at most 8"),
        ("test.json", ("cases", 0, "inputs", "x", "shape"), [2**20, 2**20], "too large"),
        ("test.json", ("cases", 0, "inputs", "x", "shape"), [0, 2**30, 2**30, 2**30], "too large"),
        ("op.json", ("version",), 2, "v1 of me/acme.Double holds version 2"),
        ("plan.json", ("tunables", "WORKGROUP_SIZE", "values"), [64, 2**26], "less than or equal to 256"),
        ("plan.json", ("variants", 0, "priority"), 9, "unknown key 'priority'"),
        ("test.json", ("cases",), [[]] * 2**20, "more than 1048576 values"),
        ("test.json", ("cases", 0, "inputs", "x", "shape"), [1] * 99, "at most 32"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_hostile_bundle_is_refused(hub, build, name, path, value, message):
    result = verify_from_hub(hub, with_value(read_tree(build(EXAMPLE)), name, path, value))
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_a_huge_output_is_refused_before_it_is_allocated(hub, build):
    files = with_value(read_tree(build()), "plan.json", ("derive", "problem"), '""')
    files = with_value(files, "plan.json", ("outputs", "y", "shape"), "[1099511627776]")
    assert "disagree about the outputs" in verify_from_hub(hub, files).stderr


def test_a_download_stops_at_the_size_limit(hub, build):
    files = read_tree(build()) | {"README.md": bytes(bundle.MAX_BYTES)}
    assert "a bundle is at most 64 MiB" in verify_from_hub(hub, files).stderr


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("manifest.json", 'problem != \\"\\""\n', 'count > 0"\n'),
        ("*.wg128.wgsl", "// Bindings", "// {# Bindings"),
    ],
)
def test_a_bundle_that_would_show_the_loader_other_code_fails(hub, build, pattern, old, new):
    folder = build()
    rewrite_bundle(folder, pattern, old, new)
    result = verify_from_hub(hub, read_tree(folder))
    assert (result.exit_code, "does not follow plan.json" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("manifest.json", ("variants",), [], "manifest.json does not follow"),
        ("manifest.json", ("typeConstraints", "T"), ["bfloat16"], "manifest.json does not follow"),
        ("manifest.json", ("derive", "elementBytes"), "2", "manifest.json does not follow"),
        ("manifest.json", ("requires",), {}, "manifest.json does not follow"),
        ("plan.json", ("attributes",), {"k": {"default": 99}}, "plan.json does not follow op.json"),
        ("metadata.json", ("webgpu",), {}, "metadata.json does not have"),
    ],
)
def test_files_that_disagree_fail(hub, build, name, path, value, message):
    result = verify_from_hub(hub, with_value(read_tree(build()), name, path, value))
    assert (result.exit_code, message in result.stdout) == (1, True), result.output


def test_an_empty_kernel_repository_does_not_hide_a_model_repository(hub, build):
    hub.add("kernel", REPO)
    hub.add("model", REPO).commit("v1", read_tree(build()))
    assert [run_cli("verify", f"hf://{REPO}{revision}").exit_code for revision in ("", "@v1")] == [0, 0]
    assert "only `codegen verify` takes" in run_cli("bench", f"hf://{REPO}").stderr


@pytest.mark.parametrize(
    ("model", "document"),
    [
        (Data, {"values": [[]] * 999}),
        (PinnedCase, {"inputs": {f"x{n}": 0 for n in range(999)}}),
        (Operator, {"dtypes": [0] * 999, "inputs": {f"x{n}": 0 for n in range(999)}}),
        (Plan, {"inputs": {f"x{n}": 0 for n in range(999)}, "typeConstraints": {"T": [0] * 999}}),
    ],
)
def test_a_thousand_faults_cost_no_more_than_a_few(model, document):
    with pytest.raises(ValidationError) as caught:
        model.model_validate_json(json.dumps(document))
    assert caught.value.error_count() < 12


def paths_in(node):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return [(key, *rest) for key, child in children for rest in [(), *paths_in(child)]]


def test_no_edit_of_a_bundles_json_gives_a_traceback(hub, build):
    files = read_tree(build(EXAMPLE))
    names = ("plan.json", "test.json", "op.json", "manifest.json")
    places = [(name, path) for name in names for path in paths_in(json.loads(files[WEBGPU + name]))]
    values = [None, True, -1, 0, 2**70, 1e300, "", "x", "y", "[]", "-1", "shapes", "count", [], [[]], {}]

    @settings(max_examples=30, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(places), st.sampled_from(values))
    def check(place, value):
        assert verify_from_hub(hub, with_value(files, *place, value)).exit_code in (0, 1, 2)

    check()
