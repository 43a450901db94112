"""The module and the page at the top of the output directory, written from the bundles that are there."""

import os
from pathlib import Path

from codegen.backend.js import DEFINITION, INDEX_FILES, MARKER, render_index
from codegen.backend.page import PAGE_FILES, render_page
from codegen.bundle.checksum import CHECKSUM_PLACEHOLDER, fill_checksum, has_valid_checksum
from codegen.bundle.reader import METADATA, find_bundles, normalize_newlines, read_listing, read_operator
from codegen.bundle.writer import Backup, Difference, compare_files, move_to_backup, replace_file
from codegen.errors import BundleError


def _render_files(output_directory: Path) -> tuple[dict[str, bytes], list[Path]]:
    """The index's files, and the directories that look like bundles but cannot be in it."""
    ops, excluded = [], []
    for name, directory in find_bundles(output_directory).items():
        try:
            op = read_operator(directory)
            is_usable = (
                op.id == name and DEFINITION in read_listing(directory) and (directory / DEFINITION).is_file()
            )
        except (OSError, BundleError):
            is_usable = False
        if is_usable:
            ops.append(op)
        else:
            excluded.append(directory)
    files = render_index(ops) | (
        {} if find_user_page_file(output_directory) else render_page(ops, output_directory)
    )
    return {name: _add_checksum(text) for name, text in files.items()}, excluded


def _add_checksum(text: str) -> bytes:
    return fill_checksum(text.replace(MARKER, f"{MARKER} ({CHECKSUM_PLACEHOLDER})", 1).encode())


def _is_generated(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and MARKER.encode() in path.read_bytes()[:64]


def find_user_page_file(output_directory: Path) -> Path | None:
    """A user's file where one of the page's would go. The directory then gets no page."""
    paths = (output_directory / name for name in PAGE_FILES)
    return next((path for path in paths if os.path.lexists(path) and not _is_generated(path)), None)


def reject_user_index(output_directory: Path) -> None:
    if (output_directory / METADATA).exists():
        raise BundleError(
            f"{output_directory} is itself a bundle; --out takes the directory that holds bundles"
        )
    for path in (output_directory / name for name in INDEX_FILES):
        if path.exists() and not _is_generated(path):
            raise BundleError(
                f"{path} would be overwritten, and no build wrote it; move it or choose another --out"
            )


def write_index(output_directory: Path) -> tuple[list[Path], list[Backup]]:
    """Returns the directories that it excluded, and the backups. The caller holds the lock."""
    files, excluded = _render_files(output_directory)
    backups = []
    for difference in compare_files(output_directory, files, normalize_newlines):
        path = difference.path
        if difference.kind == "stale" and not has_valid_checksum(path.read_bytes()):
            backups.append(Backup(path, move_to_backup(path, output_directory)))
        replace_file(path, files[path.name])
    return excluded, backups


def find_index_differences(output_directory: Path) -> list[Difference]:
    # The index is not meant for version control, so a fresh checkout that has none is up to date.
    if not any((output_directory / name).exists() for name in INDEX_FILES):
        return []
    files, _ = _render_files(output_directory)
    return compare_files(output_directory, files, normalize_newlines)
