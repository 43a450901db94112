import json
import os
import re
import subprocess
import sys
from urllib.request import urlopen

import pytest
import yaml
from huggingface_hub import constants

from codegen.bundle.reader import METADATA, WEBGPU
from codegen.hub.repository import Repository
from codegen.publish.usage import snippet
from codegen.verify.browser import chromium
from tests.cli.mutant_modules import RETURNS_ZEROS, wrap_kernel
from tests.helpers import GATED_ADD, ROOT, extract_code_blocks, make_op, read_tree, rewrite_bundle, run_cli
from tests.publish.conftest import OP, REPO, publish
from tests.publish.stand_in import GUEST_TOKEN, TOKEN

each_type = pytest.mark.parametrize("repo_type", ["kernel", "model"])
VERSION_2 = ('license = "MIT"', 'license = "MIT"\nversion = 2')


def outcome(*options):
    report = json.loads(publish("--json", *options).stdout)
    assert report["finished"]
    (result,) = report["results"]
    return result


@each_type
def test_publish_again_change_download_and_verify(hub, build, repo_type):
    folder = build(options=["--workgroup-size", 32])
    first = outcome("--repo-type", repo_type)
    repo = hub.repos[repo_type, REPO]
    start = {".gitattributes": repo.files("main")[".gitattributes"]}
    assert (first["outcome"], first["commit"], first["private"]) == ("uploaded", repo.refs["v1"], False)
    assert repo.files("v1") == start | read_tree(folder)
    assert repo.files("main") == start | {"README.md": (folder / "README.md").read_bytes()}
    assert len(repo.commits) == 3

    hub.requests.clear()
    again = outcome("--repo-type", repo_type)
    assert (again["outcome"], again["commit"], hub.writes) == ("no change", first["commit"], [])

    theirs = {"NOTES.md": b"mine", WEBGPU + "tuned.wgsl": b"// also mine"}
    repo.commit("v1", theirs)
    build(("Doubles.", "Adds each value to itself."))
    changed = outcome("--repo-type", repo_type)
    assert (first["card"], changed["card"]) == ("new", "replaced")
    assert changed["removed"] == [WEBGPU + "double.f32.bulk.wg32.wgsl"]
    assert repo.files("v1") == start | theirs | read_tree(folder)
    assert b"to itself" in repo.files("main")["README.md"]
    assert len(repo.commits) == 6

    for revision, commit in (("", changed["commit"]), (f"@{first['commit']}", first["commit"])):
        result = run_cli("verify", f"hf://{REPO}{revision}")
        assert result.exit_code == 0, result.output
        assert f"hf://{repo_type}s/{REPO}@{commit}. Its JavaScript was not run" in result.stdout


