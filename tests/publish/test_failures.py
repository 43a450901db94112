import json
import threading

import pytest
from huggingface_hub import close_session, constants

from codegen.hub import connection, failures
from tests.helpers import read_tree, run_cli
from tests.publish.conftest import OP, REPO, publish
from tests.publish.stand_in import TOKEN, Hangup, Refusal

each_type = pytest.mark.parametrize("repo_type", ["kernel", "model"])
FAULTS = [
    (Refusal(401, f"The token {TOKEN} has expired"), "refused the token (HTTP 401: The token <token> has"),
    (Refusal(403, "No"), "the Hub forbids it (HTTP 403: No)"),
    (
        Refusal(429, "Slow down", **{"Retry-After": "30"}),
        "rate limit was reached (HTTP 429: Slow down); wait 30",
    ),
    (Refusal(503, "Down"), "server error (HTTP 503: Down)"),
    (Hangup(), "failed (Server disconnected"),
]


@pytest.fixture
def unverified(monkeypatch):
    """For tests that publish dozens of times. The others show that verify runs."""
    monkeypatch.setattr("codegen.verify.parallel.verify", lambda *_, **__: [])


@each_type
@pytest.mark.parametrize(("fault", "message"), FAULTS, ids=["401", "403", "429", "503", "hangup"])
def test_a_fault_at_any_step_is_explained_and_running_again_finishes(
    hub, build, unverified, repo_type, fault, message
):
    folder, options = build(), ["--repo-type", repo_type]
    steps = [f"GET .*{OP}$", "repos/create", "branch/v1", "refs", "tree", "preupload/v1", "yaml"]
    for step in [*steps, "commit/v1", "commit/main"]:
        hub.repos.clear()
        hub.on(step, fault)
        assert message in publish(*options, status=2).stderr, step
        hub.hooks.clear()
        publish(*options)
        repo = hub.repos[repo_type, REPO]
        assert read_tree(folder).items() <= repo.files("v1").items()
        assert ("README.md" in repo.files("main"), len(repo.commits)) == (True, 3)
    for step in ("resolve/.*metadata", "resolve/.*wgsl"):
        hub.on(step, fault)
        result = run_cli("verify", f"hf://{REPO}")
        assert (result.exit_code, message in result.stderr) == (2, True)
        hub.hooks.clear()


def test_the_client_retries_listings_and_downloads_but_never_a_commit(hub, build, waits):
    build()
    hub.on("tree", Refusal(429, "Slow down", **{"Retry-After": "4"}), times=1)
    hub.on("preupload", Hangup(), times=2)
    hub.on("commit/v1", Refusal(502, "Bad gateway"), times=1)
    assert "server error" in publish(status=2).stderr
    assert (waits, sum("commit" in request for request in hub.requests)) == ([5, 1, 2], 1)
    publish()
    hub.on("resolve", Refusal(500, "Oops"), times=2)
    assert run_cli("verify", f"hf://{REPO}").exit_code == 0


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ("", "publishing needs a Hugging Face token"),
        ("hf_wrong", "refused the token"),
        ("\ufeffhf_wrong", "such as a BOM"),
        ("hf_\x0bwrong", "a character that no token has"),
    ],
)
def test_a_missing_or_bad_token_says_how_to_log_in(hub, build, monkeypatch, token, message):
    build()
    monkeypatch.setenv("HF_TOKEN", token)
    shown = publish(status=2).stderr
    assert (message in shown, "hf auth login" in shown, "wrong" in shown) == (True, True, False)
    assert hub.writes == []


def test_without_approval_it_says_where_to_ask_and_a_model_repository_works(hub, build):
    build()
    hub.kernels_approved = False
    message = publish(status=2).stderr
    assert "spaces/kernels-community/README/discussions" in message
    assert "--repo-type model" in message
    publish("--repo-type", "model")


@each_type
def test_a_branch_that_moved_meanwhile_is_not_overwritten(hub, build, repo_type):
    build()
    repo = hub.add(repo_type, REPO)
    hub.on("commit/v1", lambda: repo.commit("v1", {"theirs": b"1"}), times=1)
    assert "the branch moved" in publish("--repo-type", repo_type, status=2).stderr
    assert repo.files("v1").keys() == {".gitattributes", "theirs"}
    publish("--repo-type", repo_type)
    assert {"theirs", "index.js"} <= repo.files("v1").keys()


def test_running_again_finishes_a_partly_done_all(hub, build):
    for name in ("First", "Second", "Third"):
        build((OP, f"acme.{name}"))
    hub.on("Second/commit", Hangup(), times=1)
    reports = [json.loads(publish("--json", status=status).stdout) for status in (2, 0)]
    assert [(r["finished"], [result["outcome"] for result in r["results"]]) for r in reports] == [
        (False, ["uploaded"]),
        (True, ["no change", "uploaded", "uploaded"]),
    ]


def test_a_silent_connection_times_out(hub, build, monkeypatch):
    build()
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.2)
    over = threading.Event()
    hub.on("GET", lambda: over.wait(30))
    assert "timed out" in publish(status=2).stderr
    # As the client does by itself after a refused connection.
    close_session()
    assert "timed out" in publish(status=2).stderr
    over.set()


@pytest.mark.parametrize(
    ("step", "fault", "message"),
    [
        ("yaml", Refusal(429, "Slow down", page="<html>"), "rate limit"),
        ("create", Refusal(409, "Cannot create repo: another conflicting operation is in progress"), "busy"),
        ("commit/main", Refusal(500, "Oops"), "The bundle itself did arrive: http"),
    ],
)
def test_answers_that_the_client_would_hide(hub, build, step, fault, message):
    build()
    hub.on(step, fault)
    assert message in publish("--create-pr", status=2).stderr


def test_other_surprises_get_one_message(hub, build, monkeypatch):
    build(('"MIT"', '"Made-Up"'))
    assert '"license" must be one of' in publish(status=2).stderr
    hub.on("GET", lambda: b"<html>Sign in to this network</html>")
    assert "did not answer as the Hub does" in publish(status=2).stderr
    monkeypatch.setattr(constants, "ENDPOINT", "")
    assert "not an http or https address" in publish(status=2).stderr
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "unset HF_HUB_OFFLINE" in publish(status=2).stderr


def test_backups_and_files_of_git_and_file_managers_are_not_uploaded(hub, build):
    directory = build()
    generated_files = read_tree(directory)
    for name in ("README.md", ".DS_Store", "build/webgpu/Thumbs.db", "build/webgpu/._op.json"):
        (directory / name).write_text("private")
    build()
    assert (directory / "README.md.1.bak").read_text() == "private"
    repository = hub.add("kernel", REPO)
    hub_files = repository.files("main")
    publish()
    assert repository.files("v1") == hub_files | generated_files


def test_outside_the_stand_in_the_client_is_offline_and_has_no_token():
    assert (constants.HF_HUB_OFFLINE, failures.find_token()) == (True, None)
