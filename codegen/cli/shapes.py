"""Parses the values of `--shape PORT=2,256,1152`."""

import re
from collections.abc import Sequence

from codegen.errors import CallError, describe_unknown
from codegen.ir.operator import Operator
from codegen.runtime.plan import Shape

# The limit of a tensor in bench.json.
_MAX_RANK = 32
_DIMENSION = re.compile(r" *[0-9]{1,18} *")


def parse_shapes(ops: Sequence[Operator], settings: Sequence[str]) -> dict[str, Shape]:
    """The shapes by input name. Each name must be an input of at least one of `ops`."""
    input_names = [name for op in ops for name in op.inputs]
    shapes: dict[str, Shape] = {}
    for setting in settings:
        name, shape = _parse_setting(setting)
        if name not in input_names:
            raise CallError(f"--shape: {describe_unknown('input', name, input_names)}")
        if name in shapes:
            raise CallError(f"--shape names {name} twice; run bench once for each of its shapes")
        shapes[name] = shape
    return shapes


def _parse_setting(setting: str) -> tuple[str, Shape]:
    name, separator, text = setting.partition("=")
    dimensions = text.split(",") if text else []
    if not separator or not all(map(_DIMENSION.fullmatch, dimensions)):
        raise CallError(
            f"--shape takes PORT=DIMENSIONS, as in x=2,256,1152, or x= for a scalar; got {setting!r}"
        )
    shape = tuple(map(int, dimensions))
    if 0 in shape:
        raise CallError(f"--shape {setting}: the tensor is empty; every dimension must be at least 1")
    if len(shape) > _MAX_RANK:
        raise CallError(f"--shape: {name} has rank {len(shape)}; expected at most {_MAX_RANK}")
    return name, shape
