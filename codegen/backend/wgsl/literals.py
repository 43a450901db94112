"""WGSL literals that every browser reads as the same bits."""

import struct

import numpy as np

from codegen.ir.dtypes import DType


def format_f32(value: float) -> str:
    """The shortest decimal that gives the same float32. Safari rejects long literals."""
    # The shortest form of the largest float32 is above it, which Tint rejects.
    return str(np.float32(value)).replace("3.4028235e+38", "3.4028234e+38")


def format_u64(value: int) -> str:
    """In two's complement, with the low word first."""
    high, low = divmod(value % 2**64, 2**32)
    return f"vec2u(0x{low:08x}u, 0x{high:08x}u)"


def format_f64(value: float) -> str:
    return f"{format_u64(*struct.unpack('Q', struct.pack('d', value)))} /* {value!r} */"


def format_filled_vector(value: float, dtype: DType) -> str:
    """Four words in which every element is `value`."""
    words = struct.unpack("<4I", dtype.create_array([value] * dtype.lane_count).tobytes())
    return f"vec4u({', '.join(f'0x{word:x}u' for word in words)})"
