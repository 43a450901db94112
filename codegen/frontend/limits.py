"""Checks that a manifest describes an op that can be built."""

import itertools
import math

import numpy as np

from codegen.errors import describe_unknown
from codegen.ir.dtypes import DTYPES, FLOAT64
from codegen.ir.interface import Interface
from codegen.ir.primitives import FUNCTION_COST, PRIMITIVES
from codegen.ir.program import Program

MAX_STORAGE_BUFFERS = 8
MAX_REDUCTIONS = 8
# Compilers inline every function at every call, and their time grows faster than the code.
MAX_COST = 4096
MAX_ROW_COST = 256
MAX_FLOAT64_COST = 128


def check_interface(interface: Interface, declares_row: bool) -> None:
    if all(interface.inputs[name].optional for name in interface.shaping_inputs):
        raise ValueError(
            "inputs: the outputs' shape must come from an input that is not optional: "
            "a full one, or if there is none, a broadcast one"
        )
    _check_defaults(interface)
    _check_rows(interface, declares_row)
    # Statistics have a pass of their own, and reductions need a buffer for the partial results of long rows.
    output_count = max(len(interface.select_outputs("full")), len(interface.select_outputs("per_row")))
    buffer_count = len(interface.inputs) + output_count + interface.reduces
    if buffer_count > MAX_STORAGE_BUFFERS:
        subject = "inputs, outputs and reductions" if interface.reduces else "inputs and outputs"
        raise ValueError(
            f"the {subject} need {buffer_count} storage buffers in one pass; "
            f"WebGPU's limit is {MAX_STORAGE_BUFFERS} (maxStorageBuffersPerShaderStage)"
        )


def _check_defaults(interface: Interface) -> None:
    for name, dtype in itertools.product(interface.optional_inputs, interface.dtypes):
        value = interface.inputs[name].resolve_default(DTYPES[dtype])
        rounded = float(DTYPES[dtype].round(np.array(value)))
        if rounded != value and (rounded == 0 or math.isinf(rounded)):
            raise ValueError(
                f"inputs.{name}.default: {value} would be {rounded} in {dtype}; make it an attribute, "
                "which is a float32, or take that dtype out"
            )


def _check_rows(interface: Interface, declares_row: bool) -> None:
    if not interface.reduces:
        for key in ["row"] * declares_row + [
            f"outputs.{n}.shape" for n in interface.select_outputs("per_row")
        ]:
            raise ValueError(f"{key}: no formula calls row_sum, row_max or row_mean")
    elif not interface.select_inputs("full"):
        raise ValueError("inputs: an op with reductions needs an input of the full shape")
    elif isinstance(name := interface.rows.first, str):
        if name not in interface.attributes:
            raise ValueError(f"row: {describe_unknown('attribute', name, interface.attributes)}")
        if not interface.attributes[name].is_integer:
            raise ValueError(f'attributes.{name}: an axis needs `type = "int"`')


def check_program(interface: Interface, program: Program) -> None:
    if len(program.reductions) > MAX_REDUCTIONS:
        raise ValueError(f"the formulas have more than {MAX_REDUCTIONS} reductions in all")
    if FLOAT64.name in interface.dtypes:
        limit, qualifier = MAX_FLOAT64_COST, "with float64, "
    else:
        limit, qualifier = (MAX_ROW_COST, "with reductions, ") if program.reductions else (MAX_COST, "")
    if program.cost > limit:
        raise ValueError(
            f"{qualifier}the formulas may have {limit} operations in all, where a function counts as "
            f"{FUNCTION_COST} and pow as {PRIMITIVES['pow'].cost}; these have {program.cost}, so split the op"
        )
    for name in interface.select_outputs("per_row"):
        if program.outputs[name] not in program.row_steps:
            raise ValueError(
                f"outputs.{name}.formula: a per_row output can use inputs only inside a reduction"
            )
