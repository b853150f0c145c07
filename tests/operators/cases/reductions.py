import numpy as np

from tests.operators.pointwise import ported
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal

ROWS = array(
    [[2, NAN, 7], [3, 7, 7], [-INF] * 3, [-3, -2, -1], [1, INF, 1], [NAN, 0, NAN], [NAN, INF, 0]]
)
EXCLUDE = (
    "with `exclude`, pass the other axes; no axes mean `None`, and NNVM then gives shape `(1,)`"
)


def _logsumexp(x, axis, keepdims):
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def _position(find):
    def oracle(x, axis, keepdims):
        if not isinstance(axis, tuple):
            return find(x, axis, keepdims=keepdims)
        axes = sorted(a % x.ndim for a in axis)
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        found = find(moved.reshape(*moved.shape[: x.ndim - len(axes)], -1), -1)
        return np.expand_dims(found, axes) if keepdims else found

    return oracle


ORACLES = {
    name: getattr(np, name)
    for name in ("sum", "prod", "mean", "var", "std", "max", "min", "all", "any")
} | {
    "argmax": _position(np.argmax),
    "argmin": _position(np.argmin),
    "logsumexp": _logsumexp,
    "vector_norm": np.linalg.vector_norm,
}


def _oracle(name):
    return lambda x, axis=None, keepdims=False: ORACLES[name](x, axis=axis, keepdims=keepdims)


def _values(name, *shape, dtype="float32"):
    """Data on which the operator's results differ from each other, and stay finite."""
    if name in ("all", "any"):
        rare = data(*shape, low=0, high=1) < 1 / max(shape, default=2)
        return np.asarray(rare == (name == "any"), dtype if dtype != "bfloat16" else "bool")
    return (
        data(*shape, dtype=dtype, low=0.6, high=1.5)
        if name == "prod"
        else data(*shape, dtype=dtype)
    )


for number, name in enumerate(ORACLES):
    text, oracle = f"{name}(x, axis)", _oracle(name)
    kept = f"{name}(x, axis, keepdims=keepdims)"
    half = ("float16", "bfloat16")[number % 2]
    case(text, oracle, x=_values(name, 5, 67, dtype=half), axis=-1)
    case(kept, oracle, x=_values(name, 13, 19, dtype="float64"), axis=0, keepdims=True)
    case(kept, oracle, x=_values(name, 3, 5, 7), axis=(-1, 0), keepdims=True)
    case(text, oracle, x=_values(name, 5, 37), axis=1, sizes={"x": "nm"})
    case(text, oracle, x=ROWS, axis=1)
    case(f"{name}(x)", oracle, x=_values(name, 3, 1, 41))
    x, axis = [(data(), None), (data(0, 3), 1), (data(3, 1, 5), -2), (data(3, 5), ())][number % 4]
    case(text, oracle, x=x, axis=axis)
    if name != "logsumexp":
        dtype = ("int8", "uint8", "bool")[number % 3]
        gives = "float64" if name in ("mean", "var", "std", "vector_norm") else None
        case(text, oracle, x=data(3, 301, dtype=dtype), axis=1, gives=gives)
    if name in ("max", "min", "argmax", "argmin"):
        refusal(f"{name}(x)", "at least one element", x=data(0))
        failure(f"{name}(x)", ValueError, "at least one element", x=data(0), sizes={"x": "n"})

for name, nothing in [
    ("sum", 0.0), ("prod", 1.0), ("mean", NAN), ("var", NAN), ("logsumexp", -INF),
    ("vector_norm", 0.0), ("all", True), ("any", False),
]:  # fmt: skip
    case(f"{name}(x, 1)", known([nothing] * 2), x=data(2, 0))
case("sum(x, 1)", known([0.0] * 3), x=data(3, 0), sizes={"x": ".n"})
refusal("sum(x, 1)", "axis 1 does not exist", x=data(2))
refusal("sum(x, (0, -1))", "repeat", x=data(2))
refusal("var(x, 1)", "var: axis 1 does not exist", x=data(2))
refusal("logsumexp(x)", "needs floats", x=data(2, dtype="int8"))

for name, tensorflow in [
    ("sum", "tf.reduce_sum"),
    ("prod", "tf.math.reduce_prod"),
    ("mean", ""),
    ("max", "tf.reduce_max"),
    ("min", "tf.math.reduce_min"),
    ("all", "tf.math.reduce_all"),
    ("any", ""),
]:
    text, oracle = f"{name}(x, axis, keepdims=keepdims)", _oracle(name)
    x = _values(name, 3, 5, 19, dtype="bool" if name in ("all", "any") else "float32")
    if name in ("sum", "prod"):  # the sources keep the type of integers, which NumPy widens
        text, whole = f"{name}(x, axis, x.dtype, keepdims=keepdims)", data(3, 7, dtype="int32")
        kept = ORACLES[name](whole, 1, "int32")
        case(text, known(kept), x=whole, axis=1, keepdims=False)
    ported(f"{tensorflow} csinn_{name}", text, oracle, x=x, axis=(1, 2), keepdims=False)
    if x.dtype != bool:
        ported(f"nnvm.{name}", text, oracle, x=x, axis=(0, 1), keepdims=True, note=EXCLUDE)
