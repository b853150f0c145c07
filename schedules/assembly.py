"""Concats that cost nothing, since each piece is computed straight into its place."""

from typing import TYPE_CHECKING, NamedTuple

from te import node
from te.index import ZERO, Index, Var
from te.node import Node, Op
from te.ranges import proves
from te.tensor import Tensor

if TYPE_CHECKING:
    from schedules.stage import Stage


class Part(NamedTuple):
    """Where a tensor lies within another: from `start` on, along one dimension."""

    whole: Tensor
    dim: int
    start: Index


def pieces(stage: Stage) -> list[tuple[Node, Part]]:
    """The read of each tensor that the stage puts end to end, if that is all it does."""
    if stage.body.op is not Op.SELECT:
        return []
    loads, dims = node.loads(stage.body), stage.tensor.dims
    if any(load.attr.ndim != len(dims) for load in loads):
        return []
    cut = {dim for x in loads for dim, extent in enumerate(dims) if x.attr.dims[dim] is not extent}
    if len(cut) != 1:
        return []
    found, (dim,), end = [], cut, ZERO
    for load in loads:
        found.append((load, Part(stage.tensor, dim, end)))
        end += load.attr.dims[dim]
    is_exact = end is dims[dim] and all(_is_all_of(stage, x.attr, part) for x, part in found)
    return found if is_exact else []


def assemble(stage: Stage) -> None:
    step, schedule = "be assembled in place", stage.schedule
    stage.check_exists(step)
    parts = pieces(stage)
    if not parts:
        stage.refuse(step, "it does more than put whole tensors end to end along one axis")
    if stage.place or stage.guests or stage.variants or stage.variant_of or stage.is_constant:
        stage.refuse(step, "it must run at each call, at the root, with no stage inside it")
    for load, part in parts:
        piece = next(iter(schedule.producers([load.attr])), None)
        if (
            piece is None
            or piece.is_pinned
            or piece.is_constant
            or piece.place
            or piece.outputs[1:]
        ):
            piece = schedule.add_copy(f"{load.attr.name}_copy", load.attr)
            piece.update(is_constant=False)
            moved = node.make(Op.LOAD, load.dtype, load.args, piece.tensor)
            stage.define(node.replace(stage.body, {load: moved}))
        piece.update(part=part)
    stage.update(is_assembled=True)


def _is_all_of(stage: Stage, piece: Tensor, part: Part) -> bool:
    """Whether the formula is a plain read of `piece` all through `part`."""
    along = Var("along", piece.dims[part.dim])

    def decided(x: Node) -> Node:
        if x.op is Op.NONNEG and (proves(x.attr) or proves(-x.attr - 1)):
            return node.TRUE if proves(x.attr) else node.FALSE
        return x

    placed = node.substitute(stage.body, {stage.axis_vars[part.dim]: along.index + part.start})
    position = [along if dim == part.dim else axis for dim, axis in enumerate(stage.axis_vars)]
    return node.rewrite(placed, decided) is node.load(piece, (axis.index for axis in position))
