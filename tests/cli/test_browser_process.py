"""Finding and stopping the browser, and the limits of the server that it connects to."""

import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from codegen.bundle.reader import METADATA, Bundle
from codegen.verify.browser import relay
from codegen.verify.browser.chromium import find_chromium, launch_chromium, list_install_paths
from codegen.verify.browser.endpoints import serve_relay
from codegen.verify.browser.errors import BrowserError
from codegen.verify.browser.session import launch_session
from codegen.verify.browser.verifier import verify_modules
from tests.cli.mutant_modules import NEVER_SETTLES, build_mutant_bundles, wrap_kernel, write_inputs
from tests.cli.subprocesses import start_cli
from tests.helpers import GELU, run_cli


@pytest.fixture
def temporary_directory():
    """Chromium puts a socket in $TMPDIR, and tmp_path is too long for a socket's path."""
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


def write_executable(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def find_processes(text, parent=None):
    """The ids of the processes whose command lines contain `text`."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(maxsplit=2) for line in listing.splitlines())
    return [int(pid) for pid, ppid, command in rows if text in command and parent in (None, int(ppid))]


def wait_until(predicate):
    deadline = time.monotonic() + 120
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core starts no worker processes")
@pytest.mark.parametrize(
    ("target", "signal_number", "status", "message"),
    [
        ("terminal", signal.SIGINT, 130, "Interrupted."),
        ("command", signal.SIGTERM, 143, ""),
        ("browser", signal.SIGKILL, 2, "was terminated by signal 9"),
    ],
)
def test_a_signal_leaves_no_process_or_profile(
    tmp_path, temporary_directory, target, signal_number, status, message
):
    for directory in build_mutant_bundles(tmp_path, "ABCD").values():
        wrap_kernel(directory, NEVER_SETTLES)
    arguments = ["verify", "--dist", tmp_path, "--browser", "--inputs", write_inputs(tmp_path)]
    profile_prefix = str(temporary_directory / "codegen-browser-")
    with start_cli(*arguments, TMPDIR=str(temporary_directory)) as process:
        # Worker processes start once the page has connected.
        wait_until(lambda: find_processes("spawn_main", process.pid))
        (browser_id,) = find_processes(profile_prefix, process.pid)
        os.kill(
            {"terminal": -process.pid, "command": process.pid, "browser": browser_id}[target], signal_number
        )
        # The pipes reach their end only when the worker processes have exited too.
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, message in errors, "Traceback" in errors) == (status, True, False), errors
    wait_until(lambda: not find_processes(profile_prefix))
    assert list(temporary_directory.iterdir()) == []


def test_an_endless_loop_times_out(tmp_path, monkeypatch):
    directory = build_mutant_bundles(tmp_path, ["Loop"])["Loop"]
    wrap_kernel(directory, "for (;;);")
    bundle = Bundle.open(directory)
    monkeypatch.setattr(relay, "REQUEST_TIMEOUT_SECONDS", 0)
    with (
        launch_session([bundle], find_chromium(), use_gpu=False) as session,
        pytest.raises(
            BrowserError, match=r"did not finish test\.Loop: the module or the GPU did not respond"
        ),
    ):
        verify_modules(session, [(bundle, {})])


def test_a_page_that_stops_polling_times_out(monkeypatch):
    monkeypatch.setattr(relay, "PAGE_TIMEOUT_SECONDS", 0.2)
    connection = relay.Relay()
    connection.connect_page(relay.PageInfo(browser="Mock"))
    with pytest.raises(BrowserError, match="its tab crashed or is frozen"):
        connection.exchange(0, b"request", 8)


def test_a_browser_that_cannot_use_the_gpu_is_restarted_without_it(tmp_path):
    script = f'case "$*" in *--enable-gpu*) exit 1;; esac; exec "{find_chromium()}" "$@"'
    with launch_session([], write_executable(tmp_path / "browser", script), use_gpu=True) as session:
        assert session.page.adapter


@pytest.mark.parametrize("user_id", [0, 1000])
def test_only_root_disables_the_sandbox(tmp_path, monkeypatch, user_id):
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    with launch_chromium(write_executable(tmp_path / "browser", 'echo "$@"'), "URL", False) as browser:
        browser.process.wait()
        flags = browser.log_path.read_text().split()
    assert ("--no-sandbox" in flags, "--disable-background-networking" in flags) == (user_id == 0, True)


def test_the_environment_variable_precedes_the_path(tmp_path, monkeypatch):
    on_path, configured = (write_executable(tmp_path / name, "") for name in ("microsoft-edge", "custom"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CHROMIUM", raising=False)
    assert find_chromium() == on_path
    monkeypatch.setenv("CHROMIUM", configured)
    assert find_chromium() == configured
    monkeypatch.setenv("CHROMIUM", "absent")
    result = run_cli("verify", "--browser")
    assert (result.exit_code, "CHROMIUM is 'absent'" in result.stderr) == (2, True)


def test_the_install_paths_of_macos_and_windows(monkeypatch):
    monkeypatch.setenv("PROGRAMFILES(X86)", "C:/Programs")
    assert "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" in list_install_paths("darwin")
    assert "C:/Programs/Microsoft/Edge/Application/msedge.exe" in list_install_paths("win32")


def get_status(url, method, path, body=None, headers=None):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        return connection.getresponse().status


def test_the_server_requires_its_token_and_bounds_request_sizes(dist):
    connection = relay.Relay()
    with ThreadPoolExecutor() as pool, serve_relay(connection, [Bundle.open(dist / GELU)]) as url:
        prefix = urlsplit(url).path
        expected = {
            ("GET", f"{prefix}0/index.js"): 200,
            ("GET", "/0/index.js"): 404,
            ("GET", f"{prefix}0/{METADATA}"): 404,
            ("GET", f"{prefix}poll"): 404,
            ("POST", f"/{'x' * 22}/disconnect"): 404,
            ("POST", f"{prefix}connect"): 400,
            ("POST", f"{prefix}response/0"): 409,
        }
        assert {request: get_status(url, *request) for request in expected} == expected
        assert get_status(url, "GET", prefix, headers={"Host": "example.test"}) == 403
        assert get_status(url, "POST", f"{prefix}connect", headers={"Content-Length": "20000"}) == 413
        exchange = pool.submit(connection.exchange, 0, b"request", 8)
        wait_until(connection.poll_request)
        assert get_status(url, "POST", f"{prefix}response/0", headers={"Content-Length": "9"}) == 413
        with pytest.raises(BrowserError, match="more than 8 bytes"):
            exchange.result()
