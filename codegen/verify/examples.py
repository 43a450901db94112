"""A bundle's pinned examples, as cases."""

from collections.abc import Iterator
from dataclasses import replace

from codegen.bundle.cases import PinnedCase, PinnedTensor
from codegen.ir.dtypes import DTYPES, Tensor
from codegen.ir.operator import Operator
from codegen.runtime.call import check_call
from codegen.runtime.reach import ROW_LENGTHS
from codegen.verify.case import Case, PinnedOutput

# With a long last chunk, and enough elements that a sum of 16-bit values rounds.
_EXAMPLE_LENGTHS = (*ROW_LENGTHS, 20008, 20011)


def _build_array(tensor: PinnedTensor) -> Tensor:
    return DTYPES[tensor.dtype].create_array(tensor.data.values).reshape(tensor.shape)


def generate_example_cases(op: Operator, example: PinnedCase) -> Iterator[Case]:
    inputs = {name: _build_array(tensor) for name, tensor in example.inputs.items()}
    call = check_call(op, inputs, example.attrs, [name for name in example.outputs if name in op.outputs])
    pinned = {
        name: PinnedOutput(_build_array(tensor), tensor.tolerance, tensor.rel_tolerance)
        for name, tensor in example.outputs.items()
    }
    case = Case(f"example {example.name}", call, pinned)
    yield case
    for length in _EXAMPLE_LENGTHS if example.any_row_length else ():
        yield _repeat_along_rows(op, case, length, op.select_inputs("full", "per_channel", "broadcast"))
        if op.select_inputs("broadcast"):
            yield _repeat_along_rows(op, case, length, op.select_inputs("full", "per_channel"))


def _repeat_along_rows(op: Operator, case: Case, length: int, input_names: list[str]) -> Case:
    def repeat_element(tensor: Tensor) -> Tensor:
        return tensor.repeat(length, -1) if tensor.shape[-1:] == (1,) else tensor

    inputs = {
        n: repeat_element(tensor) if n in input_names else tensor for n, tensor in case.call.inputs.items()
    }
    pinned = {
        name: replace(output, values=repeat_element(output.values))
        if name in op.select_outputs("full")
        else output
        for name, output in case.pinned.items()
    }
    return replace(case, call=replace(case.call, inputs=inputs), pinned=pinned)
