"""Renders results as the tables and the chart of docs/measurements.md."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.peers.targets import list_outcomes
from benchmarks.peers.workloads import SIZES
from codegen.bundle.hub_manifest import Json

_JINJA = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_JINJA.filters["format_number"] = lambda value: f"{value:,.{1 if value < 100 else 0}f}"


def render_report(results: Json) -> dict[str, str]:
    """The text of each report file, by file name."""
    context = {**results, "sizes": SIZES, "outcomes": list_outcomes(results)}
    return {name: _JINJA.get_template(f"{name}.jinja").render(context) for name in ("tables.md", "peers.svg")}