def test_a_fresh_process_takes_the_endpoint_and_a_stored_token_and_keeps_no_copy(hub, dist, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_text(f"{TOKEN}\r\n")
    settings = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | settings
    command = [sys.executable, "-m", "codegen", "publish", "GatedAdd", "--namespace", "me", "--dist", dist]
    result = subprocess.run([*command, "--no-browser"], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    repo = hub.repos["kernel", f"me/{GATED_ADD}"]
    assert read_tree(dist / GATED_ADD).items() <= repo.files("v1").items()
    assert f"{GATED_ADD}: uploaded" in result.stdout
    assert repo.refs["v1"] in result.stdout
    assert TOKEN not in result.stdout + result.stderr
    assert [name for name, data in read_tree(tmp_path).items() if TOKEN.encode() in data] == ["home/token"]


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_files_that_were_edited_or_deleted_on_the_hub_are_put_back(hub, build, algorithm):
    folder, repo = build(), hub.add("kernel", REPO, algorithm=algorithm)
    publish()
    repo.commit("v1", {"index.js": b"edited"}, removed=["kernel.js"])
    assert outcome()["uploaded"] == ["index.js", "kernel.js"]
    assert read_tree(folder).items() <= repo.files("v1").items()


def test_a_gitignore_on_the_hub_hides_nothing(hub, build):
    folder, repo = build(), hub.add("kernel", REPO)
    repo.commit("main", {".gitignore": b"build/\n"})
    publish()
    assert read_tree(folder).items() <= repo.files("v1").items()


def test_only_listed_files_leave_the_machine(hub, build, tmp_path):
    folder = build()
    built = read_tree(folder)
    (tmp_path / "secret").write_text("secret")
    (folder / ".env").write_text("secret")
    (folder / WEBGPU / "link.wgsl").symlink_to(tmp_path / "secret")
    publish()
    assert hub.repos["kernel", REPO].files("v1").keys() == {".gitattributes", *built}
    assert not any(b".env" in body or b"link.wgsl" in body for body in hub.bodies)


def replace_with_link(path):
    path.rename(path.parents[2] / "elsewhere")
    path.symlink_to(path.parents[2] / "elsewhere")


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "status", "message"),
    [
        (lambda folder: edit(folder / "index.js", "const", "let"), 2, "does not match its digest"),
        (lambda folder: edit(folder / METADATA, '"MIT"', '"ISC"'), 1, "failed verify"),
        (lambda folder: replace_with_link(folder / "index.js"), 2, "symlink"),
        (lambda folder: replace_with_link(folder / "build"), 2, "symlink"),
        (lambda folder: rewrite_bundle(folder, "*.wg256.wgsl", "v_x + v_x", "v_x"), 1, "failed verify"),
    ],
    ids=["digest", "metadata", "linked file", "linked folder", "wrong shader"],
)
def test_one_bad_bundle_stops_all_before_any_request(hub, build, damage, status, message):
    build((OP, "acme.Also"))
    damage(build())
    assert message in publish(status=status).stderr
    assert hub.requests == []


def test_a_module_that_returns_zeros_is_rejected_before_any_request(hub, build):
    wrap_kernel(build(), RETURNS_ZEROS)
    result = publish("--json", status=1, browser=())
    report = json.loads(result.stdout)
    assert f"the JavaScript module of {OP} failed verify in " in result.stderr
    assert (report["finished"], report["browser"]["passed"], report["results"]) == (False, False, [])
    assert [failure["op"] for failure in report["failures"]] == [OP]
    assert "Verified" not in result.stderr
    assert hub.requests == []


def test_publish_names_the_browser_and_the_download_passes_in_one(hub, build):
    build()
    result = publish("--json", browser=())
    report = json.loads(result.stdout)
    browser = report["browser"]
    assert report["checked"] == [
        f"the WGSL files, on {report['adapter']}",
        f"the JavaScript module and its shaders, in {browser['name']} on {browser['adapter']}",
    ]
    assert report["not_checked"] == ["loading with @huggingface/kernels"]
    assert re.findall(r"^Verified: (.*)", result.stderr, re.MULTILINE) == report["checked"]
    downloaded = json.loads(run_cli("verify", f"hf://{REPO}", "--browser", "--json").stdout)
    assert (downloaded["passed"], downloaded["browser"]["passed"]) == (True, True)
    assert downloaded["notes"][0] == f"Downloaded hf://kernels/{REPO}@{report['results'][0]['commit']}."


@pytest.mark.parametrize(
    ("executable", "reason"),
    [("", "no Chromium-family browser was found"), ("false", "exited with status 1")],
)
def test_without_a_usable_browser_publish_says_so_unless_one_is_required(
    hub, build, monkeypatch, executable, reason
):
    build()
    monkeypatch.setenv("CHROMIUM", executable)
    monkeypatch.setattr(chromium, "_COMMANDS", ())
    monkeypatch.setattr(chromium, "list_install_paths", lambda platform: [])
    assert reason in publish(status=2, browser=["--browser"]).stderr
    assert hub.requests == []
    result = publish("--json", browser=())
    report = json.loads(result.stdout)
    assert (report["finished"], report["browser"], len(report["checked"])) == (True, None, 1)
    assert re.search(rf"^Not verified: the JavaScript module \(.*{reason}", result.stderr, re.MULTILINE)
    assert reason in report["not_checked"][0]


