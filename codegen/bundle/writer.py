"""The one owner of writes to the output folder, and the comparison that `--check` reports.

A bundle is written beside its place and swapped in by renaming, so it is never seen half written. Files
that no build wrote are moved across, never copied or deleted. Generated files that were edited are kept
as backups.
"""

import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from codegen.bundle.checksum import has_checksum, has_valid_checksum
from codegen.bundle.reader import METADATA, WEBGPU, compute_digest, normalize_newlines, read_listing
from codegen.errors import BundleError

Files = Mapping[str, bytes]

_GIT_ATTRIBUTES = b"# Digests cover exact bytes, so Git must not convert line endings.\n* -text\n"
_FILE_MANAGER_FILES = (".ds_store", "desktop.ini", "thumbs.db")


@dataclass(frozen=True)
class Difference:
    kind: Literal["missing", "stale", "orphaned"]
    path: Path


class Backup(NamedTuple):
    """A generated file that was edited, and where a build kept the edited version."""

    original_path: Path
    backup_path: Path


def compare_files(
    folder: Path, files: Files, normalize: Callable[[bytes], bytes] = bytes
) -> list[Difference]:
    found = []
    for name, content in files.items():
        if not (folder / name).is_file():
            found.append(Difference("missing", folder / name))
        elif normalize((folder / name).read_bytes()) != content:
            found.append(Difference("stale", folder / name))
    return found


def find_differences(folder: Path, files: Files) -> list[Difference]:
    """How a bundle's folder differs from its files."""
    listed = _listed(folder)
    extra = [name for name in _entries(folder) if name not in files and not _is_file_manager_file(name)]
    orphans = [folder / name for name in extra if name in listed or name.startswith(WEBGPU)]
    return compare_files(folder, files) + [Difference("orphaned", path) for path in orphans]


def replace_file(path: Path, content: bytes) -> None:
    staged = path.with_name(f".{path.name}.codegen-new")
    try:
        staged.write_bytes(content)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def move_to_backup(path: Path, directory: Path) -> Path:
    """Rename `path` to the first unused <name>.<number>.bak in `directory`."""
    candidates = (directory / f"{path.name}.{number}.bak" for number in itertools.count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))


@contextmanager
def lock_directory(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".codegen.lock"):
        yield


def write_bundles(out: Path, bundles: Mapping[str, Files]) -> tuple[list[str], list[Backup]]:
    """Write the bundles, by id. Return the ids that changed, and the backups. The caller holds the lock."""
    swaps = {op_id: _Swap(Path(os.path.realpath(out / op_id)), files) for op_id, files in bundles.items()}
    # A build of other ops may have been killed too.
    abandoned = [_Swap(out / path.stem[1:], {}) for path in out.glob(".*.codegen-old") if path.is_dir()]
    all_swaps = [*abandoned, *swaps.values()]
    for swap in all_swaps:
        swap.settle()
    _refuse_case_twins(out, bundles)
    changed = {op_id: swap for op_id, swap in swaps.items() if swap.is_needed()}
    with ExitStack() as cleanup:
        # All are staged before any is swapped in, so a full disk changes nothing.
        for swap in changed.values():
            cleanup.callback(swap.settle)
            swap.stage()
        for swap in changed.values():
            swap.commit()
    for swap in swaps.values():
        # No digest lists this file, so publishing never replaces the Hub's own, and a user may edit it.
        if not os.path.lexists(attributes_path := swap.folder / ".gitattributes"):
            replace_file(attributes_path, _GIT_ATTRIBUTES)
    return list(changed), [backup for swap in all_swaps for backup in swap.backups]


def _refuse_case_twins(out: Path, bundles: Mapping[str, Files]) -> None:
    ids = {op_id.lower(): op_id for op_id in bundles}
    for path in out.iterdir():
        if ids.get(path.name.lower(), path.name) != path.name:
            raise BundleError(
                f"{ids[path.name.lower()]} differs only by case from {path}; remove or rename one"
            )


