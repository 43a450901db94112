"""One repository on the Hub, through huggingface_hub, which finds the endpoint and the token."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, constants, hf_hub_url
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import build_hf_headers, validate_repo_id

from codegen.bundle.reader import METADATA, Source
from codegen.errors import BundleError, HubError
from codegen.hub.failures import hub_errors
from codegen.hub.streaming import stream_file

RepoType = Literal["kernel", "model"]

MAIN = "main"
_APPROVAL = (
    "creating a kernel repository needs Hugging Face's approval. Ask for it at "
    "https://huggingface.co/spaces/kernels-community/README/discussions, or use --repo-type model, "
    "which needs none. If you have it, "
)


def version_branch(version: int) -> str:
    return f"v{version}"


def version_of(branch: str) -> int:
    """0 if it is not a version's branch."""
    return int(branch[1:]) if re.fullmatch(r"v[1-9][0-9]*", branch) else 0


def holds(file: RepoFile, content: bytes) -> bool:
    """Whether the Hub's file is `content`, going by its hash."""
    if file.lfs:
        return file.lfs.sha256 == hashlib.sha256(content).hexdigest()
    algorithm = "sha256" if len(file.blob_id) == 64 else "sha1"
    return file.blob_id == hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


@dataclass(frozen=True)
class Info:
    # Not the id that was asked for, if the repository was renamed.
    id: str
    private: bool
    commit: str


@dataclass(frozen=True)
class Commit:
    oid: str
    pull_request: str | None = None


@dataclass(frozen=True)
class Repository:
    id: str
    type: RepoType
    # True sends the token even where the user has told huggingface_hub not to send it unasked.
    token: Literal[True] | None = None

    def __post_init__(self) -> None:
        try:
            validate_repo_id(self.id)
        except HFValidationError as error:
            raise HubError(f"{self.id!r} cannot name a repository: {error}") from None

    @property
    def url(self) -> str:
        return f"{constants.ENDPOINT}/{constants.REPO_TYPES_URL_PREFIXES.get(self.type, '')}{self.id}"

    @property
    def _api(self) -> HfApi:
        return HfApi(token=self.token)

    def info(self, revision: str | None = None) -> Info | None:
        """None if the repository or revision does not exist, or is hidden from this user."""
        with hub_errors(f"read {self.id}"):
            try:
                found = self._api.repo_info(self.id, repo_type=self.type, revision=revision)
            except RevisionNotFoundError:
                return None
            except HfHubHTTPError as error:
                # Without a token, 401 stands for "missing or private". The client's RepositoryNotFoundError
                # would also cover a token that was refused.
                answer = error.response
                hidden = answer.status_code == 401 and "Authorization" not in answer.request.headers
                if hidden or answer.headers.get("X-Error-Code") == "RepoNotFound":
                    return None
                raise
        return Info(found.id, bool(found.private), found.sha or revision or MAIN)

    def branches(self) -> dict[str, str]:
        """The last commit of each."""
        with hub_errors(f"list the branches of {self.id}"):
            refs = self._api.list_repo_refs(self.id, repo_type=self.type)
        return {branch.name: branch.target_commit for branch in refs.branches}

    def files(self, commit: str) -> dict[str, RepoFile]:
        with hub_errors(f"list the files of {self.id}"):
            # This fetches its pages only as it is read.
            tree = self._api.list_repo_tree(self.id, recursive=True, revision=commit, repo_type=self.type)
            return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

    def newest_published(self, branches: Mapping[str, str], above: int = 0) -> str | None:
        """The branch of the highest version over `above` that holds a bundle."""
        for branch in sorted(branches, key=version_of, reverse=True):
            # A branch is empty while its first pull request waits.
            if version_of(branch) > above and METADATA in self.files(branches[branch]):
                return branch
        return None

    def source(self, commit: str) -> Source:
        """The files of a commit. They are read into memory, so no path of theirs reaches the disk."""
        label = f"hf://{self.type}s/{self.id}@{commit}"

        def chunks(name: str) -> Iterator[bytes]:
            url = hf_hub_url(self.id, name, repo_type=self.type, revision=commit)
            with hub_errors(f"download {name} of {self.id}"):
                try:
                    yield from stream_file(url, build_hf_headers(token=self.token))
                except RemoteEntryNotFoundError:
                    raise BundleError(f"{label} is not a whole bundle: it has no {name}") from None

        return Source(label, chunks, "its owner must publish it again")

    def create(self, private: bool) -> None:
        advice = _APPROVAL * (self.type == "kernel") + "check that the token may write to that namespace"
        with hub_errors(f"create {self.id}", advice):
            # False would overrule an organization whose repositories are private by default.
            self._api.create_repo(self.id, repo_type=self.type, private=private or None, exist_ok=True)

    def create_branch(self, branch: str) -> None:
        advice = f"someone with write access must create {branch} first, even for a pull request"
        with hub_errors(f"create the branch {branch} of {self.id}", advice):
            self._api.create_branch(self.id, branch=branch, repo_type=self.type, exist_ok=True)

    def commit(
        self,
        branch: str,
        parent: str | None,
        message: str,
        written: Mapping[str, bytes],
        removed: Collection[str],
        create_pr: bool,
    ) -> Commit:
        """One commit, which the Hub refuses if the branch is no longer at `parent`."""
        additions = [CommitOperationAdd(name, content) for name, content in written.items()]
        advice = "use a token that may write to it" + " or, without one, --create-pr" * (not create_pr)
        with hub_errors(f"commit to {branch} of {self.id}", advice):
            # Otherwise the client silently drops what the branch's .gitignore matches, such as build/.
            self._api.preupload_lfs_files(
                self.id,
                additions,
                repo_type=self.type,
                revision=branch,
                create_pr=create_pr,
                free_memory=False,
                gitignore_content="# Nothing is ignored.\n",
            )
            done = self._api.create_commit(
                self.id,
                [*additions, *(CommitOperationDelete(name, is_folder=False) for name in removed)],
                commit_message=message,
                repo_type=self.type,
                revision=branch,
                create_pr=create_pr,
                parent_commit=parent,
            )
        return Commit(done.oid, done.pr_url)
