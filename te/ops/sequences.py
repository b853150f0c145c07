"""Batches of sequences with their own lengths, and streams whose state goes in and comes out."""

from typing import Any

import te
from te import dtypes
from te.dtypes import INT64
from te.errors import DeclarationError, DTypeError
from te.expr import Expr
from te.index import ONE, product
from te.ops.common import check_axis, check_integers, check_tensors, clamp, widened
from te.ops.linalg import dense
from te.ops.options import at_least
from te.ops.shapes import reshape, transpose
from te.ops.views import conformed, required, scalar
from te.tensor import Tensor

__all__ = ["cache_conv1d", "cache_matmul", "fsmn", "reverse_sequence", "sequence_mask"]


def reverse_sequence(x: Tensor, lengths: Tensor, *, axis: int = 1, batch_axis: int = 0) -> Tensor:
    """`x` with the first `lengths[b]` steps along `axis` reversed, for each `b` along `batch_axis`.

    The later steps stay. A length that is negative or past the axis raises `BoundsError`.
    """
    name = "reverse_sequence"
    axis, batch_axis = _sequence_axes(name, x, axis, batch_axis)
    valid = checked_lengths(name, lengths_for(name, lengths, x, batch_axis), x.shape[axis])

    def element(*at: Expr) -> Expr:
        t, length = at[axis], valid[at[batch_axis]]
        return x[*at[:axis], te.if_then_else(t < length, length - 1 - t, t), *at[axis + 1 :]]

    reversed_steps: Tensor = te.compute(x.shape, element, name)
    return reversed_steps


def sequence_mask(
    x: Tensor,
    lengths: Tensor,
    mask_value: Any = 0,
    *,
    axis: int = 0,
    batch_axis: int | None = None,
) -> Tensor:
    """`x` with `mask_value` from step `lengths[b]` on along `axis`, for `b` along `batch_axis`.

    By default `x` is (time, batch, ...), or (batch, time, ...) with `axis=1`.
    """
    name = "sequence_mask"
    check_tensors(name, x)
    if batch_axis is None:
        batch_axis = 1 if check_axis(name, axis, x.ndim) == 0 else 0
    axis, batch_axis = _sequence_axes(name, x, axis, batch_axis)
    lengths = lengths_for(name, lengths, x, batch_axis)
    blank = scalar(name, "mask_value", mask_value, x.dtype)
    masked: Tensor = te.compute(
        x.shape, lambda *at: te.if_then_else(at[axis] < lengths[at[batch_axis]], x[at], blank), name
    )
    return masked


