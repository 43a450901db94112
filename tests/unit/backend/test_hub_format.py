"""The rules by which @huggingface/kernels 0.0.1-preview.3 loads a repository. An unknown key fails it."""

import base64
import hashlib
import json
import re
from functools import cache

import pytest
from jinja2 import Environment, nodes

from codegen.backend.render import render_bundle
from codegen.bundle.reader import WEBGPU
from codegen.frontend.catalogue import read_directory
from codegen.resources import MANIFESTS
from tests.helpers import make_op, parse_uniform_fields

KEYS = {
    "top": "$schema domain name description conformance sinceVersion inputs outputs args attributes "
    "attributeConstraints typeConstraints tunables derive when requires bindings variants onnx",
    "port": "description onnx dtype rank optional shape",
    "attribute": "default description",
    "constraint": "required values",
    "variant": "id description priority when demoteWhen supersededBy requires tunables derive "
    "intermediates passes",
    "intermediate": "id dtype shape zeroInit",
    "pass": "id name shader derive bindings dispatch",
    "binding": "name arg scratch buffer elementType length struct structName",
    "field": "name type value required internal default",
}
NAMESPACES = "shapes ranks dtypes logicalDtypes tensorDtypes present attrs args tunables device"
HELPERS = (
    "ceil floor min max pow ceilDiv pow2ceil log2ceil numel dim fill prefix suffix sameShape broadcastShape "
    "broadcastable dtypeBytes pick outer inner rows"
)
BUILT_IN = set(f"{NAMESPACES} {HELPERS}".split())
RESERVED = BUILT_IN | {"T", "env", "constants", "source", "range", "loop", "namespace", "dict"}

AWKWARD = make_op(
    "params * f16 + k",
    {"params": {}, "f16": {"shape": "per_row"}},
    license="MIT",
    attributes={
        "k": {"type": "int"},
        "j": {"min": -1e-7, "max": 1e20},
        "mode": {"values": ["f16", "1.0h", "a-b"]},
    },
)
OPS = [*(op for op in read_directory(MANIFESTS)), AWKWARD]


@pytest.fixture(scope="module", params=OPS, ids=lambda op: op.id)
def files(request):
    return render_bundle(request.param)


@pytest.fixture
def manifest(files):
    """With its families expanded, as that loader does."""
    written = json.loads(files[WEBGPU + "manifest.json"])
    variants = []
    for entry in written["variants"]:
        assert "cases" not in entry or set(entry) == {"cases", "variants"}
        variants += [
            substitute_case(template, case)
            for case in entry.get("cases", [{}])
            for template in entry.get("variants", [entry])
        ]
    return written | {"variants": variants}


def substitute_case(node, case):
    if isinstance(node, dict):
        return {key: substitute_case(value, case) for key, value in node.items()}
    if isinstance(node, list):
        return [substitute_case(item, case) for item in node]
    if isinstance(node, str) and case:
        return case[node[1:-1]] if re.fullmatch(r"\{\w+\}", node) else node.format_map(case)
    return node


def check_keys(kind, table):
    return set(table) <= {"$comment", *KEYS[kind].split()}


def generate_passes(manifest):
    return [step for variant in manifest["variants"] for step in variant["passes"]]


def test_metadata_names_the_op_and_digests_every_file(files, manifest):
    metadata = json.loads(files[WEBGPU + "metadata.json"])
    assert metadata["name"] == f"{manifest['domain']}.{manifest['name']}"
    assert re.fullmatch(
        rf"_{metadata['name'].lower().replace('.', '_')}_webgpu_[0-9a-f]{{7}}", metadata["id"]
    )
    assert (metadata["version"], metadata["backend"]) == (1, {"type": "webgpu"})
    assert (metadata["digest"]["algorithm"], metadata["webgpu"]["manifestSpec"]) == ("sha256", "2.1")
    listed = {WEBGPU + name: value for name, value in metadata["digest"]["files"].items()}
    assert not any(name.startswith(WEBGPU) for name in metadata["codegen"]["files"])
    assert listed | metadata["codegen"]["files"] == {
        path: base64.b64encode(hashlib.sha256(content).digest()).decode()
        for path, content in files.items()
        if path != WEBGPU + "metadata.json"
    }
    shaders = {
        variant["id"]: [step["shader"] for step in variant["passes"]] for variant in manifest["variants"]
    }
    assert metadata["webgpu"]["variants"] == shaders
    assert len(shaders) == len(manifest["variants"])
    for name in (name for names in shaders.values() for name in names):
        assert name.endswith((".wgsl", ".wgsl.jinja"))
        assert WEBGPU + name in listed
    for path, content in files.items():
        assert re.fullmatch(r"[A-Za-z0-9._/-]+", path)
        assert ".." not in path
        assert not content.decode().startswith("\ufeff")


