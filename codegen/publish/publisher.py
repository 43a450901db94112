"""`codegen publish`: check every bundle, then every repository, and only then write."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from codegen.bundle.reader import Bundle
from codegen.errors import BundleError, HubError
from codegen.hub.failures import LOG_IN, find_token
from codegen.hub.repository import Commit, Repository, RepoType
from codegen.publish.readiness import check_ready
from codegen.publish.survey import Survey, survey
from codegen.publish.usage import snippet

Verdict = Literal["no change", "uploaded", "pull request opened", "would upload", "would open a pull request"]


@dataclass(frozen=True)
class Options:
    namespace: str
    repo_type: RepoType
    private: bool
    create_pr: bool
    dry_run: bool


@dataclass(frozen=True)
class Outcome:
    op: str
    outcome: Verdict
    repository: str
    repo_type: RepoType
    url: str
    new_repository: bool
    private: bool
    branch: str
    # The commit that holds the bundle. A dry run that has something to upload has none.
    commit: str | None
    pull_requests: list[str]
    uploaded: list[str]
    removed: list[str]
    unchanged: list[str]
    # What becomes of README.md on main.
    card: Literal["new", "replaced", "unchanged"]
    snippet: str


class Publisher:
    """Making one runs the checks that need neither an adapter nor the Hub."""

    def __init__(self, bundles: Sequence[Bundle], options: Options) -> None:
        self._options = options
        self._bundles: dict[Repository, Bundle] = {}
        has_token = bool(find_token())
        for bundle in bundles:
            check_ready(bundle)
            repository = Repository(
                f"{options.namespace}/{bundle.op.id}", options.repo_type, has_token or None
            )
            if (first := self._bundles.setdefault(repository, bundle)).files != bundle.files:
                raise BundleError(f"{first.label} and {bundle.label} are both {bundle.op.id}; name only one")
        if not has_token and not options.dry_run:
            raise HubError(f"publishing needs a Hugging Face token with write access; {LOG_IN}")

    def publish(self) -> Iterator[Outcome]:
        """Each step starts from what the Hub holds, so running again finishes what a failure left."""
        surveys = {repository: self._survey(repository) for repository in self._bundles}
        for repository, found in surveys.items():
            is_new = not found.exists
            commits: dict[str, Commit] = {}
            if not self._options.dry_run:
                found = self._with_branch(repository, found)
                commits = self._commit_all(repository, found)
            yield self._outcome(repository, found, is_new, commits)

    def _survey(self, repository: Repository) -> Survey:
        return survey(repository, self._bundles[repository], self._options.private)

    def _with_branch(self, repository: Repository, found: Survey) -> Survey:
        if found.version.head:
            return found
        if not found.exists:
            repository.create(self._options.private)
        repository.create_branch(found.version.branch)
        # Someone else may have made either one first, in public or with a kernel in it.
        found = self._survey(repository)
        if not found.version.head:
            raise HubError(f"the Hub does not show the new {repository.url} yet; run this again")
        return found

    def _commit_all(self, repository: Repository, found: Survey) -> dict[str, Commit]:
        op = self._bundles[repository].op
        message = f"Publish {op.id} version {op.version}"
        commits: dict[str, Commit] = {}
        try:
            # The card comes last, so that it never describes a version that is not there.
            for change in (change for change in (found.version, found.card) if change.is_needed):
                commits[change.branch] = repository.commit(
                    change.branch,
                    change.head,
                    message,
                    change.written,
                    change.removed,
                    self._options.create_pr,
                )
        except HubError as error:
            done = (f"\nThe bundle itself did arrive: {c.pull_request or c.oid}" for c in commits.values())
            raise HubError(f"{error}{''.join(done)}") from None
        return commits

    def _outcome(
        self, repository: Repository, found: Survey, is_new: bool, commits: dict[str, Commit]
    ) -> Outcome:
        bundle, version, options = self._bundles[repository], found.version, self._options
        pull_requests = [commit.pull_request for commit in commits.values() if commit.pull_request]
        head = None if version.is_needed else version.head
        return Outcome(
            op=bundle.op.id,
            outcome=_verdict(found, options, bool(pull_requests)),
            repository=repository.id,
            repo_type=repository.type,
            url=repository.url,
            new_repository=is_new,
            private=found.private,
            branch=version.branch,
            commit=commits[version.branch].oid if version.branch in commits else head,
            pull_requests=pull_requests,
            uploaded=list(version.written),
            removed=list(version.removed),
            unchanged=sorted(bundle.files.keys() - version.written.keys()),
            card=("replaced" if found.main_has_card else "new") if found.card.is_needed else "unchanged",
            snippet=snippet(repository, bundle.op, found.private),
        )


def _verdict(found: Survey, options: Options, opened_pull_request: bool) -> Verdict:
    if not (found.version.is_needed or found.card.is_needed):
        return "no change"
    if options.dry_run:
        return "would open a pull request" if options.create_pr else "would upload"
    return "pull request opened" if opened_pull_request else "uploaded"
