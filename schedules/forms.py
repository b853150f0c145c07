"""The structure of a stage's formula: the two sides of a contraction, and sliding windows."""

from collections.abc import Collection
from typing import NamedTuple

from schedules.caching import by_window
from te import dtypes, node
from te.dtypes import UINT8
from te.index import Index, Var
from te.node import Node, Op

INT8, INT16 = (dtypes.integer(size, signed=True) for size in (1, 2))
# What the two words of each dot product hold.
WORDS = {
    "pairs": (INT16, INT16),
    "mixed_bytes": (UINT8, INT8),
    "signed_bytes": (INT8, INT8),
    "small_bytes": (UINT8, INT8),
}
_DOTS = [f"dot_{form}" for form in WORDS]


class Window(NamedTuple):
    """A spatial and a reduce loop that an operand uses only through `position`."""

    place: Var
    tap: Var
    position: Index

    @property
    def stride(self) -> int:
        return dict(self.position.terms)[self.place]


def factors(body: Node) -> tuple[Node, Node] | None:
    """`a` and `b`, if the body is an unconditional reduction of one binary operation on them.

    Sums of products are the common case, but a max of sums has the same reuse. Casts and other
    unary operations around the binary one are looked through.
    """
    if body.op is not Op.REDUCE or len(body.args) != 2 or body.args[0] is not node.TRUE:
        return None
    value = body.args[1]
    while value.op is not Op.LOAD and len(set(value.args)) == 1:
        value = value.args[0]
    is_binary = value.op in node.ARITHMETIC or (value.op is Op.CALL and value.attr in _DOTS)
    if not is_binary or not all(map(node.loads, value.args)):
        return None
    return value.args[0], value.args[1]


def windows(operand: Node, reducing: Collection[Var]) -> list[Window]:
    found: dict[Index, Window] = {}
    for load in node.loads(operand):
        for index in load.args[1:]:
            loops = [v for v in index.vars if not v.is_size] if index.op is Op.INDEX else []
            if len(loops) != 2 or (loops[0] in reducing) == (loops[1] in reducing):
                continue
            place, tap = sorted(loops, key=lambda loop: loop in reducing)
            scales = dict(index.attr.terms)
            position = place.index * scales.get(place, 0) + tap.index * scales.get(tap, 0)
            if by_window(operand, position):
                found[position] = Window(place, tap, position)
    return list(found.values())
