"""The operands of a contraction or a window: the axes that belong to each, and their copies."""

from collections.abc import Sequence

from schedules import forms
from schedules.rules import analysis
from schedules.rules.steps import try_repack
from schedules.stage import Stage
from te import node
from te.expr import Axis, Expr, from_index
from te.index import Index, Kind
from te.node import Node, Op


def factors(stage: Stage) -> tuple[Node, Node]:
    sides = forms.factors(stage.body)
    assert sides is not None
    return analysis.in_loops(stage, sides[0]), analysis.in_loops(stage, sides[1])


def own_axes(stage: Stage) -> list[list[Axis]]:
    """For each operand, the axes along which the other stays the same, at least within a group."""
    operands = factors(stage)

    def own(side: int) -> list[Axis]:
        mine, theirs, grouped = operands[side], operands[1 - side], _group_sizes(stage, 1 - side)
        axes = (axis for axis in stage.axes if axis.var in mine.vars)
        return [axis for axis in axes if axis.var not in theirs.vars or axis in grouped]

    return [own(0), own(1)]


def split_groups(anchor: Stage, stages: Sequence[Stage]) -> None:
    """Give the groups a loop of their own in `stages`, which have the axes of `anchor`."""
    for axis, size in (_group_sizes(anchor, 1) | _group_sizes(anchor, 0)).items():
        for stage in stages:
            stage.split(stage.axes[anchor.axes.index(axis)], size)


def _group_sizes(stage: Stage, side: int) -> dict[Axis, int]:
    """The axes that this operand uses only as `axis // size`, as in a grouped convolution."""
    operands = factors(stage)
    mine, theirs = operands[side], operands[1 - side]
    return {
        axis: size
        for axis in stage.axes
        if axis.var in theirs.vars and (size := _divisor(mine, axis)) and not _divisor(theirs, axis)
    }


def _divisor(operand: Node, axis: Axis) -> int | None:
    """The size of whole groups, if the operand depends on nothing of `axis` but its group."""
    indices = [part.attr for part in node.walk(operand) if isinstance(part.attr, Index)]
    atoms = [*{atom for index in indices for atom, _ in index.terms if axis.var in atom.vars}]
    if len(atoms) != 1 or atoms[0].kind is not Kind.DIV or atoms[0].args[0] is not axis.var.index:
        return None
    size = atoms[0].args[1].value
    return size if size and (axis.var.extent % size).value == 0 else None


def is_plain(operand: Node) -> bool:
    """Whether it is one load that needs no guard, and so is as cheap as a copy of it would be."""
    return operand.op is Op.LOAD and operand.args[0] is node.TRUE and len(node.loads(operand)) == 1


def copy_padded(stage: Stage, operand: Node, last: Axis | None = None) -> Stage | None:
    """Make the stage read a copy of `operand` with any padding in it.

    It is laid out as its source is, except that the loop `last` becomes the innermost.
    """
    placed = analysis.in_loops(stage, operand)
    main = analysis.reads(stage, placed)[0]
    slides = forms.windows(placed, stage.reducing)
    paired = [var for slide in slides for var in slide[:2]]
    entries: list[tuple[int, Expr]] = [
        (0 if loop == last else main.stride(loop), loop)
        for loop in stage.loops
        if loop.var in placed.vars and loop.var not in paired
    ]
    for slide in slides:
        stride = min(main.stride(Axis(var)) for var in slide[:2])
        entries.append((stride, from_index(slide.position)))
    layout = [entry for _, entry in sorted(entries, key=lambda pair: -pair[0])]
    return try_repack(stage, main.tensor, layout)
