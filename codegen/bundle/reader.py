"""A bundle on disk: its layout, its digests, and reading it only if they match."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from codegen.errors import BundleError
from codegen.frontend.builder import parse_manifest_json
from codegen.ir.operator import Operator
from codegen.validation import Entries, create_pattern_check, describe_error

BUNDLE_FORMAT = 1
WEBGPU = "build/webgpu/"
METADATA = WEBGPU + "metadata.json"
HUB_SCHEME = "hf://"
CARD = "README.md"
MAX_BYTES = 64 << 20
MAX_FILES = 256
# Parsed, a value takes far more memory than its few bytes of JSON.
MAX_JSON_VALUES = 1 << 20

Model = TypeVar("Model", bound=BaseModel)
Parsed = TypeVar("Parsed")
_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9._-]*"
_Path = Annotated[
    str,
    Field(max_length=2048),
    AfterValidator(create_pattern_check(rf"{_SEGMENT}(/{_SEGMENT})*", "a path inside the bundle")),
]


def compute_digest(content: bytes) -> str:
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


def normalize_newlines(content: bytes) -> bytes:
    """Undo the conversion of a Git checkout with core.autocrlf, which is not an edit."""
    return content.replace(b"\r\n", b"\n")


class _Listing(BaseModel):
    files: Annotated[Entries[_Path, str], Field(max_length=MAX_FILES)]


class _CodegenListing(_Listing):
    format: int


class _Metadata(BaseModel):
    digest: _Listing
    codegen: _CodegenListing


def count_json_values(content: bytes) -> int:
    """At least as many as it has."""
    return sum(map(content.count, b",[{"))


def _parse_json(location: str, content: bytes, parse: Callable[[bytes], Parsed]) -> Parsed:
    if count_json_values(content) > MAX_JSON_VALUES:
        raise BundleError(f"{location}: it has more than {MAX_JSON_VALUES} values")
    try:
        return parse(content)
    except ValueError as error:
        raise BundleError(f"{location}: {describe_error(error)}") from None


def parse_listing(label: str, metadata: bytes) -> dict[str, str]:
    """The digest of every file that the bundle's metadata lists, by its path in the bundle."""
    parsed = _parse_json(
        f"{label}/{METADATA} is not wgsl-codegen's metadata", metadata, _Metadata.model_validate_json
    )
    if parsed.codegen.format > BUNDLE_FORMAT:
        raise BundleError(
            f"{label} has bundle format {parsed.codegen.format}, which is newer than this release reads; "
            "upgrade wgsl-codegen"
        )
    return parsed.codegen.files | {WEBGPU + name: value for name, value in parsed.digest.files.items()}


@dataclass
class Source:
    """Where a bundle's files come from. It stops reading when they are too large for a bundle."""

    label: str
    chunks: Callable[[str], Iterable[bytes]]
    # What to do about a file that does not match its digest.
    remedy: str
    _bytes_left: int = MAX_BYTES

    def read(self, name: str) -> bytes:
        content = bytearray()
        for chunk in self.chunks(name):
            content += chunk
            self._bytes_left -= len(chunk)
            if self._bytes_left < 0:
                raise BundleError(f"{self.label} is too large: a bundle is at most {MAX_BYTES >> 20} MiB")
        return bytes(content)


def _create_directory_source(directory: Path) -> Source:
    remedy = "build the bundle again"

    def read_chunks(name: str) -> Iterator[bytes]:
        try:
            with (directory / name).open("rb") as file:
                yield from iter(partial(file.read, 1 << 16), b"")
        except OSError as error:
            if name == METADATA and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise BundleError(
                    f"{directory} is not a bundle: it has no {name}; run `codegen build`"
                ) from None
            raise BundleError(f"{directory / name}: {error.strerror}; {remedy}") from None

    return Source(str(directory), read_chunks, remedy)


def read_listing(directory: Path) -> dict[str, str]:
    return parse_listing(str(directory), _create_directory_source(directory).read(METADATA))


def read_operator(directory: Path) -> Operator:
    """A bundle's op, without the check of its digests."""
    name = WEBGPU + "op.json"
    return Bundle(str(directory), {name: _create_directory_source(directory).read(name)}).op


@dataclass(frozen=True)
class Bundle:
    """A bundle's bytes. What runs is what was checked, whatever happens to the directory afterwards."""

    label: str
    files: Mapping[str, bytes]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        return cls.read(_create_directory_source(Path(path)))

    @classmethod
    def read(cls, source: Source, map_files: Callable[..., Iterable[bytes]] = map) -> Self:
        files = {METADATA: source.read(METADATA)}
        digests = parse_listing(source.label, files[METADATA])
        for name, content in zip(digests, map_files(source.read, digests), strict=True):
            if compute_digest(content) != digests[name]:
                is_converted = compute_digest(normalize_newlines(content)) == digests[name]
                change = (
                    "has CRLF line endings, as from Git's core.autocrlf" if is_converted else "has changed"
                )
                raise BundleError(
                    f"{source.label}/{name} {change}: it does not match its digest in metadata.json; "
                    + source.remedy
                )
            files[name] = content
        return cls(source.label, files)

    def read_text(self, name: str) -> str:
        """The file `name` of build/webgpu."""
        if WEBGPU + name not in self.files:
            raise BundleError(f"{self.label}: metadata.json has no digest for {name}")
        return self.files[WEBGPU + name].decode(errors="replace")

    def parse_json(self, name: str, model: type[Model]) -> Model:
        return _parse_json(f"{self.label}: {name}", self.read_text(name).encode(), model.model_validate_json)

    @cached_property
    def op(self) -> Operator:
        return _parse_json(f"{self.label}: op.json", self.read_text("op.json").encode(), parse_manifest_json)


def find_bundles(dist: Path) -> dict[str, Path]:
    """The bundles in a directory, by id. One without its metadata counts too, so that it gets noticed."""
    directories = sorted(path.parents[1] for path in dist.glob(f"*/{WEBGPU}"))
    return {directory.name: directory for directory in directories if not directory.name.startswith(".")}
