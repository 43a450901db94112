"""Limits the length of TOML's dotted keys, for which tomllib needs quadratic time and memory."""

import re

MAX_KEY_PARTS = 16

# Closing quotes are optional, so that an unterminated string is scanned only once.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"?+|'[^'\n]*+'?+)"""
_NEXT_PART = rf"(?:[ \t]*+\.[ \t]*+{_KEY_PART})"
_TOKEN = re.compile(
    r"#[^\n]*+"
    r'|"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    rf"|{_KEY_PART}{_NEXT_PART}{{,{MAX_KEY_PARTS - 1}}}+(?P<excess_part>{_NEXT_PART})?"
)


def find_overlong_key(toml: str) -> int | None:
    """The line number of the first key or table header with more than MAX_KEY_PARTS parts."""
    for token in _TOKEN.finditer(toml):
        if token["excess_part"]:
            return toml.count("\n", 0, token.start()) + 1
    return None
