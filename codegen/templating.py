"""The Jinja environment, with the filters that keep users' text as text."""

import json
import re
from collections.abc import Iterable

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from codegen.ir.attribute import format_value
from codegen.resources import TEMPLATES
from codegen.text import collapse_whitespace


def _format_each(items: Iterable[object], pattern: str, separator: str = ", ") -> str:
    return separator.join(map(pattern.format, items))


def _format_comment(text: str) -> str:
    # Hugging Face's loader demands shader-f16 of a file that has the word f16 or a literal such as 1h.
    text = re.sub(r"\b(f16|\d[\d.e+-]*h)\b", r"\1_", text)
    return "".join(f"// {line}".rstrip() + "\n" for line in text.splitlines())


def _format_doc_comment(text: str) -> str:
    return collapse_whitespace(text).replace("*/", "*\\/").replace("@", "\\@")


def _escape_markdown(text: str) -> str:
    """One line that reads as `text` in a paragraph or a table cell."""
    escaped = re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", collapse_whitespace(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # At the start of a line, these would open a list or draw a rule.
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", escaped)


def _format_yaml_string(text: str) -> str:
    is_plain = text[0].isalpha() and text not in ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
    return text if is_plain else json.dumps(text)


def create_environment(directory: str = "") -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES / directory),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters |= {
        "comment": _format_comment,
        "doc_comment": _format_doc_comment,
        "each": _format_each,
        "markdown": _escape_markdown,
        "format_value": format_value,
        "yaml_string": _format_yaml_string,
    }
    return jinja
