"""Checks the names, dtypes and attributes of a call. The plan checks its shapes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from codegen.errors import CallError, describe_unknown
from codegen.ir.attribute import AttributeValue, resolve_attributes
from codegen.ir.dtypes import DTYPES, DType, Tensor
from codegen.ir.operator import Operator
from codegen.runtime.expressions import broadcast_shape
from codegen.runtime.plan import Shape


@dataclass(frozen=True)
class Call:
    dtype: DType
    inputs: Mapping[str, Tensor]
    attrs: Mapping[str, AttributeValue]
    # The optional outputs that the caller requested.
    requested_outputs: tuple[str, ...] = ()

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: tensor.shape for name, tensor in self.inputs.items()}

    def compute_full_shape(self, op: Operator) -> Shape:
        return compute_full_shape(op, self.shapes)


def compute_full_shape(op: Operator, shapes: Mapping[str, Shape]) -> Shape:
    """The full shape of a call whose inputs have these shapes."""
    return tuple(
        reduce(broadcast_shape, (list(shapes[name]) for name in op.shaping_inputs if name in shapes))
    )


def check_attributes(op: Operator, attrs: object) -> dict[str, AttributeValue]:
    if not isinstance(attrs, Mapping):
        raise CallError(f"{op.id}: attrs must be a dict of values by name, not {type(attrs).__name__}")
    try:
        return resolve_attributes(op.attributes, attrs)
    except ValueError as error:
        raise CallError(f"{op.id}: {error}") from None


def check_call(op: Operator, inputs: object, attrs: object, outputs: object = ()) -> Call:
    if not isinstance(inputs, Mapping):
        raise CallError(f"{op.id}: inputs must be a dict of arrays by name ({', '.join(op.inputs)})")
    for name in inputs:
        if name not in op.inputs:
            raise CallError(f"{op.id}: {describe_unknown('input', name, op.inputs)}")
    names = [name for name, port in op.inputs.items() if not port.optional or inputs.get(name) is not None]
    tensors = {name: _check_tensor(op, name, inputs.get(name)) for name in names}
    (first_name, dtype), *other_dtypes = ((name, tensor.dtype) for name, tensor in tensors.items())
    for name, other_dtype in other_dtypes:
        if other_dtype != dtype:
            raise CallError(
                f"{op.id}: {name} is {other_dtype} but {first_name} is {dtype}; all inputs need one dtype"
            )
    return Call(
        DTYPES[_get_dtype_name(dtype)], tensors, check_attributes(op, attrs), _check_outputs(op, outputs)
    )


def _check_outputs(op: Operator, names: object) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Collection):
        raise CallError(f"{op.id}: outputs must be a list of names, not {type(names).__name__}")
    for name in names:
        if not isinstance(name, str) or name not in op.outputs:
            raise CallError(f"{op.id}: {describe_unknown('output', name, op.outputs)}")
    return tuple(name for name in op.optional_outputs if name in names)


def _check_tensor(op: Operator, name: str, tensor: object) -> Tensor:
    if tensor is None:
        raise CallError(f"{op.id}: input {name} is missing")
    if not isinstance(tensor, np.ndarray | np.generic) or isinstance(tensor, np.ma.MaskedArray):
        raise CallError(f"{op.id}: {name} must be a plain NumPy array, not {type(tensor).__name__}")
    dtype = _get_dtype_name(tensor.dtype)
    if dtype not in op.dtypes:
        raise CallError(f"{op.id}: {name} has dtype {dtype}; expected {', '.join(op.dtypes)}")
    # The name ignores byte order, so this converts to the native order.
    return np.asarray(tensor, DTYPES[dtype].numpy)


@lru_cache(maxsize=32)
def _get_dtype_name(dtype: np.dtype[Any]) -> str:
    """Cached, because NumPy takes microseconds to format the name."""
    return dtype.name
