"""Finds the bundles that a command line names."""

from collections.abc import Sequence
from pathlib import Path

from codegen.bundle.reader import HUB_SCHEME, METADATA, Bundle, find_bundles
from codegen.errors import BundleError
from codegen.frontend.catalogue import match_id


def select_bundles(targets: Sequence[str], dist: Path) -> list[Bundle]:
    """The bundles that ops and folders on a command line stand for; with none, all those in `dist`."""
    built = find_bundles(dist)

    def find(target: str) -> list[Path]:
        if target.startswith(HUB_SCHEME):
            raise BundleError(f"{target}: only `codegen verify` takes an {HUB_SCHEME} address")
        path = Path(target)
        if inside := find_bundles(path):
            return list(inside.values())
        if path.name != target or (path / METADATA).exists():
            return [path]
        return [built[match_id(target, built)]] if built else []

    found = [find(target) for target in targets] or [list(built.values())]
    if not all(found):
        raise BundleError(f"there are no bundles in {dist}; run `codegen build` first")
    return [Bundle.open(folder) for folder in dict.fromkeys(folder for group in found for folder in group)]
