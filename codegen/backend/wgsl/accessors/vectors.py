"""Accessors for 16 aligned bytes, by the index of that vector along the vectorized axis."""

from codegen.backend.wgsl.accessors.base import Accessors
from codegen.backend.wgsl.accessors.broadcast import emit_broadcast_offsets
from codegen.backend.wgsl.accessors.emitter import EVEN_LANES, LANES, ODD_LANES, format_block
from codegen.ir.dtypes import FLOAT64
from codegen.ir.int_expr import IntExpr, compare, create_variable
from codegen.schedule.access import Access

_INDEX, _FIRST = create_variable("index"), create_variable("first")


class VectorAccessors(Accessors):
    INDEX_PARAMETER = "index: u32"

    def format_mask(self, index: str, half: int) -> str:
        """Whether the vector at `index` is stored. Both its halves are, or neither is."""
        limit = self.addressing.limit
        return (
            "true" if limit is None else self.format(create_variable(index) < limit // self.dtype.lane_count)
        )

    def format_tile_load(self, port: str, indices: str) -> str:
        """An array of what load_<port> returns for the first `unroll_count` of the four `indices`."""
        if self.shader.accesses[port].broadcast_unit == "vector":
            return f"load_{port}()"
        loads = (f"load_{port}({indices}[{k}])" for k in range(self.shader.tile.unroll_count))
        return f"array({', '.join(loads)})"

    def format_decode(self, port: str, words: str, index: str) -> str:
        if self._match_repeated_load(self.shader.accesses[port]):
            return f"decode_input_{port}({words}, {index})"
        return super().format_decode(port, words, index)

    def define_all(self) -> None:
        aligned = [each for each in self.shader.accesses.values() if each.broadcast_unit == "vector"]
        if maps := [access.broadcast for access in aligned if access.broadcast]:
            (offset,) = {access.offset for access in aligned}
            first = offset.substitute(
                {self.addressing.variable: create_variable("indices") * self.dtype.lane_count}
            )
            self.setup_parameters = "indices: vec4u"
            self.setup_statements += emit_broadcast_offsets(
                self.emitter, maps, {"offsets": first}, is_compact=False
            )
        super().define_all()

    def define_load(self, access: Access) -> None:
        if access.broadcast_unit == "vector":
            self._define_tile_load(access)
        elif division := self._match_repeated_load(access):
            self._define_repeated_load(access, *division)
        else:
            super().define_load(access)

    def emit_load(self, access: Access) -> list[str]:
        if self._is_aligned(access):
            vector = self._bind_vectors(access, "in", self._clamp_index())
            return self.emit_return(access, vector)
        return [self._declare_first(), *self._emit_vector_gather(access)]

    def emit_store(self, access: Access) -> list[str]:
        if not self._is_aligned(access):
            raise TypeError(f"{access.name} is not stored as aligned vectors")
        store = f"{self._bind_vectors(access, 'out', _INDEX)} = words;"
        if self.addressing.limit is None:
            return [store]
        return [format_block(f"if ({self.format_mask('index', 0)})", [store])]

    def _is_aligned(self, access: Access) -> bool:
        return access.is_contiguous and access.base.divisor % self.dtype.lane_count == 0

    def _bind_vectors(self, access: Access, prefix: str, index: IntExpr) -> str:
        self.element_types[access.name] = "vec4u"
        return f"{prefix}_{access.name}[{self.format(access.base // self.dtype.lane_count + index)}]"

    def _clamp_index(self) -> IntExpr:
        """Past the extent, an invocation loads the last vector again."""
        if self.addressing.extent is None:
            return _INDEX
        last = self.format(self.addressing.extent // self.dtype.lane_count - 1)
        return create_variable(f"min(index, {last})")

    def _declare_first(self) -> str:
        return f"let first = {self.format(self._clamp_index() * self.dtype.lane_count)};"

    def _emit_vector_gather(self, access: Access) -> list[str]:
        """Statements that return the vector from element `first` on, at any shapes."""
        first_offset = access.offset.substitute({access.variable: _FIRST})
        statements, is_contiguous = [], None
        if access.broadcast:
            is_contiguous = access.broadcast.is_identity
        elif division := access.match_division("%"):
            is_contiguous = (division[1] % self.dtype.lane_count).equals(0)
            # Ahead of any branch, one division serves all such inputs.
            statements.append(f"let first_offset = {self.format(first_offset)};")
            first_offset = create_variable("first_offset")
        statements += self.emit_absent_return(access, self.format_default(access))
        if is_contiguous is not None:
            shortcut = [
                f"let word_offset = {self.format(self.convert_to_word_offset(first_offset))};",
                f"return {self.format_adjacent_words(access, 'word_offset')};",
            ]
            statements.append(format_block(f"if ({self.format(is_contiguous)})", shortcut))
        lanes = (EVEN_LANES, ODD_LANES) if self.dtype.size == 2 else (LANES,)
        return statements + self.emit_gather(access, [_FIRST + offsets for offsets in lanes])

    def _match_repeated_load(self, access: Access) -> tuple[IntExpr, IntExpr] | None:
        return None if self.dtype == FLOAT64 else access.match_division("//")

    def _define_repeated_load(self, access: Access, dividend: IntExpr, divisor: IntExpr) -> None:
        """An input at index // n has one value for most vectors, so its load takes only that word."""
        name, at_first = access.name, {access.variable: _FIRST}
        offset = create_variable("offset")
        declare_offset = [
            self._declare_first(),
            f"let offset = {self.format(access.offset.substitute(at_first))};",
        ]
        self.define_function(f"gather_{name}(first: u32) -> vec4u", self._emit_vector_gather(access))
        load = [*declare_offset, f"return in_{name}[{self.format(self.convert_to_word_offset(offset))}];"]
        absent = self.emit_absent_return(access, f"{self.format_default(access)}.x")
        self.define_function(f"load_{name}(index: u32) -> u32", absent + load)
        self.emitter.dependencies.require_functions("widen")
        is_16_bit = self.dtype.size == 2
        repeat_count = (offset + 1) * divisor - dividend.substitute(at_first)
        decode = [
            *declare_offset,
            f"let value = widen(vec4u(word{' >> (offset % 2u * 16u)' * is_16_bit}));",
            f"var values = {'UnpackedWords(value, value)' if is_16_bit else 'value'};",
            format_block(
                f"if ({self.format(repeat_count < self.dtype.lane_count)})",
                [f"values = decode(gather_{name}(first));"],
            ),
            "return values;",
        ]
        result_type = "UnpackedWords" if is_16_bit else "vec4f"
        self.define_function(f"decode_input_{name}(word: u32, index: u32) -> {result_type}", decode)

    def _define_tile_load(self, access: Access) -> None:
        """All of an invocation's vectors under one branch, so that their loads are in flight together."""
        assert access.broadcast
        name, steps = access.name, range(self.shader.tile.unroll_count)
        offsets = self.define_private(f"vector_offsets_{name}", "vec4u", f"offsets_of_{name}")
        is_contiguous = compare("!=", access.broadcast.stride_deltas[0], 0) | access.broadcast.is_identity
        vectors = (f"  {self.format_adjacent_words(access, f'word_offsets[{k}]')}," for k in steps)
        words = self.format_words(access, "word_offsets")
        if self.dtype.size == 2:
            words = self.format_replicated_half(words, offsets, "vec4u(0xffffu)")
        statements = [
            *self.emit_absent_return(
                access, f"array({', '.join(self.format_default(access) for _ in steps)})"
            ),
            f"let word_offsets = {self.format(self.convert_to_word_offset(offsets))};",
            format_block(f"if ({self.format(is_contiguous)})", ["return array(", *vectors, ");"]),
            f"let words = {words};",
            f"return array({', '.join(f'vec4u(words[{k}])' for k in steps)});",
        ]
        self.define_function(f"load_{name}() -> array<vec4u, UNROLL_COUNT>", statements)
