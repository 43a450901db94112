"""Reads an op's inputs from a safetensors file."""

import itertools
from pathlib import Path

import ml_dtypes  # noqa: F401 (safetensors finds bfloat16 by the name that this registers)
from safetensors import SafetensorError, safe_open

from codegen.errors import CallError
from codegen.ir.dtypes import DTYPES, Tensor
from codegen.ir.operator import Operator


def read_inputs(op: Operator, path: Path) -> dict[str, Tensor]:
    try:
        with safe_open(path, "numpy") as file:
            names = _select_input_names(op, file.keys(), path)
            for name in names:
                stored = file.get_slice(name).get_dtype()
                if stored.lower() not in (DTYPES[dtype].short_name for dtype in op.dtypes):
                    raise CallError(f"{path}: {name} has dtype {stored}; expected {', '.join(op.dtypes)}")
            return {name: file.get_tensor(name) for name in names}
    except (OSError, SafetensorError) as error:
        raise CallError(f"{path} cannot be read as safetensors: {error}") from None


def _select_input_names(op: Operator, names: list[str], path: Path) -> list[str]:
    input_names = [name for name, port in op.inputs.items() if name in names or not port.optional]
    if missing := [name for name in input_names if name not in names]:
        found = ", ".join(names[:10]) or "none"
        raise CallError(f"{path} has no tensor named {missing[0]}, which {op.id} needs; it has: {found}")
    # Otherwise an optional input would silently take its default.
    for name, other in itertools.product(op.inputs.keys() - input_names, names):
        if name.lower() == other.lower() and other not in input_names:
            raise CallError(f"{path} has a tensor named {other}, but {op.id}'s input is {name}")
    return input_names