def test_a_licence_is_never_assumed(hub, build):
    build(('license = "MIT"', ""))
    assert "has no licence" in publish(status=2).stderr
    assert hub.requests == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--namespace me", "name the ops to publish or pass --all"),
        ("Double --all --namespace me", "not both"),
        ("Double", "--namespace"),
        ("Dubble --namespace me", "did you mean 'Double'"),
        ("Double --namespace me/too", "cannot name a repository"),
        ("Double --namespace ..", "cannot name a repository"),
        ("Double --namespace=", "cannot name a repository"),
    ],
)
def test_bad_arguments_exit_2(hub, build, arguments, message):
    build()
    result = run_cli("publish", *arguments.split())
    assert (result.exit_code, hub.requests) == (2, [])
    assert message in result.stderr


@each_type
def test_private_makes_a_private_repository_that_stays_so(hub, build, repo_type, monkeypatch):
    build()
    assert "token }" in outcome("--private", "--repo-type", repo_type)["snippet"]
    assert hub.repos[repo_type, REPO].private
    assert outcome("--repo-type", repo_type)["private"]
    assert run_cli("verify", f"hf://{REPO}").exit_code == 0
    monkeypatch.delenv("HF_TOKEN")
    assert "a private one needs a token" in run_cli("verify", f"hf://{REPO}").stderr


@each_type
@pytest.mark.parametrize("meanwhile", [False, True])
def test_private_refuses_a_public_repository(hub, build, repo_type, meanwhile):
    build()
    if meanwhile:
        hub.on("repos/create", lambda: hub.add(repo_type, REPO))
    else:
        hub.add(repo_type, REPO)
    assert "already public" in publish("--private", "--repo-type", repo_type, status=2).stderr
    assert not any(re.search("preupload|commit|yaml", request) for request in hub.requests)


@each_type
def test_a_broken_contract_stops_all_until_the_version_is_raised(hub, build, repo_type):
    options = ["--repo-type", repo_type]
    build()
    publish(*options)
    repo = hub.repos[repo_type, REPO]
    before = repo.files("v1")
    hub.requests.clear()
    build((OP, "acme.Also"))
    build(("\ny =", "\nz ="))
    message = publish(*options, status=1).stderr
    assert "output y is dropped" in message
    assert "higher `version`" in message
    assert hub.writes == []
    folder = build(("\ny =", "\nz ="), VERSION_2)
    publish(*options)
    assert repo.files("v1") == before
    assert read_tree(folder).items() <= repo.files("v2").items()


def test_the_newest_version_keeps_the_card_and_is_the_one_downloaded(hub, build):
    card = (build(VERSION_2) / "README.md").read_bytes()
    newest = outcome()["commit"]
    repo = hub.repos["kernel", REPO]
    repo.refs["v10"] = repo.refs["main"]
    build()
    assert outcome()["card"] == "unchanged"
    assert repo.files("main")["README.md"] == card
    assert newest in run_cli("verify", f"hf://{REPO}").stdout


@pytest.mark.parametrize(
    ("files", "status", "message"),
    [
        ({METADATA: b'{"name": "acme.Double"}'}, 1, "contract cannot be read"),
        ({"package.json": b"{}"}, 2, "package.json on v1 of me/acme.Double is in the way"),
    ],
)
def test_other_peoples_files_are_never_overwritten(hub, build, files, status, message):
    build()
    hub.add("kernel", REPO).commit("v1", files)
    assert message in publish(status=status).stderr
    assert hub.writes == []


def test_a_renamed_repository_is_not_followed(hub, build):
    build()
    hub.add("kernel", REPO).id = "them/acme.Double"
    assert "has moved to them/acme.Double" in publish(status=2).stderr


