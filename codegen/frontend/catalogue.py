"""Finds manifest files and reads them as ops."""

import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from codegen.errors import CodegenError, ManifestError, describe_unknown
from codegen.frontend.builder import parse_manifest
from codegen.frontend.dotted_keys import MAX_KEY_PARTS, find_overlong_key
from codegen.ir.operator import Operator
from codegen.resources import MANIFESTS
from codegen.validation import describe_error

MAX_BYTES = 1 << 20
LOCAL_MANIFESTS = Path("manifests")


def read_manifest(path: Path) -> Operator:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"a manifest may be at most {MAX_BYTES >> 20} MiB")
        return replace(parse_manifest(_parse_toml(path.read_text(encoding="utf-8-sig"))), source_path=path)
    except OSError as error:
        reason = str(error.strerror)
    except UnicodeDecodeError:
        reason = "not UTF-8 text; save it as UTF-8"
    except ValueError as error:
        reason = describe_error(error)
    except RecursionError:
        reason = "lists or tables are nested too deeply"
    raise ManifestError(f"{path}: {reason}")


def _parse_toml(text: str) -> dict[str, object]:
    if line_number := find_overlong_key(text):
        raise ValueError(f"line {line_number}: a dotted key may have at most {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise ValueError(f"not valid TOML: {error}{_quote_error_line(text, error)}") from None


def _quote_error_line(text: str, error: ValueError) -> str:
    """tomllib gives only a position, where an editor may show nothing wrong, as with a no-break space."""
    if position := re.search(r"\(at line (\d+), column (\d+)\)$", str(error)):
        line, column = text.split("\n")[int(position[1]) - 1], int(position[2])
        return f": {line[max(0, column - 40) : column + 40]!r}"
    return ""


def list_manifest_paths(directory: Path) -> list[Path]:
    # Editors and archivers leave hidden copies such as ._op.toml.
    return [path for path in sorted(directory.glob("*.toml")) if not path.name.startswith(".")]


def read_directory(directory: Path) -> list[Operator]:
    paths = list_manifest_paths(directory)
    if not paths:
        raise ManifestError(f"{directory}: no .toml manifests in this directory")
    return [read_manifest(path) for path in paths]


def read_catalogue() -> dict[str, Operator]:
    """The ops that can be named: the built-in ones, and those in ./manifests, which override them."""
    return {op.id: op for op in [*read_directory(MANIFESTS), *_read_local_ops()]}


def _read_local_ops() -> list[Operator]:
    return _deduplicate_ops([read_manifest(path) for path in list_manifest_paths(LOCAL_MANIFESTS)])


def match_id(name: str, ids: Collection[str]) -> str:
    """The id that `name` is, or is the last part of."""
    if name in ids:
        return name
    matches = sorted(op_id for op_id in ids if op_id.rpartition(".")[2] == name)
    if f"ai.onnx.{name}" in matches:
        return f"ai.onnx.{name}"
    if len(matches) > 1:
        raise CodegenError(f"{name} could be {' or '.join(matches)}; give the whole id")
    if not matches:
        known = ids if "." in name else (op_id.rpartition(".")[2] for op_id in ids)
        raise CodegenError(describe_unknown("op", name, known))
    return matches[0]


def select_ops(targets: Sequence[str]) -> list[Operator]:
    """The ops that the names, files and directories on a command line stand for."""
    if not targets:
        return _deduplicate_ops(read_directory(LOCAL_MANIFESTS if LOCAL_MANIFESTS.is_dir() else MANIFESTS))
    ops: list[Operator] = []
    for target in targets:
        path = Path(target)
        has_separator = path.name != target
        # A bundle's directory is named as its op, and must not hide the op.
        if path.is_dir() and (has_separator or list_manifest_paths(path)):
            ops += read_directory(path)
        elif has_separator or path.suffix == ".toml" or path.is_file():
            ops.append(read_manifest(path))
        else:
            ops.append(_find_op(target))
    return _deduplicate_ops(ops)


def _find_op(name: str) -> Operator:
    """A built-in manifest's file is named by its id, so only the one that matches is read."""
    local = {op.id: op for op in _read_local_ops()}
    built_in = {path.stem: path for path in list_manifest_paths(MANIFESTS)}
    op_id = match_id(name, built_in | local)
    return local.get(op_id) or read_manifest(built_in[op_id])


def _deduplicate_ops(ops: Sequence[Operator]) -> list[Operator]:
    """Two ops cannot share a directory, and some file systems ignore case."""
    by_id: dict[str, Operator] = {}
    for op in ops:
        first = by_id.setdefault(op.id.lower(), op)
        if first.source_path and op.source_path and not first.source_path.samefile(op.source_path):
            relation = "the same id" if first.id == op.id else "ids that differ only by case"
            raise ManifestError(f"{first.source_path} and {op.source_path} have {relation}: {op.id}")
    return list(by_id.values())