def fsmn(
    frame: Tensor,
    past_filter: Tensor,
    future_filter: Tensor,
    history: Tensor,
    counter: Tensor,
    *,
    past_stride: int = 1,
    future_stride: int = 1,
    future_offset: int | None = None,
    unavailable_frames: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of a feedforward sequential memory block: `(y, new history, new counter)`.

    `frame` and `y` are (1, width), the filters (taps, width), and `history` (frames, width) with
    the oldest first. `counter` is one integer. Both start as zeros. The counter goes up by 1. If it
    then exceeds `unavailable_frames`, the frame joins the history and the oldest leaves it. With
    that history `h`, and `c = (past taps - 1) * past_stride`, `y` is the sum of

    - `h[c]`,
    - each `past_filter[i] * h[c - i * past_stride]`,
    - each `future_filter[j] * h[c + future_offset + j * future_stride]`.

    `future_offset` is `past_stride` by default.
    """
    check_tensors("fsmn", frame, past_filter, future_filter, history, counter)
    matrices = (frame, past_filter, future_filter, history)
    if any(m.ndim != 2 or m.dims[1] is not frame.dims[-1] for m in matrices) or frame.shape[0] != 1:
        raise DeclarationError(f"fsmn: {matrices} must be matrices of one width, the first one row")
    if not dtypes.is_integer(counter.dtype) or product(counter.dims) is not ONE:
        raise DTypeError(f"fsmn: the counter must be one integer, but is {counter!r}")
    offset = past_stride if future_offset is None else future_offset
    at_least(1, "fsmn", "past_stride", past_stride)
    at_least(1, "fsmn", "future_stride", future_stride)
    at_least(0, "fsmn", "future_offset", offset)
    at_least(0, "fsmn", "unavailable_frames", unavailable_frames)
    past, future, frames = past_filter.shape[0], future_filter.shape[0], history.shape[0]
    centre = (past - 1) * past_stride
    reaches = te.any(future < 1, centre + offset + (future - 1) * future_stride < frames)
    fits = required(
        te.all(past > 0, centre < frames, reaches),
        f"fsmn: {history!r} must hold every tap of {past_filter!r}, which needs one or more, and "
        f"of {future_filter!r}",
    )
    is_available = counter[(0,) * counter.ndim] >= unavailable_frames
    pushed = _pushed("fsmn", history, frame, False)
    h = te.compute(
        history.shape, lambda *at: te.if_then_else(is_available, pushed[at], history[at])
    )
    i, j = te.reduce_axis(past, "i"), te.reduce_axis(future, "j")

    def memory(_: Expr, d: Expr) -> Any:
        before = te.sum(widened(past_filter[i, d]) * h[centre - i * past_stride, d], i)
        after = te.sum(widened(future_filter[j, d]) * h[centre + offset + j * future_stride, d], j)
        return (h[centre, d] + before + after).astype(frame.dtype)

    return fits(frame.shape, memory, "fsmn"), h, counter + 1


def cache_matmul(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    cache: Tensor,
    *,
    heads: int = 1,
    transposed: bool = False,
    prepend: bool = False,
) -> tuple[Tensor, Tensor]:
    """Push `dense(x, weight, bias)` into a sliding cache: `(the cache by heads, the new cache)`.

    `x` is (1, steps, inputs), `weight` (outputs, inputs), and `cache` (length, outputs), zeros at
    first. The new rows go at the end and the first ones leave, or the other way with `prepend`. The
    first result is (1, heads, length, outputs / heads), with its last two axes swapped if
    `transposed`.
    """
    updated = _project_into("cache_matmul", x, weight, bias, cache, prepend)
    length, width = cache.shape
    if heads < 1 or (isinstance(width, int) and width % heads):
        raise DeclarationError(f"cache_matmul: {cache!r} does not split into {heads!r} heads")
    by_heads = reshape(updated, (1, length, heads, width // heads))
    return transpose(by_heads, (0, 2, 3, 1) if transposed else (0, 2, 1, 3)), updated


def cache_conv1d(
    x: Tensor, weight: Tensor, bias: Tensor | None, cache: Tensor
) -> tuple[Tensor, Tensor]:
    """Append a convolution of width 1 to a sliding cache: `(the cache transposed, the new cache)`.

    `weight` is (outputs, inputs, 1), and the other operands are those of `cache_matmul`. The first
    result is (1, outputs, length).
    """
    check_tensors("cache_conv1d", weight)
    if weight.ndim != 3 or weight.dims[2] is not ONE:
        raise DeclarationError(f"cache_conv1d: {weight!r} must be (outputs, inputs, 1)")
    updated = _project_into(
        "cache_conv1d", x, reshape(weight, weight.shape[:2]), bias, cache, False
    )
    return reshape(updated.T, (1, *cache.shape[::-1])), updated


def checked_lengths(name: str, lengths: Tensor, steps: Any) -> Tensor:
    """`lengths` in int64. A call fails unless each is from 0 to `steps`."""
    message = f"{name}: each of the lengths {lengths.name!r} must be from 0 to {steps}"

    def valid(n: Expr) -> Expr:
        # Clamped too, so that a bad length causes no other error in place of this one.
        clamped = clamp(n.astype(INT64), 0, steps)
        return te.checked(clamped, (n >= 0) & (n <= steps), message)

    return te.elementwise(valid, lengths, name="lengths")


def lengths_for(name: str, lengths: Tensor, x: Tensor, batch_axis: int) -> Tensor:
    """`lengths`, which must have an integer for each sequence of `x`."""
    check_integers(name, "the lengths", lengths)
    message = f"{name}: {lengths!r} must have a length for each of {x.shape[batch_axis]} sequences"
    return conformed(name, lengths, [x.dims[batch_axis]], message)


def _sequence_axes(name: str, x: Tensor, axis: int, batch_axis: int) -> tuple[int, int]:
    check_tensors(name, x)
    time, batch = check_axis(name, axis, x.ndim), check_axis(name, batch_axis, x.ndim)
    if time == batch:
        raise DeclarationError(f"{name}: axis {axis} and batch_axis {batch_axis} are the same axis")
    return time, batch


def _project_into(
    name: str, x: Tensor, weight: Tensor, bias: Tensor | None, cache: Tensor, prepend: bool
) -> Tensor:
    check_tensors(name, x, weight, cache)
    is_step = x.ndim == 3 and x.dims[0] is ONE and cache.ndim == 2
    if not is_step or weight.dims != (cache.dims[1], x.dims[2]):
        raise DeclarationError(
            f"{name}: {x!r}, {weight!r} and {cache!r} must be (1, steps, inputs), (outputs, "
            "inputs) and (length, outputs)"
        )
    return _pushed(name, cache, dense(reshape(x, x.shape[1:]), weight, bias), prepend)


def _pushed(name: str, cache: Tensor, rows: Tensor, prepend: bool) -> Tensor:
    """`cache` with `rows` at one end, and as many of its own gone from the other."""
    if rows.dtype != cache.dtype:
        raise DTypeError(f"{name}: the new rows are {rows.dtype}, so {cache!r} must be too")
    new = rows.shape[0]
    kept = cache.shape[0] - new
    fits = required(kept >= 0, f"{name}: {new} new rows do not fit in {cache!r}")

    def element(t: Expr, j: Expr) -> Expr:
        if prepend:
            return te.if_then_else(t < new, rows[t, j], cache[t - new, j])
        return te.if_then_else(t < kept, cache[t + new, j], rows[t - kept, j])

    return fits(cache.shape, element, name)
