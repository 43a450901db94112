import json
import re
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from codegen.backend.render import render_bundle
from codegen.bundle.reader import METADATA, WEBGPU, Bundle, compute_digest
from codegen.cli import main
from codegen.frontend.builder import parse_manifest
from codegen.frontend.formula import PARAMETERS, REDUCTIONS, has_float64_form
from codegen.ir.dtypes import DTYPES
from codegen.resources import MANIFESTS
from codegen.runtime.plan import Plan
from codegen.verify.coverage import Coverage
from codegen.verify.settings import list_attribute_settings
from codegen.verify.suite import create_suite

ROOT = Path(__file__).parents[1]
ACTIVATIONS = ROOT / "tests/data/activations"
GELU, SWIGLU, GATED_ADD = CORE = ("ai.onnx.Gelu", "ai.onnx.SwiGLU", "com.microsoft.GatedAdd")

CATALOGUE = sorted(path.stem for path in MANIFESTS.glob("*.toml"))
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.toml"))
# With `every_operation`, these reach every kind of shader and every function.
SAMPLE = (
    *CORE,
    "ai.onnx.Add",
    "ai.onnx.Clip",
    "ai.onnx.PRelu",
    "com.microsoft.FastGelu",
    "ai.onnx.Softmax",
    "ai.onnx.LayerNormalization",
)

SCALE_MANIFEST = """\
id = "acme.Scale"
summary = "Scales."
dtypes = ["float32"]

[inputs]
x = {}

[attributes]
factor = { default = 2.0 }

[outputs]
y = { formula = "x * factor" }
"""


def run_cli(*arguments):
    """Run the command line. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def make_op(formula, inputs=("x",), **keys):
    ports = inputs if isinstance(inputs, dict) else {name: {} for name in inputs}
    manifest = {
        "id": "test.Op",
        "summary": "A test.",
        "inputs": ports,
        "outputs": {"y": {"formula": formula}},
    }
    return parse_manifest(manifest | keys)


def make_operation_coverage_ops(dtype):
    """Ops that call each function, and have the operators that the built-in ones lack."""
    formulas = [
        "x / g if x < g else (g if x == 1 else x - g)",
        "x if g * x >= 0.5 or not -1 < g <= x else -x",
    ]
    for name, parameters in PARAMETERS.items():
        if name not in REDUCTIONS and (dtype != "float64" or has_float64_form(name)):
            formulas.append(f"{name}({', '.join(['x', 'g', '2.5'][: len(parameters)])})")
    if dtype != "float64":
        formulas.append("tanh(softplus(x))")
    return [
        make_op(
            "",
            "xg",
            id=f"test.Op{start}",
            outputs={f"y{k}": {"formula": formula} for k, formula in enumerate(formulas[start : start + 6])},
            dtypes=[dtype],
        )
        for start in range(0, len(formulas), 6)
    ]


def render_in_memory(op):
    return Bundle(op.id, render_bundle(op))


def create_default_suite(bundle, dtype):
    """Verify's cases at the first setting of the attributes."""
    plan = bundle.parse_json("plan.json", Plan)
    coverage = Coverage(bundle.op, plan, plan.tunables.workgroup_size.values)
    return create_suite(bundle.op, DTYPES[dtype], list_attribute_settings(bundle.op, {})[0], coverage)


def from_bits(dtype, patterns):
    return np.array(patterns, DTYPES[dtype].bits).view(DTYPES[dtype].numpy)


def to_bits(tensor):
    return tensor.view(f"u{tensor.itemsize}").tolist()


def rewrite_bundle(directory, pattern, old, new):
    """Edit a bundle's files and sign them again, as a defective generator would have written them."""
    metadata = json.loads((directory / METADATA).read_bytes())
    paths = list((directory / WEBGPU).glob(pattern))
    assert paths
    for path in paths:
        assert old.encode() in path.read_bytes(), path
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
        metadata["digest"]["files"][path.name] = compute_digest(path.read_bytes())
    (directory / METADATA).write_text(json.dumps(metadata))


def read_tree(directory):
    ignored = (".codegen.lock", ".gitattributes")
    files = (path for path in directory.rglob("*") if path.is_file() and path.name not in ignored)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def parse_uniform_fields(source):
    """The byte offset and the type of each field that a shader declares, by name."""
    struct, fields, offset = re.search(r"struct Params \{[^}]*", source)[0], {}, 0
    for size, name, type_name in re.findall(r"(?:@size\((\d+)\) )?(\w+): (\w+),", struct):
        fields[name], offset = (offset, type_name), offset + int(size or 4)
    return fields


def extract_code_blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)
