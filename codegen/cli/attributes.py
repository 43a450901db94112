"""Reads the values of `--attr K=V`."""

from collections.abc import Sequence

from codegen.errors import CallError, describe_unknown
from codegen.ir.attribute import AttributeValue
from codegen.ir.operator import Operator


def parse_attributes(op: Operator, settings: Sequence[str]) -> dict[str, AttributeValue]:
    values = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise CallError(f"--attr takes NAME=VALUE, not {setting!r}")
        if name not in op.attributes:
            raise CallError(f"{op.id}: {describe_unknown('attribute', name, op.attributes)}")
        attribute = op.attributes[name]
        try:
            value = text if attribute.is_string else int(text) if attribute.is_integer else float(text)
        except ValueError:
            value = text
        try:
            values[name] = attribute.check_value(value)
        except ValueError as error:
            raise CallError(f"{op.id}: attribute {name}: {error}") from None
    return values
