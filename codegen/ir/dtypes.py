"""The tensor dtypes, as data."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Tensor = NDArray[Any]
Floats = NDArray[np.float64]

WORD_BYTES = 4
VECTOR_BYTES = 16


@dataclass(frozen=True)
class DType:
    name: str
    short_name: str
    kind: Literal["float", "bool"]
    bit_width: int
    mantissa_bits: int = 0
    # The module that has its scalar type. ml_dtypes is slow to import, so that waits until it is needed.
    module: str = "numpy"

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        scalar: type[np.generic] = getattr(import_module(self.module), self.name)
        return np.dtype(scalar)

    @cached_property
    def size(self) -> int:
        return self.bit_width // 8

    @property
    def exponent_bits(self) -> int:
        return self.bit_width - 1 - self.mantissa_bits

    @property
    def compute(self) -> "DType":
        """What a kernel of this dtype does its arithmetic in."""
        return FLOAT32 if self.kind == "float" and self.bit_width < 32 else self

    @property
    def lane_count(self) -> int:
        """The elements in a 16-byte vector."""
        return VECTOR_BYTES // self.size

    @property
    def bits(self) -> np.dtype[Any]:
        """The unsigned integer type of the same width."""
        return np.dtype(f"u{self.size}")

    @cached_property
    def max_exponent(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @cached_property
    def smallest(self) -> float:
        return self.smallest_normal * 2.0**-self.mantissa_bits

    @cached_property
    def largest(self) -> float:
        return (2 - 2.0**-self.mantissa_bits) * 2.0**self.max_exponent

    @cached_property
    def overflow(self) -> float:
        """The least magnitude that rounds to infinity."""
        return self.largest + 2.0 ** (self.max_exponent - self.mantissa_bits - 1)

    def ulp(self, values: Floats) -> Floats:
        """The spacing of this dtype's numbers around each value."""
        magnitude = np.fmin(np.fmax(np.abs(values), self.smallest_normal), self.largest)
        power_of_two = (magnitude.view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
        return power_of_two * 2.0**-self.mantissa_bits

    def round(self, values: Floats) -> Floats:
        """Round to nearest even in one step. A cast to bfloat16 would round twice, through float32."""
        with np.errstate(invalid="ignore", over="ignore"):
            if self == self.compute:
                return values.astype(self.numpy).astype(np.float64)
            ulp = self.ulp(values)
            rounded = np.asarray(np.rint(values / ulp) * ulp)
        rounded[np.abs(rounded) > self.largest] *= np.inf
        return rounded

    def create_array(self, values: ArrayLike) -> Tensor:
        """A tensor of this dtype that holds the correctly rounded `values`."""
        return self.round(np.asarray(values, np.float64)).astype(self.numpy)


def widen(tensor: Tensor) -> Floats:
    """The same values in float64. Signalling NaNs would make a plain cast warn."""
    with np.errstate(invalid="ignore"):
        return tensor.astype(np.float64)


FLOAT32 = DType("float32", "f32", "float", 32, 23)
FLOAT16 = DType("float16", "f16", "float", 16, 10)
BFLOAT16 = DType("bfloat16", "bf16", "float", 16, 7, "ml_dtypes")
FLOAT64 = DType("float64", "f64", "float", 64, 52)
# The type of a condition. No tensor has it.
BOOL = DType("bool", "bool", "bool", 8)
DTYPES = {dtype.name: dtype for dtype in (FLOAT32, FLOAT16, BFLOAT16, FLOAT64)}
# float64 is done in software and lacks some functions, so a manifest must ask for it.
DEFAULT_DTYPES = (FLOAT32.name, FLOAT16.name, BFLOAT16.name)
# Any other fails Hugging Face's loader.
HUB_DTYPES = (FLOAT32.name, FLOAT16.name)
