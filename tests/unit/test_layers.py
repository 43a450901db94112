"""The architecture's two rules: imports run one way, and only the frontend sees a manifest."""

import ast
from dataclasses import fields, is_dataclass
from graphlib import TopologicalSorter

import pytest
from pydantic import BaseModel

from codegen.frontend.catalogue import read_directory
from codegen.resources import MANIFESTS
from tests.helpers import ROOT

PACKAGE = ROOT / "codegen"
# What each package may import, besides itself and the modules at the top of codegen/.
LAYERS = {
    "ir": set(),
    "frontend": {"ir"},
    "schedule": {"ir"},
    "bundle": {"ir", "frontend"},
    "runtime": {"ir", "bundle"},
    "backend": {"ir", "schedule", "bundle", "runtime"},
    "verify": {"ir", "bundle", "runtime"},
    "bench": {"ir", "bundle", "runtime"},
    "hub": {"ir", "bundle"},
    "publish": {"ir", "bundle", "hub"},
    "cli": {"ir", "frontend", "bundle", "runtime", "backend", "verify", "bench", "hub", "publish"},
}
# Each returns IR or text. The bundle reader needs one because op.json is a manifest.
FRONTEND_ENTRY_POINTS = {
    "bundle": {"builder.parse_manifest_json"},
    "cli": {"catalogue.read_catalogue", "catalogue.select_ops", "catalogue.match_id"}
    | {"json_schema.render_json_schema", "starter.write_starter"},
}


def list_imports(paths):
    """The dotted name of everything that these files import from codegen, at any nesting."""
    names = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would escape this test"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name.removeprefix("codegen.") for name in names if name.startswith("codegen.")}


def test_every_package_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == LAYERS.keys()


@pytest.mark.parametrize("package", LAYERS)
def test_a_package_imports_only_its_lower_layers(package):
    imported = {name.partition(".")[0] for name in list_imports((PACKAGE / package).rglob("*.py"))}
    assert (imported & LAYERS.keys()) - {package} <= LAYERS[package]


def test_imports_have_no_cycle_even_through_the_top_level_modules():
    sources = {name: (PACKAGE / name).rglob("*.py") for name in LAYERS}
    sources |= {path.stem: [path] for path in PACKAGE.glob("[!_]*.py")}
    graph = {
        name: {each.partition(".")[0] for each in list_imports(paths)} - {name}
        for name, paths in sources.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= sources.keys()


@pytest.mark.parametrize("package", sorted(LAYERS.keys() - {"frontend"}))
def test_other_packages_use_only_the_frontends_entry_points(package):
    imported = list_imports((PACKAGE / package).rglob("*.py"))
    used = {name.removeprefix("frontend.") for name in imported if name.startswith("frontend")}
    assert used <= FRONTEND_ENTRY_POINTS.get(package, set())


def test_the_ir_holds_no_part_of_a_manifest():
    ops = read_directory(MANIFESTS)
    visited, worklist = set(), list(ops)
    while worklist:
        value = worklist.pop()
        if id(value) not in visited:
            visited.add(id(value))
            assert not isinstance(value, BaseModel)
            assert not type(value).__module__.startswith("codegen.frontend")
            if is_dataclass(value):
                worklist += [getattr(value, field.name) for field in fields(value)]
            elif isinstance(value, dict | list | tuple):
                worklist += value.values() if isinstance(value, dict) else value
