"""`codegen verify`: runs a bundle's cases and collects the results."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, product
from pathlib import Path

import wgpu

from codegen.bundle.cases import PinnedCases
from codegen.bundle.hub_manifest import explain_loader_error
from codegen.bundle.reader import Bundle
from codegen.errors import BundleError, CallError
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DTYPES
from codegen.ir.operator import Operator
from codegen.progress import ProgressTracker, ignore_progress
from codegen.runtime.call import check_call
from codegen.runtime.device import describe_adapter, find_feature_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.plan import Plan
from codegen.verify.case import Case
from codegen.verify.comparator import OutputComparator
from codegen.verify.consistency import find_inconsistencies
from codegen.verify.coverage import Coverage
from codegen.verify.device_runner import DeviceRunner
from codegen.verify.examples import generate_example_cases
from codegen.verify.results import Failure, Result
from codegen.verify.runner import CaseRunner, Run
from codegen.verify.settings import list_attribute_settings
from codegen.verify.suite import Suite, create_suite
from codegen.verify.tensor_file import read_inputs


def verify_bundle(
    bundle: Bundle,
    device: wgpu.GPUDevice,
    attrs: Mapping[str, AttributeValue] | None = None,
    thorough: bool = False,
    track: ProgressTracker = ignore_progress,
) -> list[Result]:
    """Run every shader of the bundle, or those that `attrs` leaves, on the full suite."""
    kernel = Kernel(bundle, device)
    feature_runners = [
        DeviceRunner(Kernel(bundle, feature_device), features)
        for features in _list_feature_sets(kernel.plan)
        if (feature_device := find_feature_device(features, describe_adapter(device.adapter)))
    ]
    return verify_with_runner(bundle, DeviceRunner(kernel), attrs, thorough, track, feature_runners)


def verify_with_runner(
    bundle: Bundle,
    runner: CaseRunner,
    attrs: Mapping[str, AttributeValue] | None = None,
    thorough: bool = False,
    track: ProgressTracker = ignore_progress,
    feature_runners: Sequence[CaseRunner] = (),
) -> list[Result]:
    """`runner` has no optional feature. Each of `feature_runners` repeats its cases with other variants."""
    op, plan, fixed_attrs = bundle.op, bundle.parse_json("plan.json", Plan), attrs or {}
    examples = [
        case
        for example in bundle.parse_json("test.json", PinnedCases).cases
        for case in generate_example_cases(op, example)
        if fixed_attrs.items() <= case.call.attrs.items()
    ]
    settings = list(product(op.dtypes, list_attribute_settings(op, fixed_attrs)))
    results: list[Result] = []
    runners = [runner, *feature_runners]
    coverages = [Coverage(op, plan, each.workgroup_sizes, each.features) for each in runners]
    for each, coverage in zip(runners, coverages, strict=True):
        suites = [create_suite(op, DTYPES[dtype], setting, coverage, thorough) for dtype, setting in settings]
        _run_suites(each, track(suites, f"Verifying {op.id}"), results)
        for (dtype, setting), cases in groupby(
            examples, lambda case: (case.call.dtype.name, case.call.attrs)
        ):
            run_cases(op, each, cases, _get_or_add_result(results, op, dtype, setting))
    results[0].failures += [Failure(reason, "", "", []) for reason in find_inconsistencies(bundle, plan)]
    results[0].variants_not_run = _find_variants_not_run(plan, runners)
    # Fixed attributes exclude the shaders of other values.
    reached = {file for result in results for file in result.shaders}
    for each, coverage in zip(runners, coverages, strict=True):
        variants = [v for v in plan.list_variants(each.workgroup_sizes) if v.features == each.features]
        for shader in plan.collect_shaders(variants):
            if shader.file in reached or not fixed_attrs:
                _check_coverage(coverage, shader.file, results)
    return sorted(results, key=lambda result: op.dtypes.index(result.dtype))


def _run_suites(runner: CaseRunner, suites: Iterable[Suite], results: list[Result]) -> None:
    shape_tested_keys = set()
    for suite in suites:
        op = suite.op
        result = _get_or_add_result(results, op, suite.dtype.name, suite.attrs)
        choices = (suite.attrs[name] for name in op.string_attributes)
        shader_key = (suite.dtype, *choices, op.rows.resolve_first_axis(suite.attrs))
        if shader_key not in shape_tested_keys:
            # Other numbers change no index, so the first setting of these shaders covers the shapes.
            shape_tested_keys.add(shader_key)
            run_cases(op, runner, suite.generate_shape_cases(), result, suite.coverage)
        run_cases(op, runner, suite.generate_value_cases(), result, suite.coverage)


def _list_feature_sets(plan: Plan) -> list[frozenset[str]]:
    return list(dict.fromkeys(variant.features for variant in plan.variants if variant.features))


def _find_variants_not_run(plan: Plan, runners: Sequence[CaseRunner]) -> dict[str, list[str]]:
    return {
        variant.id: sorted(variant.features)
        for variant in plan.list_variants(runners[0].workgroup_sizes)
        if not any(variant.features <= runner.features for runner in runners)
    }


def verify_inputs(
    bundle: Bundle, device: wgpu.GPUDevice, path: Path, attrs: Mapping[str, AttributeValue]
) -> Result:
    """Run the tensors of a safetensors file, named as the op's inputs, at every workgroup size."""
    kernel = Kernel(bundle, device)
    feature_runners = [
        DeviceRunner(kernel, each) for each in _list_feature_sets(kernel.plan) if each <= kernel.features
    ]
    return verify_inputs_with_runner(bundle, DeviceRunner(kernel), path, attrs, feature_runners)


