"""The values that verify gives a kernel: one function for each class of edge case."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from codegen.ir.dtypes import FLOAT64, DType, Tensor

MAX_BLOCK_SIZE = 1 << 16
Rng = np.random.Generator


def get_block_size(dtype: DType) -> int:
    # mpmath evaluates float64, a thousand times slower than NumPy.
    return 1 << 10 if dtype == FLOAT64 else MAX_BLOCK_SIZE


def generate_normal_values(rng: Rng, dtype: DType, count: int) -> Tensor:
    return (2 * rng.standard_normal(count, dtype.compute.numpy)).astype(dtype.numpy)


def _generate_random_bits(rng: Rng, dtype: DType) -> Tensor:
    return rng.integers(0, 1 << 8 * dtype.size, get_block_size(dtype), dtype.bits).view(dtype.numpy)


def _generate_sweep(rng: Rng, dtype: DType, radius: float) -> Tensor:
    """One value in each of many equal cells, shuffled so that inputs are independent."""
    count = get_block_size(dtype)
    return dtype.create_array(radius * (2 * (rng.permutation(count) + rng.random(count)) / count - 1))


def _generate_ties(rng: Rng, dtype: DType, exponents: tuple[int, int]) -> Tensor:
    """Numbers so short that their products and sums often fall exactly between two of the dtype's."""
    count = get_block_size(dtype)
    bits = rng.choice(
        [2, dtype.mantissa_bits // 2 + 1, dtype.mantissa_bits // 2 + 2, dtype.mantissa_bits + 1], count
    )
    mantissas = rng.integers(1 << bits - 1, 1 << bits) | 1
    signs = rng.choice([-1.0, 1.0], count)
    return dtype.create_array(np.ldexp(signs * mantissas, rng.integers(*exponents, count) - (bits - 1)))


def _generate_sparse_doubles(rng: Rng, centers: list[int], radius: int) -> Tensor:
    """At most two ones, or two zeros. Results are then ties, or miss one by a low bit that is easily lost."""
    count = 2 * get_block_size(FLOAT64)
    bit_indices = np.where(
        rng.random((2, count)) < 0.5, rng.choice([0, 51, 52], (2, count)), rng.integers(0, 53, (2, count))
    )
    mantissas = (np.bitwise_or.reduce(1 << bit_indices) ^ rng.choice([0, 0, -1], count)) % (1 << 52)
    mantissas[rng.random(count) < 0.25] = 0
    exponents = 1023 + rng.choice(centers, count) + rng.integers(-radius, radius + 1, count)
    signs = rng.choice([-1.0, 1.0], count)
    doubles: Tensor = signs * (np.clip(exponents, 0, 2046) << 52 | mantissas).view(np.float64)
    return doubles


def list_special_values(dtype: DType) -> Tensor:
    largest_subnormal = dtype.smallest_normal - dtype.smallest
    edges = [
        0,
        dtype.smallest,
        largest_subnormal,
        dtype.smallest_normal,
        math.sqrt(dtype.largest),
        dtype.largest,
    ]
    # Around the points where exponentials leave float64's range, or else float16's and float32's.
    range_limits = (
        [21.5, 27.2, 37, 38.5, 709.78, 710, 745]
        if dtype == FLOAT64
        else [10.03125, 12, 13.25, 16, 88, 104, 300]
    )
    thresholds = [0.5, 1, 3, *range_limits]
    numbers = dtype.create_array([*edges, *thresholds, math.inf, math.nan]).view(dtype.bits)
    sign = 1 << 8 * dtype.size - 1
    noncanonical_nans = np.array([numbers[-2] + 1, sign - 1], dtype.bits)
    positive = np.concatenate([numbers, noncanonical_nans])
    return np.concatenate([positive, positive | sign]).view(dtype.numpy)


def _combine_special_values(rng: Rng, dtype: DType, input_count: int) -> list[Tensor]:
    special = list_special_values(dtype)
    if input_count > 2 and len(special) ** input_count > get_block_size(dtype):
        return [rng.choice(special, get_block_size(dtype)) for _ in range(input_count)]
    combinations = np.array(list(itertools.product(range(len(special)), repeat=input_count)))
    return [special[column] for column in combinations.T]


def generate_value_blocks(
    rng: Rng, dtype: DType, input_count: int, repeat_count: int
) -> Iterator[tuple[str, list[Tensor]]]:
    """Named blocks of at most MAX_BLOCK_SIZE values for each of `input_count` inputs."""
    input_indices = range(input_count)
    yield "special values", _combine_special_values(rng, dtype, input_count)
    half_range = dtype.max_exponent // 2
    for _ in range(repeat_count):
        if dtype.size == 2:
            all_patterns = np.arange(MAX_BLOCK_SIZE, dtype=dtype.bits).view(dtype.numpy)
            for swept_index in input_indices:
                yield (
                    "every bit pattern",
                    [
                        all_patterns
                        if k == swept_index
                        else generate_normal_values(rng, dtype, MAX_BLOCK_SIZE)
                        for k in input_indices
                    ],
                )
        yield "random bit patterns", [_generate_random_bits(rng, dtype) for _ in input_indices]
        yield (
            "normal values",
            [generate_normal_values(rng, dtype, get_block_size(dtype)) for _ in input_indices],
        )
        for radius in (1, 4, 40, 750) if dtype == FLOAT64 else (1, 4, 16, 128):
            yield f"sweep of ±{radius}", [_generate_sweep(rng, dtype, radius) for _ in input_indices]
        for name, center in (("", 0), (" near underflow", -half_range - 1), (" near overflow", half_range)):
            yield (
                f"rounding ties{name}",
                [_generate_ties(rng, dtype, (center - 4, center + 3)) for _ in input_indices],
            )
        if dtype == FLOAT64:
            yield "near ties", [_generate_sparse_doubles(rng, [-26, 27], 1) for _ in input_indices]
            yield (
                "near ties at the ends of the range",
                [_generate_sparse_doubles(rng, [-1022, 0, 0, 1022], 2) for _ in input_indices],
            )


def generate_neighbors(rng: Rng, dtype: DType, numbers: list[float]) -> Tensor:
    """Each number, with either sign, and its neighbors: a formula's conditions change there."""
    centers = dtype.round(np.array(numbers))
    centers = centers[np.isfinite(centers)]
    steps = centers + np.array([[-1], [-0.5], [0], [1]]) * dtype.ulp(centers)
    neighbors = np.concatenate([steps.reshape(-1), -steps.reshape(-1), [0]])
    return dtype.create_array(
        rng.permutation(np.resize(neighbors, max(len(neighbors), get_block_size(dtype) // 16)))
    )


def generate_edge_case_rows(rng: Rng, dtype: DType, length: int) -> Tensor:
    """Rows that are hard to reduce. The first four: ordinary, a NaN, both infinities, and zeros."""
    rows = rng.normal(0, 2, (16, length))
    rows[1, rng.integers(length)] = math.nan
    rows[2, rng.permutation(length)[:2]] = [math.inf, -math.inf][:length]
    rows[3] = 0
    for row, value in zip(rows[4:], (math.inf, -math.inf, dtype.largest, 60), strict=False):
        row[rng.integers(length)] = value
    # Constant, far from zero, all masked, all but the end masked, far below zero, and drifting.
    rows[8] = 0.1
    rows[9] += 10000
    rows[10] = rows[11, :-1] = -math.inf
    rows[12] -= 1000
    rows[13] += np.linspace(-40, 40, length)
    # Subnormal, and with a NaN in the last element.
    rows[14] *= dtype.smallest_normal / 8
    rows[15, -1] = -math.nan
    return dtype.create_array(rows)
