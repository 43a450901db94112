"""The JSON Schema of manifests, which gives editors completion."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from codegen.frontend.manifest import Manifest


class _TomlSchemaGenerator(GenerateJsonSchema):
    """TOML has no null, and a key's title would only repeat its name."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        json_schema = super().default_schema(schema)
        return {key: value for key, value in json_schema.items() if value is not None}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def render_json_schema() -> str:
    schema = {
        "$schema": _TomlSchemaGenerator.schema_dialect,
        **Manifest.model_json_schema(schema_generator=_TomlSchemaGenerator),
    }
    return json.dumps(schema, indent=2) + "\n"
