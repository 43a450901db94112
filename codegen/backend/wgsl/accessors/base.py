"""What all accessors share: defaults, optional outputs, row broadcasts, and packing elements into words."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from codegen.backend.wgsl.accessors.broadcast import emit_broadcast_offsets
from codegen.backend.wgsl.accessors.emitter import COMPONENTS, Emitter, format_block
from codegen.backend.wgsl.library import Dependencies
from codegen.backend.wgsl.literals import format_filled_vector
from codegen.ir.dtypes import WORD_BYTES
from codegen.ir.expression import require_any
from codegen.ir.int_expr import ZERO, IntExpr, create_variable
from codegen.ir.printing import Precedence
from codegen.schedule.access import Access
from codegen.schedule.base import Shader
from codegen.schedule.uniforms import Uniform


class Accessors(ABC):
    """A template calls `load_<port>(index)` and `store_<port>(index, words)`, each for four words.

    A subclass says what an index is. Users' names always get a prefix, so that none can collide.
    """

    INDEX_PARAMETER: str

    def __init__(self, shader: Shader, uniforms: Sequence[Uniform], dependencies: Dependencies) -> None:
        self.shader = shader
        self.addressing = shader.addressing
        self.dtype = shader.spec.dtype
        self.params = dependencies.params
        self.emitter = Emitter(self.dtype, uniforms, dependencies)
        self.format = self.emitter.format
        self.declarations: list[str] = []
        # By port, the type of its binding's elements.
        self.element_types = dict.fromkeys(shader.spec.ports, "u32")
        # The body of locate_inputs, which a template calls once, before any load.
        self.setup_statements: list[str] = []
        self.setup_parameters = ""

    @abstractmethod
    def emit_load(self, access: Access) -> list[str]:
        """The body of load_<port>, unless all its lanes have one element."""

    @abstractmethod
    def emit_store(self, access: Access) -> list[str]:
        """The body of store_<port>, unless all its lanes have one element."""

    def format_decode(self, port: str, words: str, index: str) -> str:
        """The values of what load_<port> returned for `index`."""
        return f"decode({words})"

    def define_all(self) -> None:
        for access in self._locate_rows(self.shader.accesses.values()):
            if access.name in self.shader.spec.inputs:
                self.define_load(access)
            else:
                self._define_store(access)
        if self.setup_statements:
            self.define_function(f"locate_inputs({self.setup_parameters})", self.setup_statements)

    def define_function(self, signature: str, statements: Iterable[str], comment: str = "") -> None:
        self.declarations.append(
            f"// {comment}\n" * bool(comment) + format_block(f"fn {signature}", statements)
        )

    def define_private(self, name: str, type_name: str, value: str) -> IntExpr:
        """A variable that locate_inputs sets."""
        self.declarations.append(f"var<private> {name}: {type_name};")
        self.setup_statements.append(f"{name} = {value};")
        return create_variable(name)

    def define_load(self, access: Access) -> None:
        if access.is_invariant:
            statements = self.emit_return(access, self.format_splat(access, access.offset))
        else:
            statements = self.emit_load(access)
        self.define_function(f"load_{access.name}({self.INDEX_PARAMETER}) -> vec4u", statements)

    def _define_store(self, access: Access) -> None:
        if access.is_invariant:
            parameters = "word: u32"
            statements = [self.emit_element_store(access, self.format(access.offset), "word")]
        else:
            parameters, statements = f"{self.INDEX_PARAMETER}, words: vec4u", self.emit_store(access)
        if access.port.is_optional:
            statements = [format_block(f"if ({self._format_presence(access)} != 0u)", statements)]
        self.define_function(f"store_{access.name}({parameters})", statements)

    def _locate_rows(self, accesses: Iterable[Access]) -> list[Access]:
        """Map each row broadcast once, ahead of the loads, which then see plain offsets."""
        located, broadcasts = [], []
        for access in accesses:
            if access.broadcast and access.broadcast_unit == "row" and self.addressing.extent is not None:
                name, base, size = f"row_offset_{access.name}", access.base, access.broadcast.size
                is_one_row = self.format(size <= self.addressing.extent)
                self.define_private(name, "u32", f"select({self.format(base)}, 0u, {is_one_row})")
                offset = access.offset - base + create_variable(name, divisor=base.divisor)
                broadcasts.append(
                    (access.broadcast, base, (size > self.addressing.extent) & ~access.broadcast.is_identity)
                )
                access = replace(access, offset=offset, broadcast=None, broadcast_unit="never")
            located.append(access)
        if broadcasts:
            maps, bases, conditions = zip(*broadcasts, strict=True)
            (base,) = set(bases)
            statements = emit_broadcast_offsets(self.emitter, maps, {"offset": base}, is_compact=False)
            statements += [f"row_offset_{each.port_name} = offset_of_{each.port_name};" for each in maps]
            self.setup_statements.append(
                format_block(f"if ({self.format(require_any(conditions))})", statements)
            )
        return located

    def _format_presence(self, access: Access) -> str:
        return self.params[f"has_{access.name}"]

    def format_default(self, access: Access) -> str:
        return format_filled_vector(access.port.default, self.dtype)

    def emit_return(self, access: Access, words: str) -> list[str]:
        """Return `words` or the default. They must be safe to load even if the input is absent."""
        if access.port.is_optional:
            words = f"select({self.format_default(access)}, {words}, {self._format_presence(access)} != 0u)"
        return [f"return {words};"]

    def emit_absent_return(self, access: Access, result: str) -> list[str]:
        if not access.port.is_optional:
            return []
        return [format_block(f"if ({self._format_presence(access)} == 0u)", [f"return {result};"])]

    def convert_to_word_offset(self, offset: IntExpr) -> IntExpr:
        return offset // 2 if self.dtype.size == 2 else offset * (self.dtype.size // WORD_BYTES)

    @staticmethod
    def format_words(access: Access, offsets: str) -> str:
        """The four words at the vector `offsets`."""
        return f"vec4u({', '.join(f'in_{access.name}[{offsets}.{component}]' for component in COMPONENTS)})"

    @staticmethod
    def format_adjacent_words(access: Access, offset: str) -> str:
        return f"vec4u({', '.join(f'in_{access.name}[{offset} + {k}u]' for k in range(4))})"

    def format_replicated_half(self, words: str, offsets: IntExpr, mask: str = "0xffffu") -> str:
        """`words` with the 16-bit element at `offsets` in both halves."""
        if (shift := offsets % 2 * 16) is not ZERO:
            words = f"({words} >> {self.format(shift, Precedence.ATOM)})"
        return f"({words} & {mask}) * 0x10001u"

    def format_splat(self, access: Access, offset: IntExpr) -> str:
        """Four words in which every element is the one at `offset`."""
        word_offset = self.convert_to_word_offset(offset)
        first, second = (f"in_{access.name}[{self.format(word_offset + k)}]" for k in range(2))
        if self.dtype.size == 8:
            return f"vec2u({first}, {second}).xyxy"
        return f"vec4u({self.format_replicated_half(first, offset) if self.dtype.size == 2 else first})"

    def emit_gather(
        self, access: Access, lanes: Sequence[IntExpr], is_last_lane_valid: bool = True
    ) -> list[str]:
        """Statements that return the elements at `lanes`: one vec4u, or two for low and high halves."""
        offsets = {
            key: access.offset.substitute({access.variable: lane})
            for key, lane in zip(("low", "high"), lanes, strict=False)
        }
        low, high = f"low_of_{access.name}", f"high_of_{access.name}"
        if access.broadcast:
            statements = emit_broadcast_offsets(
                self.emitter, [access.broadcast], offsets, self.addressing.is_compact
            )
        else:
            statements = [
                f"let {key}_of_{access.name} = {self.format(each)};" for key, each in offsets.items()
            ]
        if self.dtype.size == 4:
            return [*statements, f"return {self.format_words(access, low)};"]
        if self.dtype.size == 8:
            statements.append(f"let word_offsets = {low}.xxyy * 2u + vec4u(0u, 1u, 0u, 1u);")
            return [*statements, f"return {self.format_words(access, 'word_offsets')};"]
        high_words = f"{high} / 2u"
        if not is_last_lane_valid:
            high_words = f"min({high_words}, vec4u(arrayLength(&in_{access.name}) - 1u))"
        return [
            *statements,
            f"let low_words = {low} / 2u;",
            f"let high_words = {high_words};",
            f"let even = {self.format_words(access, 'low_words')} >> ({low} % 2u * 16u);",
            f"let odd = {self.format_words(access, 'high_words')} >> ({high} % 2u * 16u);",
            "return (even & vec4u(0xffffu)) | (odd << vec4u(16u));",
        ]

    def emit_element_store(self, access: Access, offset: str, word: str) -> str:
        """Store the element in the low bits of `word`."""
        name = access.name
        if access.port.type.dtype.size == WORD_BYTES:
            return f"out_{name}[{offset}] = {word};"
        self.element_types[name] = "atomic<u32>"
        statements = [
            "let shift = offset % 2u * 16u;",
            f"atomicAnd(&out_{name}[offset / 2u], 0xffff0000u >> shift);",
            f"atomicOr(&out_{name}[offset / 2u], (word & 0xffffu) << shift);",
        ]
        comment = "Another invocation may write the word's other half, which these atomics preserve."
        self.define_function(f"write_half_{name}(offset: u32, word: u32)", statements, comment)
        return f"write_half_{name}({offset}, {word});"
