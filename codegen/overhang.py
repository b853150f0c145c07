"""Lets a register tile run past an edge that depends on run-time sizes.

Such an edge can leave any number of rows. Instead of code for each number, the whole tile is
computed: rows past the edge repeat the last one, and only the stores are guarded.
"""

from collections.abc import Callable, Sequence

from codegen.nesting import Loop
from codegen.storage import Storage
from te import node
from te.index import ZERO, Index, Var, minimum
from te.node import Node, Op
from te.ranges import proves
from te.tensor import Tensor


def overhang(
    loops: Sequence[Loop],
    values: list[Node],
    guards: Sequence[Index],
    storage: Callable[[Tensor], Storage],
) -> tuple[list[Node], list[Index], list[Index]]:
    """A reduction's values, the guards that they still need, and those for its stores alone."""
    first = next((place for place, loop in enumerate(loops) if loop.reduces), len(loops))
    tile = [loop for loop in loops[first:] if loop.is_tile and not loop.reduces]
    if any(part.op is Op.CHECK for part in node.walk(*values)):
        tile = []
    # What is computed inside a loop of the tile holds one row, and the last row is gone by then.
    regions = (part for load in node.loads(*values) for part in storage(load.attr).region)
    moving = {var for part in regions for var in part.base.vars}
    tile = [loop for loop in tile if loop.var not in moving]
    kept, moved = [], []
    for guard in guards:
        own = [loop for loop in tile if loop.var in guard.vars]
        is_open = any(var.is_size for var in guard.vars)
        if is_open and len(own) == 1 and guard.slope(own[0].var) is Index.of(-1):
            var = own[0].var
            last = guard.substitute({var: ZERO})
            if not own[0].is_vector:
                values = [node.substitute(x, {var: minimum(var.index, last)}) for x in values]
            # Repeating a lane would turn a load into a gather, so that needs a padded tensor.
            if not own[0].is_vector or all(
                _is_padded(x, var, storage) for x in node.loads(*values)
            ):
                moved.append(guard)
                guard = last
        kept.append(guard)
    return values, kept, moved


def _is_padded(load: Node, var: Var, storage: Callable[[Tensor], Storage]) -> bool:
    """Whether the load stays inside what is stored, whatever `var` is."""
    for index, size, (base, extent) in zip(
        load.args[1:], load.attr.dims, storage(load.attr).region, strict=True
    ):
        if var in index.vars:
            if index.op is not Op.INDEX or base is not ZERO or extent is not size:
                return False
            if not (proves(index.attr) and proves(size - 1 - index.attr)):
                return False
    return True
