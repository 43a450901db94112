"""The attribute values that verify tries."""

from collections.abc import Mapping, Sequence

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DTYPES
from codegen.ir.operator import Operator
from codegen.runtime.call import check_attributes

_MAX_VALUES = 32


def list_attribute_settings(
    op: Operator, fixed: Mapping[str, AttributeValue]
) -> list[dict[str, AttributeValue]]:
    """For each choice of strings: the default numbers, and then each attribute's other values."""
    settings = []
    for choices in op.choices:
        other_values = {name: _list_other_values(op, name, choices) for name in op.numeric_attributes}
        for index in range(-1, max(map(len, other_values.values()), default=0)):
            numbers = {
                name: values[index % len(values)] for name, values in other_values.items() if index >= 0
            }
            setting = check_attributes(op, {**op.build_sample_attributes(choices), **numbers, **fixed})
            if setting not in settings:
                settings.append(setting)
    return settings


def _list_other_values(op: Operator, name: str, choices: Mapping[str, str]) -> Sequence[AttributeValue]:
    attribute = op.attributes[name]
    if attribute.values:
        return attribute.values[:_MAX_VALUES]
    if op.reduces and name == op.rows.first:
        # From axis 0 on, a tensor would be a single row.
        axes = (-1, -2, 1) if not op.rows.is_single_axis else (-1, -2, 0, 1)
        return [axis for axis in axes if axis != attribute.default and attribute.clamp(axis) == axis] or [
            attribute.clamp(-1)
        ]
    # Different for each attribute, so that swapped attributes fail.
    numbers = [round(seed * (1 + list(op.numeric_attributes).index(name) / 8), 5) for seed in (1.702, -0.3)]
    program = op.get_spec(DTYPES[op.dtypes[0]], choices).program
    thresholds = [number for number in program.find_compared_constants(name) if abs(number) < 2**31 - 1]
    if attribute.is_integer:
        numbers, thresholds = [round(8 * number) for number in numbers], list(map(round, thresholds))
    limits = [limit for limit in (attribute.min, attribute.max) if limit is not None]
    if len(limits) == 2:
        # The others may all be outside a narrow range.
        interior_value = 0.637 * limits[0] + 0.363 * limits[1]
        numbers.append(round(interior_value) if attribute.is_integer else interior_value)
    elif limits:
        numbers.append(limits[0] + (3 if attribute.max is None else -3) * (abs(limits[0]) < 2**30))
    return list(dict.fromkeys(map(attribute.clamp, [*numbers, *limits, *thresholds])))[:_MAX_VALUES]
