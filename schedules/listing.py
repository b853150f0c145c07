"""A schedule printed as loops."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from schedules.nests import Nest, infer_nests
from te import node, statements
from te.node import Op
from te.text import show, show_range, show_shape

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from schedules.stage import Stage

_INDENT = "    "


def listing(schedule: Schedule) -> str:
    lines: list[str] = []
    for root in schedule.stages:
        if root.view_of is not None:
            lines.append(f"{root.name} = {root.view_of.name}.reshape{show_shape(root.tensor.dims)}")
        elif root.is_assembled:
            lines.append(f"{root.name} holds {', '.join(x.name for x in root.inputs)}")
        elif root.place is None:
            if root.when is not node.TRUE:
                lines.append(f"if {show(root.when)}:")
            lines += _lines(
                root, infer_nests(root), "" if root.when is node.TRUE else _INDENT, set()
            )
    return "\n".join(lines)


def _lines(stage: Stage, nests: dict[Stage, Nest], indent: str, visible: set[str]) -> Iterator[str]:
    nest = nests[stage]
    if stage.place:
        yield f"{indent}allocate {stage.name}{show_shape(tuple(p.extent for p in nest.region))}"
    for loop in stage.loop_vars:
        var = nest.actual[loop]
        notes = [*filter(None, [stage.kinds.get(loop)]), *["subtotal"] * (loop in stage.subtotals)]
        if var.extent.value != 1:
            while var.name in visible:  # these variables exist only for this listing
                var.name += "'"
            visible = visible | {var.name}
            comment = f"  # {', '.join(notes)}" if notes else ""
            yield f"{indent}for {var.name} in {show_range(var)}:{comment}"
            indent += _INDENT
        for tensor, at, along, distance in stage.prefetches:
            if at is loop:
                yield f"{indent}prefetch {tensor.name}, {distance} ahead along {along.name}"
        for guest in reversed(nests):
            if guest.place == (stage, loop):
                yield from _lines(guest, nests, indent, visible)

    position, guards = nest.position()
    if stage.is_program:
        if (inside := node.all_of(map(node.nonneg, guards))) is not node.TRUE:
            yield f"{indent}if {show(inside)}:"
            indent += _INDENT
        yield from statements.lines(node.substitute(stage.body.args[0], position), indent)
        return
    parts = stage.body.args if stage.is_reduction else (node.TRUE, stage.body)
    where, *values = (node.substitute(part, position) for part in parts)
    where = node.rewrite(where, lambda part: part.args[0] if part.op is Op.CHECK else part)
    condition = node.all_of((*map(node.nonneg, guards), where))
    if condition is not node.TRUE:
        yield f"{indent}if {' and '.join(map(show, node.conjuncts(condition)))}:"
        indent += _INDENT
    element = ", ".join(str(position[axis]) for axis in stage.axis_vars) or "()"
    targets = ", ".join(f"{tensor.name}[{element}]" for tensor in stage.outputs)
    name = stage.body.attr.reducer.name if stage.is_reduction else ""
    yield f"{indent}{targets} {'+' if name == 'sum' else name}= {', '.join(map(show, values))}"
