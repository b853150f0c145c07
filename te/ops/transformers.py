"""Attention, and the rotation that tells it positions."""

import math
from collections.abc import Sequence

import numpy as np

from te import dtypes, functions, reduction
from te.declare import axes_for, broadcast_read, elementwise
from te.dtypes import BOOL
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, from_index
from te.index import ONE, Index, Var
from te.ops.common import check_broadcasts, check_float, result, widened
from te.ops.contractions import wide_dot
from te.ops.options import check_finite, check_positive
from te.ops.reductions import reduce
from te.ops.softmaxes import peak_and_powers
from te.tensor import Tensor

__all__ = ["attention", "rotary_embedding"]


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    window: tuple[int | None, int | None] = (None, None),
    offset: Size | Tensor = 0,
) -> Tensor:
    """`softmax(query @ keyᵀ * scale + mask) @ value`, in the type of `query`.

    `query` is (..., queries, depth), `key` is (..., keys, depth) and `value` is (..., keys, width).
    Along each leading axis, `key` and `value` have the extent of `query`, or a divisor of it:
    consecutive query heads then share one. `scale` is `1 / sqrt(depth)` by default. `softcap`
    turns each scaled score `s` into `softcap * tanh(s / softcap)`, before the mask.

    `mask` broadcasts to (..., queries, keys). Floats are added, and booleans say which keys are
    seen. Query `i` stands at key `i + offset`, where `offset` may be integers that broadcast to
    the leading axes. With `causal` it sees no later key, and with `window=(left, right)` at most
    so many on either side (`None` is no limit). A query that sees no key gives zeros.
    """
    _check_attention(query, key, value)
    *batch, i, j = axes = axes_for([*query.dims[:-1], key.dims[-2]])
    d = reduction.reduce_axis(query.shape[-1], "d")
    score = wide_dot(query[*map(Axis, batch), Axis(i), d], _shared(key, batch, Axis(j), d), [d])
    if scale is None:
        depth = from_index(query.dims[-1]).astype(score.dtype)
        score = score * functions.rsqrt(functions.maximum(depth, 1))
    else:
        score = score * float(scale)
    if softcap is not None:
        check_finite("attention", softcap=softcap)
        check_positive("attention", softcap=softcap)
        score = functions.tanh(score * (1 / float(softcap))) * float(softcap)
    seen = _within_reach(axes, causal, window, offset)
    if mask is not None:
        entry = _broadcast("attention", mask, axes)
        if mask.dtype == BOOL:
            seen = seen & entry
        elif dtypes.is_float(mask.dtype):
            score = score + entry.astype(score.dtype)
        else:
            raise DTypeError(f"attention: the mask must be floats or booleans, but is {mask!r}")
    scores = result("attention_scores", axes, functions.if_then_else(seen, score, -math.inf))
    weights = _softmax(scores)

    k, e = reduction.reduce_axis(key.shape[-2], "k"), Var("e", value.dims[-1])
    mixed = wide_dot(weights[*map(Axis, batch), Axis(i), k], _shared(value, batch, k, Axis(e)), [k])
    return result("attention", [*batch, i, e], mixed.astype(query.dtype))


