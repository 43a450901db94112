"""`codegen verify`."""

from pathlib import Path

import click

from codegen.cli.options import EXIT_CHECK_FAILED, adapter_option, dist_option, json_option
from codegen.cli.streams import print_json


@click.command("verify")
@click.argument("targets", nargs=-1, metavar="[OP|BUNDLE_DIR|hf://NAMESPACE/OP_ID[@REVISION]]...")
@dist_option
@adapter_option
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
@json_option
def run_verify(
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
    local_targets = [target for target in targets if target not in addresses]
    local_bundles = select_bundles(local_targets, dist) if local_targets or not addresses else []
    downloaded_bundles = []
    if addresses:
        from codegen.hub.download import download_bundle

        downloaded_bundles = [download_bundle(address) for address in addresses]
    script_note = "" if browser else " Its JavaScript was not run, so it is not verified."
    notes = [f"Downloaded {bundle.label}.{script_note}" for bundle in downloaded_bundles]
    bundles = [
        (bundle, parse_attributes(bundle.op, attrs)) for bundle in [*local_bundles, *downloaded_bundles]
    ]
    notes += [note for bundle, _ in bundles for note in list_notes(bundle)]
    if inputs:
        device = get_shared_device(adapter)
        results = [verify_inputs(bundle, device, inputs, fixed_attrs) for bundle, fixed_attrs in bundles]
    else:
        device = get_baseline_device(adapter)
        results = verify_all(bundles, adapter, thorough, terminal.track_progress)
    if not as_json:
        terminal.print_results(describe_adapter(device.adapter), results, notes)
    report = verify_in_browser(bundles, executable, device.adapter, inputs, thorough) if browser else None
    passed = all(result.passed for result in results) and (report is None or report.passed)
    if as_json:
        print_json(
            adapter=describe_adapter(device.adapter),
            passed=passed,
            results=[result.to_json() for result in results],
            notes=notes,
            browser=report and report.to_json(),
        )
    elif report:
        print_browser_report(report)
    if not passed:
        raise SystemExit(EXIT_CHECK_FAILED)