def verify_inputs_with_runner(
    bundle: Bundle,
    runner: CaseRunner,
    path: Path,
    attrs: Mapping[str, AttributeValue],
    feature_runners: Sequence[CaseRunner] = (),
) -> Result:
    op, runners = bundle.op, [runner, *feature_runners]
    call = check_call(op, read_inputs(op, path), attrs, op.outputs)
    result = _create_result(op, call.dtype.name, call.attrs)
    for each in runners:
        run_cases(op, each, [Case(path.name, call)], result)
    if not result.elements:
        raise CallError(f"{path}: the tensors are empty, so there is nothing to verify")
    result.variants_not_run = _find_variants_not_run(bundle.parse_json("plan.json", Plan), runners)
    return result


def _get_or_add_result(
    results: list[Result], op: Operator, dtype: str, attrs: Mapping[str, AttributeValue]
) -> Result:
    for result in results:
        if (result.dtype, result.attrs) == (dtype, attrs):
            return result
    results.append(_create_result(op, dtype, attrs))
    return results[-1]


def _create_result(op: Operator, dtype: str, attrs: Mapping[str, AttributeValue]) -> Result:
    numbers = op.numeric_attributes.items()
    at_defaults = all(attribute.default in (None, attrs[name]) for name, attribute in numbers)
    return Result(op.id, dtype, attrs, op.max_ulp.get(dtype) if at_defaults else None)


def run_cases(
    op: Operator, runner: CaseRunner, cases: Iterable[Case], result: Result, coverage: Coverage | None = None
) -> None:
    def handle_runs(case: Case, runs: list[Run]) -> None:
        OutputComparator(op, case, result).compare_outputs(runs)
        if coverage:
            coverage.record_call(case.call, (run.launch for run in runs))

    runner.run_cases(cases, handle_runs)


def _check_coverage(coverage: Coverage, file: str, results: list[Result]) -> None:
    if missing := coverage.list_missing_features(file):
        more = f", and {len(missing) - 1} more required cases" * (len(missing) > 1)
        result = next((result for result in results if file in result.shaders), results[0])
        result.add_failure(
            Failure(f"{file} is not verified: it did not get {missing[0]}{more}", "", "", [file])
        )


def list_notes(bundle: Bundle) -> list[str]:
    """What a user should know about a bundle, even if it passes."""
    notes = []
    if not bundle.parse_json("test.json", PinnedCases).cases:
        notes.append(
            f"{bundle.op.id} has no examples, so its shaders were checked against its formula, "
            "and the formula against nothing. Add [[examples]] to its manifest."
        )
    # A manifest.json that cannot be read is already a failure.
    with suppress(BundleError):
        notes += filter(None, [explain_loader_error(bundle)])
    return notes