for name in ("sum", "prod", "mean", "max", "min", "logsumexp"):
    text = f"{name}(x, None if axis == -1 else axis)"
    x = _values(name, 5, 7)
    ported(
        f"csinn_reduce_{name}",
        text,
        known(_oracle(name)(x.astype("float64"))),
        x=x,
        axis=-1,
        note="axis -1 means every axis",
    )

case("sum(x)", lambda x: x.sum(), x=np.full(100_003, 0.1, "float32"))
case("sum(x)", known(4096.0), x=np.ones(4096, "float16"))
case("sum(x, dtype='int8')", lambda x: x.sum(dtype="int8"), x=data(301, dtype="int8"))
case(
    "sum(x, 0, 'bool'), prod(x, 1, 'bool')",
    lambda x: (x.any(0), x.all(1)),
    x=np.tri(3, 4, 1, "bool"),
)
case("prod(x, dtype='int16')", lambda x: x.prod(dtype="int16"), x=data(67, dtype="int16") | 1)
case("logsumexp(x)", known(100 + np.log(2)), x=array([100, 100]), tolerance=1e-7)
case("var(x), std(x, ddof=1)", known(2 / 3, 1.0), x=array([10000, 10001, 10002]))
case("var(x, 0, ddof=2)", lambda x: x.var(0, ddof=2), x=data(5, 19), sizes={"x": "n."})
case("var(x, ddof=3)", known(INF), x=array([1, 2]))
refusal("var(x, ddof=0.5)", "ddof must be an integer", x=data(2))
case("std(x)", known(300.0), x=array([-300, 300], "float16"))
case(
    "max(x, 1, initial=2.5), min(x, 1, initial=-2)",
    lambda x: (x.max(1, initial=2.5), x.min(1, initial=-2)),
    x=ROWS,
)
case(
    "max(x, 1, initial=-5)", known(np.int8([-5, -5])), x=data(2, 0, dtype="int8"), sizes={"x": ".n"}
)
refusal("max(x, initial=300)", "does not fit", x=data(2, dtype="int8"))

for order in (1, 3, 0.5, INF):
    case(
        "vector_norm(x, 1, ord=p)",
        lambda x, p: np.linalg.vector_norm(x, axis=1, ord=p),
        x=data(3, 37),
        p=order,
    )
case("vector_norm(x)", known(500.0), x=array([300, -400], "float16"))
case("vector_norm(x, ord=np.inf)", known(0.0), x=data(0))
refusal("vector_norm(x, ord=0)", "ord must be positive", x=data(2))

TIED = data(3, 5, 37).round()
for name in ("argmax", "argmin"):
    find = _oracle(name)
    ported(
        f"nnvm.{name} csinn_{name}",
        f"{name}(x, axis).astype('int32')",
        known(find(TIED, (0, 2)).astype("int32")),
        x=TIED,
        axis=(0, 2),
        note="several axes give one row-major position over them",
    )
    last = f"{name}(x, axis, ties='last')"
    case(last, known(36 - find(TIED[:, :, ::-1], 2)), x=TIED, axis=2, sizes={"x": "..n"})
    case(last, known(14 - find(TIED[::-1, ::-1], (0, 1))), x=TIED, axis=(0, 1))
    case(last, known(2 - find(ROWS[:, ::-1], 1)), x=ROWS, axis=1)
    case(f"{name}(x)", find, x=data(300_007, dtype="int8"))
# Zeros of both signs tie, and so do NaNs of any sign and payload.
NANS = np.uint32([0, 0x7FC00000, 0xFFFFFFFF, 0x7FFFFFFF]).view("float32")
case("argmax(x), argmin(x), argmin(x, ties='last')", known(1, 1, 3), x=NANS)
case("argmax(x), argmin(x, ties='last')", known(0, 2), x=array([-0.0, -0.0, 0], "float64"))
for dtype in ("int32", "int64", "uint64"):
    limits = array([[np.iinfo(dtype).min] * 3, [np.iinfo(dtype).max] * 3], dtype)
    case("argmax(x, 1), argmin(x, 1), argmax(x), argmin(x)", known([0, 0], [0, 0], 3, 0), x=limits)
ported(
    "tf.math.argmax",
    "argmax(x, axis).astype(output_type)",
    _oracle("argmax"),
    x=TIED,
    axis=0,
    output_type="int64",
    note="`axis` is 0 by default",
)
refusal("argmax(x, ties='any')", "ties must be one of", x=data(2))

ported(
    "nnvm.collapse_sum",
    "sum_to_shape(x, like.shape)",
    lambda x: x.sum((0, 2))[:, None],
    x=data(2, 3, 19),
    like=data(3, 1),
    note="`like` must broadcast to `x`",
)
case("sum_to_shape(x, (3, 1))", known(np.full((3, 1), 8, "int16")), x=np.ones((2, 3, 4), "int16"))
case("sum_to_shape(x, ())", lambda x: x.sum(), x=data(5, 7, dtype="bool"))
case("sum_to_shape(x, x.shape)", lambda x: x, x=data(5, 1))
case("sum_to_shape(x, (1, x.shape[1]))", lambda x: x.sum(0)[None], x=data(5, 19), sizes={"x": "nm"})
case("sum_to_shape(x, (1, 3))", known(np.zeros((1, 3))), x=data(0, 3))
refusal("sum_to_shape(x, (2,))", "does not broadcast", x=data(2, 3))
refusal("sum_to_shape(x, (1, 2, 3))", "does not broadcast", x=data(2, 3))
