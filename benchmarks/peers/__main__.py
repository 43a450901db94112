"""Times the generated kernels and their peers, and compares the results with the targets.

`make bench` runs it. It writes results.json, tables.md and peers.svg, and exits with 1 if a target is missed.
"""

import json
import re
from pathlib import Path

import click

from benchmarks.peers.in_python import measure_python
from benchmarks.peers.measure import ROOT, BenchmarkSession, serve_site
from benchmarks.peers.report import render_report
from benchmarks.peers.targets import find_missed_targets
from benchmarks.peers.workloads import generate_rows
from codegen.bundle.hub_manifest import Json
from codegen.runtime.device import describe_adapter, get_shared_device
from tools.browser import open_chromium


def _read_npm_version(package: str) -> str:
    return str(json.loads((ROOT / "node_modules" / package / "package.json").read_bytes())["version"])


@click.command(help=__doc__)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/peers",
    show_default=True,
)
@click.option(
    "--only",
    "row_pattern",
    default="",
    metavar="REGEX",
    help='Run only the matching rows, such as "Gelu float16 (small|odd)".',
)
def main(output_directory: Path, row_pattern: str) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    versions = {package: _read_npm_version(package) for package in ("onnxruntime-web", "@jax-js/jax")}
    with serve_site() as site, open_chromium() as browser:
        session = BenchmarkSession(browser, site)
        results: Json = {
            "adapter": {
                "browser": session.get_adapter_name(),
                "python": describe_adapter(get_shared_device().adapter),
            },
            "versions": versions | {"chromium": browser.version},
        }
        click.echo(f"Chromium's adapter is {session.get_adapter_name()}.", err=True)
        results |= {
            "python": measure_python(site.directory / "dist/ai.onnx.Gelu"),
            "page_start_ms": session.measure_page_starts(),
            "gelu_ulp": session.measure_gelu_errors(),
            "waits": session.measure_timing_methods() if re.search(row_pattern, "Gelu float32 large") else {},
            "rows": {},
        }
        for row in generate_rows():
            if re.search(row_pattern, row.name):
                click.echo(row.name, err=True)
                results["rows"][row.name] = session.measure_row(row)
                # A run takes minutes, so partial results are saved in case it is interrupted.
                (output_directory / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    for name, text in render_report(results).items():
        (output_directory / name).write_text(text, encoding="utf-8")
    missed_targets = list(find_missed_targets(results))
    click.echo(
        "".join(f"missed: {target}\n" for target in missed_targets)
        + f"The tables are in {output_directory / 'tables.md'}."
    )
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
