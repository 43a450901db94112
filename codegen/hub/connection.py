"""Configures huggingface_hub's HTTP client so that it neither hangs nor hides an error response."""

from functools import cache

from huggingface_hub import get_session, set_client_factory
from huggingface_hub.utils import hf_raise_for_status, httpx

from codegen.errors import HubError

TIMEOUT_SECONDS = 60


class _SharedClient(httpx.Client):
    def close(self) -> None:
        """Leave the sockets to garbage collection.

        huggingface_hub closes its client after one refused connection, while other threads still use it.
        """


def _set_timeout(request: httpx.Request) -> None:
    # Most of the client's requests have no timeout.
    request.extensions["timeout"] = httpx.Timeout(TIMEOUT_SECONDS).as_dict()


def _check_response(response: httpx.Response) -> None:
    path, status = response.url.path, response.status_code
    # The client parses this response before it checks the status, and a gateway's error is not JSON.
    if path.endswith("/api/validate-yaml") and status > 400:
        hf_raise_for_status(response)
    # The client would retry this request forever, with no delay.
    if path.endswith("/api/repos/create") and status == 409 and b"conflicting operation" in response.read():
        raise HubError("the Hub is busy with another change to that repository; run this again")


@cache
def configure_http_client() -> None:
    # A factory, because the client replaces its session after a refused connection.
    hooks = {event: list(default_hooks) for event, default_hooks in get_session().event_hooks.items()}
    hooks["request"].append(_set_timeout)
    hooks["response"].append(_check_response)
    set_client_factory(lambda: _SharedClient(event_hooks=hooks, follow_redirects=True))
