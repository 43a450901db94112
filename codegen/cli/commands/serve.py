"""`codegen serve`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from codegen.cli.options import dist_option
from codegen.errors import CodegenError


@click.command("serve")
@dist_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free port]"
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
def run_serve(dist: Path, port: int, no_open: bool) -> None:
    """Serve the page that tests and times the bundles in a browser.

    Only this machine can reach it. Ctrl-C stops it.
    """
    import webbrowser

    from codegen import server
    from codegen.backend.index import find_user_page_file
    from codegen.backend.page import PAGE

    user_file = find_user_page_file(dist)
    if not (dist / PAGE).is_file():
        remedy = f"move {user_file} away and run" if user_file else "run"
        raise CodegenError(f"there is no {PAGE} in {dist}; {remedy} `codegen build --out {dist}` first")
    if user_file:
        click.echo(f"No build wrote {user_file}, so this is your page and not the test page.", err=True)
    # The user's page may have inline scripts.
    with (
        suppress(KeyboardInterrupt),
        server.serve_directory(dist, port, None if user_file else server.SAME_ORIGIN) as url,
    ):
        click.echo(f"{url}/")
        click.echo(f"Serving {dist}. Press Ctrl-C to stop.", err=True)
        if not no_open:
            webbrowser.open(f"{url}/")
        while True:
            # On Windows, Ctrl-C interrupts a sleep but not a wait for a lock.
            time.sleep(3600)
