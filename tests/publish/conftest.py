import shutil
import threading
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import close_session, constants
from huggingface_hub.utils import _http

from codegen.cli import publish_checks
from codegen.verify import parallel
from tests.helpers import run_cli
from tests.publish.mock_hub import TOKEN, MockHub

OP = "acme.Double"
REPO = f"me/{OP}"
MANIFEST = f"""\
id = "{OP}"
summary = "Doubles."
license = "MIT"
dtypes = ["float32"]

[inputs]
x = {{}}

[outputs]
y = {{ formula = "x + x" }}
"""


@pytest.fixture(scope="session")
def verify_cache():
    return {}


@pytest.fixture(scope="session")
def build_cache():
    return {}


@pytest.fixture(autouse=True)
def memoize_verify(monkeypatch, verify_cache):
    """Most tests publish identical bytes, so each distinct bundle is verified only once."""
    verify_all = parallel.verify_all

    def verify_all_cached(jobs, *arguments, **options):
        results = []
        for bundle, attrs in jobs:
            key = frozenset(bundle.files.items()), frozenset(attrs.items())
            if key not in verify_cache:
                verify_cache[key] = verify_all([(bundle, attrs)], *arguments, **options)
            results += verify_cache[key]
        return results

    for module in (parallel, publish_checks):
        monkeypatch.setattr(module, "verify_all", verify_all_cached)


@pytest.fixture
def client_delays(monkeypatch):
    """The seconds that the client would have slept between its retries."""
    seconds = []
    monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": seconds.append}))
    return seconds


@pytest.fixture
def hub(monkeypatch, tmp_path, client_delays):
    """A running mock Hub that the client is logged in to, with tmp_path as the working directory."""
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        # The client read these from the environment when it was imported.
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield server
        close_session()
        server.shutdown()


@pytest.fixture
def build_op(tmp_path, tmp_path_factory, build_cache):
    """Builds the manifest into ./dist after these (old, new) edits, and returns the bundle's directory."""

    def run_build(output_directory, options):
        result = run_cli("build", tmp_path / "op.toml", "--out", output_directory, *options)
        assert result.exit_code == 0, result.output
        return output_directory

    def build_manifest(*edits, options=()):
        text = MANIFEST
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "op.toml").write_text(text)
        dist, key = tmp_path / "dist", (text, *options)
        # Only a first build is cached, because a rebuild depends on the directory's contents.
        if dist.exists():
            run_build(dist, options)
        else:
            if key not in build_cache:
                build_cache[key] = run_build(tmp_path_factory.mktemp("dist"), options)
            shutil.copytree(build_cache[key], dist)
        return dist / text.split('"')[1]

    return build_manifest


def run_publish(*options, status=0, browser=("--no-browser",)):
    """A browser takes seconds to start, so only the tests of that check use one."""
    result = run_cli("publish", "--all", "--namespace", "me", *browser, *options)
    assert result.exit_code == status, result.output
    assert TOKEN not in result.output
    return result
