"""`codegen bench`."""

from dataclasses import asdict
from pathlib import Path

import click

from codegen.cli.options import adapter_option, dist_option, json_option
from codegen.cli.streams import print_json


@click.command("bench")
@click.argument("targets", nargs=-1, metavar="[OP|BUNDLE_DIR]...")
@dist_option
@adapter_option
@click.option(
    "--preset",
    "presets",
    multiple=True,
    type=click.Choice(["smoke", "model", "stress"]),
    help="Only cases of this size. May be repeated.",
)
@click.option(
    "--shape",
    "shape_settings",
    multiple=True,
    metavar="PORT=2,256,1152",
    help="Time this shape of an input; PORT= is a scalar. Other inputs are inferred. May be repeated.",
)
@json_option
def run_bench(
    targets: tuple[str, ...],
    dist: Path,
    adapter: str | None,
    presets: tuple[str, ...],
    shape_settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Time every variant of a bundle against a plain copy.

    With --shape, times those shapes in each dtype, and only the presets that --preset names.
    """
    from codegen.bench.benchmark import time_workloads
    from codegen.bench.workloads import build_custom_workloads, read_preset_workloads
    from codegen.cli import terminal
    from codegen.cli.bundles import select_bundles
    from codegen.cli.shapes import parse_shapes
    from codegen.runtime.device import describe_adapter, get_benchmark_device

    bundles = select_bundles(targets, dist)
    shapes = parse_shapes([bundle.op for bundle in bundles], shape_settings)
    # Every shape is validated before any timing starts.
    jobs = []
    for bundle in bundles:
        workloads = read_preset_workloads(bundle, presets) if presets or not shapes else []
        if shapes:
            custom_workloads, notes = build_custom_workloads(bundle, shapes)
            workloads += custom_workloads
            for note in notes:
                click.echo(note, err=True)
        jobs.append((bundle, workloads))
    device = get_benchmark_device(adapter)
    timings = [
        timing
        for bundle, workloads in jobs
        for timing in time_workloads(bundle, device, workloads, terminal.track_progress)
    ]
    if as_json:
        print_json(adapter=describe_adapter(device.adapter), results=[asdict(timing) for timing in timings])
    else:
        terminal.print_timings(describe_adapter(device.adapter), timings)
