"""Each workload as an op, an ONNX graph and a NumPy reference. page/jax.js has the jax-js versions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper
from scipy import special

from codegen.ir.dtypes import FLOAT16, FLOAT32, DType, Floats, widen

SIZES = {"small": (1, 4096), "prefill": (512, 4096), "odd": (2047, 1023), "large": (8192, 4096)}
# Tensors repeat a pool of this many values, too many for a cache or branch predictor to exploit.
POOL_SIZE = 1_000_003
_CHECKED_ROW_COUNT = 5


@dataclass(frozen=True)
class Workload:
    name: str
    op_id: str
    # The op's inputs, each as the axes of (rows, length) that it has: "r", "c" or "1".
    inputs: Mapping[str, str]
    # ONNX nodes as (type, inputs, attributes). An input that is a number is that node's output.
    nodes: Sequence[tuple[str, Sequence[str | int], Mapping[str, Any]]]
    reference: Callable[..., Floats]


def _gelu(x: Floats) -> Floats:
    return x * special.ndtr(x)


def _layer_norm(x: Floats, scale: Floats, b: Floats) -> Floats:
    result: Floats = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + b
    return result


WORKLOADS = [
    Workload("Gelu", "ai.onnx.Gelu", {"x": "rc"}, [("Gelu", ["x"], {})], _gelu),
    # ONNX Runtime Web has neither this op nor the next. QuickGelu is its fused x * sigmoid(x).
    Workload(
        "SwiGLU",
        "ai.onnx.SwiGLU",
        {"a": "rc", "b": "rc"},
        [("QuickGelu", ["a"], {"alpha": 1.0, "domain": "com.microsoft"}), ("Mul", [0, "b"], {})],
        lambda a, b: a * special.expit(a) * b,
    ),
    Workload(
        "GatedAdd",
        "com.microsoft.GatedAdd",
        {"X": "rc", "Y": "rc", "gate": "r1"},
        [("Mul", ["Y", "gate"], {}), ("Add", ["X", 0], {})],
        lambda x, y, gate: x + y * gate,
    ),
    Workload("Add", "ai.onnx.Add", {"a": "rc", "b": "rc"}, [("Add", ["a", "b"], {})], np.add),
    Workload("Add, broadcast", "ai.onnx.Add", {"a": "rc", "b": "c"}, [("Add", ["a", "b"], {})], np.add),
    Workload(
        "Softmax", "ai.onnx.Softmax", {"x": "rc"}, [("Softmax", ["x"], {})], lambda x: special.softmax(x, -1)
    ),
    Workload(
        "LayerNormalization",
        "ai.onnx.LayerNormalization",
        {"x": "rc", "scale": "c", "b": "c"},
        [("LayerNormalization", ["x", "scale", "b"], {})],
        _layer_norm,
    ),
    Workload(
        "BiasGeGLU",
        "example.BiasGeGLU",
        {"gate": "rc", "value": "rc", "gate_bias": "c", "value_bias": "c"},
        [
            ("Add", ["gate", "gate_bias"], {}),
            ("Gelu", [0], {}),
            ("Add", ["value", "value_bias"], {}),
            ("Mul", [1, 2], {}),
        ],
        lambda gate, value, gate_bias, value_bias: _gelu(gate + gate_bias) * (value + value_bias),
    ),
]


@cache
def get_value_pool() -> Floats:
    return FLOAT32.round(np.random.default_rng(0).normal(0, 2, POOL_SIZE))


@dataclass(frozen=True)
class Row:
    workload: Workload
    dtype: DType
    size: str

    @property
    def name(self) -> str:
        return f"{self.workload.name} {self.dtype.name} {self.size}"

    @property
    def shape(self) -> tuple[int, int]:
        return SIZES[self.size]

    @property
    def shapes(self) -> dict[str, list[int]]:
        lengths = {"r": self.shape[0], "c": self.shape[1], "1": 1}
        return {name: [lengths[axis] for axis in axes] for name, axes in self.workload.inputs.items()}

    @property
    def pool_offsets(self) -> dict[str, int]:
        """The offset of each input in the value pool."""
        return {name: 100_003 * index for index, name in enumerate(self.workload.inputs)}

    @property
    def checked_rows(self) -> list[int]:
        return sorted({round(row) for row in np.linspace(0, self.shape[0] - 1, _CHECKED_ROW_COUNT)})

    @property
    def traffic_ratio(self) -> float:
        """The bytes that the workload reads and writes, divided by those of a copy of its output."""
        count = math.prod(self.shape)
        return (sum(map(math.prod, self.shapes.values())) + count) / (2 * count)

    @property
    def graph_length(self) -> int:
        """How many times a long graph repeats the workload. A captured graph retains every intermediate."""
        return 8 if self.size == "large" else 64

    def sample_inputs(self) -> list[Floats]:
        """The input values that the checked rows of the output depend on."""
        inputs = []
        for name, shape in self.shapes.items():
            rows = np.array(self.checked_rows if len(shape) == 2 else [0])
            indices = self.pool_offsets[name] + rows[:, None] * shape[-1] + np.arange(shape[-1])
            inputs.append(widen(self.dtype.create_array(get_value_pool()[indices % POOL_SIZE])))
        return inputs

    def compute_expected(self) -> Floats:
        return self.workload.reference(*self.sample_inputs())

    def build_onnx_model(self, repeat_count: int) -> bytes:
        """Repeats the workload `repeat_count` times on the same inputs. The last produces the output."""
        nodes = [
            helper.make_node(
                node_type,
                [name if isinstance(name, str) else f"t{iteration}_{name}" for name in inputs],
                [f"t{iteration}_{index}"],
                **attributes,
            )
            for iteration in range(repeat_count)
            for index, (node_type, inputs, attributes) in enumerate(self.workload.nodes)
        ]
        element_type = helper.np_dtype_to_tensor_dtype(self.dtype.numpy)
        graph = helper.make_graph(
            nodes,
            self.workload.name,
            [helper.make_tensor_value_info(name, element_type, shape) for name, shape in self.shapes.items()],
            [helper.make_tensor_value_info(nodes[-1].output[0], element_type, self.shape)],
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model: onnx.ModelProto = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())


def generate_rows() -> Iterator[Row]:
    for size in SIZES:
        for workload in WORKLOADS:
            for dtype in (FLOAT32, FLOAT16):
                yield Row(workload, dtype, size)
