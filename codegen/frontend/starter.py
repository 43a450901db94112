"""`codegen new`: writes a manifest to start from, and its schema beside it."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from codegen.errors import ManifestError
from codegen.frontend.catalogue import LOCAL_MANIFESTS, list_manifest_paths, read_manifest
from codegen.frontend.formula import PARAMETERS
from codegen.frontend.json_schema import render_json_schema
from codegen.frontend.manifest import OpId
from codegen.templating import create_environment
from codegen.validation import describe_error

SCHEMA = "manifest.schema.json"


def write_starter(op_id: str) -> Path:
    try:
        TypeAdapter(OpId).validate_python(op_id)
    except ValidationError as error:
        raise ManifestError(describe_error(error)) from None
    path = LOCAL_MANIFESTS / f"{op_id}.toml"
    for other in list_manifest_paths(LOCAL_MANIFESTS):
        if other.name.lower() == path.name.lower() or _read_id(other).lower() == op_id.lower():
            raise ManifestError(f"{other} already exists for this id; edit it, or choose another id")
    LOCAL_MANIFESTS.mkdir(exist_ok=True)
    template = create_environment().get_template("starter.toml.jinja")
    _create_file(path, template.render(id=op_id, schema=SCHEMA, functions=sorted(PARAMETERS)))
    with suppress(FileExistsError):
        _create_file(LOCAL_MANIFESTS / SCHEMA, render_json_schema())
    return path


def _read_id(path: Path) -> str:
    try:
        return read_manifest(path).id
    except ManifestError:
        # A draft that does not parse yet must not block a new manifest.
        return ""


def _create_file(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
