"""The options and exit statuses that several commands share."""

from pathlib import Path

import click

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

DIRECTORY = click.Path(file_okay=False, path_type=Path)

dist_option = click.option(
    "--dist", type=DIRECTORY, default="dist", show_default=True, help="The directory of the bundles."
)
adapter_option = click.option(
    "--adapter", metavar="NAME", help="Part of an adapter's name.  [default: the best]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
