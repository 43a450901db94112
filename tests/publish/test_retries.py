import random
import socket

import pytest

from codegen.errors import HubError
from codegen.hub.repository import Repository
from tests.publish.conftest import REPO
from tests.publish.mock_hub import HttpError, Truncation

CONTENT = random.Random(0).randbytes(1 << 20)


@pytest.fixture
def source(hub):
    commit = hub.add_repository("kernel", REPO).create_commit("v1", {"large": CONTENT, "small": b"small"})
    return Repository(REPO, "kernel").create_source(commit)


@pytest.fixture
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr("codegen.hub.streaming.sleep", delays.append)
    return delays


def count_requests(hub, name):
    return sum(request.endswith(f"/{name}") for request in hub.requests)


def test_a_truncated_download_is_retried_and_no_byte_is_repeated(hub, source, retry_delays):
    for byte_count in (100_001, 7, 0, len(CONTENT) - 1):
        hub.add_hook("large", Truncation(byte_count), times=1)
    assert source.read("large") == CONTENT
    assert (count_requests(hub, "large"), retry_delays) == (5, [1, 2, 4, 8])


def test_a_download_that_is_always_truncated_fails_after_five_retries(hub, source, retry_delays):
    hub.add_hook("large", Truncation(1000))
    with pytest.raises(HubError, match=r"could not download large .* check the network"):
        source.read("large")
    assert (count_requests(hub, "large"), sum(retry_delays)) == (6, 23)


def test_a_refused_connection_does_not_interrupt_another_download(hub, source):
    chunks = source.chunks("large")
    first_chunk = next(chunks)
    # A port that is bound but not listening refuses connections.
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        location = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/"
        hub.add_hook("small", HttpError(302, "Found", Location=location), times=1)
        assert source.read("small") == b"small"
    assert first_chunk + b"".join(chunks) == CONTENT
    assert (count_requests(hub, "small"), count_requests(hub, "large")) == (2, 1)


@pytest.mark.parametrize(
    ("headers", "advice"),
    [
        ({"RateLimit": '"resolvers";r=0;t=55'}, "wait 55 seconds"),
        ({"RateLimit": '"resolvers";r=9;t=55', "Retry-After": "3"}, "wait 3 seconds"),
        ({"RateLimit": "unknown"}, "wait a few minutes"),
    ],
)
def test_a_rate_limit_error_reports_when_the_limit_resets(hub, source, headers, advice):
    hub.add_hook("small", HttpError(429, "Slow down", **headers))
    with pytest.raises(HubError, match=advice):
        source.read("small")
