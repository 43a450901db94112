"""`codegen publish`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import click

from codegen.cli.options import adapter_option, dist_option, json_option
from codegen.cli.streams import print_json
from codegen.errors import escape_unprintable


@click.command("publish")
@click.argument("targets", nargs=-1, metavar="[OP]...")
@click.option("--all", "publish_all", is_flag=True, help="Publish every bundle in the directory.")
@click.option("--namespace", required=True, metavar="NAME", help="Your user or organization on the Hub.")
@dist_option
@click.option(
    "--repo-type",
    type=click.Choice(["kernel", "model"]),
    default="kernel",
    show_default=True,
    help="Creating a kernel repository needs Hugging Face's approval.",
)
@click.option("--private", is_flag=True, help="Create private repositories, and reject public ones.")
@click.option("--create-pr", is_flag=True, help="Open pull requests instead of committing.")
@click.option("--dry-run", is_flag=True, help="Verify and show the changes, but write nothing.")
@click.option(
    "--browser/--no-browser",
    default=None,
    help="Require, or skip, the check of the JavaScript in Chromium.  [default: check if there is one]",
)
@adapter_option
@json_option
def run_publish(
    targets: tuple[str, ...],
    publish_all: bool,
    namespace: str,
    dist: Path,
    repo_type: Literal["kernel", "model"],
    private: bool,
    create_pr: bool,
    dry_run: bool,
    browser: bool | None,
    adapter: str | None,
    as_json: bool,
) -> None:
    """Verify bundles and put them on the Hugging Face Hub.

    Each goes to the branch v<version> of NAME/<op id>. The token comes from HF_TOKEN or `hf auth login`.
    """
    if bool(targets) == publish_all:
        raise click.UsageError("name the ops to publish or pass --all, but not both")
    from codegen.cli import terminal
    from codegen.cli.bundles import select_bundles
    from codegen.cli.publish_checks import PublishChecks
    from codegen.publish.publisher import Publisher, PublishOptions
    from codegen.verify.verifier import list_notes

    bundles = select_bundles(targets, dist)
    publisher = Publisher(bundles, PublishOptions(namespace, repo_type, private, create_pr, dry_run))
    checks = PublishChecks.verify_bundles(bundles, adapter, browser)
    outcomes = []
    try:
        if checks.failure:
            if not as_json:
                checks.print_failures()
            raise click.ClickException(escape_unprintable(f"{checks.failure}, so nothing was published"))
        checks.print_scope()
        for note in (note for bundle in bundles for note in list_notes(bundle)):
            click.echo(escape_unprintable(note), err=True)
        for outcome in publisher.publish_bundles():
            outcomes.append(outcome)
            if not as_json:
                terminal.print_outcome(outcome, dry_run)
    finally:
        # After a failure too, since the ops before it are published.
        if as_json:
            print_json(
                **checks.to_json(),
                finished=sys.exception() is None,
                results=[asdict(outcome) for outcome in outcomes],
            )
