"""Times every built-in op, the kinds of broadcast and the fused examples, at the default workgroup size.

python -m benchmarks.catalogue [ops] [broadcasts] [rows] [weights] [fusions]
"""

import math
import statistics
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from codegen.backend.render import render_bundle
from codegen.bench.benchmark import generate_random_tensor
from codegen.bench.ceiling import time_beside_copy
from codegen.bench.timing import Work, measure_median_seconds
from codegen.bundle.cases import MAX_ELEMENTS, BenchCases, RandomTensor
from codegen.bundle.reader import Bundle
from codegen.frontend.catalogue import match_id, read_directory
from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import DEFAULT_DTYPES, DTYPES
from codegen.resources import MANIFESTS
from codegen.runtime.buffers import Region, allocate_region, pad_byte_count, upload_tensor
from codegen.runtime.call import check_attributes
from codegen.runtime.device import describe_adapter, get_shared_device
from codegen.runtime.kernel import Kernel
from codegen.runtime.pipelines import BoundDispatch

TENSOR_BYTES = 128 << 20
EXAMPLES = Path(__file__).parents[1] / "examples"
BUILT_IN = {op.id: op for op in read_directory(MANIFESTS)}
OPS = BUILT_IN | {op.id: op for op in read_directory(EXAMPLES)}

