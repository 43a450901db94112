"""Keeps the control characters in a manifest's text out of the IR, and so out of the generated files."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)

# C0 and C1 controls but tab and line feed, line and paragraph separators, and bidirectional embeddings,
# overrides and isolates. str.isprintable depends on Python's version, and excludes zero-width joiners.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(model: Model) -> Model:
    """Copy `model`, replacing whitespace controls with spaces and other controls with escape sequences."""
    return model.model_copy(update={name: _escape_value(value) for name, value in model})


def _escape_value(value: Any) -> Any:
    match value:
        case str():
            return _CONTROL_CHARACTER.sub(_escape_character, value)
        case list():
            return [_escape_value(item) for item in value]
        case dict():
            return {key: _escape_value(item) for key, item in value.items()}
        case BaseModel():
            return escape_control_characters(value)
    return value


def _escape_character(match: re.Match[str]) -> str:
    return " " if match[0].isspace() else match[0].encode("unicode_escape").decode()
