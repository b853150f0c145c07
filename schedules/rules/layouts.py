"""The order in which inner tensors are stored."""

from schedules.rules import analysis
from schedules.rules.analysis import stored_axes, without_units
from schedules.rules.fusion import Group, uses_of
from schedules.stage import Stage
from te.index import Index, Kind
from te.node import Op


def inherit_layout(group: Group) -> None:
    """Store each stage in the order that its main input is, so that neither is transposed."""
    for stage in (*reversed(group.members), group.result):
        walks = analysis.reads(stage)
        axes = without_units(stage.axes)
        if stage.is_pinned or not walks or not all(map(walks[0].uses, axes)):
            continue
        source = walks[0]
        if list(stage.schedule.storage_order(source.tensor)) != list(range(source.tensor.ndim)):
            units = [axis for axis in stage.axes if axis not in axes]
            stage.reorder_storage(*units, *source.outermost_first(axes))


def join_merged_axes(stage: Stage) -> None:
    """If its readers merge another axis with the last one, store those two together.

    The heads of an attention are then put side by side at no cost.
    """
    if stage.is_pinned or stage.tensor.ndim < 3:
        return
    partners = set[int | None]()
    for _, load in uses_of(stage):
        *others, last = (x.attr if x.op is Op.INDEX else None for x in load.args[1:])
        quotient = _quotient_beside(last) if last else None
        partners.add(others.index(quotient) if quotient and quotient in others else None)
    if len(partners) == 1 and (partner := partners.pop()) is not None:
        *axes, last_axis = stored_axes(stage)
        joined = axes.pop(partner)
        stage.reorder_storage(*axes, joined, last_axis)


def _quotient_beside(remainder: Index) -> Index | None:
    atoms = [atom for atom, _ in remainder.terms if atom.index is remainder]
    return atoms[0].args[0] // atoms[0].args[1] if atoms and atoms[0].kind is Kind.MOD else None
