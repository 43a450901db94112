"""The command line. It parses and prints; each command imports what it needs, so that --help is instant."""

import json
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import click

from codegen import __version__
from codegen.cli.streams import escape_unencodable_output
from codegen.errors import CodegenError, ContractError, escape_unprintable

_CHECK_FAILED = 1
_INTERRUPTED = 130

_FOLDER = click.Path(file_okay=False, path_type=Path)
_dist = click.option("--dist", type=_FOLDER, default="dist", show_default=True, help="Where the bundles are.")
_adapter = click.option("--adapter", metavar="NAME", help="Part of an adapter's name.  [default: the best]")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        escape_unencodable_output()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CodegenError as error:
            # A plain ClickException exits with the status of a failed check.
            kind = click.ClickException if isinstance(error, ContractError) else _BadInput
            raise kind(escape_unprintable(str(error))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _BadInput(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Generate, verify, time and publish WebGPU kernels.

    Exit status: 0 fine, 1 a check failed, 2 bad input or environment.
    """


@main.command()
@click.argument("op_id", metavar="ID")
def new(op_id: str) -> None:
    """Write a manifest to start from, as manifests/ID.toml.

    ID is domain.Name, as in acme.MyOp. Nothing is overwritten.
    """
    from codegen.frontend.starter import write_starter

    click.echo(write_starter(op_id))
    click.echo(f"Edit it, then run `codegen build {op_id}` and `codegen verify {op_id}`.", err=True)


@main.command()
def schema() -> None:
    """Print the JSON Schema of manifests, for editors."""
    from codegen.frontend.json_schema import render_json_schema

    click.echo(render_json_schema(), nl=False)


@main.command()
@click.argument("targets", nargs=-1, metavar="[OP|FILE.toml|FOLDER]...")
@click.option("--out", type=_FOLDER, default="dist", show_default=True, help="Where the bundles go.")
@click.option("--check", is_flag=True, help="Write nothing; report missing, stale and orphaned files.")
@click.option(
    "--workgroup-size",
    type=click.IntRange(1, 256),
    metavar="N",
    help="The bundles' default size, built beside 64, 128 and 256.  [default: 128]",
)
def build(targets: tuple[str, ...], out: Path, check: bool, workgroup_size: int | None) -> None:
    """Turn manifests into bundles of WGSL and JavaScript.

    With no argument, builds ./manifests if there is one, else the built-in ops.
    """
    from codegen.backend.build import build_bundles, check_bundles, check_directory
    from codegen.backend.index import find_user_page_file
    from codegen.cli.terminal import track
    from codegen.frontend.catalogue import read_catalogue, select_ops

    ops = select_ops(targets)
    if not check:
        changed, left_out, backups = build_bundles(ops, out, workgroup_size, track)
        for op in ops:
            click.echo(f"{'built' if op.id in changed else 'unchanged':9}  {out / op.id}")
        for original_path, backup_path in backups:
            click.echo(f"{original_path} may have had edits, so it was saved as {backup_path}.", err=True)
        for folder in left_out:
            click.echo(
                f"index.js leaves out {folder}: it is damaged, renamed or from a newer release.", err=True
            )
        if foreign := find_user_page_file(out):
            click.echo(f"The test page was skipped: no build wrote {foreign}, so it is left alone.", err=True)
        return
    if targets:
        differences = check_bundles(ops, out, workgroup_size)
    else:
        differences = check_directory(ops, read_catalogue(), out, workgroup_size)
    for difference in differences:
        click.echo(f"{difference.kind:8}  {difference.path}")
    if differences:
        click.echo(
            "Build these ops again. A build deletes only what it wrote, so remove other orphans yourself.",
            err=True,
        )
        raise SystemExit(_CHECK_FAILED)
    click.echo(f"{out} is up to date.")


@main.command()
@click.argument("targets", nargs=-1, metavar="[OP|BUNDLE_DIR|hf://NAMESPACE/OP_ID[@REVISION]]...")
@_dist
@_adapter
@click.option(
    "--inputs",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="F.safetensors",
    help="Check these tensors, named as the op's inputs, instead of the suite.",
)
@click.option("--attr", "attrs", multiple=True, metavar="K=V", help="Fix an attribute. May be repeated.")
@click.option("--thorough", is_flag=True, help="Add the largest sizes and far denser sweeps.")
@click.option("--browser", is_flag=True, help="Also run each bundle's JavaScript module in a browser.")
@click.option("--no-open", is_flag=True, help="With --browser, start none, and print a URL to open in any.")
@_json
def verify(
    targets: tuple[str, ...],
    dist: Path,
    adapter: str | None,
    inputs: Path | None,
    attrs: tuple[str, ...],
    thorough: bool,
    browser: bool,
    no_open: bool,
    as_json: bool,
) -> None:
    """Run every shader of a bundle against the oracle.

    With no argument, verifies every bundle in ./dist.
    """
    if no_open and not browser:
        raise click.UsageError("--no-open needs --browser")
    from codegen.bundle.reader import HUB_SCHEME
    from codegen.cli import terminal
    from codegen.cli.attributes import parse_attributes
    from codegen.cli.browser import print_browser_report, verify_in_browser
    from codegen.cli.bundles import select_bundles
    from codegen.runtime.device import describe_adapter, get_baseline_device, get_shared_device
    from codegen.verify.browser.chromium import find_chromium
    from codegen.verify.parallel import verify_all
    from codegen.verify.verifier import list_notes, verify_inputs

    executable = find_chromium() if browser and not no_open else None
    addresses = list(dict.fromkeys(target for target in targets if target.startswith(HUB_SCHEME)))
    local = [target for target in targets if target not in addresses]
    opened = select_bundles(local, dist) if local or not addresses else []
    downloaded = []
    if addresses:
        from codegen.hub.download import download

        downloaded = [download(address) for address in addresses]
    caveat = "" if browser else " Its JavaScript was not run, so it is not verified."
    notes = [f"Downloaded {bundle.label}.{caveat}" for bundle in downloaded]
    bundles = [(bundle, parse_attributes(bundle.op, attrs)) for bundle in [*opened, *downloaded]]
    notes += [note for bundle, _ in bundles for note in list_notes(bundle)]
    if inputs:
        device = get_shared_device(adapter)
        results = [verify_inputs(bundle, device, inputs, fixed) for bundle, fixed in bundles]
    else:
        device = get_baseline_device(adapter)
        results = verify_all(bundles, adapter, thorough, terminal.track)
    if not as_json:
        terminal.print_results(describe_adapter(device.adapter), results, notes)
    report = verify_in_browser(bundles, executable, device.adapter, inputs, thorough) if browser else None
    passed = all(result.passed for result in results) and (report is None or report.passed)
    if as_json:
        _print_json(
            adapter=describe_adapter(device.adapter),
            passed=passed,
            results=[result.as_json() for result in results],
            notes=notes,
            browser=report and report.as_json(),
        )
    elif report:
        print_browser_report(report)
    if not passed:
        raise SystemExit(_CHECK_FAILED)


@main.command()
@click.argument("targets", nargs=-1, metavar="[OP|BUNDLE_DIR]...")
@_dist
@_adapter
@click.option(
    "--preset",
    "presets",
    multiple=True,
    type=click.Choice(["smoke", "model", "stress"]),
    help="Only cases of this size. May be repeated.",
)
@_json
def bench(
    targets: tuple[str, ...], dist: Path, adapter: str | None, presets: tuple[str, ...], as_json: bool
) -> None:
    """Time every variant of a bundle against a plain copy."""
    from codegen.bench import benchmark
    from codegen.cli import terminal
    from codegen.cli.bundles import select_bundles
    from codegen.runtime.device import describe_adapter, get_baseline_device

    bundles = select_bundles(targets, dist)
    device = get_baseline_device(adapter)
    timings = [
        timing for bundle in bundles for timing in benchmark.bench(bundle, device, presets, terminal.track)
    ]
    if as_json:
        _print_json(adapter=describe_adapter(device.adapter), results=[asdict(timing) for timing in timings])
    else:
        terminal.print_timings(describe_adapter(device.adapter), timings)


@main.command()
@_dist
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
def serve(dist: Path, port: int, no_open: bool) -> None:
    """Serve the page that tests and times the bundles in a browser.

    Only this machine can reach it. Ctrl-C ends it.
    """
    import webbrowser

    from codegen import server
    from codegen.backend.index import find_user_page_file
    from codegen.backend.page import PAGE

    foreign = find_user_page_file(dist)
    if not (dist / PAGE).is_file():
        remedy = f"move {foreign} away and run" if foreign else "run"
        raise CodegenError(f"there is no {PAGE} in {dist}; {remedy} `codegen build --out {dist}` first")
    if foreign:
        click.echo(f"No build wrote {foreign}, so this is your page and not the test page.", err=True)
    # A user's own page may have inline scripts.
    with (
        suppress(KeyboardInterrupt),
        server.serve(dist, port, None if foreign else server.SAME_ORIGIN) as url,
    ):
        click.echo(f"{url}/")
        click.echo(f"Serving {dist}. Press Ctrl-C to stop.", err=True)
        if not no_open:
            webbrowser.open(f"{url}/")
        while True:
            # On Windows, Ctrl-C ends a sleep but not a wait for a lock.
            time.sleep(3600)


@main.command()
@click.argument("targets", nargs=-1, metavar="[OP]...")
@click.option("--all", "everything", is_flag=True, help="Publish every bundle in the folder.")
@click.option("--namespace", required=True, metavar="NAME", help="Your user or organization on the Hub.")
@_dist
@click.option(
    "--repo-type",
    type=click.Choice(["kernel", "model"]),
    default="kernel",
    show_default=True,
    help="Creating a kernel repository needs Hugging Face's approval.",
)
@click.option("--private", is_flag=True, help="Create private repositories, and refuse public ones.")
@click.option("--create-pr", is_flag=True, help="Open pull requests instead of committing.")
@click.option("--dry-run", is_flag=True, help="Verify and show the changes, but write nothing.")
@click.option(
    "--browser/--no-browser",
    default=None,
    help="Require, or skip, the check of the JavaScript in Chromium.  [default: check if there is one]",
)
@_adapter
@_json
def publish(
    targets: tuple[str, ...],
    everything: bool,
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
    if bool(targets) == everything:
        raise click.UsageError("name the ops to publish or pass --all, but not both")
    from codegen.cli import terminal
    from codegen.cli.bundles import select_bundles
    from codegen.cli.publish_checks import PublishChecks
    from codegen.publish.publisher import Options, Publisher
    from codegen.verify.verifier import list_notes

    bundles = select_bundles(targets, dist)
    publisher = Publisher(bundles, Options(namespace, repo_type, private, create_pr, dry_run))
    checks = PublishChecks.run(bundles, adapter, browser)
    outcomes = []
    try:
        if checks.failure:
            if not as_json:
                checks.print_failures()
            raise click.ClickException(escape_unprintable(f"{checks.failure}, so nothing was published"))
        checks.print_scope()
        for note in (note for bundle in bundles for note in list_notes(bundle)):
            click.echo(escape_unprintable(note), err=True)
        for outcome in publisher.publish():
            outcomes.append(outcome)
            if not as_json:
                terminal.print_outcome(outcome, dry_run)
    finally:
        # After a failure too, since the ops before it are published.
        if as_json:
            _print_json(
                **checks.as_json(),
                finished=sys.exception() is None,
                results=[asdict(outcome) for outcome in outcomes],
            )


@main.command("list")
def list_ops() -> None:
    """List the built-in ops and those in ./manifests."""
    from codegen.cli.terminal import print_ops
    from codegen.frontend.catalogue import read_catalogue

    print_ops(list(read_catalogue().values()))


@main.command()
def adapters() -> None:
    """List this machine's WebGPU adapters, best first."""
    from codegen.runtime import device

    for adapter in device.list_adapters():
        click.echo(f"{adapter.info['adapter_type']:13}  {device.describe_adapter(adapter)}")


def _print_json(**report: object) -> None:
    click.echo(json.dumps(report, indent=2))
