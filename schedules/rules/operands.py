"""The two operands of a contraction, and the axes that belong to each."""

from __future__ import annotations

from collections.abc import Sequence

from schedules import forms
from schedules.rules import analysis
from schedules.stage import Stage
from te import node
from te.expr import Axis
from te.index import Index, Kind
from te.node import Node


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
