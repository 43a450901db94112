"""A kernel for one dtype and one choice of string attributes: all that a schedule is given."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from codegen.ir.attribute import Attribute
from codegen.ir.dtypes import DType
from codegen.ir.int_expr import ZERO, IntExpr, multiply
from codegen.ir.program import Load, Parameter, Program, Reduce
from codegen.ir.queries import ShapeExpr


@dataclass(frozen=True)
class Broadcast:
    """A tensor that is indexed as if it had the shape `target`, which its own `shape` broadcasts to."""

    shape: ShapeExpr
    rank: IntExpr
    target: ShapeExpr
    target_rank: IntExpr


@dataclass(frozen=True)
class TensorType:
    """Row-major. A dimension may be any number of the caller's axes under one flat index."""

    dtype: DType
    shape: tuple[IntExpr, ...]
    broadcast: Broadcast | None = None

    @property
    def element_count(self) -> IntExpr:
        return multiply(*self.shape)

    def compute_offset(self, indices: Sequence[IntExpr]) -> IntExpr:
        """In elements, before any broadcast."""
        return _flatten_indices(indices, self.shape)


@dataclass(frozen=True)
class Port:
    name: str
    type: TensorType
    is_optional: bool = False
    # For an optional input: the value of every element when a call leaves it out.
    default: float = 0.0


@dataclass(frozen=True)
class Axis:
    index: IntExpr
    extent: IntExpr
    # How many axes of the caller's tensors it spans.
    rank: IntExpr


@dataclass(frozen=True)
class KernelSpec:
    dtype: DType
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    parameters: Mapping[str, Attribute]
    # The iteration space, outermost first, and the product of its extents.
    axes: tuple[Axis, ...]
    element_count: IntExpr
    # The symbols that the ports' types and indices may use besides those.
    dimensions: tuple[IntExpr, ...]
    program: Program
    # The indices at which each output stores its step of the program.
    stores: Mapping[str, tuple[IntExpr, ...]]

    @property
    def ports(self) -> dict[str, Port]:
        return {**self.inputs, **self.outputs}

    @property
    def element_index(self) -> IntExpr:
        """The row-major position in the iteration space."""
        return flatten_axes(self.axes)

    def select_outputs(self, names: Collection[str]) -> KernelSpec:
        return replace(
            self,
            outputs={name: self.outputs[name] for name in names},
            program=self.program.select_outputs(names),
            stores={name: self.stores[name] for name in names},
        )

    def validate(self) -> None:
        """Raise a TypeError unless the program is well typed and agrees with the ports and the axes."""
        self.program.validate(self.dtype.compute)
        if not self.outputs.keys() == self.stores.keys() == self.program.outputs.keys():
            raise TypeError(f"the outputs {list(self.outputs)} do not each have one store")
        variables = [axis.index for axis in self.axes]
        accesses = [(self.outputs[name], indices) for name, indices in self.stores.items()]
        for step in self.program.steps:
            match step:
                case Load(dtype, name) if name in self.inputs and self.inputs[name].type.dtype == dtype:
                    accesses.append((self.inputs[name], step.indices))
                case Load():
                    raise TypeError(f"no input {step.port} has the dtype {step.dtype.name}")
                case Parameter(name=name) if name not in self.parameters:
                    raise TypeError(f"{name} is not a parameter")
                case Reduce(axis=axis) if axis not in variables:
                    raise TypeError(f"a {step.kind} reduces {axis.value}, which is not an axis")
        for port, indices in accesses:
            if len(indices) != len(port.type.shape):
                raise TypeError(f"{port.name} has {len(port.type.shape)} dimensions, not {len(indices)}")
            for node in (node for index in indices for node in index.free_symbols):
                if node.value.definition is None and node not in variables:
                    raise TypeError(f"{port.name} is indexed by {node.value.name}, which is not an axis")


def flatten_axes(axes: Sequence[Axis]) -> IntExpr:
    return _flatten_indices([axis.index for axis in axes], [axis.extent for axis in axes])


def _flatten_indices(indices: Sequence[IntExpr], lengths: Sequence[IntExpr]) -> IntExpr:
    offset = ZERO
    for index, length in zip(indices, lengths, strict=True):
        offset = offset * length + index
    return offset
