"""Compares a bundle with its repository, read-only, to plan the commits or find why publishing must stop."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from huggingface_hub import RepoFile

from codegen.bundle.reader import CARD, METADATA, WEBGPU, Bundle, parse_listing
from codegen.errors import BundleError, ContractError, HubError
from codegen.hub.repository import MAIN, Repository, format_version_branch, matches_content
from codegen.ir.operator import Operator
from codegen.publish.contract import find_breaking_changes

_OP_FILE = WEBGPU + "op.json"


@dataclass(frozen=True)
class BranchChange:
    """The files to write to and remove from one branch."""

    branch: str
    # The commit that it was compared with, or None if the branch does not exist.
    head: str | None
    written: Mapping[str, bytes]
    removed: tuple[str, ...] = ()

    @property
    def is_needed(self) -> bool:
        return bool(self.written or self.removed)


@dataclass(frozen=True)
class PublishPlan:
    exists: bool
    private: bool
    version: BranchChange
    card: BranchChange
    main_has_card: bool


def plan_publish(repository: Repository, bundle: Bundle, private: bool) -> PublishPlan:
    info = repository.fetch_info()
    if info and info.id.lower() != repository.id.lower():
        raise HubError(f"{repository.id} has moved to {info.id}; publish there by its new name")
    if info and private and not info.private:
        raise HubError(
            f"{repository.url} is already public, so --private would not hide the upload; "
            "make it private in its settings, or leave out --private"
        )
    heads = repository.list_branches() if info else {}
    branch = format_version_branch(bundle.op.version)
    trees = {name: repository.list_files(heads[name]) for name in (MAIN, branch) if name in heads}
    # A new branch starts as a copy of main.
    base = branch if branch in heads else MAIN
    tree = trees.get(base, {})
    published_names = (
        _check_published_bundle(repository, heads[base], bundle.op, base == branch)
        if METADATA in tree
        else set()
    )
    written = _select_changed_files(bundle.files, tree)
    for name in sorted(written.keys() & tree.keys() - published_names - {CARD}):
        raise HubError(
            f"{name} on {base} of {repository.id} would be overwritten, and no earlier publish wrote it; "
            "rename or remove it there"
        )
    version = BranchChange(
        branch, heads.get(branch), written, tuple(sorted(published_names & tree.keys() - bundle.files.keys()))
    )
    card = BranchChange(
        MAIN, heads.get(MAIN), _select_changed_files({CARD: bundle.files[CARD]}, trees.get(MAIN, {}))
    )
    if card.is_needed and repository.find_latest_version_branch(heads, after_version=bundle.op.version):
        # Main describes the newest version, so a fix to an older one does not change it.
        card = replace(card, written={})
    return PublishPlan(
        info is not None, info.private if info else private, version, card, CARD in trees.get(MAIN, {})
    )


def _select_changed_files(files: Mapping[str, bytes], tree: Mapping[str, RepoFile]) -> dict[str, bytes]:
    return {
        name: data
        for name, data in sorted(files.items())
        if name not in tree or not matches_content(tree[name], data)
    }


def _check_published_bundle(
    repository: Repository, commit: str, op: Operator, is_version_branch: bool
) -> set[str]:
    """Returns the files that an earlier publish wrote. Raises ContractError if `op` cannot replace them."""
    source = repository.create_source(commit)
    location = f"{format_version_branch(op.version) if is_version_branch else MAIN} of {repository.id}"
    advice = "Give the manifest a higher `version` and build it again"
    try:
        digests = parse_listing(source.label, source.read(METADATA))
        published = Bundle(source.label, {_OP_FILE: source.read(_OP_FILE)}).op
    except BundleError as error:
        raise ContractError(
            f"{location} has a kernel whose contract cannot be read, so it is not replaced: {error}. "
            f"{advice if is_version_branch else 'Remove it there'}."
        ) from None
    # A branch that only inherited another version's files from main has no users yet.
    if (
        is_version_branch
        and published.version == op.version
        and (changes := list(find_breaking_changes(published, op)))
    ):
        listing = "".join(f"  - {change}\n" for change in changes)
        raise ContractError(f"publishing would break the users of {location}:\n{listing}{advice}.")
    return {METADATA, *digests}
