"""Sets the encoding error handler of stdout and stderr, and prints JSON reports."""

import codecs
import io
import json
import sys

import click

_ERROR_HANDLER = "codegen.transliterate"
_TRANSLITERATIONS = str.maketrans({"µ": "u", "±": "+/-", "…": "..."})


def print_json(**report: object) -> None:
    click.echo(json.dumps(report, indent=2))


def escape_unencodable_output() -> None:
    """Prevents a crash on a character that the stream's encoding, such as cp932 or ASCII, lacks."""
    codecs.register_error(_ERROR_HANDLER, _transliterate_text)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ERROR_HANDLER)


def _transliterate_text(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    text = error.object[error.start : error.end].translate(_TRANSLITERATIONS)
    return text.encode("ascii", "backslashreplace").decode(), error.end
