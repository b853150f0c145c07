import numpy as np
from scipy.special import expit

from tensorc import BoundsError
from tests.operators.table import array, case, data, failure, refusal

GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def cell_of(kind, x, w, r, wb, rb, h, c, peepholes, clip=None, **options):
    def sigmoid(v):
        return expit(np.clip(v, -clip, clip) if clip else v)

    def tanh(v):
        return np.tanh(np.clip(v, -clip, clip) if clip else v)

    inputs, past = (np.split(v, GATES[kind]) for v in (w @ x + wb, r @ h + rb))
    sums = [a + b for a, b in zip(inputs, past, strict=True)]
    if kind == "rnn":
        return tanh(sums[0]), c
    if kind == "gru":
        z, reset = sigmoid(sums[0]), sigmoid(sums[1])
        linear = options.get("linear_before_reset")
        kept = reset * past[2] if linear else np.split(r @ (reset * h) + rb, 3)[2]
        return (1 - z) * tanh(inputs[2] + kept) + z * h, c
    i = sigmoid(sums[0] + peepholes[0] * c)
    f = 1 - i if options.get("coupled") else sigmoid(sums[2] + peepholes[2] * c)
    c = f * c + i * tanh(sums[3])
    return sigmoid(sums[1] + peepholes[1] * c) * np.tanh(c), c


def unrolled(
    kind, x, w, r, b=None, direction="forward", batch_first=False, peepholes=None, **given
):
    def turned(v):
        return v.swapaxes(0, 1) if batch_first else v

    x = turned(x)
    shape = (len(r), x.shape[1], r.shape[2])
    h, c = (turned(given[s]).copy() if s in given else np.zeros(shape) for s in ("hidden", "cell"))
    b = np.zeros((len(r), 2 * r.shape[1])) if b is None else b
    y = np.zeros((len(x), *shape))
    for d, n in np.ndindex(shape[:2]):
        steps = range(given["lengths"][n] if "lengths" in given else len(x))
        peeps = np.zeros(3) if peepholes is None else np.split(peepholes[d], 3)
        for t in steps[::-1] if d or direction == "reverse" else steps:
            operands = (x[t, n], w[d], r[d], *np.split(b[d], 2), h[d, n], c[d, n], peeps)
            h[d, n], c[d, n] = cell_of(kind, *operands, **given)
            y[t, d, n] = h[d, n]
    y = y.transpose(2, 0, 1, 3) if batch_first else y
    return (y, turned(h), turned(c))[: 3 if kind == "lstm" else 2]


def operands(kind, steps=3, batch=2, width=3, directions=1, dtype="float32"):
    rows = GATES[kind] * width
    shapes = {
        "x": (steps, batch, 2),
        "w": (directions, rows, 2),
        "r": (directions, rows, width),
        "b": (directions, 2 * rows),
    }
    return {name: data(*shape, dtype=dtype) for name, shape in shapes.items()}


def layer(kind, given, sizes=None, constants=(), **options):
    keywords = "".join(f", {name}={name}" for name in options)
    case(
        f"{kind}({', '.join(given)}{keywords})",
        lambda **values: unrolled(kind, **values),
        **given,
        **options,
        sizes=sizes or {},
        constants=constants,
    )


for kind in GATES:
    layer(kind, operands(kind, batch=1, width=9), constants=("w", "r", "b"))
    lengths = array([3, 0, 1, 2, 3], "int32")
    both = operands(kind, batch=5, directions=2)
    layer(kind, both, direction="bidirectional", lengths=lengths, hidden=data(2, 5, 3), clip=0.8)
layer("rnn", operands("rnn", steps=0), hidden=data(1, 2, 3))
layer("rnn", operands("rnn", batch=0))
layer("rnn", operands("rnn"), hidden=data(1, 2, 3), sizes={"x": ".a.", "hidden": ".b."})
layer("rnn", operands("rnn", dtype="float64"), sizes={"x": "t.."})
layer("rnn", dict(list(operands("rnn", 2, 1, 131).items())[:3]))
layer(
    "gru",
    operands("gru", batch=3),
    sizes={"x": "tb."},
    linear_before_reset=True,
    direction="reverse",
)
layer("gru", operands("gru", dtype="float16"))
layer("lstm", operands("lstm"), batch_first=True, hidden=data(3, 1, 3), cell=data(3, 1, 3))
layer("lstm", operands("lstm"), sizes={"x": "t.."}, peepholes=data(1, 9), coupled=True)
layer("lstm", operands("lstm"), peepholes=data(1, 9), cell=data(1, 2, 3))
case(
    "rnn(x, w, w, direction='bidirectional', activations=[lambda v: v, lambda v: 2 * v])[0]",
    lambda: np.reshape([[1.0, 10], [3, 4]], (2, 2, 1, 1)),
    x=array([[[1]], [[2]]]),
    w=np.ones((2, 1, 1), "float32"),
)
failure(
    "rnn(x, w, r, lengths=n)",
    BoundsError,
    "from 0 to 3",
    **operands("rnn"),
    n=array([1, 4], "int32"),
)
refusal("lstm(x, w, r)", r"weight must be \(1, 12, 2\)", **operands("gru"))
refusal("gru(x, w, r, direction='both')", "must be one of", **operands("gru"))
refusal("gru(x, w, r, activations=[te.tanh])", "must be 2 functions", **operands("gru"))
refusal("rnn(x, w, r, clip=0)", "positive", **operands("rnn"))
