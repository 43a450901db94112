"""Tables on stdout and progress bars on stderr."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import click
import rich.progress
from rich import box
from rich.console import Console
from rich.table import Column, Table

from codegen.errors import escape_unprintable
from codegen.ir.attribute import format_value
from codegen.progress import Item

if TYPE_CHECKING:
    from codegen.bench.benchmark import Timing
    from codegen.ir.attribute import AttributeValue
    from codegen.ir.interface import Declaration
    from codegen.ir.operator import Operator
    from codegen.publish.publisher import Outcome
    from codegen.verify.results import Failure, Result


def track_progress(items: Sequence[Item], label: str) -> Iterable[Item]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return rich.progress.track(items, label, console=console, transient=True)


def _print_table(
    text_columns: Sequence[str], numeric_columns: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    columns = [Column(name, overflow="fold") for name in text_columns] + [
        Column(name, justify="right") for name in numeric_columns
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        # In a pipe or a log, a row stays on one line.
        console.width = 200
    console.print(table)


def _format_attributes(attrs: Mapping[str, AttributeValue | None]) -> str:
    return " ".join(
        name if value is None else f"{name}={format_value(value)}" for name, value in attrs.items()
    )


def print_ops(ops: Sequence[Operator]) -> None:
    def format_ports(ports: Mapping[str, Declaration]) -> str:
        return ", ".join(name + "?" * port.optional for name, port in ports.items())

    rows = (
        [
            op.id,
            f"{format_ports(op.inputs)} -> {format_ports(op.outputs)}",
            _format_attributes({name: attribute.default for name, attribute in op.attributes.items()}),
            ", ".join(op.dtypes),
        ]
        for op in ops
    )
    _print_table(["Op", "Call", "Attributes", "Dtypes"], [], rows)


def print_results(adapter: str, results: Sequence[Result], notes: Sequence[str] = ()) -> None:
    def format_row(result: Result) -> list[str]:
        # Rounded down, so that 100% means all.
        nearest_share = math.floor(1e4 * (1 - result.misrounded / max(result.measured, 1))) / 1e4
        status = "pass" if result.passed else "FAIL"
        tolerance_text = f"{result.tolerance_share:.0%}" if result.tolerance_share < 100 else ">9999%"
        # Where a sum cancels, an error in ULP has no bound, so it is printed only with the manifest's bound.
        ulp_text = "" if result.max_ulp is None else f"{result.worst_ulp:.3g} of {result.max_ulp:g}"
        numeric_cells = [f"{result.elements:,}", tolerance_text, ulp_text, f"{nearest_share:.2%}"]
        return [result.op, result.dtype, _format_attributes(result.attrs), *numeric_cells, status]

    click.echo(f"Adapter: {adapter}\n")
    _print_table(
        ["Op", "Dtype", "Attributes"],
        ["Elements", "Of tolerance", "ULP", "Nearest", "Result"],
        map(format_row, results),
    )
    for result in results:
        for failure in result.failures:
            _print_failure(result, failure)
        for variant, features in result.variants_not_run.items():
            click.echo(
                escape_unprintable(f"NOT RUN {result.op}: variant {variant} requires {', '.join(features)}")
            )
    failure_count = sum(not result.passed for result in results)
    shader_count = len({(result.op, file) for result in results for file in result.shaders})
    click.echo(
        f"\n{len(results) - failure_count} passed, {failure_count} failed; shaders run: {shader_count}"
    )
    for note in notes:
        click.echo(escape_unprintable(note))


def _print_failure(result: Result, failure: Failure) -> None:
    click.echo(
        f"\nFAIL {result.op} {result.dtype} {_format_attributes(result.attrs)}".rstrip()
        + f": {failure.reason}"
    )
    details = {
        "variant": failure.variant,
        "shaders": ", ".join(failure.shaders),
        "case": failure.case,
        "element": failure.element,
        "input": ", ".join(f"{name} = {value}" for name, value in failure.inputs.items()),
        "expected": failure.expected,
        "actual": failure.actual,
    }
    for label, text in details.items():
        if text:
            click.echo(f"  {label:9} {escape_unprintable(text)}")


def print_timings(adapter: str, timings: Sequence[Timing]) -> None:
    rows = (
        [
            timing.op,
            timing.case,
            str(timing.workgroup_size),
            f"{timing.microseconds:,.1f}",
            f"{timing.gb_per_s:,.1f}",
            f"{timing.copy_gb_per_s:,.1f}",
            f"{timing.share_of_copy:.0%}",
        ]
        for timing in timings
    )
    click.echo(f"Adapter: {adapter}\n")
    _print_table(["Op", "Case"], ["Workgroup", "µs", "GB/s", "Copy GB/s", "Of copy"], rows)
    float64_rows = [
        [
            timing.op,
            timing.case,
            str(timing.workgroup_size),
            *(f"{rate / 1e6:,.1f}" for rate in (timing.elements_per_s, cpu_throughput)),
        ]
        for timing in timings
        if (cpu_throughput := timing.scipy_elements_per_s)
    ]
    if float64_rows:
        click.echo("\nfloat64, in millions of elements a second:\n")
        _print_table(["Op", "Case"], ["Workgroup", "Shader", "SciPy on one core"], float64_rows)


def print_outcome(outcome: Outcome, list_files: bool) -> None:
    visibility = "private" if outcome.private else "public"
    qualifiers = ["new"] * outcome.new_repository + [visibility, outcome.repo_type]
    files = {"upload": outcome.uploaded, "remove": outcome.removed, "keep": outcome.unchanged}
    counts = f"{len(outcome.uploaded)} new or changed, {len(outcome.removed)} removed"
    rows = [
        ("repository", f"{outcome.url} ({' '.join(qualifiers)} repository)"),
        ("branch", outcome.branch),
        ("commit", outcome.commit),
        *(("pull request", url) for url in outcome.pull_requests),
        ("files", f"{counts}, {len(outcome.unchanged)} unchanged"),
        *((action, name) for action, names in files.items() for name in names if list_files),
        ("card on main", outcome.card),
    ]
    click.echo(f"{outcome.op}: {outcome.outcome}")
    for label, text in rows:
        if text:
            click.echo(f"  {label:13} {escape_unprintable(text)}")
    merge_comment = "// Once the pull request is merged:\n" if "pull request" in outcome.outcome else ""
    click.echo(f"\n{textwrap.indent(merge_comment + outcome.snippet, '  ')}\n")
