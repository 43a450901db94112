"""One MLP block of a Llama-style model, computed by three bundles and checked against NumPy in float64.

codegen build SkipSimplifiedLayerNormalization SwiGLU GatedAdd
python examples/llama_mlp.py [DIST]
"""

import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import codegen

Tensor = NDArray[Any]

TOKEN_COUNT, HIDDEN_SIZE, INTERMEDIATE_SIZE = 37, 576, 1536
EPSILON = 1e-5
# Relative to the largest output magnitude. Each allows a few rounding errors of its dtype.
TOLERANCES = {np.float32: 2e-6, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}


def create_random_block(dtype: type) -> dict[str, Tensor]:
    rng = np.random.default_rng(0)
    tensors = {
        "attention_output": rng.normal(size=(TOKEN_COUNT, HIDDEN_SIZE)),
        "residual": rng.normal(size=(TOKEN_COUNT, HIDDEN_SIZE)),
        "norm": rng.normal(1, 0.1, HIDDEN_SIZE),
        "gate": rng.normal(0, HIDDEN_SIZE**-0.5, (HIDDEN_SIZE, INTERMEDIATE_SIZE)),
        "up": rng.normal(0, HIDDEN_SIZE**-0.5, (HIDDEN_SIZE, INTERMEDIATE_SIZE)),
        "down": rng.normal(0, INTERMEDIATE_SIZE**-0.5, (INTERMEDIATE_SIZE, HIDDEN_SIZE)),
        # The routing weight of each token, as in a mixture of experts.
        "routing_weight": rng.random((TOKEN_COUNT, 1)),
    }
    return {name: tensor.astype(dtype) for name, tensor in tensors.items()}


def matmul(a: Tensor, b: Tensor) -> Tensor:
    product: Tensor = a.astype(np.float64) @ b.astype(np.float64)
    return product.astype(a.dtype)


def run_kernels(dist_directory: Path, block: dict[str, Tensor]) -> Tensor:
    norm = codegen.load(dist_directory / "com.microsoft.SkipSimplifiedLayerNormalization")
    swiglu = codegen.load(dist_directory / "ai.onnx.SwiGLU")
    gated_add = codegen.load(dist_directory / "com.microsoft.GatedAdd")

    inputs = {"inputT": block["attention_output"], "skipT": block["residual"], "gammaT": block["norm"]}
    normalized = norm(inputs, attrs={"epsilon": EPSILON}, outputs=["residualT"])
    x = normalized["outputT"]
    hidden = swiglu({"a": matmul(x, block["gate"]), "b": matmul(x, block["up"])})["y"]
    y = matmul(hidden, block["down"])
    return gated_add({"X": normalized["residualT"], "Y": y, "gate": block["routing_weight"]})["output"]


def compute_reference(block: dict[str, Tensor]) -> Tensor:
    tensors = {name: tensor.astype(np.float64) for name, tensor in block.items()}
    residual = tensors["attention_output"] + tensors["residual"]
    x = residual / np.sqrt((residual**2).mean(axis=-1, keepdims=True) + EPSILON) * tensors["norm"]
    gate = x @ tensors["gate"]
    hidden = gate / (1 + np.exp(-gate)) * (x @ tensors["up"])
    result: Tensor = residual + hidden @ tensors["down"] * tensors["routing_weight"]
    return result


def main(dist_directory: Path) -> None:
    for dtype, tolerance in TOLERANCES.items():
        block = create_random_block(dtype)
        expected = compute_reference(block)
        actual = run_kernels(dist_directory, block).astype(np.float64)
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        print(f"{dtype.__name__}: relative error {error:.1e}")
        if not error <= tolerance:
            sys.exit(f"The relative error exceeds the tolerance of {tolerance}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "dist"))
