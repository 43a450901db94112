"""Builds bundles with a defect, and runs verify's cases on only the shaders that have it."""

import fnmatch
import itertools
import tomllib
from functools import cache

from codegen.bundle.reader import WEBGPU, Bundle
from codegen.frontend.builder import parse_manifest
from codegen.ir.dtypes import DTYPES
from codegen.resources import MANIFESTS
from codegen.runtime.device import get_baseline_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.reach import list_shader_files
from codegen.verify.comparator import OutputComparator
from codegen.verify.coverage import Coverage
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.results import Result
from codegen.verify.settings import list_attribute_settings
from codegen.verify.suite import create_suite
from tests.helpers import render_in_memory


def read_op(op_id, dtype, old="", new=""):
    """A built-in op with only `dtype`, and with `old` replaced in its manifest."""
    text = (MANIFESTS / f"{op_id}.toml").read_text()
    assert old in text
    manifest = tomllib.loads(text.replace(old, new))
    examples = [example for example in manifest["examples"] if example.get("dtype", "float32") == dtype]
    return parse_manifest(manifest | {"dtypes": [dtype], "max_ulp": {}, "examples": examples})


@cache
def render_built_in_op(op_id, dtype):
    return render_in_memory(read_op(op_id, dtype))


def match_files(bundle, pattern):
    return {path.removeprefix(WEBGPU) for path in fnmatch.filter(bundle.files, WEBGPU + pattern)}


def replace_files(bundle, texts):
    return Bundle(
        bundle.label, {**bundle.files, **{WEBGPU + name: text.encode() for name, text in texts.items()}}
    )


def mutate_bundle(bundle, pattern, old, new):
    """`bundle` with `old` replaced in each file that matches `pattern`."""
    texts = {name: bundle.read_text(name) for name in match_files(bundle, pattern)}
    assert texts
    assert [name for name, text in texts.items() if old not in text] == []
    return replace_files(bundle, {name: text.replace(old, new) for name, text in texts.items()})


class SelectiveRunner(DeviceRunner):
    """Skips the launches that dispatch none of `files`, a set that may shrink during the run."""

    def __init__(self, kernel, files):
        super().__init__(kernel)
        self.files = files

    def list_setups(self, case):
        return [setup for setup in super().list_setups(case) if self.files & {*list_shader_files(setup[0])}]


def generate_all_cases(suite):
    return itertools.chain(suite.generate_shape_cases(), suite.generate_value_cases())


def run_selected_shaders(mutant, files, generate_cases, handle_run, attrs=None):
    """Calls `handle_run` for each run that dispatches one of `files`, until `files` is empty."""
    op, runner = mutant.op, SelectiveRunner(Kernel(mutant, get_baseline_device()), files)
    coverage = Coverage(op, runner.kernel.plan, runner.workgroup_sizes)
    suites = (
        create_suite(op, DTYPES[op.dtypes[0]], setting, coverage)
        for setting in list_attribute_settings(op, attrs or {})
    )
    cases = itertools.chain.from_iterable(map(generate_cases, suites))

    def handle_runs(case, runs):
        for run in runs:
            if files.intersection(list_shader_files(run.launch)):
                handle_run(case, run)

    runner.run_cases(itertools.takewhile(lambda case: files, cases), handle_runs)


def list_run_failures(op, case, run):
    result = Result(op.id, "", {}, None)
    OutputComparator(op, case, result).compare_outputs([run])
    return result.failures


def find_first_failure(bundle, pattern, old, new, attrs=None, generate_cases=generate_all_cases):
    """The first failure of the mutant that `mutate_bundle` makes, or None if it survives."""
    mutant, failures = mutate_bundle(bundle, pattern, old, new), []
    files = match_files(bundle, pattern if pattern != "plan.json" else "*.wgsl")

    def record_failures(case, run):
        failures.extend(list_run_failures(mutant.op, case, run))
        if failures:
            files.clear()

    run_selected_shaders(mutant, files, generate_cases, record_failures, attrs)
    return next(iter(failures), None)


def find_survivors(mutant, mutated_files, generate_cases=generate_all_cases):
    """Those of `mutated_files` that pass each case which dispatches no other of them."""
    survivors = set(mutated_files)
    assert survivors

    def remove_killed(case, run):
        files = mutated_files.intersection(list_shader_files(run.launch))
        if len(files) == 1 and list_run_failures(mutant.op, case, run):
            survivors.difference_update(files)

    run_selected_shaders(mutant, survivors, generate_cases, remove_killed)
    return survivors
