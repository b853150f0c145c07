"""Attention that keeps a matrix of fixed size in place of past keys and values."""

from typing import Any

import te
from te import dtypes
from te.errors import DeclarationError
from te.ops.common import check_float
from te.ops.shapes import reshape, transpose
from te.tensor import Tensor

__all__ = ["linear_attention"]


def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor | None = None,
    *,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    all_states: bool = False,
) -> tuple[Tensor, ...]:
    """Linear attention, with optional gates and the delta rule. It gives the output and last state.

    `query` and `key` are `(batch, time, heads, width)`, and `value` ends in `depth` instead. Each
    head of `value` has a state `S`, which starts from `state` `(batch, heads, width, depth)` or
    from zero. At each step, in float32 or wider:

    1. `S *= exp(decay)`, if `decay` `(batch, time, heads, width or 1)` is given.
    2. `u = beta * (v - Sᵀk)` if `beta` `(batch, time, heads or 1)` is given, or else `u = v`.
    3. `S += k uᵀ`, and the output is `scale * Sᵀq`. `scale` is `width ** -0.5` by default.

    Neighbouring heads share one where there are fewer: of `key` than `value`, or of either of
    `query` and `value` than the other. `all_states` adds a third result, the state after each step,
    as `(batch, time, heads, width, depth)`.
    """
    _check(query, key, value, state, decay, beta)
    batch, time, heads, depth = value.shape
    width, kept = query.shape[3], (value if state is None else state).dtype
    wide = dtypes.accumulator(query.dtype if kept != dtypes.FLOAT64 else kept)
    readers = max(query.shape[2] // heads, 1)  # of each state
    factor = te.rsqrt(te.const(1, wide) * width) if scale is None else scale

    def of_head(x: Tensor, b: Any, t: Any, head: Any, *rest: Any, among: Any = heads) -> Any:
        return x[b, t, head // (among // x.shape[2]), *rest].astype(wide)

    gates = None if decay is None else te.elementwise(lambda g: te.exp(g.astype(wide)), decay)

    def run(p: Any, b: Any, h: Any) -> Any:
        memory, update = p.array((width, depth), wide, name="state"), p.array((depth,), wide)
        out = p.array((time, readers, depth), wide, name="out")
        history = [p.array((time, width, depth), kept, name="states")] if all_states else []
        if state is not None:
            with p.range(width, name="i") as i, p.range(depth, name="j") as j:
                memory[i, j] = state[b, h, i, j].astype(wide)
        with p.range(time, name="t") as t:
            with p.range(depth, name="j") as j:
                update[j] = value[b, t, h, j].astype(wide)
            if gates is not None or beta is not None:
                with p.range(width, name="i") as i, p.range(depth, name="j") as j:
                    if gates is not None:
                        memory[i, j] *= gates[b, t, h, 0 if gates.shape[3] == 1 else i]
                    if beta is not None:
                        update[j] -= memory[i, j] * of_head(key, b, t, h, i)
            rate = 1 if beta is None else of_head(beta, b, t, h)
            with p.range(width, name="i") as i:
                with p.range(depth, name="j") as j:
                    memory[i, j] += of_head(key, b, t, h, i) * rate * update[j]
                    for states in history:
                        states[t, i, j] = memory[i, j].astype(kept)
                with p.range(readers, name="r") as r, p.range(depth, name="j") as j:
                    q = of_head(query, b, t, h * readers + r, i, among=heads * readers)
                    out[t, r, j] += q * factor * memory[i, j]
        return out, memory, *history

    out, last, *history = te.program((batch, heads), run, name="linear_attention")
    output = reshape(transpose(out, (0, 2, 1, 3, 4)), (batch, time, heads * readers, depth))
    states = [transpose(x, (0, 2, 1, 3, 4)) for x in history]
    return output.astype(query.dtype), last.astype(kept), *states


def _check(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor | None,
    decay: Tensor | None,
    beta: Tensor | None,
) -> None:
    optional = (x for x in (state, decay, beta) if x is not None)
    check_float("linear_attention", query, key, value, *optional)
    if any(x.ndim != 4 or not x.dims[2].value for x in (query, key, value)):
        raise DeclarationError(
            f"linear_attention: {query!r}, {key!r} and {value!r} must be (batch, time, heads, "
            "width), with a fixed and positive number of heads"
        )
    asking, keyed, heads = (x.dims[2].const for x in (query, key, value))
    if heads % keyed or max(asking, heads) % min(asking, heads):
        raise DeclarationError(
            f"linear_attention: {asking} query and {keyed} key heads do not suit {heads} of values"
        )
    batch, time, _, width = query.shape
    for name, x, shapes in (
        ("key", key, [(batch, time, keyed, width)]),
        ("value", value, [(batch, time, *value.shape[2:])]),
        ("state", state, [(batch, heads, width, value.shape[3])]),
        ("decay", decay, [(batch, time, heads, n) for n in (width, 1)]),
        ("beta", beta, [(batch, time, n) for n in (heads, 1)]),
    ):
        if x is not None and x.shape not in shapes:
            allowed = " or ".join(map(str, shapes))
            raise DeclarationError(f"linear_attention: {name} must be {allowed}, but is {x!r}")
