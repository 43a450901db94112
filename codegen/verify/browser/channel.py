"""A runner's connection to one module's worker. It needs only a URL, so any process can open it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from codegen.verify.browser.errors import BrowserError, ModuleError
from codegen.verify.browser.messages import encode_message, split_message

_MAX_HEADER_BYTES = 1 << 20

# A shader's file name, and the workgroup counts in x, y and z.
ObservedDispatch = tuple[str, int, int, int]


class Response(BaseModel):
    # Set if the browser, and not the module, is the cause.
    browser_error: str | None = None
    module_error: str | None = None
    limits: dict[str, int] = {}
    features: list[str] = []
    # For each call of a batch.
    dispatches: list[list[ObservedDispatch]] = []


class Channel:
    """`send` does not wait for the browser. One `receive` must follow it."""

    def __init__(self, page_url: str, index: int) -> None:
        self._url = urlsplit(page_url)
        self._index = index
        self._connection = HTTPConnection(self._url.netloc)

    def send(
        self, header: Mapping[str, object], payloads: Iterable[memoryview] = (), output_bytes: int = 0
    ) -> None:
        path = f"{self._url.path}request/{self._index}/{_MAX_HEADER_BYTES + output_bytes}"
        with _translate_errors():
            self._connection.request(
                "POST", path, encode_message({**header, "channel": self._index}, payloads)
            )

    def receive(self) -> tuple[Response, memoryview]:
        with _translate_errors():
            reply = self._connection.getresponse()
            body = reply.read()
        if reply.status != HTTPStatus.OK:
            is_explained = reply.status == HTTPStatus.BAD_GATEWAY
            raise BrowserError(body.decode() if is_explained else f"the request failed: {reply.reason}")
        header, payload = split_message(body)
        try:
            response = Response.model_validate_json(header)
        except ValidationError:
            raise ModuleError("the module's worker sent a malformed response") from None
        if response.browser_error is not None:
            raise BrowserError(response.browser_error)
        if response.module_error is not None:
            raise ModuleError(response.module_error)
        return response, payload

    def exchange(self, header: Mapping[str, object]) -> Response:
        self.send(header)
        return self.receive()[0]

    def close(self) -> None:
        self._connection.close()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise BrowserError(f"the transfer to or from the page failed: {error}") from None
