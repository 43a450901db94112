"""Lowers a program to WGSL expressions: on four float32 lanes, or on the bits of one float64."""

from dataclasses import dataclass

import numpy as np

from codegen.backend.wgsl.library import Dependencies
from codegen.backend.wgsl.literals import format_f32, format_f64
from codegen.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64
from codegen.ir.primitives import EXP_BELOW_MAX
from codegen.ir.program import Apply, Cast, Constant, Load, Parameter, Program, Reduce, Step
from codegen.ir.spec import KernelSpec
from codegen.schedule.stages import may_lose_nan

_TYPES = {FLOAT32: "vec4f", FLOAT64: "vec2u", BOOL: "vec4<bool>"}
# The primitives that are WGSL's own operators. The others are library functions.
_INLINE = {"select": "select({2}, {1}, {0})", "and": "{} & {}", "or": "{} | {}", "not": "!{}"}
_INLINE_FLOAT32 = {"+": "{} + {}", "*": "{} * {}", "negate": "-{}", "abs": "abs({})", **_INLINE}


@dataclass(frozen=True)
class LoweredProgram:
    # By step: the WGSL name and type of its value, and its code. The template defines loads and reductions.
    names: list[str]
    types: list[str]
    code: dict[int, str]
    # By output: the name of its value, and the function that turns values into words.
    results: dict[str, str]
    encoders: dict[str, str]


def lower_program(spec: KernelSpec, dependencies: Dependencies) -> LoweredProgram:
    """Every float32 that feeds another step passes an optimization barrier, so the steps run as written.

    Otherwise a compiler could fuse, reorder or fold them: (a * s) * b as (a * b) * s overflows, and
    x * 0 as 0 loses a NaN. A float64 is a pair of integers to a compiler, so it needs none.
    """
    program, is_16_bit = spec.program, spec.dtype.size == 2
    names = [f"v_{s.port}" if isinstance(s, Load) else f"s{index}" for index, s in enumerate(program.steps)]
    consumed = {
        i for step in program.steps if not _allows_contraction(step, is_16_bit) for i in step.operands
    }
    code = {}
    for index, step in enumerate(program.steps):
        if not isinstance(step, Load | Reduce):
            code[index] = _lower_step(
                spec, index, [names[operand] for operand in step.operands], dependencies
            )
            needs_barrier = index in consumed or isinstance(step, Constant)
            if needs_barrier and spec.dtype != FLOAT64 and not _has_barrier(step, is_16_bit):
                code[index] = _format_call(dependencies, "optimization_barrier", code[index])
    # Signs are a fifth of the cost of encoding float16.
    nonnegative = _find_nonnegative_steps(program) if spec.dtype == FLOAT16 else set()
    return LoweredProgram(
        names,
        [_TYPES[step.dtype.compute] for step in program.steps],
        code,
        {name: names[index] for name, index in program.outputs.items()},
        {name: "encode_unsigned" if i in nonnegative else "encode" for name, i in program.outputs.items()},
    )


def _allows_contraction(step: Step, is_16_bit: bool) -> bool:
    """A select does no arithmetic, a product may fuse with its sum, and the rest start on bits or clamp."""
    match step:
        case Apply(name=name):
            return name in ("select", EXP_BELOW_MAX)
        case Reduce(kind=kind):
            return kind != "max"
    return isinstance(step, Cast) and is_16_bit


def _has_barrier(step: Step, is_16_bit: bool) -> bool:
    """The 16-bit exp_below_max ends in exp2, or by adding a zero that is opaque to compilers."""
    is_fast_exp = is_16_bit and isinstance(step, Apply) and step.name == EXP_BELOW_MAX
    return is_fast_exp or step.dtype == BOOL or isinstance(step, Cast | Parameter)


def _format_call(dependencies: Dependencies, function: str, *arguments: str) -> str:
    dependencies.require_functions(function)
    return f"{function}({', '.join(arguments)})"


def _lower_step(spec: KernelSpec, index: int, operands: list[str], dependencies: Dependencies) -> str:
    step, is_float64 = spec.program.steps[index], spec.dtype == FLOAT64
    inline = _INLINE if is_float64 else _INLINE_FLOAT32
    match step:
        case Parameter(name=name) if is_float64:
            function = "from_i32" if spec.parameters[name].is_integer else "from_f32"
            return _format_call(dependencies, function, dependencies.params[f"attr_{name}"])
        case Parameter(name=name):
            return f"vec4f(f32({dependencies.params[f'attr_{name}']}))"
        case Constant(value=value):
            return format_f64(value) if is_float64 else f"vec4f({format_f32(value)})"
        case Cast(dtype=dtype) if dtype == spec.dtype:
            return _format_call(dependencies, "round_to_T", *operands)
        case Apply() if may_lose_nan(spec.program, index):
            return _format_call(dependencies, "exp_of_nonpositive", *operands)
        case Apply(name=name) if name in inline:
            return inline[name].format(*operands)
        case Apply(name=name):
            return _format_call(dependencies, step.primitive.wgsl_name or name, *operands)
    raise TypeError(f"a {spec.dtype.name} shader cannot compute {step}")


def _find_nonnegative_steps(program: Program) -> set[int]:
    indices: set[int] = set()
    for index, step in enumerate(program.steps):
        rule = step.primitive.nonnegative if isinstance(step, Apply) else "unknown"
        if isinstance(step, Constant):
            rule = "unknown" if np.signbit(step.value) else "always"
        inherits_sign = rule == "if_arguments_are" or isinstance(step, Cast | Reduce)
        if rule == "always" or (inherits_sign and indices.issuperset(step.operands)):
            indices.add(index)
    return indices