@each_type
def test_a_pull_request_leaves_both_branches_alone(hub, build, repo_type, monkeypatch):
    options = ["--repo-type", repo_type]
    build()
    publish(*options)
    repo = hub.repos[repo_type, REPO]
    before = dict(repo.refs)
    monkeypatch.setenv("HF_TOKEN", GUEST_TOKEN)
    folder = build(("Doubles.", "Twice."))
    assert "--create-pr" in publish(*options, status=2).stderr
    opened = outcome("--create-pr", *options)
    assert (opened["outcome"], opened["commit"]) == ("pull request opened", repo.refs["refs/pr/1"])
    assert [url.rpartition("/")[2] for url in opened["pull_requests"]] == ["1", "2"]
    assert before.items() <= repo.refs.items()
    assert read_tree(folder).items() <= repo.files("refs/pr/1").items()
    assert run_cli("verify", f"hf://{REPO}@refs/pr/1").exit_code == 0
    build(VERSION_2)
    assert "must create v2 first" in publish("--create-pr", *options, status=2).stderr


def test_a_dry_run_lists_the_changes_writes_nothing_and_needs_no_token(hub, build, tmp_path, monkeypatch):
    folder = build(options=["--workgroup-size", 32])
    before = read_tree(tmp_path)
    with monkeypatch.context() as anonymous:
        anonymous.delenv("HF_TOKEN")
        shown = publish("--dry-run").stdout
    assert f"{hub.url}/kernels/{REPO} (new public kernel repository)" in shown
    assert re.search(r"branch +v1", shown)
    assert re.findall(r"  upload +(\S+)", shown) == sorted(read_tree(folder))
    assert (hub.writes, read_tree(tmp_path)) == ([], before)
    publish()
    hub.requests.clear()
    build()
    assert re.search(r"remove +build/webgpu/double.f32.bulk.wg32.wgsl", publish("--dry-run").stdout)
    assert hub.writes == []


@each_type
def test_the_snippet_leads_the_loader_to_the_bundle(hub, build, repo_type):
    folder = build()
    call = outcome("--repo-type", repo_type)["snippet"].splitlines()[-1]
    url, options = re.fullmatch(r'const kernel = await getKernel\("(.*)", \{ (.*) \}\);', call).groups()
    assert options == f'version: 1, expectedOpId: "{OP}", trustRemoteCode: true'
    assert urlopen(f"{url}/{METADATA}").read() == (folder / METADATA).read_bytes()


@pytest.mark.parametrize(
    ("namespace", "repo_type", "dtype", "call"),
    [
        ("me", "kernel", "float32", '("me/test.Op", { version: 1, trustRemoteCode: true })'),
        ("webgpu-kernels", "kernel", "float16", '("webgpu-kernels/test.Op", { version: 1 })'),
        (
            "me",
            "model",
            "float32",
            '("https://huggingface.co/me/test.Op/resolve/v1", { version: 1, expectedOpId',
        ),
        ("me", "kernel", "bfloat16", '("test.Op", { version: 1 })'),
    ],
)
def test_snippets_for_the_public_hub(monkeypatch, namespace, repo_type, dtype, call):
    monkeypatch.setattr(constants, "ENDPOINT", "https://huggingface.co")
    text = snippet(Repository(f"{namespace}/test.Op", repo_type), make_op("x", dtypes=[dtype]), False)
    assert f"await getKernel{call}" in text


def test_the_documented_workflow_publishes(hub, build, tmp_path):
    build()
    (tmp_path / "manifests").mkdir()
    (tmp_path / "op.toml").rename(tmp_path / "manifests/op.toml")
    workflow = yaml.safe_load(*extract_code_blocks(ROOT / "docs/publishing.md", "yaml"))
    commands = [step.get("run", "").split() for step in workflow["jobs"]["publish"]["steps"]]
    assert [run_cli(*words[1:]).exit_code for words in commands if words[:1] == ["codegen"]] == [0, 0]
    assert METADATA in hub.repos["model", f"acme/{OP}"].files("v1")