def test_the_manifest_has_only_keys_and_dtypes_that_the_loader_knows(manifest):
    assert check_keys("top", manifest)
    assert re.fullmatch(r"[a-z][a-z0-9]*(\.[A-Za-z][A-Za-z0-9_]*)*", manifest["domain"])
    assert manifest["typeConstraints"] == {"T": ["float32", "float16"]}
    assert all(check_keys("port", port) for port in (manifest["inputs"] | manifest["outputs"]).values())
    assert all(check_keys("attribute", attribute) for attribute in manifest.get("attributes", {}).values())
    assert all(check_keys("constraint", rule) for rule in manifest.get("attributeConstraints", {}).values())
    for variant in manifest["variants"]:
        assert check_keys("variant", variant)
        assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_]*", variant["id"])
        assert isinstance(variant["when"], list)
        assert variant["when"]
    assert all(
        check_keys("pass", step) and {"x"} <= set(step["dispatch"]) <= set("xyz")
        for step in generate_passes(manifest)
    )
    assert not re.search(r"f16Ok|\"requires\"", json.dumps(manifest))


def test_bindings_match_each_shader(files, manifest):
    ports = manifest["inputs"] | manifest["outputs"]
    for variant, step in ((v, step) for v in manifest["variants"][1:] for step in v["passes"]):
        source = files[WEBGPU + step["shader"]].decode()
        *buffers, block = step["bindings"]
        names = [binding if isinstance(binding, str) else binding["name"] for binding in step["bindings"]]
        assert len(set(names)) == len(names)
        for repeat in (binding for binding in buffers if isinstance(binding, dict)):
            assert set(repeat) == {"name", "arg"}
            assert repeat["arg"] in manifest["inputs"]
            assert repeat["name"] not in ports
        tensors = [binding if isinstance(binding, str) else binding["arg"] for binding in buffers]
        assert all(check_keys("intermediate", each) for each in variant.get("intermediates", []))
        assert set(tensors) <= {*ports, *(each["id"] for each in variant.get("intermediates", []))}
        written = [name for name in tensors if name not in manifest["inputs"]]
        assert len(set(written)) == len(written)
        assert len(tensors) <= 8
        assert check_keys("binding", block)
        assert block["name"] not in ports
        spaces = ["storage, read_write" if name in written else "storage, read" for name in tensors]
        declared = re.findall(r"@group\(0\) @binding\((\d+)\) var<([^>]+)>", source)
        assert declared == [(str(slot), space) for slot, space in enumerate([*spaces, "uniform"])]
        packed = {field["name"]: (4 * index, field["type"]) for index, field in enumerate(block["struct"])}
        assert parse_uniform_fields(source).items() <= packed.items()
        assert all(check_keys("field", field) for field in block["struct"])
        assert "fn main(" in source
        # Buffers are padded only to 4 bytes, so the pass that reaches the end must not bind vectors.
        assert not re.match("tail|wordrows|oddrows|anyrows|statistics", step["id"]) or not re.search(
            "@binding.*vec4", source
        )


def test_families_keep_the_manifest_small(files):
    assert len(files[WEBGPU + "manifest.json"]) < 128 << 10


