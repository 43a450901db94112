"""Finds a Chromium-family browser, and runs it headless with a temporary profile."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from codegen.verify.browser.errors import BrowserError, BrowserUnavailableError
from codegen.verify.signals import override_signals

_COMMANDS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "msedge",
    "brave-browser",
    "chromium-headless-shell",
    "chrome-headless-shell",
)
_MACOS_APPLICATIONS = ("Google Chrome", "Chromium", "Microsoft Edge", "Brave Browser")
_WINDOWS_EXECUTABLES = (
    "Google/Chrome/Application/chrome.exe",
    "Chromium/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "BraveSoftware/Brave-Browser/Application/brave.exe",
)
# Without them, headless Chromium on Linux uses SwiftShader.
_VULKAN_FLAGS = (
    "--ignore-gpu-blocklist",
    "--enable-features=Vulkan",
    "--use-angle=vulkan",
    "--disable-vulkan-surface",
)
_LAUNCH_FLAGS = (
    "--headless",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-extensions",
    "--password-store=basic",
    "--use-mock-keychain",
    # Only the relay is reachable.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-breakpad",
    # A container's /dev/shm is too small for large tensors.
    "--disable-dev-shm-usage",
    # SwiftShader can exceed the watchdog's limit. The relay has its own timeouts.
    "--disable-gpu-watchdog",
    # Adds the device's name to GPUAdapterInfo.
    "--enable-webgpu-developer-features",
)
_TERMINATION_SIGNALS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_MAX_LOG_CHARACTERS = 300


def find_chromium() -> str | None:
    """The executable that $CHROMIUM names, or else the first one on the PATH or in an install location."""
    if configured := os.environ.get("CHROMIUM"):
        if executable := shutil.which(configured):
            return executable
        raise BrowserError(f"CHROMIUM is {configured!r}, which is not an executable; correct it or unset it")
    return next(filter(None, map(shutil.which, [*_COMMANDS, *list_install_paths(sys.platform)])), None)


def list_install_paths(platform: str) -> list[str]:
    if platform == "darwin":
        roots = ["/Applications", str(Path.home() / "Applications")]
        paths = [f"{name}.app/Contents/MacOS/{name}" for name in _MACOS_APPLICATIONS]
    elif platform == "win32":
        roots = [os.environ.get(name, "") for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")]
        paths = list(_WINDOWS_EXECUTABLES)
    else:
        return []
    return [str(Path(root, path)) for path in paths for root in roots if root]


def get_webgpu_flags(use_gpu: bool) -> list[str]:
    """The first flag enables WebGPU on Linux, and SwiftShader as the fallback adapter everywhere."""
    gpu_flags = ["--enable-gpu", *(_VULKAN_FLAGS if sys.platform == "linux" else ())]
    return ["--enable-unsafe-webgpu", *(gpu_flags if use_gpu else ())]


@dataclass(frozen=True)
class ChromiumProcess:
    executable: str
    process: subprocess.Popen[bytes]
    log_path: Path

    def describe_exit(self) -> str | None:
        """None while the browser is running."""
        status = self.process.poll()
        if status is None:
            return None
        if status < 0:
            return f"{self.executable} was terminated by signal {-status}"
        lines = self.log_path.read_text(errors="replace").strip().splitlines()
        detail = f": {lines[-1][:_MAX_LOG_CHARACTERS]}" if lines else ""
        return f"{self.executable} exited with status {status}{detail}"


@contextmanager
def launch_chromium(executable: str, url: str, use_gpu: bool) -> Iterator[ChromiumProcess]:
    """Open `url`. On exit, also by a signal, kill the browser's processes and delete its profile."""
    with ExitStack() as stack:
        stack.enter_context(override_signals(_TERMINATION_SIGNALS, lambda number, _: sys.exit(128 + number)))
        profile = Path(tempfile.mkdtemp(prefix="codegen-browser-"))
        process = None
        try:
            log_path = profile / "output.log"
            process = _start_process(executable, [*get_webgpu_flags(use_gpu), url], profile, log_path)
            yield ChromiumProcess(executable, process, log_path)
        finally:
            # A second Ctrl-C must not interrupt the cleanup.
            stack.enter_context(override_signals([signal.SIGINT, *_TERMINATION_SIGNALS], signal.SIG_IGN))
            if process:
                _kill_process_tree(process)
            _delete_profile(profile)


def _start_process(
    executable: str, arguments: list[str], profile: Path, log_path: Path
) -> subprocess.Popen[bytes]:
    # Chromium does not start as root with its sandbox.
    sandbox_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    try:
        with log_path.open("wb") as log:
            return subprocess.Popen(
                [executable, *_LAUNCH_FLAGS, *sandbox_flags, f"--user-data-dir={profile}", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # The crash handler ignores --user-data-dir.
                env=os.environ | {"BREAKPAD_DUMP_LOCATION": str(profile)},
                start_new_session=True,
            )
    except OSError as error:
        raise BrowserUnavailableError(f"{executable} did not start: {error.strerror}") from None


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.kill()
    else:
        # macOS raises PermissionError for a group that has only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _delete_profile(profile: Path) -> None:
    # Chromium keeps this socket in a temporary directory of its own, which it deletes only on a clean exit.
    with suppress(OSError):
        socket_directory = (profile / "SingletonSocket").readlink().parent
        for name in ("SingletonSocket", "SingletonCookie"):
            (socket_directory / name).unlink(missing_ok=True)
        socket_directory.rmdir()
    # A process that is still exiting can hold or create a file.
    for _ in range(50):
        shutil.rmtree(profile, ignore_errors=True)
        if not profile.exists():
            return
        time.sleep(0.1)
