"""Runs the tests of host behaviour in Firefox, where it is installed and has a WebGPU adapter."""

import json
import shutil
import subprocess
import threading
from urllib.parse import quote

import pytest

from tests.js.test_behaviour import TESTS

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
TIMEOUT_SECONDS = 300
PREFERENCES = [
    "dom.webgpu.enabled",
    "gfx.webgpu.ignore-blocklist",
    "browser.dom.window.dump.enabled",
    # Firefox's own services must not reach the network.
    "network.dns.disabled",
]


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_host_behaviour_in_firefox(site, url, tmp_path):
    tests = [test for test in TESTS if test[0] in ("hosts.test.js", "deferred.test.js")]
    (site / "firefox.html").write_text('<script type="module" src="in-firefox.js"></script>')
    (tmp_path / "user.js").write_text("".join(f'user_pref("{name}", true);\n' for name in PREFERENCES))
    page_url = f"{url}/firefox.html?tests={quote(json.dumps(tests))}"
    command = [FIREFOX, "--headless", "--no-remote", "--profile", tmp_path, page_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        timer = threading.Timer(TIMEOUT_SECONDS, process.terminate)
        timer.start()
        line = next((line for line in process.stdout if line.startswith("outcomes: ")), None)
        timer.cancel()
        process.terminate()
    assert line, f"Firefox reported nothing in {TIMEOUT_SECONDS} s"
    outcomes = json.loads(line.removeprefix("outcomes: "))
    if outcomes is None:
        pytest.skip("Firefox has no WebGPU adapter")
    assert outcomes == {name: "passed" for _, name in tests}
