"""Stages that compute the same thing, so that one can serve the readers of both."""

from typing import TYPE_CHECKING

from te import node
from te.tensor import redirected, reduce_axes

if TYPE_CHECKING:
    from schedules.stage import Stage


def are_equal(a: Stage, b: Stage) -> bool:
    """Whether their formulas differ only in the names of their axes."""
    if a.is_program or b.is_program or a.body.op is not b.body.op or a.op.dims != b.op.dims:
        return False
    mine, theirs = ((*stage.axis_vars, *reduce_axes(stage.body)) for stage in (a, b))
    if [(x.start, x.stop) for x in mine] != [(x.start, x.stop) for x in theirs]:
        return False
    renamed = {old: new.index for old, new in zip(mine, theirs, strict=True)}
    if not a.is_reduction:
        return node.substitute(a.body, renamed) is b.body
    is_same_kind = a.body.attr._replace(axes=()) == b.body.attr._replace(axes=())
    return is_same_kind and tuple(node.substitute(x, renamed) for x in a.body.args) == b.body.args


def reuse(stage: Stage, other: Stage) -> None:
    step = f"reuse {other.name!r}"
    other.check_exists(f"stand in for {stage.name!r}")
    if other is stage or other.variant_of or stage.guests or not are_equal(stage, other):
        stage.refuse(step, "that needs another stage with the same formula, and none inside this")
    if stage.is_constant and not other.is_constant:
        stage.refuse(step, "it is computed at build time, before that stage has run")
    twins = dict(zip(stage.outputs, other.outputs, strict=True))
    for reader in stage.readers:
        reader.define(redirected(reader.body, twins))
