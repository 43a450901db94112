"""Runs and prints the browser check, for verify and publish."""

from collections.abc import Sequence
from pathlib import Path

import click
import wgpu

from codegen.cli import terminal
from codegen.errors import escape_unprintable
from codegen.verify.browser.session import launch_session, wait_for_session
from codegen.verify.browser.verifier import BrowserReport, verify_modules
from codegen.verify.parallel import Job


def verify_in_browser(
    jobs: Sequence[Job],
    executable: str | None,
    wgpu_adapter: wgpu.GPUAdapter,
    inputs: Path | None = None,
    thorough: bool = False,
) -> BrowserReport:
    """With no `executable`, print a URL and wait for the user to open it."""
    bundles = [bundle for bundle, _ in jobs]
    if executable:
        connection = launch_session(bundles, executable, use_gpu=wgpu_adapter.info["adapter_type"] != "CPU")
    else:
        connection = wait_for_session(
            bundles, lambda message: click.echo(escape_unprintable(message), err=True)
        )
    with connection as session:
        return verify_modules(session, jobs, inputs, thorough, terminal.track)


def print_browser_report(report: BrowserReport) -> None:
    click.echo(escape_unprintable(f"\nBrowser: {report.name}"))
    if report.results:
        terminal.print_results(escape_unprintable(report.adapter), report.results)
    else:
        click.echo(escape_unprintable(f"Adapter: {report.adapter}"))
    for error in report.errors:
        click.echo(escape_unprintable(f"\nFAIL {error.op}: {error.reason}"))
    click.echo(escape_unprintable(f"\n{report.summary}"))
