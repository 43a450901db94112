"""Mutation testing of verify: `python -m tools.mutate_shaders [--count N] [--seed N] [OP ...]`.

A mutant is one shader with one token changed or one statement deleted. One that passes verify then gets
random calls that are not in verify's suite. The exit status is 1 if such a survivor gives a wrong result.
"""

import copy
import json
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import click
import numpy as np
import wgpu

from codegen.backend.render import render_bundle
from codegen.bundle.reader import Bundle
from codegen.errors import CallError, DeviceError
from codegen.frontend.builder import parse_manifest
from codegen.frontend.catalogue import select_ops
from codegen.ir.dtypes import DTYPES, DType, Tensor
from codegen.ir.operator import Operator
from codegen.runtime.call import Call, check_attributes
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.pipelines import Pipelines
from codegen.runtime.plan import Shader
from codegen.runtime.reach import list_shader_files
from codegen.verify.case import Case
from codegen.verify.comparator import OutputComparator
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.layouts import sample_broadcast_layout
from codegen.verify.results import Result
from codegen.verify.runner import Run, RunHandler
from codegen.verify.values import Rng, list_special_values
from codegen.verify.verifier import verify_with_runner

# Together they have every kind of shader, of input and of reduction.
DEFAULT_OPS = (
    "Add",
    "GatedAdd",
    "FastGelu",
    "Clip",
    "Softmax",
    "LayerNormalization",
    "SkipLayerNormalization",
)
_RANDOM_CALLS_PER_SHADER = 60
_MAX_ELEMENTS = 1 << 17

_REPLACEMENTS = {
    " + ": " - ",
    " - ": " + ",
    " * ": " + ",
    " / ": " % ",
    " % ": " / ",
    " & ": " | ",
    " | ": " & ",
}
_REPLACEMENTS |= {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > ", " == ": " != ", " != ": " == "}
_REPLACEMENTS |= {" && ": " || ", " || ": " && ", " += ": " = ", "min(": "max(", "max(": "min(", ".x": ".y"}
_TOKEN = re.compile(
    r"(?P<skipped>//.*|^@.*)|(?P<float>\b\d+\.\d+(e[-+]\d+)?)|(?P<integer>\b(0x[0-9a-f]+|\d+)u)"
    rf"|(?P<uniform>params\.(has|stride_delta\d)_\w+)|{'|'.join(map(re.escape, _REPLACEMENTS))}",
    re.MULTILINE,
)
_STATEMENT = re.compile(r"^ +(?!let |var |return|//| ).*;( \})?$", re.MULTILINE)


def list_mutations(source: str) -> list[tuple[int, int, str]]:
    """Each as the start and end of some text, and its replacement."""
    mutations = [(*match.span(), "") for match in _STATEMENT.finditer(source)]
    for match in _TOKEN.finditer(source):
        text = match[0]
        if match["float"]:
            mutations.append((*match.span(), repr(float(text) * 0.99)))
        elif match["integer"]:
            mutations.append((*match.span(), f"{int(text[:-1], 0) + 1}u"))
        elif match["uniform"]:
            mutations.append((*match.span(), "1u" if "has_" in text else "0i"))
        elif not match["skipped"]:
            mutations.append((*match.span(), _REPLACEMENTS[text]))
    return mutations


class MutantPipelines(Pipelines):
    """Compiles one shader from `source`, and shares the others with `original`."""

    def __init__(self, original: Pipelines, shader: Shader, source: str) -> None:
        super().__init__(original.device, lambda file: source)
        self._original = original
        self._shader = shader

    def compile(self, shader: Shader) -> tuple[wgpu.GPUComputePipeline, wgpu.GPUBindGroupLayout]:
        return super().compile(shader) if shader == self._shader else self._original.compile(shader)


def _hash_outputs(runs: list[Run]) -> int:
    return hash(
        tuple((*(tensor.tobytes() for tensor in run.outputs.values()), *run.overrun_outputs) for run in runs)
    )


@dataclass
class RecordingRunner:
    """A runner that keeps each shader's cases, with a hash of their results."""

    runner: DeviceRunner
    workgroup_sizes: Sequence[int]
    features: frozenset[str] = frozenset()
    cases: defaultdict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))
    hashes: dict[int, int] = field(default_factory=dict)

    def run_cases(self, cases: Iterable[Case], handle_runs: RunHandler) -> None:
        def record_runs(case: Case, runs: list[Run]) -> None:
            self.hashes[id(case)] = _hash_outputs(runs)
            for file in {file for run in runs for file in list_shader_files(run.launch)}:
                self.cases[file].append(case)
            handle_runs(case, runs)

        self.runner.run_cases(cases, record_runs)

    def find_failure(self, mutant: Kernel, file: str) -> str | None:
        """The first of the shader's cases in which the mutant's results are new and wrong."""
        result = Result(mutant.op.id, "", {}, None)

        def compare_runs(case: Case, runs: list[Run]) -> None:
            if result.passed and _hash_outputs(runs) != self.hashes[id(case)]:
                OutputComparator(mutant.op, case, result).compare_outputs(runs)

        DeviceRunner(mutant).run_cases((case for case in self.cases[file] if result.passed), compare_runs)
        return next(
            (f"{f.case} {f.element} {f.inputs}: {f.actual}, not {f.expected}" for f in result.failures), None
        )


