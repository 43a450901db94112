"""Accessors for any four words of a flat tensor, by their indices, which the template keeps in range."""

from codegen.backend.wgsl.accessors.base import Accessors
from codegen.backend.wgsl.accessors.emitter import COMPONENTS, format_block
from codegen.ir.int_expr import create_variable
from codegen.schedule.access import Access

# By element size, the first element of each word. A float64's words come in adjacent pairs.
_FIRST_ELEMENTS = {2: "indices * 2u", 4: "indices", 8: "indices.xzxz / 2u"}


class WordAccessors(Accessors):
    INDEX_PARAMETER = "indices: vec4u"

    def emit_load(self, access: Access) -> list[str]:
        same_words = self.format_words(access, "indices")
        if access.offset is access.variable and not access.broadcast:
            return self.emit_return(access, same_words)
        statements = self.emit_absent_return(access, self.format_default(access))
        if access.offset is access.variable and access.broadcast:
            is_identity = self.format(access.broadcast.is_identity)
            statements.append(format_block(f"if ({is_identity})", [f"return {same_words};"]))
        first = create_variable("first")
        statements.append(f"let first = {_FIRST_ELEMENTS[self.dtype.size]};")
        lanes = [first, first + 1] if self.dtype.size == 2 else [first]
        return statements + self.emit_gather(access, lanes, is_last_lane_valid=False)

    def emit_store(self, access: Access) -> list[str]:
        if access.offset is not access.variable or self.addressing.limit is None:
            raise TypeError(f"{access.name} is not stored as a flat tensor")
        name, count, statements, words = access.name, self.format(self.addressing.limit), [], "words"
        if self.dtype.size == 2:
            words = "merged"
            last_word = f"vec4u(out_{name}[{count} / 2u])"
            merge = f"merged = select(words, insertBits({last_word}, words, 0u, 16u), is_partial);"
            statements = [
                "// After an odd count, the last word's high half is not ours.",
                f"let is_partial = indices * 2u + 1u == vec4u({count});",
                "var merged = words;",
                format_block("if (any(is_partial))", [merge]),
            ]
        return statements + [f"out_{name}[indices.{each}] = {words}.{each};" for each in COMPONENTS]
