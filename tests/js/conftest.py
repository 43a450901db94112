import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.conftest import SWIFTSHADER
from tests.helpers import ROOT
from tools.browser import open_chromium, serve_in_background


@pytest.fixture(scope="session")
def site(catalogue, tmp_path_factory):
    """A directory with the test scripts, the built-in bundles and the npm packages."""
    root = shutil.copytree(Path(__file__).with_name("scripts"), tmp_path_factory.mktemp("site") / "root")
    shutil.copytree(catalogue, root / "dist")
    (root / "node_modules").symlink_to(ROOT / "node_modules")
    (root / "package.json").write_text('{"type": "module"}')
    (root / "index.html").write_text("<!doctype html>")
    return root


@pytest.fixture(scope="session")
def url(site):
    with serve_in_background(site) as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    with open_chromium() as instance:
        yield instance


@contextmanager
def visit_page(tab, url):
    """Uncaught errors, unhandled rejections and requests to other hosts fail the test."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "request": lambda request: request.url.startswith(url) or errors.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto(url)
    yield tab
    # A round trip, so that what the page has already reported arrives.
    tab.evaluate("0")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []


@pytest.fixture
def page(browser, url):
    """A page in a separate profile, with nothing cached."""
    with browser.new_page() as tab, visit_page(tab, url):
        yield tab


@pytest.fixture(scope="session")
def shared_tab(browser):
    with browser.new_page() as tab:
        yield tab


@pytest.fixture
def document(shared_tab, url):
    """A new document, and so new modules and devices, at a third of a page's cost. Files may be cached."""
    with visit_page(shared_tab, url):
        yield shared_tab


@pytest.fixture(scope="session")
def node(site):
    """Runs a script of the site in Node, with JSON in and out."""
    # Dawn rejects older releases of lavapipe.
    driver = {"VK_ICD_FILENAMES": str(SWIFTSHADER)} if SWIFTSHADER.exists() else {}

    def run_script(script, data=None):
        options = {"cwd": site, "env": driver | dict(os.environ), "capture_output": True, "text": True}
        result = subprocess.run(["node", script], input=json.dumps(data), timeout=300, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    return run_script
