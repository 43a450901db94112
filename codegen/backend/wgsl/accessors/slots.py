"""Accessors for rows of any length. A slot is a word's worth of a row: one element, or two of 16 bits."""

from codegen.backend.wgsl.accessors.base import Accessors
from codegen.backend.wgsl.accessors.emitter import COMPONENTS, format_block
from codegen.ir.int_expr import IntExpr, create_variable
from codegen.schedule.access import Access


class SlotAccessors(Accessors):
    """Element by element, at any stride. A slot past the row's end repeats the row's last one."""

    INDEX_PARAMETER = "slots: vec4u"

    @property
    def _length(self) -> IntExpr:
        assert self.addressing.extent is not None
        return self.addressing.extent

    @property
    def _limit(self) -> IntExpr:
        assert self.addressing.limit is not None
        return self.addressing.limit

    def format_mask(self, slots: str, half: int) -> str:
        """For each of `slots`, whether its element in `half` is inside the row."""
        slot_count = (self._limit + 1 - half) // 2 if self.dtype.size == 2 else self._limit
        return f"{slots} < vec4u({self.format(slot_count)})"

    def _format_clamped(self, half: int) -> str:
        elements = create_variable("slots") * (self.dtype.lane_count // 4) + half
        return f"min({self.format(elements)}, vec4u({self.format(self._length - 1)}))"

    def _emit_positions(self, name: str, half: int) -> list[str]:
        return [f"let {name} = {self._format_clamped(half)};"]

    def emit_load(self, access: Access) -> list[str]:
        names = ["positions", "next_positions"][: self.dtype.lane_count // 4]
        return [
            *self.emit_absent_return(access, self.format_default(access)),
            *(statement for half, name in enumerate(names) for statement in self._emit_positions(name, half)),
            *self.emit_gather(access, [create_variable(name) for name in names]),
        ]

    def _format_offset(self, access: Access, position: str) -> str:
        return self.format(access.offset.substitute({access.variable: create_variable(position)}))

    def _emit_masked_store(self, access: Access, position: str, offset: str, word: str) -> str:
        store = self.emit_element_store(access, offset, word)
        return f"if ({position} < {self.format(self._limit)}) {{ {store} }}"

    def emit_store(self, access: Access) -> list[str]:
        if self.dtype.size == 4:
            # Clamped as the loads' offsets are, so that a compiler computes them once.
            return [
                *self._emit_positions("positions", 0),
                f"let offsets = {self._format_offset(access, 'positions')};",
                *(
                    self._emit_masked_store(access, f"slots.{c}", f"offsets.{c}", f"words.{c}")
                    for c in COMPONENTS
                ),
            ]
        offset = self._format_offset(access, "position")
        body = [
            "let position = slots[half / 2u] * 2u + half % 2u;",
            self._emit_masked_store(access, "position", offset, "words[half / 2u] >> (half % 2u * 16u)"),
        ]
        return [format_block(f"for (var half = {self.params['zero']}; half < 8u; half++)", body)]


class PackedSlotAccessors(SlotAccessors):
    """For adjacent 16-bit elements, which move as whole words.

    A row of odd length has one element that shares a word with another row: its last, or its first if the row
    starts inside a word. Slots are rotated by that alignment offset, so that this element always comes last.
    """

    @property
    def _row_offset(self) -> IntExpr:
        assert self.addressing.row_offset is not None
        return self.addressing.row_offset

    @property
    def _alignment_offset(self) -> IntExpr:
        return self._row_offset % 2

    def _emit_positions(self, name: str, half: int) -> list[str]:
        return [
            f"var {name} = {self._format_clamped(half)} + {self.format(self._alignment_offset)};",
            f"{name} = select({name}, vec4u(), {name} == vec4u({self.format(self._length)}));",
        ]

    def _compute_last_slot_offset(self, access: Access) -> IntExpr:
        return access.base + create_variable(self._format_last_position())

    def _format_last_position(self) -> str:
        is_aligned = self.format(self._alignment_offset.equals(0))
        return f"select(0u, {self.format(self._length - 1)}, {is_aligned})"

    def emit_load(self, access: Access) -> list[str]:
        if not access.is_contiguous:
            return super().emit_load(access)
        last_slot = self.format_splat(access, self._compute_last_slot_offset(access))
        self.define_private(f"last_slot_{access.name}", "vec4u", last_slot)
        start, last = access.base + self._alignment_offset, self.format(access.base + self._length - 1)

        def emit_words(name: str, offset: IntExpr) -> list[str]:
            # The minimum matters only for a row of one element, which has no full slot.
            return [
                f"let {name}_offsets = min({self.format(offset)}, {last}) / 2u + full_slots;",
                f"let {name} = {self.format_words(access, f'{name}_offsets')};",
            ]

        statements = [
            f"let is_full = slots < vec4u({self.format(self._length // 2)});",
            "let full_slots = select(vec4u(), slots, is_full);",
        ]
        if access.base is self._row_offset:
            statements += emit_words("words", start)
        else:
            statements += [
                *emit_words("low", start),
                *emit_words("high", start + 1),
                f"let shift = vec4u({self.format(start % 2 * 16)});",
                "let words = ((low >> shift) & vec4u(0xffffu)) | ((high << shift) & vec4u(0xffff0000u));",
            ]
        return statements + self.emit_return(access, f"select(last_slot_{access.name}, words, is_full)")

    def emit_store(self, access: Access) -> list[str]:
        if not access.is_contiguous or access.base is not self._row_offset:
            raise TypeError(f"{access.name} is not stored as adjacent rows")
        last_offset = self.format(self._compute_last_slot_offset(access))
        last_store = self.emit_element_store(access, last_offset, "dot(words, vec4u(is_last))")
        return [
            f"let full_count = {self.format(self._limit // 2)};",
            f"let offsets = {self.format((self._row_offset + 1) // 2)} + slots;",
            *(
                f"if (slots.{c} < full_count) {{ atomicStore(&out_{access.name}[offsets.{c}], words.{c}); }}"
                for c in COMPONENTS
            ),
            "let is_last = slots == vec4u(full_count);",
            format_block(f"if ({self.format((self._limit % 2).equals(1))} && any(is_last))", [last_store]),
        ]
