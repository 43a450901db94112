"""manifest.json: the plan, without the keys and dtypes that would fail Hugging Face's loader."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from codegen.bundle.reader import Bundle
from codegen.ir.dtypes import HUB_DTYPES
from codegen.ir.printing import format_for_hub
from codegen.ir.queries import matches_dtype, matches_workgroup_size, query_presence
from codegen.validation import Items

Json = dict[str, Any]

PROBLEM_SHADER = "problem.wgsl.jinja"
PROBLEM_SOURCE = "{{ raise_exception(problem) }}\n"


def format_dtype_condition(dtype: str) -> str:
    return format_for_hub(matches_dtype(dtype))


def format_size_condition(workgroup_size: int) -> str:
    return format_for_hub(matches_workgroup_size(workgroup_size))


def select_hub_variants(plan: Json) -> list[Json]:
    """Those of the Hub's dtypes at the default workgroup size."""
    # A variant's first condition is its dtype, and its last is its workgroup size.
    return [
        variant | {"when": variant["when"][:-1]}
        for variant in plan["variants"]
        if variant["when"][:1] in ([format_dtype_condition(name)] for name in HUB_DTYPES)
        and variant["when"][-1] == format_size_condition(plan["tunables"]["WORKGROUP_SIZE"]["default"])
    ]


def convert_to_hub_manifest(plan: Json) -> Json:
    """Verify holds stored bundles to this, so the variants that it expands to must not change."""
    dtypes = [name for name in plan["typeConstraints"]["T"] if name in HUB_DTYPES]
    all_ports = plan["inputs"] | plan["outputs"]
    # That loader has no way to reject a call but a shader template that throws.
    bindings = [name for name, port in all_ports.items() if not port.get("optional")]
    rejection = {
        "id": "problem",
        "priority": 1,
        "when": ['problem != ""'],
        "passes": [{"id": "raise", "shader": PROBLEM_SHADER, "bindings": bindings, "dispatch": {"x": "1"}}],
    }
    ports = {
        side: {name: _omit_keys(port, "shapeClass", "standIn") for name, port in plan[side].items()}
        for side in ("inputs", "outputs")
    }
    variants = [rejection, *(_build_family(variant, plan) for variant in select_hub_variants(plan))]
    return _omit_keys(plan, "tunables") | ports | {"typeConstraints": {"T": dtypes}, "variants": variants}


def _build_family(variant: Json, plan: Json) -> Json:
    """That loader cannot bind an absent tensor, so each set of them is a case that binds their stand-ins."""
    ports = plan["inputs"] | plan["outputs"]
    optional = [name for name, port in ports.items() if port.get("optional")]
    if not optional:
        return variant
    # Each binding of a pass needs a name of its own, and these are longer than any port's.
    prefix = max(ports, key=len) + "_stand_in_"

    def build_case(flags: tuple[bool, ...]) -> Json:
        case: Json = {"suffix": "_".join(f"{flag:d}" for flag in flags)}
        for index, (name, is_present) in enumerate(zip(optional, flags, strict=True)):
            stand_in = ports[name]["standIn"]
            if name in plan["inputs"]:
                stand_in = {"name": f"{prefix}{index}", "arg": stand_in}
            case[f"when{index}"] = ("" if is_present else "not ") + format_for_hub(query_presence(name))
            case[f"binding{index}"] = name if is_present else stand_in
        return case

    def parameterize_binding(binding: str | Json) -> str | Json:
        return f"{{binding{optional.index(binding)}}}" if binding in optional else binding

    template = variant | {
        "id": variant["id"] + "_{suffix}",
        "when": variant["when"] + [f"{{when{index}}}" for index in range(len(optional))],
        "passes": [
            step | {"bindings": list(map(parameterize_binding, step["bindings"]))}
            for step in variant["passes"]
        ],
    }
    cases = map(build_case, itertools.product((True, False), repeat=len(optional)))
    return {"cases": list(cases), "variants": [template]}


def expand_variants(manifest: Json) -> Iterator[Json]:
    """The variants of a manifest from `convert_to_hub_manifest`, with one for each case of a family."""

    def substitute_case(items: list[Any], case: Json) -> list[Any]:
        return [case[item[1:-1]] if isinstance(item, str) and item[:1] == "{" else item for item in items]

    for entry in manifest["variants"]:
        if "cases" not in entry:
            yield entry
            continue
        (template,) = entry["variants"]
        for case in entry["cases"]:
            yield template | {
                "id": template["id"].replace("{suffix}", case["suffix"]),
                "when": substitute_case(template["when"], case),
                "passes": [
                    s | {"bindings": substitute_case(s["bindings"], case)} for s in template["passes"]
                ],
            }


def build_webgpu_metadata(manifest: Json) -> Json:
    variants = {v["id"]: [step["shader"] for step in v["passes"]] for v in expand_variants(manifest)}
    return {"manifestSpec": "2.1", "variants": variants}


class _Pass(BaseModel):
    bindings: Items[str | Json]


class _Variant(BaseModel):
    passes: Items[_Pass] = Field(default_factory=list)


class _Manifest(BaseModel):
    variants: Items[_Variant]


def explain_loader_error(bundle: Bundle) -> str | None:
    """Why Hugging Face's loader would reject a stored bundle that our runtimes accept, if it would."""
    for variant in bundle.parse_json("manifest.json", _Manifest).variants:
        for step in variant.passes:
            counts = Counter(binding for binding in step.bindings if isinstance(binding, str))
            for name in (name for name, count in counts.items() if count > 1):
                return (
                    f"{bundle.label} needs a rebuild: its manifest.json binds {name} twice in one pass, so "
                    "@huggingface/kernels cannot load it; run `codegen build` on its manifest"
                )
    return None


def _omit_keys(document: Json, *keys: str) -> Json:
    return {name: value for name, value in document.items() if name not in keys}
