"""Generates load_<port> and store_<port>, which do all of a shader's addressing, packing and masking."""

from collections.abc import Sequence

from codegen.backend.wgsl.accessors.base import Accessors
from codegen.backend.wgsl.accessors.slots import PackedSlotAccessors, SlotAccessors
from codegen.backend.wgsl.accessors.vectors import VectorAccessors
from codegen.backend.wgsl.accessors.words import WordAccessors
from codegen.backend.wgsl.library import Dependencies
from codegen.schedule.base import Shader
from codegen.schedule.uniforms import Uniform


def create_accessors(shader: Shader, uniforms: Sequence[Uniform], dependencies: Dependencies) -> Accessors:
    is_packed = shader.spec.dtype.size == 2 and shader.addressing.row_offset is not None
    classes: dict[str, type[Accessors]] = {
        "vector": VectorAccessors,
        "words": WordAccessors,
        "slots": PackedSlotAccessors if is_packed else SlotAccessors,
    }
    accessors = classes[shader.addressing.unit](shader, uniforms, dependencies)
    accessors.define_all()
    return accessors