BROADCAST_SHAPES: list[tuple[list[int], list[int]]] = [
    ([4096, 4096], [4096]),
    ([4096, 4096], [4096, 1]),
    ([4096, 4096], []),
    ([4096], [4096, 4096]),
    ([4096, 1], [1, 4096]),
    ([5460, 1], [1, 3072]),
    ([16401, 1023], [1023]),
    ([16401, 1023], [16401, 1]),
    ([8, 512, 4096], [8, 1, 4096]),
    ([8, 8, 512, 512], [8, 1, 512, 512]),
    ([16, 64, 128, 128], [64, 1, 1]),
    ([680, 512, 7, 7], [512, 1, 1]),
    ([2048, 2736, 3], [3]),
    ([64, 87382, 3], [64, 1, 3]),
    ([8] * 8, [8, 1] * 4),
]
_ROW_LENGTH_SHAPES = [[(1 << 25) // length, length] for length in (64, 768, 1023, 32000)] + [[8, 262144]]
ROW_SHAPES = {
    "Softmax": [[16384, 512], [65536, 512], *_ROW_LENGTH_SHAPES],
    "LayerNormalization": [[4096, 4096], [16384, 4096], *_ROW_LENGTH_SHAPES],
}
ROW_SHAPES |= {
    op.name: [[8192, 4096]] for op in BUILT_IN.values() if op.reduces and op.name not in ROW_SHAPES
}
# Adaptive normalization has per-batch weights. The target is at most 1.2x the time of shared weights.
BATCH_WEIGHT_OPS = ("LayerNormalization", "RMSNormalization")
BATCH_WEIGHT_SHAPES = ([8, 1024, 4096], [32, 1024, 1152])
# Each example as a sequence of built-in ops, with the shape class of each op's other inputs.
UNFUSED_SEQUENCES: dict[str, list[tuple[str, str | None]]] = {
    "BiasGeGLU": [("BiasGelu", "vector"), ("Add", "vector"), ("Mul", "full")],
    "ClampedSwiGLU": [("Clip", "scalar"), ("Clip", "scalar"), ("Add", "scalar"), ("SwiGLU", "full")],
    "SoftCap": [("Div", "scalar"), ("Tanh", None), ("Mul", "scalar")],
}

Shapes = Mapping[str, list[int]]


@cache
def get_bundle(name: str) -> Bundle:
    return Bundle(name, render_bundle(OPS[match_id(name, OPS)]))


@cache
def get_kernel(name: str) -> Kernel:
    return Kernel(get_bundle(name), get_shared_device())


@cache
def get_input_region(dtype: str, slot: int) -> Region:
    spec = RandomTensor(dtype=dtype, shape=[MAX_ELEMENTS], seed=slot, scale=2)
    return upload_tensor(get_shared_device(), generate_random_tensor(spec))


@cache
def get_output_region(slot: int) -> Region:
    return allocate_region(get_shared_device(), 4 * MAX_ELEMENTS)


def bind_call(
    name: str, dtype: str, shapes: Shapes, attrs: Mapping[str, AttributeValue]
) -> tuple[Work, list[int]]:
    """A call's dispatches, and the bytes of each of its tensors."""
    kernel = get_kernel(name)
    launch = kernel.plan.resolve_launch(
        dtype, shapes, check_attributes(kernel.op, attrs), kernel.workgroup_size, kernel.limits
    )
    buffers = {port: get_input_region(dtype, slot) for slot, port in enumerate(shapes)}
    buffers |= {port: get_output_region(slot) for slot, port in enumerate(launch.output_shapes)}
    byte_counts = {
        port: math.prod(shape) * DTYPES[dtype].size
        for port, shape in {**shapes, **launch.output_shapes}.items()
    }
    regions = {port: buffers[port]._replace(size=pad_byte_count(size)) for port, size in byte_counts.items()}
    return kernel.pipelines.bind_launch(launch, regions), list(byte_counts.values())


def measure_copy_fraction(
    name: str, dtype: str, shapes: Shapes, attrs: Mapping[str, AttributeValue]
) -> float:
    work, byte_counts = bind_call(name, dtype, shapes, attrs)
    size = max(byte_counts) // 16 * 16
    regions = get_input_region(dtype, 0)._replace(size=size), get_output_region(0)._replace(size=size)
    (seconds,), copy_bandwidth = time_beside_copy(get_shared_device(), [work], *regions)
    return sum(byte_counts) / seconds / copy_bandwidth


def print_row(label: str, values: list[float], format_spec: str = ".0%") -> None:
    print(f"| {label} | {' | '.join(format(value, format_spec) for value in values)} |", flush=True)


def get_first_stress_case(name: str, dtype: str) -> tuple[Shapes, Mapping[str, AttributeValue]]:
    cases = get_bundle(name).parse_json("bench.json", BenchCases).cases
    case = next(c for c in cases if c.preset == "stress" and c.name.startswith(DTYPES[dtype].short_name))
    return {port: spec.shape for port, spec in case.inputs.items()}, case.attrs


def print_op_table() -> None:
    rows = []
    for name in (name for name, op in BUILT_IN.items() if not op.reduces):
        cases = {dtype: get_first_stress_case(name, dtype) for dtype in DEFAULT_DTYPES}
        rows.append([measure_copy_fraction(name, dtype, *case) for dtype, case in cases.items()])
        print_row(name, rows[-1])
    print_row("Geometric mean", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])


def print_broadcast_table() -> None:
    for a, b in BROADCAST_SHAPES:
        print_row(
            f"`{a} + {b}`",
            [measure_copy_fraction("Add", dtype, {"a": a, "b": b}, {}) for dtype in DEFAULT_DTYPES],
        )


def print_row_table() -> None:
    for name, input_shapes in ROW_SHAPES.items():
        op = get_kernel(name).op
        for shape in input_shapes:
            vector_inputs = op.weight_inputs + op.select_inputs("per_channel")
            shapes = {port: shape[1:] if port in vector_inputs else shape for port in op.inputs}
            print_row(
                f"{name} `{shape}`",
                [measure_copy_fraction(name, dtype, shapes, {}) for dtype in DEFAULT_DTYPES],
            )


def measure_batch_weight_ratio(name: str, dtype: str, shape: list[int]) -> float:
    """The time with weights of shape (B, 1, C), divided by the time with weights of shape (C,)."""
    op = get_kernel(name).op
    batch_size, _, channel_count = shape
    candidates = []
    for weight_shape in ([batch_size, 1, channel_count], [channel_count]):
        shapes = {port: weight_shape if port in op.weight_inputs else shape for port in op.inputs}
        candidates.append(bind_call(name, dtype, shapes, {})[0])
    per_batch_seconds, shared_seconds = measure_median_seconds(get_shared_device(), candidates)
    return per_batch_seconds / shared_seconds


def print_weight_table() -> None:
    for name in BATCH_WEIGHT_OPS:
        for shape in BATCH_WEIGHT_SHAPES:
            ratios = [measure_batch_weight_ratio(name, dtype, shape) for dtype in DEFAULT_DTYPES]
            print_row(f"{name} `{shape}`, time of `(B, 1, C)` / `(C,)`", ratios, ".2f")


def measure_fusion_speedup(example: str, dtype: str) -> float:
    full_shape = [TENSOR_BYTES // DTYPES[dtype].size // 4096, 4096]
    shapes = {
        name: list(port.resolve_shape(full_shape)) for name, port in get_kernel(example).op.inputs.items()
    }
    sequence: list[BoundDispatch] = []
    for name, kind in UNFUSED_SEQUENCES[example]:
        first_input, *other_inputs = get_kernel(name).op.inputs
        other_shape: list[int] = {"full": full_shape, "vector": full_shape[1:]}.get(kind or "", [])
        input_shapes = {first_input: full_shape} | dict.fromkeys(other_inputs, other_shape)
        sequence += bind_call(name, dtype, input_shapes, {})[0]
    fused_seconds, unfused_seconds = measure_median_seconds(
        get_shared_device(), [bind_call(example, dtype, shapes, {})[0], sequence]
    )
    return unfused_seconds / fused_seconds


def print_fusion_table() -> None:
    for example in UNFUSED_SEQUENCES:
        print_row(example, [measure_fusion_speedup(example, dtype) for dtype in DEFAULT_DTYPES], ".2f")


TABLES = {
    "ops": print_op_table,
    "broadcasts": print_broadcast_table,
    "rows": print_row_table,
    "weights": print_weight_table,
    "fusions": print_fusion_table,
}


def main(table_names: list[str]) -> None:
    if unknown_names := [name for name in table_names if name not in TABLES]:
        sys.exit(f"unknown table {unknown_names[0]!r}; expected one of {', '.join(TABLES)}")
    adapter = describe_adapter(get_shared_device().adapter)
    for name in table_names or TABLES:
        print(f"\n{name} on {adapter}: {', '.join(DEFAULT_DTYPES)}")
        TABLES[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
