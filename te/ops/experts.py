"""Products in which each row picks its own matrices, as in a mixture of experts."""

from typing import Any

import te
from te.errors import DeclarationError
from te.expr import Axis, Expr
from te.ops.common import check_integers, check_tensors, clamp
from te.ops.contractions import dot
from te.tensor import Tensor

_BLOCK = 24  # rows that share one pass over a matrix


def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Each row times each matrix that it picks: `x[i] @ weights[g] + bias[g]`, `g = groups[i, s]`.

    `x` is (rows, inputs), `weights` is (groups, inputs, outputs), `bias` is (groups, outputs), and
    the integers `groups` are (rows, picks). The result is (rows, picks, outputs). A group that
    does not exist, a negative one too, is an error.
    """
    name = "grouped_matmul"
    check_tensors(name, x, weights, groups, *([] if bias is None else [bias]))
    check_integers(name, "the groups", groups)
    ranks = (x.ndim, weights.ndim, groups.ndim) == (2, 3, 2)
    fits = ranks and x.dims == (groups.dims[0], weights.dims[1])
    if not fits or (bias is not None and bias.dims != weights.dims[::2]):
        raise DeclarationError(
            f"{name} takes (rows, inputs), (groups, inputs, outputs), (rows, picks) and perhaps "
            f"(groups, outputs), but got {x!r}, {weights!r}, {groups!r} and {bias!r}"
        )
    k = te.reduce_axis(x.shape[1], "k")

    def product(element: Expr, group: Expr, j: Axis) -> Expr:
        return dot(element, weights[group, k, j], [k], None if bias is None else bias[group, j])

    shape, count = (*groups.shape, weights.shape[2]), weights.dims[0].value
    # Each group leaves part of a block empty, which only many rows repay.
    if not count or (groups.dims[0] * groups.dims[1]).lo < count * _BLOCK // 2:
        direct: Tensor = te.compute(shape, lambda i, s, j: product(x[i, k], groups[i, s], j), name)
        return direct
    slots, owners, rows = _into_blocks(groups, count)
    sorted_rows = te.compute(
        (*rows.shape, x.shape[1]), lambda b, r, c: x[_clamped(rows[b, r], x), c], f"{name}_rows"
    )
    blocks = te.compute(
        (*rows.shape, weights.shape[2]),
        lambda b, r, j: product(sorted_rows[b, r, k], _clamped(owners[b], weights), j),
        f"{name}_blocks",
    )
    restored: Tensor = te.compute(
        shape, lambda i, s, j: blocks[slots[i, s] // _BLOCK, slots[i, s] % _BLOCK, j], name
    )
    return restored


def _into_blocks(groups: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Deal the picks into blocks of one group each.

    Gives each pick's slot, each block's group, and each slot's row. Spare ones hold 0.
    """
    most = (groups.shape[0] * groups.shape[1] + count * (_BLOCK - 1)) // _BLOCK

    def deal(p: Any) -> Any:
        slots, rows = p.array(groups.shape, "int64"), p.array((most, _BLOCK), "int64")
        owners, opened = p.array((most,), "int64"), p.variable(0, "int64")
        free = p.array((count,), "int64", name="by_group")  # the next slot of each
        with p.range(groups.shape[0], name="i") as i, p.range(groups.shape[1], name="s") as s:
            group = groups[i, s]
            with p.when(free[group] % _BLOCK == 0):
                free[group], owners[opened.value] = opened.value * _BLOCK, group.astype("int64")
                opened.value += 1
            slot = free[group]
            slots[i, s], rows[slot // _BLOCK, slot % _BLOCK], free[group] = slot, i, slot + 1
        return slots, owners, rows

    slots, owners, rows = te.program((), deal, name="grouped_matmul_deal")
    return slots, owners, rows


def _clamped(index: Expr, x: Tensor) -> Expr:
    """An index that is known to be in range, written so that no check is made of it."""
    return clamp(index, 0, x.shape[0] - 1)
