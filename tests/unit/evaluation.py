"""Evaluates symbolic expressions as a host does: printed in the Hub's dialect, and read back."""

from codegen.ir.expression import generate_definitions
from codegen.ir.printing import format_for_hub
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.expressions import evaluate_expression


def create_scope(shapes, attrs=None):
    """A shape of None stands for an absent tensor."""
    present = {name: list(shape) for name, shape in shapes.items() if shape is not None}
    return {
        "shapes": present,
        "ranks": {name: len(shape) for name, shape in present.items()},
        "present": {name: name in present for name in shapes},
        "attrs": attrs or {},
        "device": {"limits": DEFAULT_LIMITS},
    }


def evaluate_on_host(expression, scope):
    """Adds the symbols that `expression` needs to `scope`."""
    for node in generate_definitions([expression]):
        if node.value.name not in scope:
            scope[node.value.name] = evaluate_expression(format_for_hub(node.value.definition), scope)
    return evaluate_expression(format_for_hub(expression), scope)
