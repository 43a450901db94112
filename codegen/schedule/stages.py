"""Orders a program's reductions. Each stage visits a row's elements once, and then reduces over them."""

from dataclasses import dataclass

from codegen.ir.primitives import EXP_BELOW_MAX
from codegen.ir.program import Apply, Load, Program, ReduceKind


@dataclass(frozen=True)
class Reduction:
    # Its step, and that of its terms.
    step: int
    term: int
    kind: ReduceKind
    # Its position among the program's reductions, which selects its part of shared and scratch memory.
    bank: int
    # An earlier reduction whose value for a chunk can replace the row's, with a correction afterwards.
    base: int | None
    # Whether its terms are the deviations from that base, rather than their squares or exponentials.
    is_linear: bool
    # A step whose NaN the term or the reduction may lose, and which must make the result NaN.
    nan_source: int | None


@dataclass(frozen=True)
class Stage:
    index: int
    # Steps with one value for each row, which become known before this stage.
    row_steps: list[int]
    inputs: list[str]
    element_steps: list[int]
    # The element steps that it takes from earlier stages, and those that it keeps for later ones.
    live_in: list[int]
    live_out: list[int]
    outputs: dict[str, int]
    reductions: list[Reduction]
    # The dispatch that runs it, where a row is split over workgroups.
    phase: int
    # Whether the previous stage has the same phase, so that a chunk's own results serve as the bases.
    shares_phase: bool


def _find_subtracted_max(program: Program, index: int) -> int | None:
    """The step of the maximum, if step `index` is exp(u - max u)."""
    match program.match_apply(index, EXP_BELOW_MAX):
        case (exponent,):
            return program.find_subtracted_reduction(exponent, "max")
    return None


def _find_base(program: Program, index: int) -> int | None:
    """The max of a sum of exp(u - max u), or the mean of a sum of u - mean u or of its square."""
    reduction = program.reductions.get(index)
    if reduction is None or reduction.kind == "max":
        return None
    (term,) = reduction.operands
    mean = program.find_subtracted_mean(term)
    return _find_subtracted_max(program, term) if mean is None else mean


def _do_sums_propagate_nan(program: Program, maximum: int) -> bool:
    """Whether every output is NaN if a sum of exp(u - maximum) is, as in softmax.

    Then it is enough for those sums to test for a NaN. Otherwise the maximum and each exponential must.
    """
    nan_steps: set[int] = set()
    for index, step in enumerate(program.steps):
        is_binary_arithmetic = isinstance(step, Apply) and step.name in ("+", "-", "*", "/")
        if _find_base(program, index) == maximum or (is_binary_arithmetic and nan_steps & {*step.operands}):
            nan_steps.add(index)
    return nan_steps.issuperset(program.outputs.values())


def may_lose_nan(program: Program, index: int) -> bool:
    """Whether step `index` is an exp(u - max u) that can leave the test for a NaN to its sums."""
    maximum = _find_subtracted_max(program, index)
    return maximum is not None and _do_sums_propagate_nan(program, maximum)


def _analyze_reduction(program: Program, index: int, bank: int) -> Reduction:
    step = program.reductions[index]
    (term,) = step.operands
    term_operands = program.steps[term].operands
    if step.kind == "max":
        nan_source = None if _do_sums_propagate_nan(program, index) else term
    else:
        nan_source = term_operands[0] if may_lose_nan(program, term) else None
    base = _find_base(program, index)
    return Reduction(index, term, step.kind, bank, base, base in term_operands, nan_source)


def build_stages(program: Program) -> list[Stage]:
    depths, stage_indices = program.depths, range(max(program.depths) + 1)
    analyzed = [_analyze_reduction(program, index, bank) for bank, index in enumerate(program.reductions)]
    reductions = [[each for each in analyzed if depths[each.step] == stage + 1] for stage in stage_indices]
    # An output is stored as early as it can be, so that its values need not stay live.
    outputs = [{n: i for n, i in program.outputs.items() if depths[i] == stage} for stage in stage_indices]

    # An element step runs in the first stage that needs it.
    defining_stage: dict[int, int] = {}
    live_in: list[set[int]] = [set() for _ in stage_indices]
    for stage in stage_indices:
        worklist = [*outputs[stage].values(), *(reduction.term for reduction in reductions[stage])]
        while worklist:
            if (index := worklist.pop()) in program.row_steps:
                continue
            if index not in defining_stage:
                defining_stage[index] = stage
                worklist += program.steps[index].operands
            elif defining_stage[index] < stage:
                live_in[stage].add(index)

    stages: list[Stage] = []
    for stage in stage_indices:
        steps = sorted(index for index, defined_in in defining_stage.items() if defined_in == stage)
        # Reductions that all have a base share its dispatch, which saves a read of the row.
        has_bases = {reduction.base is not None for reduction in reductions[stage]} == {True}
        shares_phase = has_bases and not stages[-1].shares_phase
        stages.append(
            Stage(
                index=stage,
                row_steps=[
                    i for i in sorted(program.row_steps - {*program.reductions}) if depths[i] == stage
                ],
                inputs=[step.port for index in steps if isinstance(step := program.steps[index], Load)],
                element_steps=steps,
                live_in=sorted(live_in[stage]),
                live_out=[index for index in steps if any(index in later for later in live_in)],
                outputs=outputs[stage],
                reductions=reductions[stage],
                phase=stages[-1].phase + (not shares_phase) if stages else 0,
                shares_phase=shares_phase,
            )
        )
    return stages
