"""Running totals, and selection by them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import te
from te import dtypes
from te.dtypes import BOOL, FLOAT32
from te.expr import Expr, Size
from te.index import product
from te.ops.common import check_float, check_tensors, total_type, widened
from te.ops.lines import Lines, flat_unless
from te.ops.selection import compress, nonzero
from te.tensor import Tensor

__all__ = ["compress", "cumprod", "cumsum", "logcumsumexp", "nonzero"]

CHAIN = 128  # float32 additions in a row that stay within 1e-5 of their magnitudes
_LEVEL = 16  # plain additions for each compensated one
_WIDE = 8  # lines side by side that fill a vector


def cumsum(
    x: Tensor,
    axis: int | None = None,
    dtype: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """The running sum along `axis`, or of the flattened tensor.

    `exclusive` leaves each element out of its own sum, so the first is 0. `reverse` runs from the
    end. Integers and booleans are added in 64 bits unless `dtype` is given.
    """
    x, axis = _converted("cumsum", x, axis, dtype)
    is_short = isinstance(length := x.shape[axis], int) and length <= CHAIN
    if is_short or dtypes.accumulator(x.dtype) != FLOAT32:
        return _running("cumsum", lambda a, b: a + b, 0, x, axis, exclusive, reverse)
    if product(x.dims[axis + 1 :]).hi >= _WIDE or product(x.dims[:axis]).lo >= _WIDE:
        return _sum_in_levels(x, axis, exclusive, reverse)
    lines = Lines.of("cumsum", x, axis)
    return lines.restore(_sum_in_blocks(lines.matrix, exclusive, reverse))


def cumprod(
    x: Tensor,
    axis: int | None = None,
    dtype: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """The running product, with the options of `cumsum`. An exclusive one starts at 1."""
    # Never in blocks: one that overflows would turn the zeros after an earlier zero into NaN.
    x, axis = _converted("cumprod", x, axis, dtype)
    return _running("cumprod", lambda a, b: a * b, 1, x, axis, exclusive, reverse)


def logcumsumexp(
    x: Tensor, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))` without overflow or underflow, with the options of `cumsum`."""
    check_float("logcumsumexp", x)
    x, axis = flat_unless("logcumsumexp", x, axis)
    wide = x.astype(dtypes.accumulator(x.dtype))
    # Sums are kept relative to the running peak, so that no exponential waits for the one before.
    peak = _running("peak", te.maximum, -float("inf"), wide, axis, False, reverse)
    before = _running("peak", te.maximum, -float("inf"), wide, axis, True, reverse)

    def ratio(low: Expr, high: Expr) -> Expr:
        return te.if_then_else(low == high, 1, te.exp(low - high))

    decay = te.elementwise(ratio, before, peak, name="decay")
    term = te.elementwise(ratio, wide, peak, name="term")
    zero = te.const(0, wide.dtype)
    total = te.scan(
        x.shape,
        lambda state, *at: compensated_add((state[0] * decay[at], state[1] * decay[at]), term[at]),
        init=(zero, zero),
        axis=axis,
        reverse=reverse,
        exclusive=exclusive,
        result=lambda state, *at: state[0],
        name="total",
    )
    return te.elementwise(
        lambda s, shift: (te.log(s) + shift).astype(x.dtype),
        total,
        before if exclusive else peak,
        name="logcumsumexp",
    )


def compensated_add(state: tuple[Expr, Expr], value: Expr) -> tuple[Expr, Expr]:
    """A step of Kahan's sum. The state is the total, and the excess that rounding has put in it."""
    total, excess = state
    term = value - excess
    grown = total + term
    return grown, te.if_then_else(te.isfinite(grown), (grown - total) - term, 0)


def _converted(name: str, x: Tensor, axis: int | None, dtype: Any) -> tuple[Tensor, int]:
    check_tensors(name, x)
    x = x.astype(total_type(x.dtype, dtype))
    return flat_unless(name, x, None if x.ndim == 0 and axis in (0, -1) else axis)


def _running(
    name: str,
    combine: Callable[[Expr, Expr], Expr],
    start: float,
    x: Tensor,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Tensor:
    running: Tensor = te.scan(
        x.shape,
        lambda state, *at: combine(state, widened(x[at])),
        init=te.const(bool(start) if x.dtype == BOOL else start, dtypes.accumulator(x.dtype)),
        axis=axis,
        reverse=reverse,
        exclusive=exclusive,
        result=lambda state, *at: state.astype(x.dtype),
        name=name,
    )
    return running


def _sum_in_levels(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """Plain sums within blocks, which keeps each step short, and compensated ones across them."""

    def step(state: tuple[Expr, Expr, Expr], *at: Expr) -> tuple[Expr, ...]:
        done = x.shape[axis] - 1 - at[axis] if reverse else at[axis]
        carried = (*compensated_add(state[:2], state[2]), 0)
        *before, recent = map(
            partial(te.if_then_else, done % _LEVEL < 1), carried, state, strict=False
        )
        return (*before, recent + widened(x[at]))

    running: Tensor = te.scan(
        x.shape,
        step,
        init=(te.const(0, FLOAT32),) * 3,
        axis=axis,
        reverse=reverse,
        exclusive=exclusive,
        result=lambda state, *at: (state[0] + state[2]).astype(x.dtype),
        name="cumsum",
    )
    return running


def _sum_in_blocks(x: Tensor, exclusive: bool, reverse: bool) -> Tensor:
    """The running sums of a few rows. Each block starts from the sum of the blocks before it."""
    rows, length = x.shape
    whole, i = length // CHAIN, te.reduce_axis(CHAIN, "i")
    totals = te.compute(
        (rows, (length + CHAIN - 1) // CHAIN),
        lambda row, b: te.sum(widened(x[row, b * CHAIN + i]), i, b * CHAIN + i < length),
        name="totals",
    )
    offsets = _sum_in_levels(totals, 1, True, reverse)

    def sums(first: Size, count: Size, size: Size) -> Any:
        return te.scan(
            (rows, count, size),
            lambda total, row, b, i: total + widened(x[row, (first + b) * CHAIN + i]),
            init=te.const(0, FLOAT32),
            axis=2,
            reverse=reverse,
            exclusive=exclusive,
            result=lambda total, row, b, i: (offsets[row, first + b] + total).astype(x.dtype),
            name="block_sums",
        )

    blocks, rest = sums(0, whole, CHAIN), sums(whole, 1, length % CHAIN)

    def element(row: Expr, t: Expr) -> Expr:
        early, late = blocks[row, t // CHAIN, t % CHAIN], rest[row, 0, t - whole * CHAIN]
        return te.if_then_else(t < whole * CHAIN, early, late)

    joined: Tensor = te.compute(x.shape, element, "cumsum")
    return joined