def _entries(folder: Path, prefix: str = "") -> list[str]:
    """What the folder holds. Only a bundle's own subfolders are entered, and never through a link."""
    entries = []
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        name = prefix + path.name
        if WEBGPU.startswith(f"{name}/") and path.is_dir() and not path.is_symlink():
            entries += _entries(path, f"{name}/")
        else:
            entries.append(name)
    return entries


def _is_file_manager_file(name: str) -> bool:
    """macOS and Windows create these unasked."""
    base_name = Path(name).name.lower()
    return base_name in _FILE_MANAGER_FILES or base_name.startswith("._")


def _listed(folder: Path) -> Mapping[str, str | None]:
    """The digests of the files that the folder's metadata claims for an earlier build, itself included."""
    try:
        digests = read_listing(folder)
    except BundleError:
        return {}
    metadata = normalize_newlines((folder / METADATA).read_bytes())
    if has_checksum(metadata) and not has_valid_checksum(metadata):
        # Any digest may have been updated to match an edit.
        return dict.fromkeys([*digests, METADATA])
    return digests | {METADATA: compute_digest(metadata)}


def _compute_digest(path: Path) -> str | None:
    return compute_digest(normalize_newlines(path.read_bytes())) if path.is_file() else None


def _is_intact(path: Path, expected: str | None) -> bool:
    return expected is not None and _compute_digest(path) == expected


@dataclass(frozen=True)
class _Swap:
    folder: Path
    files: Files
    backups: list[Backup] = field(default_factory=list)

    @property
    def new(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.codegen-new")

    @property
    def old(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.codegen-old")

    def is_needed(self) -> bool:
        if self.folder.exists() and not self.folder.is_dir():
            raise BundleError(f"{self.folder} is a file, and a bundle would replace it; move it away")
        listed = _listed(self.folder)
        needed = {difference.path for difference in compare_files(self.folder, self.files)}
        for name in _entries(self.folder):
            path = self.folder / name
            if WEBGPU.startswith(f"{name}/") or (path in needed and (name not in listed or path.is_dir())):
                raise BundleError(self._why_not_replace(path))
        return bool(needed)

    def _why_not_replace(self, path: Path) -> str:
        if (self.folder / METADATA).exists():
            try:
                read_listing(self.folder)
            except BundleError as error:
                return f"{error}. A build cannot tell what it wrote; to start again, remove {self.folder}"
        return f"{path} is in the way, and no build claims it; move it away or choose another --out"

    def stage(self) -> None:
        (self.new / WEBGPU).mkdir(parents=True)
        for name, content in self.files.items():
            (self.new / name).write_bytes(content)

    def commit(self) -> None:
        if self.folder.exists():
            shutil.copymode(self.folder, self.new)
            self.folder.rename(self.old)
        self.new.rename(self.folder)

    def settle(self) -> None:
        """Finish or undo a swap, wherever it stopped: in this build, or in one that was killed."""
        if self.old.exists() and not self.folder.exists():
            self.old.rename(self.folder)
        if self.new.exists():
            shutil.rmtree(self.new)
        if self.old.exists():
            self._empty_old()

    def _empty_old(self) -> None:
        listed = _listed(self.old)
        # Unlisted files go first, so that a new backup cannot take the name of one.
        # The metadata goes last: it is the only record of which files are ours.
        for name in sorted(_entries(self.old), key=lambda entry: (entry in listed, entry == METADATA)):
            path, successor = self.old / name, self.folder / name
            if name in listed:
                is_unedited = _is_intact(path, listed[name]) or _is_intact(path, _compute_digest(successor))
                # Removing a link leaves its target.
                if is_unedited or path.is_symlink():
                    path.unlink()
                else:
                    self.backups.append(Backup(successor, move_to_backup(path, self.folder)))
            elif not os.path.lexists(successor):
                path.rename(successor)
            elif _is_file_manager_file(name) or _is_intact(path, _compute_digest(successor)):
                path.unlink()
            else:
                raise BundleError(f"{path} belongs at {successor}, which exists; move one of them away")
        for folder in (self.old / WEBGPU, (self.old / WEBGPU).parent, self.old):
            with suppress(FileNotFoundError):
                folder.rmdir()
