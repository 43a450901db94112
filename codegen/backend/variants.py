"""Schedules each of an op's kernels at each workgroup size, and names the variants and their shaders."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from codegen.errors import ManifestError
from codegen.ir.dtypes import DTYPES, FLOAT64, DType
from codegen.ir.operator import MAX_SHADERS, Operator
from codegen.schedule import select_schedule
from codegen.schedule.base import Shader, Target, Variant


@dataclass(frozen=True)
class NamedVariant:
    op_name: str
    dtype: DType
    choices: Mapping[str, str]
    workgroup_size: int
    scheduled: Variant

    @property
    def _name_parts(self) -> list[str]:
        values = (re.sub(r"\W", "_", value.lower()) for value in self.choices.values())
        return [self.dtype.short_name, *values, *filter(None, [self.scheduled.name])]

    @property
    def id(self) -> str:
        return "_".join([*self._name_parts, f"wg{self.workgroup_size}"])

    @property
    def shaders(self) -> dict[str, Shader]:
        return {self.get_file_name(shader): shader for shader in self.scheduled.shaders}

    def get_file_name(self, shader: Shader) -> str:
        suffixes = shader.kind, f"wg{shader.tile.workgroup_size}", "wgsl"
        return ".".join([self.op_name.lower(), *self._name_parts, *suffixes])


def list_workgroup_sizes(op: Operator, preferred_size: int) -> list[int]:
    """The default first. A plan has one list for all its variants."""
    return select_schedule(next(iter(op.specs.values()))).list_workgroup_sizes(preferred_size)


def build_variants(op: Operator, workgroup_sizes: Sequence[int]) -> list[NamedVariant]:
    variants = list(_generate_variants(op, sorted(workgroup_sizes)))
    if len({variant.id for variant in variants}) < len(variants):
        raise ManifestError(
            "attributes: string values that differ only by case or punctuation would share a file"
        )
    shader_count = len({file for variant in variants for file in variant.shaders})
    if shader_count > MAX_SHADERS:
        raise ManifestError(
            f"its dtypes and string attributes need {shader_count} shaders, and the limit is {MAX_SHADERS}"
        )
    return variants


def _generate_variants(op: Operator, workgroup_sizes: Sequence[int]) -> Iterator[NamedVariant]:
    for dtype in map(DTYPES.__getitem__, op.dtypes):
        for choices in op.choices:
            spec = op.get_spec(dtype, choices)
            if dtype != FLOAT64:
                spec = replace(spec, program=spec.program.compose_primitives())
            for size in workgroup_sizes:
                for variant in select_schedule(spec).build_variants(spec, Target(size)):
                    yield NamedVariant(op.name, dtype, choices, size, variant)
