"""Passes requests from runners to the one connected page, and detects that the page is gone."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from codegen.verify.browser.errors import BrowserError

# The page polls at least once a second, even while a module is busy.
PAGE_TIMEOUT_SECONDS = 60.0
# A software adapter compiles for minutes on a loaded machine, and its run time grows with the tensors.
REQUEST_TIMEOUT_SECONDS = 300.0
_TIMEOUT_SECONDS_PER_BYTE = 4 / (1 << 20)
_POLL_SECONDS = 1.0
_HEALTH_CHECK_SECONDS = 0.1


class PageInfo(BaseModel):
    browser: str
    adapter: str = ""
    # Why the page cannot run modules, if it has no adapter.
    error: str = ""


@dataclass
class _PendingRequest:
    max_response_bytes: int
    response: bytes | None = None


class Relay:
    """Thread-safe. A channel is the index of a bundle, and has at most one pending request."""

    def __init__(self) -> None:
        self.page: PageInfo | None = None
        # Reports the exit of the browser's process, if there is one to monitor.
        self.describe_exit: Callable[[], str | None] = lambda: None
        self._condition = threading.Condition()
        self._unusable_pages: deque[PageInfo] = deque(maxlen=8)
        self._requests: deque[bytes] = deque()
        self._pending: dict[int, _PendingRequest] = {}
        self._poll_count = 0
        self._failure: str | None = None

    def connect_page(self, page: PageInfo) -> bool:
        """False if another page is already connected."""
        with self._condition:
            if self.page:
                return False
            if page.error:
                self._unusable_pages.append(page)
            else:
                self.page = page
            self._condition.notify_all()
            return True

    def wait_for_page(self, timeout_seconds: float) -> PageInfo:
        """The next page that reports, which may be one without WebGPU."""
        with self._condition:
            if not self._wait_until(lambda: bool(self.page or self._unusable_pages), timeout_seconds):
                raise BrowserError(f"the browser did not load the page within {timeout_seconds:.0f} s")
            return self.page or self._unusable_pages.popleft()

    def exchange(self, channel: int, request: bytes, max_response_bytes: int) -> bytes:
        timeout_seconds = REQUEST_TIMEOUT_SECONDS + max_response_bytes * _TIMEOUT_SECONDS_PER_BYTE
        with self._condition:
            pending = self._pending[channel] = _PendingRequest(max_response_bytes)
            self._requests.append(request)
            self._condition.notify_all()
            self._wait_until(lambda: pending.response is not None, timeout_seconds)
            if pending.response is None:
                raise BrowserError(f"the module or the GPU did not respond within {timeout_seconds:.0f} s")
            return pending.response

    def poll_request(self) -> bytes | None:
        with self._condition:
            self._poll_count += 1
            self._condition.wait_for(lambda: self._requests, _POLL_SECONDS)
            return self._requests.popleft() if self._requests else None

    def get_response_limit(self, channel: int) -> int | None:
        """None if the channel has no pending request."""
        with self._condition:
            return self._pending[channel].max_response_bytes if channel in self._pending else None

    def put_response(self, channel: int, response: bytes) -> None:
        with self._condition:
            if pending := self._pending.pop(channel, None):
                pending.response = response
                self._condition.notify_all()

    def fail(self, reason: str) -> None:
        """Make every current and later wait raise a BrowserError."""
        with self._condition:
            self._failure = self._failure or reason
            self._condition.notify_all()

    def _wait_until(self, predicate: Callable[[], bool], timeout_seconds: float) -> bool:
        # Counting intervals instead of reading a clock excludes time in which this process was suspended.
        elapsed_seconds = silent_seconds = 0.0
        while elapsed_seconds < timeout_seconds:
            poll_count = self._poll_count
            if self._condition.wait_for(predicate, _HEALTH_CHECK_SECONDS):
                return True
            elapsed_seconds += _HEALTH_CHECK_SECONDS
            is_silent = self.page and poll_count == self._poll_count
            silent_seconds = silent_seconds + _HEALTH_CHECK_SECONDS if is_silent else 0.0
            if reason := self.describe_exit():
                self.fail(reason)
            elif silent_seconds > PAGE_TIMEOUT_SECONDS:
                self.fail(
                    f"the page sent nothing for {PAGE_TIMEOUT_SECONDS:g} s; its tab crashed or is frozen"
                )
            if self._failure:
                raise BrowserError(self._failure)
        return False
