"""The WGSL that maps indices through broadcasts, for every kind of accessor."""

from collections.abc import Mapping, Sequence

from codegen.backend.wgsl.accessors.emitter import Emitter, format_block
from codegen.ir.int_expr import IntExpr, create_variable
from codegen.schedule.broadcast import BroadcastMap


def emit_broadcast_offsets(
    emitter: Emitter, broadcasts: Sequence[BroadcastMap], indices: Mapping[str, IntExpr], is_compact: bool
) -> list[str]:
    """Statements that declare `<key>_of_<port>`, the offset in each input of each of `indices`.

    The inputs share their divisions, and a level at which none has a stride delta is skipped.
    """
    format_expr = emitter.format

    def emit_level(inner_count: IntExpr, deltas: Sequence[IntExpr]) -> str:
        statements = []
        for key, index in indices.items():
            statements.append(f"let {key}_quotient = {format_expr(index // inner_count)};")
            for broadcast, delta in zip(broadcasts, deltas, strict=True):
                statements.append(f"{key}_of_{broadcast.port_name} += {key}_quotient * {format_expr(delta)};")
        return format_block(f"if (({' | '.join(map(format_expr, deltas))}) != 0u)", statements)

    statements = [
        f"var {key}_of_{each.port_name} = {format_expr(index * each.stride_deltas[0])};"
        for key, index in indices.items()
        for each in broadcasts
    ]
    inner_counts, output_count = broadcasts[0].inner_counts, broadcasts[0].output_count
    if is_compact:
        tables = {"inner_counts": inner_counts} | {
            f"deltas_{b.port_name}": b.stride_deltas[1:] for b in broadcasts
        }
        statements += [
            f"let {name} = array({', '.join(map(format_expr, row))});" for name, row in tables.items()
        ]
        inner_count, *deltas = (create_variable(f"{name}[k]") for name in tables)
        # Starting at an opaque zero keeps compilers from unrolling the loop.
        loop = f"for (var k = {emitter.dependencies.params['zero']}; k < {len(inner_counts)}u; k++)"
        return [*statements, format_block(loop, [emit_level(inner_count, deltas)])]
    nested: list[str] = []
    for k, inner_count in reversed(list(enumerate(inner_counts, 1))):
        level = emit_level(inner_count, [each.stride_deltas[k] for each in broadcasts])
        nested = [format_block(f"if ({format_expr(inner_count < output_count)})", [level, *nested])]
    return statements + nested
