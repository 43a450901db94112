"""Renders an op's whole bundle in memory, as bytes by path."""

import hashlib
import json
import math
from collections.abc import Mapping

from pydantic import BaseModel

from codegen import __version__
from codegen.backend.cases import build_bench_cases, build_pinned_cases
from codegen.backend.js import render_module
from codegen.backend.plan import build_hub_manifest, format_plan
from codegen.backend.variants import build_variants, list_workgroup_sizes
from codegen.backend.wgsl.shader import render_shader
from codegen.bundle.checksum import CHECKSUM_PLACEHOLDER, fill_checksum
from codegen.bundle.hub_manifest import PROBLEM_SHADER, PROBLEM_SOURCE, Json, build_webgpu_metadata
from codegen.bundle.reader import BUNDLE_FORMAT, CARD, METADATA, WEBGPU, compute_digest
from codegen.ir.dtypes import HUB_DTYPES
from codegen.ir.operator import Operator
from codegen.runtime.plan import Plan
from codegen.schedule.base import DEFAULT_WORKGROUP_SIZE
from codegen.templating import create_environment

_JINJA = create_environment()
_MAX_INDENTED_BYTES = 1 << 17


def render_bundle(op: Operator, preferred_size: int = DEFAULT_WORKGROUP_SIZE) -> dict[str, bytes]:
    sizes = list_workgroup_sizes(op, preferred_size)
    variants = build_variants(op, sizes)
    plan = format_plan(op, variants, default_size=sizes[0])
    hub_manifest = build_hub_manifest(op, plan)
    # Variants of different workgroup sizes share some shaders.
    shaders = {file: (variant, shader) for variant in variants for file, shader in variant.shaders.items()}
    webgpu = {
        "bench.json": _format_model(build_bench_cases(op, sorted(sizes))),
        "manifest.json": _format_json(hub_manifest),
        "op.json": op.source,
        "plan.json": _format_json(plan),
        "test.json": _format_model(build_pinned_cases(op, Plan.model_validate(plan))),
        PROBLEM_SHADER: PROBLEM_SOURCE,
        **{file: render_shader(op, v.choices, v.scheduled, shader) for file, (v, shader) in shaders.items()},
    }
    default_variants = [variant for variant in variants if variant.workgroup_size == sizes[0]]
    root = {CARD: _render_card(op), **render_module(op, default_variants, webgpu)}
    files = root | {WEBGPU + name: text for name, text in webgpu.items()}
    metadata = _format_json(
        _build_metadata(op, hub_manifest, _compute_digests(webgpu), _compute_digests(root))
    )
    return {path: text.encode() for path, text in files.items()} | {
        METADATA: fill_checksum(metadata.encode())
    }


def _format_json(data: object) -> str:
    text = json.dumps(data, indent=2, allow_nan=False) + "\n"
    # Variants multiply with optional tensors, and then most of the file would be indentation.
    return text if len(text) < _MAX_INDENTED_BYTES else json.dumps(data, separators=(",", ":")) + "\n"


def _format_model(model: BaseModel) -> str:
    return model.model_dump_json(indent=2, by_alias=True, exclude_none=True) + "\n"


def _compute_digests(files: Mapping[str, str]) -> dict[str, str]:
    return {name: compute_digest(text.encode()) for name, text in sorted(files.items())}


def _render_card(op: Operator) -> str:
    return _JINJA.get_template("card.md.jinja").render(
        op=op,
        prod=math.prod,
        hub_dtypes=[name for name in op.dtypes if name in HUB_DTYPES],
        shapes={
            name: list(port.resolve_shape(op.build_sample_shape(2, 3, op.choices[0])))
            for name, port in op.inputs.items()
        },
        attrs={
            name: value
            for name, value in op.build_sample_attributes(op.choices[0]).items()
            if op.attributes[name].default is None
        },
    )


def _build_metadata(op: Operator, hub_manifest: Json, webgpu: dict[str, str], root: dict[str, str]) -> Json:
    fingerprint = hashlib.sha256(json.dumps(webgpu).encode()).hexdigest()[:7]
    return {
        "name": op.id,
        "id": f"_{op.id.lower().replace('.', '_')}_webgpu_{fingerprint}",
        "version": op.version,
        **({"license": op.license} if op.license else {}),
        "backend": {"type": "webgpu"},
        "digest": {"algorithm": "sha256", "files": webgpu},
        "provenance": {"generator": "wgsl-codegen", "generatorVersion": __version__},
        "webgpu": build_webgpu_metadata(hub_manifest),
        "codegen": {"format": BUNDLE_FORMAT, "files": root, "checksum": CHECKSUM_PLACEHOLDER},
    }
