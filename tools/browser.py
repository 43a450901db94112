"""Opens a directory in headless Chromium, for the tests and the benchmarks."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from codegen import server
from codegen.verify.browser.chromium import find_chromium, get_webgpu_flags

# The generated shaders need no shader-f16, but the benchmark's peers do.
_SHADER_F16_FLAG = "--enable-dawn-features=vulkan_enable_f16_on_nvidia"


def serve_in_background(directory: Path, policy: str = server.SAME_ORIGIN) -> AbstractContextManager[str]:
    """Serves `directory` on loopback and yields its URL. Follows symlinks, since node_modules may be one."""
    return server.serve(directory, policy=policy, follow_links=True)


@contextmanager
def open_chromium() -> Iterator[Browser]:
    """The browser that `verify --browser` would start. With $CHROMIUM_GPU set, it uses the GPU."""
    executable = find_chromium()
    if not executable:
        raise RuntimeError("install chromium, or set CHROMIUM to the path of Chrome or Chromium")
    flags = [*get_webgpu_flags(use_gpu=bool(os.environ.get("CHROMIUM_GPU"))), _SHADER_F16_FLAG]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=flags) as browser,
    ):
        yield browser
