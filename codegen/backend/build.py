"""`codegen build`: render everything, compile everything, and only then write."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from codegen.backend.index import find_index_differences, reject_user_index, write_index
from codegen.backend.render import render_bundle
from codegen.bundle.reader import Bundle, find_bundles
from codegen.bundle.writer import Backup, Difference, Files, find_differences, lock_directory, write_bundles
from codegen.errors import ManifestError
from codegen.ir.operator import Operator
from codegen.progress import ProgressTracker, ignore_progress
from codegen.runtime.device import find_feature_device
from codegen.runtime.pipelines import Pipelines
from codegen.runtime.plan import Plan
from codegen.schedule.base import DEFAULT_WORKGROUP_SIZE


class BuildResult(NamedTuple):
    changed_ids: list[str]
    # What index.js leaves out: damaged or renamed bundles, or those of a newer release.
    excluded_directories: list[Path]
    # The edited files that the build moved before it wrote their replacements.
    backups: list[Backup]


def build_bundles(
    ops: Sequence[Operator],
    output_directory: Path,
    workgroup_size: int | None = None,
    track: ProgressTracker = ignore_progress,
) -> BuildResult:
    bundles = _render_bundles(track(ops, "Rendering"), workgroup_size)
    for op_id in track(list(bundles), "Compiling"):
        compile_bundle(Bundle(op_id, bundles[op_id]))
    reject_user_index(output_directory)
    with lock_directory(output_directory):
        changed_ids, bundle_backups = write_bundles(output_directory, bundles)
        excluded_directories, index_backups = write_index(output_directory)
    return BuildResult(changed_ids, excluded_directories, bundle_backups + index_backups)


def compile_bundle(bundle: Bundle, adapter: str | None = None) -> None:
    """Compiles each variant on a device with exactly its features, unless the adapter lacks one."""
    plan = bundle.parse_json("plan.json", Plan)
    for features in dict.fromkeys(variant.features for variant in plan.variants):
        if (device := find_feature_device(features, adapter)) is not None:
            pipelines = Pipelines(device, bundle.read_text)
            for shader in plan.collect_shaders(v for v in plan.variants if v.features == features):
                pipelines.compile(shader)


def check_bundles(
    ops: Sequence[Operator], output_directory: Path, workgroup_size: int | None = None
) -> list[Difference]:
    """How `output_directory` differs from what a build would write. It needs no adapter."""
    bundles = _render_bundles(ops, workgroup_size).items()
    differences = [
        each for op_id, files in bundles for each in find_differences(output_directory / op_id, files)
    ]
    return differences + find_index_differences(output_directory)


def check_directory(
    ops: Sequence[Operator],
    catalogue: Mapping[str, Operator],
    output_directory: Path,
    workgroup_size: int | None,
) -> list[Difference]:
    """`check_bundles` for `ops` and every other bundle there. One that `catalogue` lacks is orphaned."""
    built, named_ids = find_bundles(output_directory), {op.id for op in ops}
    other_ops = [catalogue[op_id] for op_id in built if op_id in catalogue and op_id not in named_ids]
    orphans = [Difference("orphaned", path) for op_id, path in built.items() if op_id not in catalogue]
    return check_bundles([*ops, *other_ops], output_directory, workgroup_size) + orphans


def _render_bundles(ops: Iterable[Operator], workgroup_size: int | None) -> dict[str, Files]:
    bundles: dict[str, Files] = {}
    for op in ops:
        try:
            bundles[op.id] = render_bundle(op, workgroup_size or DEFAULT_WORKGROUP_SIZE)
        except ManifestError as error:
            raise ManifestError(f"{op.source_path or op.id}: {error}") from None
    return bundles
