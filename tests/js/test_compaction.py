"""The module carries the shaders and the runtime with only comments and whitespace removed."""

import re

import pytest

from codegen.backend.compact_js import compact_script
from codegen.backend.compact_wgsl import deduplicate_declarations
from codegen.backend.js import concatenate_modules
from codegen.bundle.reader import WEBGPU, find_bundles

WGSL_TOKEN = re.compile(r"[\w.]+|<<=?|>>=?|&&|\|\||\+\+|--|->|[-+*/%&|^<>=!]=|\S")

SUBGROUP_SHADER = """
enable subgroups;
override size: u32 = 64; // A comment.
struct Totals { subgroup_size: u32, }
@group(0) @binding(0) var<storage, read_write> totals: Totals;
@compute @workgroup_size(size)
fn main(@builtin(subgroup_size) subgroup_size: u32, @builtin(subgroup_invocation_id) lane: u32) {
  totals.subgroup_size = subgroupAdd(lane) + subgroup_size + u32(0.50 - -1.0);
}
"""


def tokenize_wgsl(source):
    return WGSL_TOKEN.findall(re.sub(r"//.*|/\*.*?\*/", " ", source))


def compact_and_join(source):
    declarations, shaders = deduplicate_declarations({"other": "fn main() {}", "shader": source})
    return "".join(declarations[index] for index in shaders["shader"])


def test_every_shader_in_a_module_has_the_tokens_of_its_file(node, catalogue):
    directories = list(find_bundles(catalogue).values())
    modules = node("list-shaders.js", [directory.as_uri() for directory in directories])
    for directory, shaders in zip(directories, modules, strict=True):
        assert shaders
        for file, code in shaders.items():
            assert tokenize_wgsl(code) == tokenize_wgsl((directory / WEBGPU / file).read_text()), file


def test_overrides_subgroup_builtins_and_literals_keep_their_tokens():
    assert tokenize_wgsl(compact_and_join(SUBGROUP_SHADER)) == tokenize_wgsl(SUBGROUP_SHADER)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("let/* a /* nested\n*/ // b */x = 1;", "let x=1;"),
        ("a // b /* c\n+ d // e\u2028+ f", "a+d+f"),
        ("a / *p - -b & &c", "a/ *p- -b& &c"),
    ],
)
def test_wgsl_comments_end_and_tokens_stay_apart_as_specified(source, expected):
    assert compact_and_join(source) == expected


def test_compacted_javascript_has_the_syntax_tree_of_its_source(node):
    literals = r"""
      const a = (x) => `a ${x ? ` b  ${{ c: "}" }.c} // d ` : "`"} \` e`; // it's `
      const b = (x) => / [/'`] +/.test(x) / 2 / a(x); /* ` */
      function c() { return / \/ "/; }
    """
    sources = [literals, concatenate_modules("js/runtime"), concatenate_modules("js/page")]
    assert node("parse.js", [compact_script(source) for source in sources]) == node("parse.js", sources)


def test_the_module_contains_the_runtime_with_no_other_change(dist):
    assert compact_script(concatenate_modules("js/runtime")) in (dist / "index.js").read_text()
