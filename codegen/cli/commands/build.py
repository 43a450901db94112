"""`codegen build`."""

from collections.abc import Sequence
from pathlib import Path

import click

from codegen.cli.options import DIRECTORY, EXIT_CHECK_FAILED


@click.command("build")
@click.argument("targets", nargs=-1, metavar="[OP|FILE.toml|DIR]...")
@click.option(
    "--out",
    "output_directory",
    type=DIRECTORY,
    default="dist",
    show_default=True,
    help="The output directory.",
)
@click.option("--check", is_flag=True, help="Write nothing; report missing, stale and orphaned files.")
@click.option(
    "--workgroup-size",
    type=click.IntRange(1, 256),
    metavar="N",
    help="The bundles' default size, built beside 64, 128 and 256.  [default: 128]",
)
def run_build(
    targets: tuple[str, ...], output_directory: Path, check: bool, workgroup_size: int | None
) -> None:
    """Compile manifests into bundles of WGSL and JavaScript.

    With no argument, builds ./manifests if there is one, else the built-in ops.
    """
    if check:
        _check_targets(targets, output_directory, workgroup_size)
    else:
        _build_targets(targets, output_directory, workgroup_size)


def _build_targets(targets: Sequence[str], output_directory: Path, workgroup_size: int | None) -> None:
    from codegen.backend.build import build_bundles
    from codegen.backend.index import find_user_page_file
    from codegen.cli.terminal import track_progress
    from codegen.frontend.catalogue import select_ops

    ops = select_ops(targets)
    result = build_bundles(ops, output_directory, workgroup_size, track_progress)
    for op in ops:
        click.echo(f"{'built' if op.id in result.changed_ids else 'unchanged':9}  {output_directory / op.id}")
    for original_path, backup_path in result.backups:
        click.echo(f"{original_path} may have had edits, so it was saved as {backup_path}.", err=True)
    for directory in result.excluded_directories:
        click.echo(
            f"index.js leaves out {directory}: it is damaged, renamed or from a newer release.", err=True
        )
    if user_file := find_user_page_file(output_directory):
        click.echo(f"The test page was skipped: no build wrote {user_file}, so it is not replaced.", err=True)


def _check_targets(targets: Sequence[str], output_directory: Path, workgroup_size: int | None) -> None:
    from codegen.backend.build import check_bundles, check_directory
    from codegen.frontend.catalogue import read_catalogue, select_ops

    ops = select_ops(targets)
    if targets:
        differences = check_bundles(ops, output_directory, workgroup_size)
    else:
        differences = check_directory(ops, read_catalogue(), output_directory, workgroup_size)
    for difference in differences:
        click.echo(f"{difference.kind:8}  {difference.path}")
    if differences:
        click.echo(
            "Build these ops again. A build deletes only what it wrote, so remove other orphans yourself.",
            err=True,
        )
        raise SystemExit(EXIT_CHECK_FAILED)
    click.echo(f"{output_directory} is up to date.")
