import signal
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from codegen.bundle.reader import METADATA
from codegen.server import SAME_ORIGIN, serve
from tests.cli.subprocesses import start_cli
from tests.helpers import GELU, run_cli


def get(url, path, **headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def test_it_serves_the_page_opens_a_browser_and_ends_on_ctrl_c(dist):
    with start_cli("serve", "--dist", dist, BROWSER="echo opened %s") as process:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        assert process.stdout.readline() == f"opened {url}\n"
        status, headers, body = get(url, "/")
        assert (status, body) == (200, (dist / "index.html").read_bytes())
        assert headers["Content-Security-Policy"] == SAME_ORIGIN
        assert headers["Cross-Origin-Embedder-Policy"] == "require-corp"
        assert get(url, "/index.js")[1]["Content-Type"] == "text/javascript"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()


def test_no_page_and_a_port_in_use_are_explained(dist, tmp_path):
    result = run_cli("serve", "--dist", tmp_path / "none", "--no-open")
    assert (result.exit_code, "run `codegen build" in result.stderr) == (2, True)
    with serve(dist) as url:
        result = run_cli("serve", "--dist", dist, "--port", urlsplit(url).port, "--no-open")
    assert (result.exit_code, "is in use" in result.stderr) == (2, True)


def test_only_the_folders_own_files_are_served_and_only_to_loopback(dist, tmp_path):
    site, outside = tmp_path / "site", tmp_path / "outside"
    for path in (site / ".env", site / ".git/config", outside / "secret"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("secret")
    (site / "page").mkdir()
    links = {
        GELU: dist / GELU,
        "folder": outside,
        "file": outside / "secret",
        "page/index.html": outside / "secret",
        "env": site / ".env",
    }
    for name, target in links.items():
        (site / name).symlink_to(target)
    hidden = [".env", "%2eenv", ".git/config", "folder/secret", "file", "page/", "env", "%00", "x" * 300]
    hidden += ["../outside/secret", "%2e%2e/outside/secret", f"{GELU}/../index.js"]
    with serve(site) as url:
        assert {path: get(url, f"/{path}")[0] for path in hidden} == dict.fromkeys(hidden, 404)
        assert b".env" not in get(url, "/")[2]
        hosts = {
            "localhost:1": 200,
            "[::1]": 200,
            "example.test": 403,
            "localhost.example.test": 403,
            "": 403,
        }
        assert {host: get(url, f"/{GELU}/{METADATA}", Host=host)[0] for host in hosts} == hosts
    with serve(site, policy="default-src *", follow_links=True) as url:
        status, headers, _ = get(url, "/folder/secret")
        assert (status, headers["Content-Security-Policy"]) == (200, "default-src *")


def test_a_rebuilt_file_is_never_stale(tmp_path):
    (tmp_path / "index.js").write_text("old")
    with serve(tmp_path) as url:
        _, headers, _ = get(url, "/index.js")
        assert headers["Cache-Control"] == "no-store"
        (tmp_path / "index.js").write_text("new")
        assert get(url, "/index.js", If_Modified_Since=headers["Last-Modified"])[2] == b"new"
