"""Finds the changes to an op that would break a program that calls it."""

from collections.abc import Iterator

from codegen.ir.attribute import Attribute
from codegen.ir.interface import Input
from codegen.ir.operator import Operator


def breaking_changes(old: Operator, new: Operator) -> Iterator[str]:
    if old.id != new.id:
        yield f"the id changes from {old.id} to {new.id}"
    for kind, before, after in (
        ("input", old.inputs, new.inputs),
        ("output", old.outputs, new.outputs),
        ("attribute", old.attributes, new.attributes),
        ("argument", old.args, new.args),
        ("dtype", old.dtypes, new.dtypes),
    ):
        yield from (f"{kind} {name} is dropped" for name in before if name not in after)
    for name, port in new.inputs.items():
        narrowings = _input_narrowings(old.inputs.get(name), port, bool(new.select_inputs("full")))
        yield from (f"input {name} {why}" for why in narrowings)
    for name, was in old.outputs.items():
        now = new.outputs.get(name, was)
        if (now.shape_class, now.dtype) != (was.shape_class, was.dtype):
            yield f"output {name} changes its shape or dtype"
        if now.optional and not was.optional:
            yield f"output {name} becomes optional"
    if old.rows != new.rows:
        yield "`row` changes"
    for name, attribute in new.attributes.items():
        yield from (f"attribute {name} {why}" for why in _narrowings(old.attributes.get(name), attribute))


def _input_narrowings(old: Input | None, new: Input, has_full_input: bool) -> Iterator[str]:
    if old is None:
        if not new.optional:
            yield "is new and required"
        return
    # Beside a full input, `broadcast` takes every shape that another class does.
    if new.shape_class != old.shape_class and not (new.shape_class == "broadcast" and has_full_input):
        yield f"changes its shape from {old.shape_class} to {new.shape_class}"
    if old.optional and not new.optional:
        yield "is no longer optional"
    elif old.optional and new.default != old.default:
        yield f"changes its default from {old.default} to {new.default}"


def _narrowings(old: Attribute | None, new: Attribute) -> Iterator[str]:
    if old is None:
        if new.default is None:
            yield "is new and required"
        return
    if old.default is not None and new.default is None:
        yield f"loses its default, {old.default!r}"
    elif old.default not in (None, new.default):
        yield f"changes its default from {old.default!r} to {new.default!r}"
    if old.values is not None:
        yield from (f"no longer takes {value!r}" for value in old.values if not _takes(new, value))
    elif new.values is not None:
        yield f"now takes only {', '.join(map(repr, new.values))}"
    elif new.is_integer and not old.is_integer:
        yield "now takes only integers"
    elif new.limits[0] > old.limits[0] or new.limits[1] < old.limits[1]:
        yield f"must now be {new.describe_range()}"


def _takes(attribute: Attribute, value: object) -> bool:
    try:
        attribute.check_value(value)
    except ValueError:
        return False
    return True
