"""A mock Hub on loopback that stores repositories, branches and commits, for tests with the real client."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_writesWritesWritesWrites"
# It may read public repositories and open pull requests on them.
GUEST_TOKEN = "hf_guestGuestGuestGuest"
# Small, so that every listing takes several pages.
PAGE_SIZE = 7


class HttpError(Exception):
    def __init__(self, status, message, code=None, **headers):
        self.status, self.message = status, message
        self.headers = headers | ({"X-Error-Code": code} if code else {})


class Disconnect(Exception):
    """Closes the connection with no response."""


class Truncation(Exception):
    """Closes the connection after `byte_count` bytes of the response's body."""

    def __init__(self, byte_count):
        self.byte_count = byte_count


@dataclass
class MockRepository:
    type: str
    id: str
    private: bool = False
    algorithm: str = "sha1"
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)

    def __post_init__(self):
        self.create_commit("main", {".gitattributes": b"*.bin filter=lfs\n"})

    def create_commit(self, branch, written, removed=(), ref=None):
        before = self.commits.get(self.refs.get(branch), {})
        oid = hashlib.new(self.algorithm, f"{self.id} {len(self.commits)}".encode()).hexdigest()
        self.commits[oid] = {name: data for name, data in before.items() if name not in removed} | written
        self.refs[ref or branch] = oid
        return oid

    def resolve_revision(self, revision):
        oid = self.refs.get(revision, revision)
        if oid not in self.commits:
            raise HttpError(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return oid

    def get_files(self, revision):
        return self.commits[self.resolve_revision(revision)]

    def compute_blob_id(self, data):
        return hashlib.new(self.algorithm, f"blob {len(data)}\0".encode() + data).hexdigest()


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.requests = []
        self.bodies = []
        self.kernels_approved = True
        self.hooks = []

    def add_repository(self, repo_type, repo_id, **options):
        return self.repos.setdefault((repo_type, repo_id), MockRepository(repo_type, repo_id, **options))

    def add_hook(self, pattern, action, times=1000):
        """Before the next requests that match "METHOD /path": raise `action`, or call it."""
        self.hooks.append([pattern, action, times])

    @property
    def write_requests(self):
        return [request for request in self.requests if request.startswith("POST")]


class HubHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        self.query = {name: values[0] for name, values in parse_qs(address.query).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.response_headers = {}
        request = f"{self.command} {address.path}"
        hub.requests.append(request)
        hub.bodies.append(self.body)
        byte_count = None
        try:
            status, response_body = 200, self.run_hooks(request) or self.route_request(request)
        except Truncation as truncation:
            status, response_body, byte_count = 200, self.route_request(request), truncation.byte_count
            self.close_connection = True
        except Disconnect:
            self.close_connection = True
            return
        except HttpError as error:
            status, response_body = (
                error.status,
                {"error": error.message, "errors": [{"message": error.message}]},
            )
            response_body = error.headers.get("page", "").encode() or response_body | {
                "url": error.headers.get("url")
            }
            self.response_headers = error.headers | {"X-Error-Message": error.message}
        content = response_body if isinstance(response_body, bytes) else json.dumps(response_body).encode()
        self.send_response(status)
        for name, value in {**self.response_headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            self.wfile.write(content[:byte_count])
        except ConnectionError:
            self.close_connection = True

    do_POST = do_GET

    def run_hooks(self, request):
        for hook in self.server.hooks:
            pattern, action, times = hook
            if times and re.search(pattern, request):
                hook[2] -= 1
                if isinstance(action, Exception):
                    raise action
                if isinstance(response_body := action(), bytes):
                    return response_body
        return None

    def route_request(self, request):
        if self.token not in ("", TOKEN, GUEST_TOKEN):
            raise HttpError(401, "Invalid credentials in Authorization header")
        if request == "POST /api/repos/create":
            return self.create_repository(json.loads(self.body))
        if request == "POST /api/validate-yaml":
            if "license: made-up" in json.loads(self.body)["content"]:
                raise HttpError(400, '"license" must be one of [apache-2.0, mit]')
            return {"errors": [], "warnings": []}
        if match := re.fullmatch(
            r"(\w+) /api/(kernel|model)s/([^/]+/[^/]+)(?:/(\w+)(?:/([^/]+))?)?", request
        ):
            method, repo_type, repo_id, action, revision = match.groups()
            handle = getattr(self, f"{method.lower()}_{action or 'revision'}")
            return handle(self.find_repository(repo_type, repo_id), unquote(revision or "main"))
        match = re.fullmatch(r"GET /(kernels/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)", request)
        if not match:
            raise HttpError(404, "No such route")
        kernel, repo_id, revision, name = match.groups()
        files = self.find_repository("kernel" if kernel else "model", repo_id).get_files(unquote(revision))
        if name not in files:
            raise HttpError(404, "Entry not found", "EntryNotFound")
        return files[name]

    def find_repository(self, repo_type, repo_id):
        repo = self.server.repos.get((repo_type, repo_id))
        if repo and (self.token == TOKEN or not repo.private):
            return repo
        if self.token:
            raise HttpError(404, "Repository not found", "RepoNotFound")
        raise HttpError(401, "Invalid username or password.")

    def require_token(self, *tokens):
        if self.token not in tokens:
            raise HttpError(403 if self.token else 401, "You don't have the rights to do this")

    def get_repository_url(self, repo):
        return f"{self.server.url}/{'kernels/' * (repo.type == 'kernel')}{repo.id}"

    def create_repository(self, body):
        self.require_token(TOKEN)
        key = body["type"], f"{body['organization']}/{body['name']}"
        if key in self.server.repos:
            raise HttpError(
                409, "You already created this repo", url=self.get_repository_url(self.server.repos[key])
            )
        if body["type"] == "kernel" and not self.server.kernels_approved:
            raise HttpError(403, "Kernel repository creation is restricted")
        private = body.get("visibility") == "private" or bool(body.get("private"))
        return {"url": self.get_repository_url(self.server.add_repository(*key, private=private))}

    def get_revision(self, repo, revision):
        return {"id": repo.id, "private": repo.private, "sha": repo.resolve_revision(revision)}

    def get_refs(self, repo, _):
        branches = [
            {"name": name, "ref": f"refs/heads/{name}", "targetCommit": oid}
            for name, oid in repo.refs.items()
            if not name.startswith("refs/")
        ]
        return {"branches": branches, "converts": [], "tags": []}

    def get_tree(self, repo, revision):
        files = repo.get_files(revision)
        entries = [{"type": "directory", "path": "build", "oid": "0" * 40}] + [
            {"type": "file", "path": name, "size": len(data), "oid": repo.compute_blob_id(data)}
            for name, data in sorted(files.items())
            if "/" not in name or self.query["recursive"] == "true"
        ]
        start = int(self.query.get("cursor", 0))
        if start + PAGE_SIZE < len(entries):
            path = urlsplit(self.path).path
            self.response_headers["Link"] = (
                f'<{self.server.url}{path}?recursive=true&cursor={start + PAGE_SIZE}>; rel="next"'
            )
        return entries[start : start + PAGE_SIZE]

    def post_branch(self, repo, branch):
        self.require_token(TOKEN)
        if branch in repo.refs:
            raise HttpError(409, "Reference already exists")
        repo.refs[branch] = repo.refs["main"]
        return {}

    def post_preupload(self, repo, revision):
        self.require_token(TOKEN, *[GUEST_TOKEN] * ("create_pr" in self.query))
        body, files = json.loads(self.body), repo.get_files(revision)
        ignored = tuple((body.get("gitIgnore") or files.get(".gitignore", b"").decode()).splitlines())
        return {
            "files": [
                {
                    "path": path,
                    "uploadMode": "regular",
                    "shouldIgnore": path.startswith(ignored),
                    "oid": repo.compute_blob_id(files[path]) if path in files else None,
                }
                for path in (file["path"] for file in body["files"])
            ]
        }

    def post_commit(self, repo, branch):
        pull_request = "create_pr" in self.query
        self.require_token(TOKEN, *[GUEST_TOKEN] * pull_request)
        header, *lines = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit") not in (None, repo.resolve_revision(branch)):
            raise HttpError(412, "A commit has happened since. Please refresh and try again.")
        values = {
            key: [line["value"] for line in lines if line["key"] == key] for key in ("file", "deletedFile")
        }
        assert sum(map(len, values.values())) == len(lines)
        removed = {value["path"] for value in values["deletedFile"]}
        if removed - repo.get_files(branch).keys():
            raise HttpError(404, "A file with this name doesn't exist", "EntryNotFound")
        written = {value["path"]: base64.b64decode(value["content"]) for value in values["file"]}
        number = 1 + sum(name.startswith("refs/pr/") for name in repo.refs)
        oid = repo.create_commit(branch, written, removed, f"refs/pr/{number}" if pull_request else None)
        url = self.get_repository_url(repo)
        return {
            "commitUrl": f"{url}/commit/{oid}",
            "commitOid": oid,
            "pullRequestUrl": f"{url}/discussions/{number}" if pull_request else None,
        }