def _generate_tensor(rng: Rng, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    values = rng.normal(rng.choice([0, 0, 5, -300]), rng.choice([1e-3, 1, 1, 30]), math.prod(shape))
    tensor = dtype.create_array(values)
    for index in rng.integers(tensor.size, size=rng.choice([0, 0, 0, 1, 3])):
        tensor[index] = rng.choice(list_special_values(dtype))
    return tensor.reshape(shape)


def generate_random_cases(kernel: Kernel, dtype: DType, rng: Rng) -> Iterator[Case]:
    op, counts = kernel.op, Counter[str]()
    for _ in range(100 * _RANDOM_CALLS_PER_SHADER):
        last_length = int(2 ** rng.uniform(0, 14))
        last_length += -last_length % int(rng.choice([1, 8]))
        full_shape = (
            *map(int, rng.choice([1, 2, 3, 4, 7, 33], rng.choice([0, 1, 1, 2, 2, 3, 5, 7]))),
            last_length,
        )
        if math.prod(full_shape) > _MAX_ELEMENTS:
            continue
        shapes = sample_broadcast_layout(op, rng, full_shape)
        if rng.random() < 0.6:
            shapes |= {name: full_shape[rng.integers(len(full_shape)) :] for name in op.weight_inputs}
            shapes |= {
                name: full_shape for name in op.select_inputs("broadcast") if name not in op.weight_inputs
            }
        shapes = {
            name: shape
            for name, shape in shapes.items()
            if not op.inputs[name].optional or rng.random() < 0.6
        }
        attrs = op.build_sample_attributes(op.choices[rng.integers(len(op.choices))])
        if op.reduces and isinstance(op.rows.first, str) and rng.random() < 0.4:
            attrs[op.rows.first] = int(rng.integers(len(full_shape)))
        attrs = check_attributes(op, attrs)
        outputs = tuple(name for name in op.optional_outputs if rng.random() < 0.5)
        try:
            launch = kernel.plan.resolve_launch(
                dtype.name, shapes, attrs, kernel.workgroup_size, kernel.limits, outputs
            )
        except CallError:
            continue
        files = list_shader_files(launch)
        if any(counts[file] < _RANDOM_CALLS_PER_SHADER for file in files):
            counts.update(files)
            inputs = {name: _generate_tensor(rng, dtype, shape) for name, shape in shapes.items()}
            yield Case("random", Call(dtype, inputs, attrs, outputs))


def run_mutants(op: Operator, dtype: DType, count: int, seed: int) -> Iterator[str]:
    """The outcome of `count` mutants of each of the op's shaders in `dtype`."""
    examples = [example for example in op.examples if example.dtype == dtype.name]
    op = replace(
        parse_manifest(json.loads(op.source) | {"dtypes": [dtype.name], "max_ulp": {}}), examples=examples
    )
    bundle = Bundle(op.id, render_bundle(op))
    kernel = Kernel(bundle, get_baseline_device())
    runner = DeviceRunner(kernel)
    suite, random_calls = (RecordingRunner(runner, runner.workgroup_sizes) for _ in range(2))
    if not all(result.passed for result in verify_with_runner(bundle, suite)):
        raise click.ClickException(f"{op.id} fails verify in {dtype.name} with no mutation")
    random_calls.run_cases(
        generate_random_cases(kernel, dtype, np.random.default_rng(seed)), lambda case, runs: None
    )
    for shader in kernel.plan.list_shaders([kernel.workgroup_size]):
        source = bundle.read_text(shader.file)
        for start, end, text in random.Random(f"{seed} {shader.file}").sample(list_mutations(source), count):
            mutant = copy.copy(kernel)
            mutant.pipelines = MutantPipelines(kernel.pipelines, shader, source[:start] + text + source[end:])
            try:
                mutant.pipelines.compile(shader)
            except DeviceError:
                yield "invalid"
                continue
            if suite.find_failure(mutant, shader.file):
                yield "killed"
            elif failure := random_calls.find_failure(mutant, shader.file):
                line = source[source.rfind("\n", 0, start) + 1 : source.find("\n", end)].strip()
                click.echo(f"{shader.file}: {source[start:end]!r} -> {text!r} in `{line}`\n  {failure}")
                yield "survived with a wrong result"
            else:
                yield "survived with right results"


@click.command(help=__doc__)
@click.argument("targets", nargs=-1)
@click.option("--count", default=8, show_default=True, help="Mutants of each shader.")
@click.option("--seed", default=0, show_default=True)
def main(targets: tuple[str, ...], count: int, seed: int) -> None:
    totals = Counter[str]()
    for op in select_ops(targets or DEFAULT_OPS):
        for dtype in op.dtypes:
            outcomes = Counter(run_mutants(op, DTYPES[dtype], count, seed))
            click.echo(f"{op.id} {dtype}: {dict(outcomes)}")
            totals += outcomes
    click.echo(f"Total: {dict(totals)}")
    raise SystemExit(bool(totals["survived with a wrong result"]))


if __name__ == "__main__":
    main()
