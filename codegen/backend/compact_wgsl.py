"""Removes comments and whitespace from shaders for the JavaScript module. No token changes."""

import itertools
import re
from collections.abc import Mapping
from functools import lru_cache

# WGSL has seven line break characters, and each ends a line comment.
_COMMENT_START = re.compile(r"//[^\n\v\f\r\x85\u2028\u2029]*|/\*")
_BLOCK_COMMENT_DELIMITER = re.compile(r"/\*|\*/")
# A space is needed only between two words or numbers, or between two operators.
_OPTIONAL_SPACE = re.compile(r"([\w.] (?=[\w.])|[-+*/%<>=&|^!] (?=[-+*/%<>=&|^!]))| ")
# The parts are concatenated again, so a split in another position would only compress worse.
_DECLARATION_START = re.compile(r"(?<=[;}])(?=fn |struct |const |var<|@compute)")


def deduplicate_declarations(sources: Mapping[str, str]) -> tuple[list[str], dict[str, list[int]]]:
    """The distinct compacted declarations of all the shaders, and each shader as indices of those."""
    shaders = {file: _DECLARATION_START.split(compact_shader(source)) for file, source in sources.items()}
    declarations = list(dict.fromkeys(itertools.chain(*shaders.values())))
    return declarations, {file: list(map(declarations.index, parts)) for file, parts in shaders.items()}


@lru_cache(maxsize=1024)
def compact_shader(source: str) -> str:
    return _OPTIONAL_SPACE.sub(r"\1", " ".join(_remove_comments(source).split()))


def _remove_comments(source: str) -> str:
    segments, offset = [], 0
    while comment := _COMMENT_START.search(source, offset):
        segments.append(source[offset : comment.start()])
        offset = _find_block_comment_end(source, comment.start()) if comment[0] == "/*" else comment.end()
    return " ".join([*segments, source[offset:]])


def _find_block_comment_end(source: str, offset: int) -> int:
    # Block comments nest in WGSL.
    depth = 0
    for delimiter in _BLOCK_COMMENT_DELIMITER.finditer(source, offset):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    raise ValueError(f"the WGSL block comment at offset {offset} is not terminated")
