"""Loops that are bound to a device's work-groups and work-items."""

from enum import StrEnum


class Binding(StrEnum):
    GROUP_X = "group.x"
    GROUP_Y = "group.y"
    GROUP_Z = "group.z"
    ITEM_X = "item.x"
    ITEM_Y = "item.y"
    ITEM_Z = "item.z"
    ITEM = "item"  # all of a group's work-items in a row, whatever its shape

    @property
    def is_group(self) -> bool:
        return self.startswith("group")

    @property
    def dimensions(self) -> tuple[int, ...]:
        return (0, 1, 2) if self is Binding.ITEM else ("xyz".index(self[-1]),)

    def overlaps(self, other: Binding) -> bool:
        return self.is_group == other.is_group and not {*self.dimensions}.isdisjoint(
            other.dimensions
        )


# TVM's names, which come from CUDA, work too.
NAMES = {binding.value: binding for binding in Binding} | {
    f"{cuda}.{dimension}": Binding(f"{own}.{dimension}")
    for cuda, own in (("blockIdx", "group"), ("threadIdx", "item"))
    for dimension in "xyz"
}
