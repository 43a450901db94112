"""The cases that verify generates: which values in which shapes."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from codegen.ir.attribute import AttributeValue
from codegen.ir.dtypes import FLOAT64, DType, Tensor
from codegen.ir.operator import Operator
from codegen.ir.program import Constant
from codegen.runtime.call import Call, compute_full_shape
from codegen.runtime.device import DEFAULT_LIMITS
from codegen.runtime.plan import Shape
from codegen.runtime.reach import ROW_LENGTHS, Layout, generate_candidate_layouts
from codegen.verify import layouts, row_layouts
from codegen.verify.case import Case
from codegen.verify.coverage import Coverage, Signature
from codegen.verify.settings import list_attribute_settings
from codegen.verify.values import (
    MAX_BLOCK_SIZE,
    Rng,
    generate_edge_case_rows,
    generate_neighbors,
    generate_normal_values,
    generate_value_blocks,
    list_special_values,
)

_THOROUGH_REPEAT_COUNT = 16
# Values repeat after a prime number, so that a tile read at a wrong offset has other values.
_SHORT_PERIOD = 1021
_LONG_PERIOD = 4 * MAX_BLOCK_SIZE + 3
# mpmath evaluates each combination of float64 values once. No small power of 2 or 3 is 1 modulo this.
_FLOAT64_PATTERN_PERIOD = 19
# About as many elements as it takes to bring each kind of value to each lane of a shader.
_SAMPLE_COUNT = 4096


def _fill_tensor(shape: Shape, block: Tensor) -> Tensor:
    return np.resize(block[: max(1, math.prod(shape))], shape)


@dataclass(frozen=True)
class Suite:
    """The generated cases for one dtype and one setting of the attributes. Always the same ones."""

    op: Operator
    dtype: DType
    attrs: Mapping[str, AttributeValue]
    coverage: Coverage
    thorough: bool = False
    rng: Rng = field(default_factory=lambda: np.random.default_rng(0))

    def generate_value_cases(self) -> Iterator[Case]:
        """Each kind of value through each shader. They depend on the numeric attributes."""
        for case_index, (name, values) in enumerate(self._generate_value_blocks()):
            for shapes in layouts.generate_value_layouts(
                self.op, len(values[0]), self.dtype.lane_count, case_index
            ):
                yield Case(name, self._build_call(shapes, values))
        # A block gives a scalar only its first value.
        for shapes in self._find_routes() if self.op.select_inputs("scalar") else ():
            for name in self.op.select_inputs("scalar"):
                yield from self._generate_special_cases(shapes, name)

    def generate_shape_cases(self) -> Iterator[Case]:
        """Sizes, broadcast patterns and optional tensors, which the numeric attributes do not affect."""
        yield from self._generate_size_cases()
        yield from self._generate_pattern_cases()
        for absent in layouts.list_subsets(self.op.optional_inputs):
            for shapes in self._find_routes(absent, _SAMPLE_COUNT if absent else 0):
                for name in self.op.shaping_inputs[:1] if absent else shapes:
                    yield from self._generate_special_cases(shapes, name)
                if absent:
                    # Any other value could hide a small error in a default.
                    zeros = [self.dtype.create_array([0])] * len(self.op.inputs)
                    yield Case("defaults beside zeros", self._build_call(shapes, zeros))

    def _build_call(
        self, shapes: Layout, values: Sequence[Tensor], optional_outputs: Sequence[str] | None = None
    ) -> Call:
        """An input that `shapes` lacks is absent. By default, every output is requested."""
        blocks = dict(zip(self.op.inputs, values, strict=True))
        inputs = {name: _fill_tensor(shape, blocks[name]) for name, shape in shapes.items()}
        outputs = self.op.optional_outputs if optional_outputs is None else optional_outputs
        return Call(self.dtype, inputs, self.attrs, tuple(outputs))

    def _build_signatures(self, candidates: Iterable[Layout]) -> Iterator[Signature]:
        outputs = tuple(self.op.optional_outputs)
        return (Signature(self.dtype, self.attrs, shapes, outputs) for shapes in candidates)

    def _find_routes(self, absent: Sequence[str] = (), min_element_count: int = 0) -> list[Layout]:
        """A layout without the inputs `absent` for each way in which the plan dispatches a shader."""
        candidates = generate_candidate_layouts(self.op, self.dtype, self.attrs, min_element_count)
        signatures = self._build_signatures(
            layouts.remove_inputs(self.op, shapes, absent) for shapes in candidates
        )
        return [signature.shapes for signature in self.coverage.select_routes(signatures)]

    def _generate_pool(self, period: int) -> list[Tensor]:
        return [generate_normal_values(self.rng, self.dtype, period) for _ in self.op.inputs]

    def _generate_value_blocks(self) -> Iterator[tuple[str, list[Tensor]]]:
        input_count, steps = len(self.op.inputs), self.op.get_spec(self.dtype, self.attrs).program.steps
        yield from generate_value_blocks(
            self.rng, self.dtype, input_count, _THOROUGH_REPEAT_COUNT if self.thorough else 1
        )
        numbers = [*self.op.round_attributes(self.attrs, self.dtype).values()]
        if numbers := numbers + [step.value for step in steps if isinstance(step, Constant)]:
            yield (
                "branch points",
                [generate_neighbors(self.rng, self.dtype, numbers) for _ in range(input_count)],
            )

    def _generate_special_cases(self, shapes: Layout, input_name: str) -> Iterator[Case]:
        """As many calls as that input needs to hold every special value."""
        special = list_special_values(self.dtype)
        for start in range(0, len(special), math.prod(shapes[input_name])):
            # Special values in the other inputs could hide the default of an absent one.
            has_every_input = len(shapes) == len(self.op.inputs)
            others = [self.rng.choice(special, _SHORT_PERIOD) for _ in self.op.inputs if has_every_input]
            # An odd period brings each value to each lane.
            block = np.resize(np.roll(special, -start), len(special) | 1)
            yield self._build_special_case(shapes, input_name, block, others)

    def _build_special_case(
        self, shapes: Layout, input_name: str, block: Tensor, others: Sequence[Tensor] = ()
    ) -> Case:
        """By default, the other inputs have ordinary values."""
        values = dict(zip(self.op.inputs, others or self._generate_pool(_SHORT_PERIOD), strict=True))
        return Case(
            f"special values in {input_name}",
            self._build_call(shapes, [*(values | {input_name: block}).values()]),
        )

    def _generate_size_cases(self) -> Iterator[Case]:
        pool = self._generate_pool(_SHORT_PERIOD if self.dtype == FLOAT64 else _LONG_PERIOD)
        for shapes in layouts.generate_edge_layouts(
            self.op, self.rng, self.dtype.lane_count, self.coverage.workgroup_sizes
        ):
            yield Case("sizes around tile edges", self._build_call(shapes, pool), probe_edges=True)
        if self.thorough:
            max_count = DEFAULT_LIMITS["maxStorageBufferBindingSize"] // self.dtype.size
            for shapes in layouts.generate_largest_layouts(self.op, max_count):
                yield Case("the largest sizes", self._build_call(shapes, pool))

    def _generate_high_rank_layouts(self) -> Iterable[Layout]:
        return layouts.generate_high_rank_layouts(self.op, self.dtype.lane_count, min_rank=3)

    def _generate_pattern_cases(self) -> Iterator[Case]:
        candidates = itertools.chain(
            self._build_signatures(generate_candidate_layouts(self.op, self.dtype, self.attrs)),
            self._build_signatures(self._generate_high_rank_layouts()),
            (
                Signature(self.dtype, self.attrs, shapes, outputs)
                for shapes in self._find_routes()
                for outputs in layouts.list_subsets(self.op.optional_outputs)
            ),
        )
        pool = self._generate_pool(_FLOAT64_PATTERN_PERIOD if self.dtype == FLOAT64 else _LONG_PERIOD)
        for signature in self.coverage.select_patterns(candidates):
            call = self._build_call(signature.shapes, pool, signature.optional_outputs)
            yield Case("broadcast patterns and optional outputs", call)


class RowSuite(Suite):
    """For an op that reduces rows."""

    @cached_property
    def _is_exhaustive(self) -> bool:
        """Other axes reach the same shaders as the default one, so they get fewer shapes."""
        default_axis = self.op.rows.resolve_first_axis(list_attribute_settings(self.op, {})[0])
        return self.thorough or self.op.rows.resolve_first_axis(self.attrs) == default_axis

    def _generate_value_blocks(self) -> Iterator[tuple[str, list[Tensor]]]:
        yield from super()._generate_value_blocks()
        # Their variance is near a typical epsilon, so that neither hides an error in the other.
        yield (
            "small values",
            [self.dtype.create_array(self.rng.normal(2e-3, 2e-3, MAX_BLOCK_SIZE)) for _ in self.op.inputs],
        )

    def generate_value_cases(self) -> Iterator[Case]:
        routes = self._find_routes(min_element_count=_SAMPLE_COUNT)
        # In pairs, a NaN hides only one other value.
        pairs = row_layouts.build_default_shapes(
            self.op, self.op.rows.build_sample_shape(_SAMPLE_COUNT, 2, self.attrs), self.attrs
        )
        for name, values in self._generate_value_blocks():
            for index, shapes in enumerate([pairs, *routes]):
                # A block may be sorted, so sample all of it. An odd step keeps the low bits varied.
                step = len(values[0]) // math.prod(compute_full_shape(self.op, shapes)) | 1
                yield Case(name, self._build_call(shapes, [block[index % step :: step] for block in values]))
        for shapes in [pairs, *routes]:
            yield from self._generate_edge_case_rows(shapes, self.op.shaping_inputs[0])

    def _generate_special_cases(self, shapes: Layout, input_name: str) -> Iterator[Case]:
        """The other inputs are ordinary, or nearly every row would be NaN."""
        if shapes[input_name] == compute_full_shape(self.op, shapes):
            yield from self._generate_edge_case_rows(shapes, input_name, row_count=4)
            return
        special, size = list_special_values(self.dtype), math.prod(shapes[input_name])
        for value in (math.nan, math.inf, -math.inf):
            block = np.resize(self.rng.permutation(special[np.isfinite(special)]), size)
            block[self.rng.integers(size)] = value
            yield self._build_special_case(shapes, input_name, block)

    def _generate_edge_case_rows(
        self, shapes: Layout, input_name: str, row_count: int | None = None
    ) -> Iterator[Case]:
        """As many calls as a full input needs to hold the first `row_count` of those rows, or all."""
        outer, length, stride = self.op.rows.compute_geometry(shapes[input_name], self.attrs)
        table = generate_edge_case_rows(self.rng, self.dtype, length)[:row_count]
        for start in range(0, len(table), outer * stride):
            rows = np.resize(np.roll(table, -start, 0), (outer, stride, length))
            yield self._build_special_case(shapes, input_name, rows.swapaxes(1, 2).reshape(-1))

    def _generate_size_cases(self) -> Iterator[Case]:
        pool = self._generate_pool(_LONG_PERIOD)
        sizes = row_layouts.generate_row_sizes(
            self.op, self.dtype, is_exhaustive=self._is_exhaustive, includes_largest=self.thorough
        )
        for case_index, (row_count, length) in enumerate(sizes):
            full_shape = self.op.rows.build_sample_shape(row_count, length, self.attrs)
            for shapes in row_layouts.generate_size_layouts(self.op, full_shape, self.attrs, case_index):
                yield Case(
                    "sizes of rows",
                    self._build_call(shapes, pool),
                    probe_edges=row_count * length < MAX_BLOCK_SIZE,
                )
        # A maximum from the wrong row changes little, unless adjacent rows differ as these do.
        for case_index, length in enumerate(
            row_layouts.SHARED_WORKGROUP_LENGTHS if self._is_exhaustive else ()
        ):
            full_shape = self.op.rows.build_sample_shape(16, length, self.attrs)
            for shapes in row_layouts.generate_size_layouts(self.op, full_shape, self.attrs, case_index):
                yield from self._generate_edge_case_rows(shapes, self.op.shaping_inputs[0])
        for shapes in row_layouts.generate_partial_input_layouts(self.op, self.rng, self.attrs):
            yield Case("smaller inputs", self._build_call(shapes, pool))

    def _generate_high_rank_layouts(self) -> Iterable[Layout]:
        if self._is_exhaustive:
            axis = self.op.rows.resolve_first_axis(self.attrs)
            yield from layouts.generate_high_rank_layouts(
                self.op, self.dtype.lane_count, max(3, axis + 1, -axis)
            )
        yield from row_layouts.generate_row_broadcast_layouts(self.op, self.attrs, ROW_LENGTHS)


def create_suite(
    op: Operator,
    dtype: DType,
    attrs: Mapping[str, AttributeValue],
    coverage: Coverage,
    thorough: bool = False,
) -> Suite:
    return (RowSuite if op.reduces else Suite)(op, dtype, attrs, coverage, thorough)
