"""Removes comments and whitespace from JavaScript with rjsmin. No token changes."""

import re

import rjsmin

_CODE_TOKEN = re.compile(
    r"""
      //.* | /\*[\s\S]*?\*/
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | (?:(?<=[(,=:\[!&|?{;>])|\breturn) \s*
      (?P<regex> /(?![/*]) (?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\[\n])+ /[a-z]* )
    | [`{}]
    """,
    re.VERBOSE,
)
_TEMPLATE_TOKEN = re.compile(r"\\[\s\S]|\$\{|`")
_PLACEHOLDER = re.compile(r"`\x00(\d+)`")


def compact_script(source: str) -> str:
    # rjsmin corrupts nested template literals and regular expressions after `=>`, so it gets placeholders.
    spans, _ = _scan_code(source, 0)
    segments, offset = [], 0
    for index, (start, end) in enumerate(spans):
        segments.append(f"{source[offset:start]}`\x00{index}`")
        offset = end
    compacted: str = rjsmin.jsmin("".join([*segments, source[offset:]]))
    return _PLACEHOLDER.sub(lambda match: source[slice(*spans[int(match[1])])], compacted)


def _scan_code(source: str, offset: int) -> tuple[list[tuple[int, int]], int]:
    """The spans of template and regex literals up to an unmatched `}`, and the offset after that."""
    spans: list[tuple[int, int]] = []
    depth = 0
    while depth >= 0 and (token := _CODE_TOKEN.search(source, offset)):
        offset = token.end()
        if token["regex"]:
            spans.append(token.span("regex"))
        elif token[0] == "`":
            offset = _find_template_end(source, offset)
            spans.append((token.start(), offset))
        depth += (token[0] == "{") - (token[0] == "}")
    return spans, offset


def _find_template_end(source: str, offset: int) -> int:
    while token := _TEMPLATE_TOKEN.search(source, offset):
        if token[0] == "`":
            return token.end()
        offset = _scan_code(source, token.end())[1] if token[0] == "${" else token.end()
    raise ValueError(f"a JavaScript template literal is not terminated after offset {offset}")
