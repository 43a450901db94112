"""Renders the page that tests and times a directory's bundles on its visitor's GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from codegen import __version__
from codegen.backend.js import MARKER, concatenate_modules, minify_module
from codegen.bundle.hub_manifest import Json
from codegen.bundle.reader import WEBGPU
from codegen.errors import CodegenError
from codegen.ir.dtypes import DTYPES
from codegen.ir.operator import Operator
from codegen.ir.program import Cast
from codegen.runtime.copy_shader import COPY_WORKGROUP_SIZES, render_copy_shader
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Plan
from codegen.runtime.reach import ReachingCall, find_reaching_calls
from codegen.templating import create_environment

PAGE, _SCRIPT, _STYLE = PAGE_FILES = ("index.html", "index.page.js", "index.page.css")

_JINJA = create_environment()


def _describe_call(op: Operator, plan: Plan, call: ReachingCall) -> Json:
    """`call` in the form of a case of bench.json."""
    output_shapes = plan.compute_output_shapes(
        call.dtype, call.shapes, call.attrs, DEFAULT_LIMITS, call.optional_outputs
    )
    return {
        "name": "random " + ", ".join(f"{name}={list(shape)}" for name, shape in call.shapes.items()),
        "attrs": op.build_sample_attributes({name: str(call.attrs[name]) for name in op.string_attributes}),
        "inputs": {
            name: {"shape": shape, "seed": seed, "scale": 2}
            for seed, (name, shape) in enumerate(call.shapes.items())
        },
        "outputs": {name: {"shape": shape} for name, shape in output_shapes.items()},
        "fullShape": np.broadcast_shapes(*(call.shapes[name] for name in op.shaping_inputs)),
    }


def _list_reaching_cases(op: Operator, bundle_directory: Path) -> list[Json]:
    """The page runs each in every dtype, so calls that differ only in dtype are one case."""
    try:
        plan = Plan.model_validate_json((bundle_directory / WEBGPU / "plan.json").read_bytes())
        calls = find_reaching_calls(op, plan, plan.tunables.workgroup_size.default)
        distinct_calls = {(*call.attrs.values(), *call.shapes.values()): call for call in calls}
        return [_describe_call(op, plan, call) for call in distinct_calls.values()]
    except (OSError, ValidationError, CodegenError):
        # The module works without plan.json, and the page lists the shaders that it could not reach.
        return []


def _describe_op(op: Operator, bundle_directory: Path) -> Json:
    stacked = [*op.select_inputs("full", "per_row"), op.shaping_inputs[0]]
    return {
        "id": op.id,
        "summary": op.summary,
        "dtypes": op.dtypes,
        "hasIntermediateRounding": any(
            isinstance(step, Cast) for spec in op.specs.values() for step in spec.program.steps
        ),
        "stackedInputs": [] if op.reduces else list(dict.fromkeys(stacked)),
        "float32Outputs": [name for name, port in op.outputs.items() if port.dtype],
        "broadcastInputs": op.select_inputs("broadcast"),
        "reachingCases": _list_reaching_cases(op, bundle_directory),
    }


def render_page(ops: Sequence[Operator], output_directory: Path) -> dict[str, str]:
    site = {
        "version": __version__,
        "ops": [_describe_op(op, output_directory / op.id) for op in ops],
        "copies": [{"size": size, "code": render_copy_shader(size)} for size in COPY_WORKGROUP_SIZES],
    }
    dtypes = [dtype for dtype in DTYPES if any(dtype in op.dtypes for op in ops)]
    return {
        PAGE: _JINJA.get_template("js/page/index.html.jinja").render(
            marker=MARKER, script=_SCRIPT, style=_STYLE, site=site, dtypes=dtypes
        ),
        # Not a module, which a browser would not load from file://, where the page must explain itself.
        _SCRIPT: minify_module(f'"use strict"; (() => {{ {concatenate_modules("js/page")} }})();'),
        _STYLE: f"/* {MARKER} */\n{_JINJA.get_template('js/page/style.css').render()}",
    }
