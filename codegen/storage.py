"""Where each element of a tensor lives in a flat buffer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from codegen.ir import NO_OFFSET, Access, Buffer
from schedules.nests import Interval
from te import node
from te.dtypes import BOOL, UINT8, DType
from te.index import ZERO, Index, product, row_major
from te.node import Node, Op


@dataclass(frozen=True)
class Storage:
    """A dense region of a tensor. Booleans are stored as bytes."""

    buffer: Buffer
    dtype: DType
    region: Sequence[Interval]
    order: Sequence[int]  # the dimensions, outermost first

    @classmethod
    def create(
        cls,
        name: str,
        dtype: DType,
        region: Sequence[Interval],
        order: Sequence[int] | None = None,
        *,
        is_local: bool = False,
    ) -> Storage:
        size = product(part.extent for part in region)
        buffer = Buffer(name, UINT8 if dtype == BOOL else dtype, size, is_local)
        return cls(buffer, dtype, region, range(len(region)) if order is None else order)

    def from_on(self, dim: int, start: Index) -> Storage:
        """The same memory, with the positions along `dim` counted from `start`."""
        region = list(self.region)
        region[dim] = Interval(region[dim].base - start, region[dim].extent)
        return replace(self, region=region)

    def element(self, position: Sequence[Index | Node], guard: Node = node.TRUE) -> Node:
        """The access to an element, as a store's target. An index may be a node that reads data."""
        extents = [self.region[dim].extent for dim in self.order]
        direct, indirect = [], NO_OFFSET
        for rank, dim in enumerate(self.order):
            index = position[dim]
            if isinstance(index, Node) and index.op is not Op.INDEX:
                stride = product(extents[rank + 1 :])
                step = index if stride.value == 1 else node.apply(Op.MUL, index, node.index(stride))
                indirect = step if indirect is NO_OFFSET else node.apply(Op.ADD, indirect, step)
                index = ZERO
            direct.append(
                (index.attr if isinstance(index, Node) else index) - self.region[dim].base
            )
        return Access(self.buffer, row_major(direct, extents), guard, indirect).node

    def read(self, position: Sequence[Index | Node], guard: Node = node.TRUE) -> Node:
        return node.cast(self.element(position, guard), self.dtype)

    def stored(self, value: Node) -> Node:
        return node.cast(node.cast(value, self.dtype), self.buffer.dtype)


def whole(extents: Sequence[Index]) -> list[Interval]:
    return [Interval(ZERO, extent) for extent in extents]
