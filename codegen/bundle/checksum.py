"""A checksum inside a generated file that no digest covers, which shows whether the file was edited."""

import hashlib
import re

from codegen.bundle.reader import normalize_newlines

_HEX_DIGITS = 16
CHECKSUM_PLACEHOLDER = "sha256:" + "0" * _HEX_DIGITS
_CHECKSUM = re.compile(rb"sha256:[0-9a-f]{%d}" % _HEX_DIGITS)


def fill_checksum(content: bytes) -> bytes:
    """Set the first checksum in `content` to the hash of all its other bytes."""
    hex_digest = hashlib.sha256(_CHECKSUM.sub(b"", content, count=1)).hexdigest()
    return _CHECKSUM.sub(f"sha256:{hex_digest[:_HEX_DIGITS]}".encode(), content, count=1)


def has_checksum(content: bytes) -> bool:
    return _CHECKSUM.search(content) is not None


def has_valid_checksum(content: bytes) -> bool:
    normalized = normalize_newlines(content)
    return has_checksum(normalized) and fill_checksum(normalized) == normalized
