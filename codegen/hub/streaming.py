"""Streams a file from the Hub. huggingface_hub retries a request only until the response's body starts."""

from collections.abc import Iterator, Mapping
from time import sleep

from huggingface_hub.utils import hf_raise_for_status, http_stream_backoff, httpx

# The same backoff as huggingface_hub's.
_RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 8)


def stream_file(url: str, headers: Mapping[str, str]) -> Iterator[bytes]:
    """`url` must name a commit, because a retry skips the bytes that earlier attempts yielded."""
    retry_delays = iter(_RETRY_DELAYS_SECONDS)
    yielded_length = 0
    while True:
        with http_stream_backoff("GET", url, headers=headers) as response:
            hf_raise_for_status(response)
            offset = 0
            try:
                for chunk in response.iter_bytes():
                    new_bytes = chunk[yielded_length - offset :]
                    offset += len(chunk)
                    yielded_length += len(new_bytes)
                    yield new_bytes
                return
            except httpx.TransportError as error:
                last_error = error
        if (delay := next(retry_delays, None)) is None:
            raise last_error
        sleep(delay)
