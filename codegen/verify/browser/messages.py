"""The wire format: a little-endian u32 length, a JSON header of that length, and the tensors' bytes."""

import json
from collections.abc import Iterable, Mapping

_LENGTH_BYTES = 4


def encode_message(header: Mapping[str, object], payloads: Iterable[memoryview] = ()) -> bytes:
    text = json.dumps(header).encode()
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, *payloads])


def split_message(message: bytes) -> tuple[bytes, memoryview]:
    """The JSON header and the payload."""
    header_end = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES], "little")
    return message[_LENGTH_BYTES:header_end], memoryview(message)[header_end:]