def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """Turn pairs `(a, b)` of the last axis of `x` into `(a * cos - b * sin, a * sin + b * cos)`.

    `cos` and `sin` are (..., pairs), and broadcast to the other axes of `x`. Pair `p` is the
    elements `p` and `p + pairs`, or `2 * p` and `2 * p + 1` if `interleaved`. Elements past
    `2 * pairs` stay as they are.
    """
    name = "rotary_embedding"
    check_float(name, x, cos, sin)
    fits = x.ndim and cos.ndim and cos.dims == sin.dims
    if not fits or (x.dims[-1] - cos.dims[-1] * 2).lo < 0:
        raise DeclarationError(
            f"{name}: {cos!r} and {sin!r} need one shape, whose last extent is at most half that "
            f"of {x!r}"
        )
    *rows, d = axes = axes_for(x.dims)
    pairs = cos.dims[-1]
    check_broadcasts(name, cos, [*x.dims[:-1], pairs])

    def element(at: Index) -> Expr:
        return widened(x[*map(Axis, rows), from_index(at)])

    def turned(pair: Index, partner: Expr) -> Expr:
        c, s = (widened(broadcast_read(t, rows, from_index(pair))) for t in (cos, sin))
        total: Expr = element(d.index) * c + partner * s
        return total

    at = d.index
    if interleaved:
        first, second = (
            turned(at // 2, -element(at // 2 * 2 + 1)),
            turned(at // 2, element(at // 2 * 2)),
        )
        is_first = from_index(at % 2) < 1
    else:
        first, second = turned(at, -element(at + pairs)), turned(at - pairs, element(at - pairs))
        is_first = Axis(d) < from_index(pairs)
    rotated = functions.if_then_else(is_first, first, second)
    value = functions.if_then_else(Axis(d) < from_index(pairs * 2), rotated, element(at))
    return result(name, axes, value.astype(x.dtype))


def _check_attention(query: Tensor, key: Tensor, value: Tensor) -> None:
    check_float("attention", query, key, value)
    fits = query.ndim == key.ndim == value.ndim >= 2 and key.dims[:-1] == value.dims[:-1]
    leading = zip(query.dims[:-2], key.dims[:-2], strict=False)
    divides = all(own is shared or (own // shared) * shared is own for own, shared in leading)
    if not (fits and divides and query.dims[-1] is key.dims[-1]):
        raise DeclarationError(
            "attention takes (..., queries, depth), (..., keys, depth) and (..., keys, width), "
            f"where the keys' leading extents divide the queries', but got {query!r}, {key!r} "
            f"and {value!r}"
        )


def _shared(x: Tensor, batch: Sequence[Var], row: Expr, column: Expr) -> Expr:
    """An element of the keys or the values that the query heads at `batch` use."""

    def head(axis: Var, count: Index) -> Expr | int:
        if count is ONE or count is axis.extent:
            return 0 if count is ONE else Axis(axis)
        return from_index(axis.index // (axis.extent // count))

    return x[*map(head, batch, x.dims, strict=False), row, column]


def _within_reach(
    axes: Sequence[Var], causal: bool, window: tuple[int | None, int | None], offset: Size | Tensor
) -> Expr:
    """Whether the query may see the key, by their positions alone."""
    is_pair = isinstance(window, Sequence) and len(window) == 2
    if not is_pair or not all(w is None or (isinstance(w, int) and w >= 0) for w in window):
        raise DeclarationError(f"attention: window must be two counts or None, but is {window!r}")
    *batch, i, j = axes
    shift = _broadcast("attention", offset, batch) if isinstance(offset, Tensor) else offset
    ahead = Axis(j) - Axis(i) - shift
    if not dtypes.is_integer(ahead.dtype):
        raise DTypeError(f"attention: offset must be an integer, but is {offset!r}")
    left, right = window[0], 0 if causal else window[1]
    return functions.all(left is None or ahead >= -left, right is None or ahead <= right)


def _softmax(scores: Tensor) -> Tensor:
    """Along the last axis, with zeros for a row that holds only -inf."""
    # From a finite peak, the powers of such a row are 0 and not NaN.
    powers = peak_and_powers("attention", scores, -1, float(np.finfo(scores.dtype).min))[1]
    # Any other row has a 1 among its powers.
    scale = reduce(
        "attention_scale",
        lambda v, k: 1 / functions.maximum(reduction.sum(v, k), 1),
        powers,
        -1,
        True,
    )
    return elementwise(lambda p, s: p * s, powers, scale, name="attention_weights")


def _broadcast(name: str, x: Tensor, axes: Sequence[Var]) -> Expr:
    check_broadcasts(name, x, [axis.extent for axis in axes])
    return broadcast_read(x, axes)
