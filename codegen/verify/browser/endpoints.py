"""The relay's HTTP interface, and the files of the page and the modules. Every path starts with a token."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from codegen.bundle.reader import Bundle
from codegen.resources import TEMPLATES
from codegen.server import CONTENT_TYPES, SAME_ORIGIN, LoopbackHandler, start_server
from codegen.verify.browser.errors import BrowserError
from codegen.verify.browser.relay import PageInfo, Relay

# A worker takes the policy of its script: a module can import from this origin, and make no other request.
# With worker-src 'none', Firefox would block the worker's own static imports.
_SCRIPT_POLICY = "default-src 'none'; script-src 'self'"
_MAX_CONTROL_BYTES = 1 << 14
# Browsers allocate no larger ArrayBuffer.
_MAX_REQUEST_BYTES = (1 << 31) - 1
_NUMBER = r"([0-9]{1,12})"


class _RequestError(Exception):
    def __init__(self, status: HTTPStatus) -> None:
        self.status = status


class _Handler(LoopbackHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, *args: Any, prefix: str, files: Mapping[str, bytes], relay: Relay) -> None:
        self.prefix, self.files, self.relay = prefix, files, relay
        super().__init__(*args)

    def do_GET(self) -> None:
        name = self._get_route()
        if name not in self.files:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        suffix = PurePosixPath(name).suffix or ".html"
        self.policy = SAME_ORIGIN if suffix == ".html" else _SCRIPT_POLICY
        self._send_response(HTTPStatus.OK, self.files[name], CONTENT_TYPES[suffix])

    def do_POST(self) -> None:
        """All that changes state is a POST, which a module's import() cannot send."""
        try:
            self._send_response(HTTPStatus.OK, self._handle_post(self._get_route()))
        except _RequestError as error:
            self.send_error(error.status)
        except BrowserError as error:
            self._send_response(HTTPStatus.BAD_GATEWAY, str(error).encode(errors="replace"))

    def _handle_post(self, route: str) -> bytes:
        if route == "connect":
            self._connect_page()
        elif route == "disconnect":
            self.relay.fail("the page was closed or reloaded before it finished")
        elif route == "poll":
            return self.relay.poll_request() or b""
        elif match := re.fullmatch(f"request/{_NUMBER}/{_NUMBER}", route):
            return self.relay.exchange(int(match[1]), self._read_body(_MAX_REQUEST_BYTES), int(match[2]))
        elif match := re.fullmatch(f"response/{_NUMBER}", route):
            self._accept_response(int(match[1]))
        else:
            raise _RequestError(HTTPStatus.NOT_FOUND)
        return b""

    def _connect_page(self) -> None:
        try:
            page = PageInfo.model_validate_json(self._read_body(_MAX_CONTROL_BYTES))
        except ValidationError:
            raise _RequestError(HTTPStatus.BAD_REQUEST) from None
        if not self.relay.connect_page(page):
            raise _RequestError(HTTPStatus.CONFLICT)

    def _accept_response(self, channel: int) -> None:
        max_bytes = self.relay.get_response_limit(channel)
        if max_bytes is None:
            raise _RequestError(HTTPStatus.CONFLICT)
        try:
            self.relay.put_response(channel, self._read_body(max_bytes))
        except _RequestError:
            self.relay.fail(f"the page sent a response with no length, or of more than {max_bytes} bytes")
            raise

    def _get_route(self) -> str:
        """The path after the token, or one that matches no route."""
        has_token = secrets.compare_digest(self.path[: len(self.prefix)].encode(), self.prefix.encode())
        return self.path[len(self.prefix) :] if has_token else "/"

    def _read_body(self, max_bytes: int) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(_NUMBER, length):
            raise _RequestError(HTTPStatus.LENGTH_REQUIRED)
        if int(length) > max_bytes:
            raise _RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            raise ConnectionAbortedError
        return body

    def _send_response(
        self, status: HTTPStatus, body: bytes, content_type: str = "application/octet-stream"
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serve_relay(relay: Relay, bundles: Sequence[Bundle]) -> Iterator[str]:
    """Yield the page's URL. Modules are served from the bytes whose digests were checked."""
    page_paths = (TEMPLATES / "js/verify").iterdir()
    files = {path.name: path.read_bytes() for path in page_paths if path.suffix in CONTENT_TYPES}
    files[""] = files.pop("index.html")
    for channel, bundle in enumerate(bundles):
        files |= {f"{channel}/{name}": data for name, data in bundle.files.items() if name.endswith(".js")}
    prefix = f"/{secrets.token_urlsafe(16)}/"
    with start_server(partial(_Handler, prefix=prefix, files=files, relay=relay)) as origin:
        try:
            yield origin + prefix
        finally:
            relay.fail("verify has ended")
