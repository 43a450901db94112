"""Fetches the bundle that hf://<namespace>/<op>[@revision] names."""

from concurrent.futures import ThreadPoolExecutor

from huggingface_hub import parse_hf_uri
from huggingface_hub.errors import HfUriError

from codegen.bundle.reader import Bundle
from codegen.errors import HubError
from codegen.hub.repository import Repository, RepoType, version_of

_TYPES: tuple[RepoType, ...] = ("kernel", "model")
_CONNECTIONS = 8


def download(address: str) -> Bundle:
    """With no revision, the newest version. Every file comes from one commit, which the label names."""
    repository, revision, commit = _locate(address)
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        bundle = Bundle.read(repository.source(commit), pool.map)
    if bundle.op.id.lower() != repository.id.partition("/")[2].lower():
        raise HubError(f"{bundle.label} holds {bundle.op.id}, and a repository must be named as its op")
    if version_of(revision) not in (0, bundle.op.version):
        raise HubError(f"{revision} of {repository.id} holds version {bundle.op.version}")
    return bundle


def _locate(address: str) -> tuple[Repository, str, str]:
    """The repository, the revision and its commit."""
    try:
        uri = parse_hf_uri(address)
    except HfUriError:
        uri = None
    if uri is None or uri.type not in _TYPES or uri.path_in_repo:
        raise HubError(f"{address!r} is not of the form hf://<namespace>/<op id>[@revision]")
    types = [name for name in _TYPES if address.startswith(f"hf://{name}s/")] or list(_TYPES)
    for repository in (Repository(uri.id, name) for name in types):
        if (info := repository.info(uri.revision)) is None:
            continue
        if uri.revision:
            return repository, uri.revision, info.commit
        branches = repository.branches()
        if branch := repository.newest_published(branches):
            return repository, branch, branches[branch]
    wanted = f"the revision {uri.revision!r}" if uri.revision else "a bundle on a version branch such as v1"
    raise HubError(
        f"there is no {' or '.join(types)} repository {uri.id} with {wanted}; "
        "it is named by the op's whole id, and a private one needs a token"
    )
