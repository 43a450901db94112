"""Writes an op's examples as test.json, and its benchmark cases as bench.json."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from codegen.bundle import cases
from codegen.errors import CallError, ManifestError
from codegen.ir.dtypes import DTYPES, DType, Tensor, widen
from codegen.ir.operator import Example, Operator
from codegen.runtime.call import check_attributes, check_call
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Plan
from codegen.validation import describe_error


def build_pinned_cases(op: Operator, plan: Plan) -> cases.PinnedCases:
    pinned = []
    for index, example in enumerate(op.examples):
        try:
            pinned.append(_build_pinned_case(op, plan, example, example.name or f"example_{index}"))
        except ValidationError as error:
            raise ManifestError(f"examples.{index}: {describe_error(error)}") from None
        except (CallError, ValueError) as error:
            raise ManifestError(f"examples.{index}: {str(error).removeprefix(f'{op.id}: ')}") from None
    return cases.PinnedCases(cases=pinned)


def _build_pinned_case(op: Operator, plan: Plan, example: Example, name: str) -> cases.PinnedCase:
    if example.dtype not in op.dtypes:
        raise ValueError(f"the example's `dtype` is {example.dtype}, which is not among the op's dtypes")
    dtype = DTYPES[example.dtype]

    def describe_tensor(tensor: Tensor) -> dict[str, Any]:
        data = cases.Data(values=widen(tensor).reshape(-1).tolist())
        return {"dtype": tensor.dtype.name, "shape": list(tensor.shape), "data": data}

    inputs = {port: tensor.create_array(dtype) for port, tensor in example.inputs.items()}
    call = check_call(op, inputs, example.attrs, example.outputs)
    outputs = {
        port: tensor.create_array(op.outputs[port].resolve_dtype(dtype))
        for port, tensor in example.outputs.items()
    }
    shapes = call.shapes | {port: tensor.shape for port, tensor in outputs.items()}
    plan.compute_output_shapes(dtype.name, shapes, call.attrs, DEFAULT_LIMITS)
    full_shape = call.compute_full_shape(op)
    if example.any_row_length and not (
        op.reduces
        and full_shape[-1] == 1
        and op.rows.resolve_first_axis(call.attrs) in (-1, len(full_shape) - 1)
    ):
        raise ValueError("any_row_length needs an op that reduces the last axis, and a last axis of length 1")
    return cases.PinnedCase(
        name=name,
        attrs=example.attrs,
        any_row_length=example.any_row_length,
        inputs={port: cases.PinnedTensor(**describe_tensor(tensor)) for port, tensor in call.inputs.items()},
        outputs={
            port: cases.PinnedResult(
                **describe_tensor(tensor),
                tolerance=example.absolute_tolerance,
                rel_tolerance=example.relative_tolerance,
            )
            for port, tensor in outputs.items()
        },
    )


def build_bench_cases(op: Operator, workgroup_sizes: Sequence[int]) -> cases.BenchCases:
    all_cases = (
        _build_bench_case(op, DTYPES[dtype], choices, *layout)
        for dtype in op.dtypes
        for choices in op.choices
        for layout in _generate_bench_layouts(op, DTYPES[dtype], choices)
    )
    # Where the whole tensor is one row, several layouts are the same.
    by_name = {case.name: case for case in all_cases}
    tunables = {"WORKGROUP_SIZE": list(workgroup_sizes)}
    return cases.BenchCases(tunable_space=tunables, cases=list(by_name.values()))


def _generate_bench_layouts(
    op: Operator, dtype: DType, choices: Mapping[str, str]
) -> Iterator[tuple[cases.Preset, list[int], dict[str, list[int]]]]:
    """The full shape, and those of the inputs that are broadcast to it."""
    # The largest tensor that every device binds, and far more than any cache holds.
    count = DEFAULT_LIMITS["maxStorageBufferBindingSize"] // dtype.size
    odd_lengths = (1023, 4097) if op.select_inputs("per_row", "per_channel") else ()
    lengths = (4096, 64, 768, 1023, 32000, 262144) if op.reduces else (4096, *odd_lengths)
    sizes: list[tuple[cases.Preset, int, int]] = [("smoke", 1, 4096), ("model", 512, 4096)]
    sizes += [("stress", count // length, length) for length in lengths]
    for preset, row_count, length in sizes:
        shape = list(op.build_sample_shape(row_count, length, choices))
        if math.prod(shape) < row_count * length:
            # The whole tensor is one row.
            shape = list(op.build_sample_shape(1, row_count * length, choices))
        yield preset, shape, dict.fromkeys(op.weight_inputs, shape[-1:])
    if len(op.shaping_inputs) > 1:
        for shape in ([4096], [count // 4096, 1], []):
            yield "stress", [count // 4096, 4096], dict.fromkeys(op.shaping_inputs[1:], shape)


def _build_bench_case(
    op: Operator,
    dtype: DType,
    choices: Mapping[str, str],
    preset: cases.Preset,
    shape: list[int],
    broadcast_shapes: Mapping[str, list[int]],
) -> cases.BenchCase:
    input_shapes = {
        name: broadcast_shapes.get(name, port.resolve_shape(shape)) for name, port in op.inputs.items()
    }
    inputs = cases.create_random_inputs(dtype, input_shapes)
    attrs = op.build_sample_attributes(choices)
    outputs = {
        name: cases.Port(
            dtype=op.outputs[name].resolve_dtype(dtype).name,
            shape=list(op.compute_output_shape(name, shape, check_attributes(op, attrs))),
        )
        for name in op.required_outputs
    }
    byte_count = sum(
        math.prod(port.shape) * DTYPES[port.dtype].size for port in [*inputs.values(), *outputs.values()]
    )
    return cases.BenchCase(
        name=cases.format_case_name(dtype, choices, [shape, *broadcast_shapes.values()]),
        preset=preset,
        attrs=attrs,
        inputs=inputs,
        outputs=outputs,
        bench=cases.Metrics(metrics=[cases.Metric(value=byte_count)]),
    )
