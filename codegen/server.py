"""HTTP on loopback: the common handler, and a static server for `codegen serve`, tests and benchmarks."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, BinaryIO

from codegen.bundle.reader import find_bundles
from codegen.errors import CodegenError

SAME_ORIGIN = "default-src 'self'"

# Prevents DNS rebinding, by which an untrusted page's host name resolves to this machine.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # These two enable high-resolution timers.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
# Python would query the system's MIME types, and some systems map scripts to text/plain.
CONTENT_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}


def _is_public_path(path: Path, root_directory: Path) -> bool:
    return path.is_relative_to(root_directory) and not any(
        part.startswith(".") for part in path.relative_to(root_directory).parts
    )


class LoopbackHandler(BaseHTTPRequestHandler):
    """Accepts only a loopback Host header, and sends `policy` as the Content-Security-Policy."""

    policy: str | None = SAME_ORIGIN

    def handle(self) -> None:
        # A browser may disconnect at any time.
        with suppress(ConnectionError):
            super().handle()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        if not _LOOPBACK_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, "Only localhost is served")
            return False
        return True

    def end_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        if self.policy:
            self.send_header("Content-Security-Policy", self.policy)
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _StaticFileHandler(LoopbackHandler, SimpleHTTPRequestHandler):
    extensions_map = CONTENT_TYPES

    def __init__(self, *args: Any, root_directory: Path, policy: str | None, follow_links: bool) -> None:
        self.root_directory, self.policy, self.follow_links = root_directory, policy, follow_links
        super().__init__(*args, directory=str(root_directory))

    def send_head(self) -> BytesIO | BinaryIO | None:
        if not self._is_request_allowed():
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        # HTTP dates have a resolution of one second, and a rebuild may take less.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def _is_request_allowed(self) -> bool:
        try:
            path = Path(self.translate_path(self.path))
            index_pages = [path / "index.html", path / "index.htm"] if path.is_dir() else []
            return all(map(self._is_path_allowed, [path, *index_pages]))
        except (OSError, RuntimeError, ValueError):
            # No file has such a name, or its links form a loop.
            return False

    def _is_path_allowed(self, path: Path) -> bool:
        resolved_path = path.resolve()
        return _is_public_path(path, self.root_directory) and (
            self.follow_links
            or _is_public_path(resolved_path, self.root_directory)
            or any(
                _is_public_path(resolved_path, bundle.resolve())
                for bundle in find_bundles(self.root_directory).values()
            )
        )

    def list_directory(self, path: str | os.PathLike[str]) -> BytesIO:
        """A listing would name the dotfiles."""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        return BytesIO(b"<!doctype html>This directory has no index.html.")


class _Server(ThreadingTCPServer):
    # On Windows, this would bind a port that is in use.
    allow_reuse_address = os.name != "nt"
    daemon_threads = True
    request_queue_size = 64


def serve_directory(
    root_directory: Path, port: int = 0, policy: str | None = SAME_ORIGIN, follow_links: bool = False
) -> AbstractContextManager[str]:
    """Serve `root_directory` with the Content-Security-Policy `policy`, and yield its URL.

    Port 0 selects a free port. Without `follow_links`, a symlink may leave the directory only for a bundle.
    """
    handler = partial(
        _StaticFileHandler, root_directory=root_directory.resolve(), policy=policy, follow_links=follow_links
    )
    return start_server(handler, port)


@contextmanager
def start_server(handler: Callable[..., LoopbackHandler], port: int = 0) -> Iterator[str]:
    """Handle requests on background threads, and yield the server's origin."""
    try:
        server = _Server(("127.0.0.1", port), handler)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise CodegenError(f"port {port} {reason}; choose another --port, or leave it out") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
