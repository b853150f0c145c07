import numpy as np

from tests.operators.table import FLOATS, INF, NAN, case, data, refusal


def attention(
    q, k, v, mask=None, causal=False, scale=None, softcap=None, window=(None, None), offset=0
):
    for axis in range(q.ndim - 2):
        k, v = (np.repeat(x, q.shape[axis] // x.shape[axis], axis) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = softcap * np.tanh(scores / softcap) if softcap else scores
    if mask is not None:
        scores = np.where(mask, scores, -INF) if mask.dtype == bool else scores + mask
    y = np.zeros((*q.shape[:-1], v.shape[-1]))
    left, right = (INF if side is None else side for side in window)
    for *head, i in np.ndindex(q.shape[:-1]):
        at, keys = i + np.broadcast_to(offset, q.shape[:-2])[*head], np.arange(k.shape[-2])
        seen = (
            (at - left <= keys)
            & (keys <= at + (0 if causal else right))
            & (scores[*head, i] != -INF)
        )
        if seen.any():
            powers = np.exp(scores[*head, i][seen] - scores[*head, i][seen].max())
            y[*head, i] = powers / powers.sum() @ v[*head][seen]
    return y


def attend(queries, keys, width=7, dtype="float32", sizes=None, **options):
    q, k, v = (data(*shape, dtype=dtype) for shape in (queries, keys, (*keys[:-1], width)))
    given = "".join(f", {name}={name}" for name in options)
    case(
        f"attention(q, k, v{given})",
        lambda **given: attention(**given),
        q=q,
        k=k,
        v=v,
        **options,
        sizes=sizes or {},
    )


for dtype in FLOATS:
    attend((2, 3, 5, 8), (2, 3, 19, 8), dtype=dtype)
attend((37, 16), (37, 16), causal=True)
attend((2, 6, 5, 8), (1, 2, 11, 8), causal=True, offset=6, scale=20.0)
attend((1, 4, 1, 8), (1, 2, 19, 8), softcap=1.5, mask=data(19))
attend((2, 2, 7, 4), (2, 2, 9, 4), window=(2, 1), offset=np.array([[-3], [2]]))
hidden = data(2, 1, 5, 11, dtype="bool")
hidden[0, 0, 2] = False
attend((2, 3, 5, 8), (2, 3, 11, 8), mask=hidden)
attend((2, 3, 5, 8), (2, 3, 11, 8), mask=np.where(hidden, data(5, 11), -INF), causal=True)
attend((2, 5, 8), (2, 0, 8))
attend((2, 4, 5, 8), (2, 2, 11, 8), causal=True, sizes={"q": "n.qd", "k": "n.kd", "v": "n.k."})
poisoned = data(3, 4)
poisoned[1, 2] = NAN
case("attention(q, k, v)", attention, q=poisoned, k=data(5, 4), v=data(5, 2), mask=None)
operands = {"q": data(3, 2, 4), "k": data(3, 5, 4), "v": data(3, 5, 2)}
refusal("attention(q, v, k)", "takes", **operands)
refusal("attention(q, k, v)", "divide", **operands | {"q": data(4, 2, 4)})
refusal("attention(q, k, v, mask)", "broadcast", **operands, mask=data(2, 3, 2, 5))
refusal("attention(q, k, v, mask)", "floats or booleans", **operands, mask=data(5, dtype="int8"))
refusal("attention(q, k, v, window=(-1, 0))", "window", **operands)
refusal("attention(q, k, v, softcap=0)", "softcap", **operands)


def rotary(x, cos, sin, interleaved):
    pairs = cos.shape[-1]
    a, b = (
        (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
        if interleaved
        else (slice(pairs), slice(pairs, 2 * pairs))
    )
    turned, y = (x[..., a] + 1j * x[..., b]) * (cos + 1j * sin), x.copy()
    y[..., a], y[..., b] = turned.real, turned.imag
    return y


for interleaved in (False, True):
    for shape, table, dtype, sizes in [
        ((2, 3, 5, 38), (5, 19), "float32", {}),
        ((2, 5, 3, 11), (2, 5, 1, 3), "float16", {}),
        ((5, 32), (5, 16), "float64", {"x": "n.", "cos": "n.", "sin": "n."}),
        ((0, 2), (1,), "float32", {}),
    ]:
        x, cos, sin = (data(*dims, dtype=dtype) for dims in (shape, table, table))
        case(
            "rotary_embedding(x, cos, sin, interleaved=interleaved)",
            rotary,
            x=x,
            cos=cos,
            sin=sin,
            interleaved=interleaved,
            sizes=sizes,
        )
refusal("rotary_embedding(x, cos, cos)", "at most half", x=data(2, 5), cos=data(2, 3))
refusal("rotary_embedding(x, cos, cos)", "broadcast", x=data(2, 6), cos=data(3, 3))
