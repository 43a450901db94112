"""Checks that a bundle's files agree, so that Hugging Face's loader would run what verify ran."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from pydantic import RootModel

from codegen.bundle.hub_manifest import (
    PROBLEM_SHADER,
    PROBLEM_SOURCE,
    Json,
    build_webgpu_metadata,
    convert_to_hub_manifest,
    expand_variants,
)
from codegen.bundle.reader import Bundle
from codegen.errors import BundleError
from codegen.runtime.expressions import evaluate_expression
from codegen.runtime.plan import Plan

# That loader passes every shader through Jinja, so with one of these it would run other code.
_TEMPLATE_SYNTAX = re.compile(r"\{[{%#]")


def find_inconsistencies(bundle: Bundle, plan: Plan) -> Iterator[str]:
    op = bundle.op
    defaults = {name: a.default for name, a in op.attributes.items() if a.default is not None}
    planned = {name: a["default"] for name, a in plan.attributes.items() if "default" in a}
    if (f"{plan.domain}.{plan.name}", plan.type_constraints, planned) != (op.id, {"T": op.dtypes}, defaults):
        yield "plan.json does not follow op.json"
        return
    expected = convert_to_hub_manifest(_read_json(bundle, "plan.json"))
    if not _matches_hub_manifest(bundle, plan, expected):
        yield "manifest.json does not follow plan.json"
    metadata = _read_json(bundle, "metadata.json")
    # No digest covers the metadata itself.
    actual = [metadata.get(key) for key in ("name", "version", "license", "webgpu")]
    if actual != [op.id, op.version, op.license, build_webgpu_metadata(expected)]:
        yield "metadata.json does not have the op's name, version, licence and variants"


def _read_json(bundle: Bundle, name: str) -> Json:
    return bundle.parse_json(name, RootModel[Json]).root


def _matches_hub_manifest(bundle: Bundle, plan: Plan, expected: Json) -> bool:
    def normalize_manifest(manifest: Json) -> Json:
        # The plan and the manifest each compute the size of an element for their own dtypes.
        expression, dtypes = manifest["derive"]["elementBytes"], expected["typeConstraints"]["T"]
        sizes = [evaluate_expression(expression, {"logicalDtypes": {"T": dtype}}) for dtype in dtypes]
        return manifest | {"derive": list((manifest["derive"] | {"elementBytes": sizes}).items())}

    try:
        stored = _read_json(bundle, "manifest.json")
        if _lists_expanded_variants(stored, expected):
            expected = expected | {"variants": stored["variants"]}
        return (
            normalize_manifest(stored) == normalize_manifest(expected)
            and bundle.read_text(PROBLEM_SHADER) == PROBLEM_SOURCE
            and not any(_TEMPLATE_SYNTAX.search(bundle.read_text(shader.file)) for shader in plan.shaders)
        )
    except (BundleError, LookupError, TypeError):
        return False


def _lists_expanded_variants(stored: Json, expected: Json) -> bool:
    """Bundle format 1 also allows a variant for each case, with a repeated input bound by its own name."""

    def remove_aliases(variant: Json) -> Json:
        passes = [
            step | {"bindings": [b if isinstance(b, str) else b.get("arg", b) for b in step["bindings"]]}
            for step in variant["passes"]
        ]
        return variant | {"passes": passes}

    pairs = zip_longest(stored["variants"], map(remove_aliases, expand_variants(expected)))
    return all(first == second for first, second in pairs)
