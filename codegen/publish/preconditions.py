"""The conditions, other than passing verify, that a local bundle must meet to be uploaded."""

from pathlib import Path

from codegen.bundle.hub_manifest import explain_loader_error
from codegen.bundle.reader import CARD, Bundle
from codegen.errors import BundleError


def check_preconditions(bundle: Bundle) -> None:
    op, directory = bundle.op, Path(bundle.label)
    if op.license is None:
        raise BundleError(
            f'{op.id} has no licence; add one to its manifest, such as license = "MIT", and build it again'
        )
    if CARD not in bundle.files:
        raise BundleError(f"{directory}: metadata.json does not list {CARD}; build the bundle again")
    if reason := explain_loader_error(bundle):
        raise BundleError(reason)
    for name in bundle.files:
        if (directory / name).resolve() != directory.resolve() / name:
            raise BundleError(
                f"{directory / name} is reached through a symlink, and those are never uploaded; "
                "remove the link and build the bundle again"
            )
