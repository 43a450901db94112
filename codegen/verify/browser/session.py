"""Connects a browser to the relay: a Chromium that it starts, or any browser that the user opens."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from codegen.bundle.reader import Bundle
from codegen.verify.browser.chromium import launch_chromium
from codegen.verify.browser.endpoints import serve_relay
from codegen.verify.browser.errors import BrowserError, BrowserUnavailableError
from codegen.verify.browser.relay import PageInfo, Relay

STARTUP_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class Session:
    url: str
    page: PageInfo


@contextmanager
def launch_session(bundles: Sequence[Bundle], executable: str, use_gpu: bool) -> Iterator[Session]:
    """With `use_gpu`, a browser that cannot use the GPU is started again for SwiftShader."""
    with ExitStack() as stack:
        try:
            session = stack.enter_context(_launch_once(bundles, executable, use_gpu))
        except BrowserUnavailableError:
            if not use_gpu:
                raise
            session = stack.enter_context(_launch_once(bundles, executable, use_gpu=False))
        yield session


@contextmanager
def _launch_once(bundles: Sequence[Bundle], executable: str, use_gpu: bool) -> Iterator[Session]:
    relay = Relay()
    with serve_relay(relay, bundles) as url, launch_chromium(executable, url, use_gpu) as browser:
        relay.describe_exit = browser.describe_exit
        try:
            page = relay.wait_for_page(STARTUP_TIMEOUT_SECONDS)
        except BrowserError as error:
            raise BrowserUnavailableError(str(error)) from None
        if page.error:
            raise BrowserUnavailableError(f"{page.browser}: {page.error}")
        yield Session(url, page)


@contextmanager
def wait_for_session(bundles: Sequence[Bundle], notify: Callable[[str], None]) -> Iterator[Session]:
    """Pass the URL to `notify`, and wait without a timeout until a browser with WebGPU opens it."""
    relay = Relay()
    with serve_relay(relay, bundles) as url:
        notify(f"Open this URL in a browser with WebGPU on this machine, or press Ctrl-C:\n{url}")
        while (page := relay.wait_for_page(math.inf)).error:
            notify(f"{page.browser}: {page.error} Still waiting for a browser with WebGPU.")
        notify(f"Connected to {page.browser}. Keep its tab open.")
        yield Session(url, page)