def test_no_variant_binds_a_tensor_that_may_be_absent(manifest):
    for name in (
        name for name, port in (manifest["inputs"] | manifest["outputs"]).items() if port.get("optional")
    ):
        for variant in manifest["variants"]:
            bound = any(name in step["bindings"] for step in variant["passes"])
            assert bound == (f"present.{name}" in variant["when"])


@cache
def parse_expression(expression):
    return Environment().parse("{{ " + expression + " }}")


def check_expression(expression, visible):
    tree = parse_expression(expression)
    assert {node.name for node in tree.find_all(nodes.Name)} <= visible, expression
    assert all(len(node.ops) == 1 for node in tree.find_all(nodes.Compare))
    assert {node.name for node in tree.find_all(nodes.Filter)} <= {"join"}
    assert not re.search(r"\b\d+[eE][-+]?\d|\b0x|<<|&", re.sub(r'"[^"]*"', "", expression))


def check_derives(derives, visible):
    for name, expression in derives.items():
        assert name not in RESERVED
        check_expression(expression, visible)
        visible = visible | {name}
    return visible


def test_expressions_use_only_what_is_in_scope_where_they_run(manifest):
    for port in manifest["outputs"].values():
        check_expression(port["shape"], BUILT_IN - {"device"})
    outer = check_derives(manifest["derive"], BUILT_IN)
    for variant in manifest["variants"]:
        for condition in variant["when"]:
            check_expression(condition, outer)
        inner = check_derives(variant.get("derive", {}), outer)
        for step in variant["passes"]:
            fields = [
                field
                for item in step["bindings"]
                if isinstance(item, dict)
                for field in item.get("struct", [])
            ]
            for expression in [*step["dispatch"].values(), *(field["value"] for field in fields)]:
                check_expression(expression, inner)


def test_a_bad_call_takes_a_variant_that_throws_its_message(files, manifest):
    rejection, *others = manifest["variants"]
    assert rejection["when"] == ['problem != ""']
    assert all(variant.get("priority", 0) < rejection["priority"] for variant in others)
    template = Environment().from_string(files[WEBGPU + rejection["passes"][0]["shader"]].decode())
    assert template.render(problem="why", raise_exception=lambda message: f"raised {message}") == "raised why"
    for name in manifest["outputs"]:
        assert f"sameShape(shapes.{name}," in manifest["derive"]["problem"]
    assert "maxStorageBufferBindingSize" in manifest["derive"]["problem"]


def test_no_shader_looks_like_a_template_or_asks_for_shader_f16(files):
    for path in (path for path in files if path.endswith(".wgsl")):
        assert not re.search(r"\{[{%#-]|[-%#]\}|\bf16\b|\b[\d.]+h\b", files[path].decode()), path


def test_the_card_has_the_hubs_front_matter_and_sections(files):
    card = files["README.md"].decode()
    assert re.match(
        r"---\nlibrary_name: kernels\nlicense: \S+\ntags:\n  - kernel\n  - webgpu\n  - wgsl\n---\n", card
    )
    sections = ["Description", "Inputs", "Outputs", "Attributes", "Type constraints", "Files", "Usage"]
    assert re.findall(r"^## (.*)", card, re.MULTILINE) == sections


def test_cases_have_the_hubs_form(files):
    for case in json.loads(files[WEBGPU + "test.json"])["cases"]:
        assert set(case) - {"anyRowLength"} == {"name", "attrs", "inputs", "outputs"}
        for tensor in case["outputs"].values():
            assert set(tensor) == {"dtype", "shape", "data", "tolerance", "relTolerance"}
            assert tensor["data"]["kind"] == "values"
    bench = json.loads(files[WEBGPU + "bench.json"])
    assert bench["tunableSpace"] in ({"WORKGROUP_SIZE": [64, 128, 256]}, {"WORKGROUP_SIZE": [128]})
    for case in bench["cases"]:
        assert all(
            set(port) == {"shape", "dtype", "dist", "seed", "scale"} for port in case["inputs"].values()
        )
        assert case["bench"]["metrics"][0]["type"] == "bandwidth"
