"""The WGSL functions for one dtype, and a record of what a piece of code depends on."""

import json
import math
from collections.abc import Callable
from functools import cache

from codegen.backend.wgsl.literals import format_f32, format_u64
from codegen.ir.dtypes import FLOAT64, DType
from codegen.ir.primitives import is_precise
from codegen.resources import TEMPLATES
from codegen.templating import create_environment

WGSL_TEMPLATES = create_environment("wgsl")
WGSL_TEMPLATES.filters |= {"f32": format_f32, "u64": format_u64}


class UniformReads(dict[str, str]):
    """`params[name]`, or `params.name` in a template, gives a field's WGSL and records that it is read."""

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, f"params.{name}")


class Dependencies:
    def __init__(self) -> None:
        self.functions: list[str] = []
        self.params = UniformReads()

    def require_functions(self, *names: str) -> str:
        """Templates call this as `uses`, so it prints nothing."""
        self.functions += names
        return ""


class Library:
    """Each function is a macro that names, with `uses`, the functions that it calls."""

    def __init__(self, dtype: DType) -> None:
        self._recorder = Dependencies()
        self._rendered: dict[str, tuple[str, list[str], UniformReads]] = {}
        polynomials = json.loads((TEMPLATES / "wgsl/polynomials.json").read_bytes())
        scope = {
            "math": math,
            "polynomials": polynomials,
            "precise": is_precise(dtype),
            "get_polynomial": lambda name: polynomials[
                f"{name}_{'precise' if is_precise(dtype) else 'fast'}"
            ],
            "uses": self._recorder.require_functions,
            "params": self._recorder.params,
        }
        directory = TEMPLATES / "wgsl" / dtype.compute.name
        files = [f"{directory.name}/{path.name}" for path in sorted(directory.glob("*.wgsl.jinja"))]
        codecs = ["indexing", *([] if dtype == FLOAT64 else ["packing"]), dtype.name]
        self._macros: dict[str, Callable[[], str]] = {}
        for file in (*files, *(f"codecs/{name}.wgsl.jinja" for name in codecs)):
            self._macros |= vars(WGSL_TEMPLATES.get_template(file).make_module(scope))

    def collect_sources(self, dependencies: Dependencies) -> list[str]:
        """Its functions and all that they call, each once and before its first use. Adds their uniforms."""
        sources: dict[str, str] = {}

        def visit_function(name: str) -> None:
            if name not in sources:
                source, callees, params = self._render_function(name)
                for callee in callees:
                    visit_function(callee)
                sources[name] = source
                dependencies.params.update(params)

        for name in dependencies.functions:
            visit_function(name)
        return list(sources.values())

    def _render_function(self, name: str) -> tuple[str, list[str], UniformReads]:
        if name not in self._rendered:
            recorder = self._recorder
            recorder.functions.clear()
            recorder.params.clear()
            source = self._macros[name]().strip()
            self._rendered[name] = source, list(recorder.functions), UniformReads(recorder.params)
        return self._rendered[name]


get_library = cache(Library)
