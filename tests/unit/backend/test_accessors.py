import re

import pytest

from codegen.backend.compact_wgsl import compact_shader
from codegen.backend.render import render_bundle
from codegen.backend.variants import build_variants
from codegen.backend.wgsl.accessors import create_accessors
from codegen.backend.wgsl.library import Dependencies
from codegen.frontend.catalogue import read_manifest
from codegen.resources import MANIFESTS
from tests.helpers import SAMPLE, make_op, parse_uniform_fields


def generate_accessors(formula, shape_class, dtype, kind, port=None, **keys):
    """For one shader of an op over x and w: its accessors, their functions by name, the uniforms read."""
    op = make_op(formula, {"x": {}, "w": {"shape": shape_class, **(port or {})}}, dtypes=[dtype], **keys)
    (variant,) = (each.scheduled for each in build_variants(op, [128]))
    (shader,) = (shader for shader in variant.shaders if shader.kind == kind)
    dependencies = Dependencies()
    accessors = create_accessors(shader, variant.uniforms, dependencies)
    functions = {match[1]: text for text in accessors.declarations if (match := re.search(r"fn (\w+)", text))}
    return accessors, functions, set(dependencies.params)


def test_a_contiguous_port_moves_as_vectors_with_no_uniform():
    accessors, functions, uniforms = generate_accessors("x + w", "full", "float16", "bulk")
    assert accessors.element_types == {"x": "vec4u", "w": "vec4u", "y": "vec4u"}
    assert functions["load_w"] == "fn load_w(index: u32) -> vec4u {\n  return in_w[index];\n}"
    assert uniforms == set()


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("float32", "vec4u(in_w[0u])"),
        ("bfloat16", "vec4u((in_w[0u] & 0xffffu) * 0x10001u)"),
        ("float64", "vec2u(in_w[0u], in_w[1u]).xyxy"),
    ],
)
@pytest.mark.parametrize("kind", ["bulk", "tail"])
def test_a_scalar_is_replicated_from_a_binding_of_words(dtype, kind, expected):
    accessors, functions, _ = generate_accessors("x + w", "scalar", dtype, kind)
    assert (accessors.element_types["w"], f"return {expected};" in functions["load_w"]) == ("u32", True)


def test_an_absent_input_loads_its_default_in_the_ports_dtype():
    port = {"optional": True, "default": 1.0}
    _, functions, uniforms = generate_accessors("x + w", "full", "float16", "bulk", port)
    assert (
        "select(vec4u(0x3c003c00u, 0x3c003c00u, 0x3c003c00u, 0x3c003c00u), in_w[index]" in functions["load_w"]
    )
    assert uniforms == {"has_w"}


@pytest.mark.parametrize(
    ("shape_class", "element_type", "offset"),
    [("per_channel", "vec4u", "in_w[min(index,"), ("per_row", "u32", "in_w[row]")],
)
def test_indices_simplify_along_the_last_axis(shape_class, element_type, offset):
    accessors, functions, uniforms = generate_accessors("x / row_sum(x) * w", shape_class, "float32", "rows")
    assert (accessors.element_types["w"], offset in functions["load_w"]) == (element_type, True)
    assert "channels" not in uniforms


def test_the_same_port_is_gathered_where_the_row_may_be_longer_than_the_last_axis():
    accessors, functions, _ = generate_accessors(
        "x / row_sum(x) * w", "per_channel", "float32", "rows", row={"from": -2}
    )
    assert (accessors.element_types["w"], "divide_lanes(" in functions["load_w"]) == ("u32", True)


@pytest.mark.parametrize(
    ("formula", "kind", "function"),
    [
        ("x + w", "broadcast", "locate_inputs"),
        ("x + w", "gather", "load_w"),
        ("x + w", "tail", "load_w"),
        ("x / row_sum(x) * w", "rows", "locate_inputs"),
        ("x / row_sum(x) * w", "oddrows", "locate_inputs"),
        ("x / row_sum(x) * w", "anyrows", "load_w"),
    ],
)
def test_a_broadcast_is_mapped_in_one_function_and_at_every_rank(formula, kind, function):
    _, functions, uniforms = generate_accessors(formula, "broadcast", "float16", kind)
    assert [name for name, text in functions.items() if "stride_delta7_w" in text] == [function]
    assert uniforms >= {f"stride_delta{k}_w" for k in range(8)}


@pytest.mark.parametrize(("dtype", "expected"), [("float16", "atomic<u32>"), ("float32", "u32")])
def test_only_a_word_that_two_rows_share_needs_atomics(dtype, expected):
    accessors, functions, _ = generate_accessors("x / row_sum(x) * w", "full", dtype, "oddrows")
    assert (accessors.element_types["y"], "valid_length" in functions["store_y"]) == (expected, True)


@pytest.mark.parametrize("op_id", SAMPLE)
def test_a_shader_declares_the_uniforms_that_it_reads_at_the_offsets_in_its_header(op_id):
    files = render_bundle(read_manifest(MANIFESTS / f"{op_id}.toml"))
    for source in (content.decode() for path, content in files.items() if path.endswith(".wgsl")):
        documented = {name: int(offset) for offset, name in re.findall(r"offset +(\d+)  (\w+):", source)}
        declared = {name: offset for name, (offset, _) in parse_uniform_fields(source).items()}
        assert declared.keys() == set(re.findall(r"params\.(\w+)", "".join(compact_shader(source))))
        assert declared.items() <= documented.items()
