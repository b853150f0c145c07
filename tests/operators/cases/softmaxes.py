import numpy as np
from scipy import special

from tests.operators.pointwise import ported
from tests.operators.table import FLOATS, INF, NAN, array, case, data, known, refusal


def _log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x, axis=axis, keepdims=True)


def _softmax(x, axis=-1):
    return np.exp(_log_softmax(x, axis))


for dtype in FLOATS:
    rows = data(5, 37, dtype=dtype)
    case("softmax(x), log_softmax(x)", lambda x: (_softmax(x), _log_softmax(x)), x=rows)

for name, oracle, sources in [
    ("softmax", _softmax, "nnvm.softmax tf.nn.softmax csinn_softmax"),
    ("log_softmax", _log_softmax, "nnvm.log_softmax csinn_log_softmax"),
]:
    ported(sources, f"{name}(x, axis)", oracle, x=data(3, 5, 19), axis=1)
    case(f"{name}(x, axis)", oracle, x=data(3, 5, 7), axis=(1, 2))
    case(
        f"{name}(x)", oracle, x=array([[1000, 1000], [-INF, 0], [NAN, 0], [-INF, -INF], [0, -200]])
    )
    case(f"{name}(x)", oracle, x=data(3, 1))
    case(f"{name}(x)", oracle, x=data(3, 0))
    case(f"{name}(x)", oracle, x=data(5, 37), sizes={"x": "nm"})
    refusal(f"{name}(x)", "needs floats", x=data(2, dtype="int8"))
    refusal(f"{name}(x, 1)", f"{name}: axis 1 does not exist", x=data(2))
case("log_softmax(x)", known([-np.log(2)] * 2), x=array([1e7, 1e7]))
ported(
    "csinn_where_softmax",
    "softmax(where(condition, -np.inf, y), axis)",
    known([[0.5, 0, 0.5], [NAN] * 3]),
    condition=array([[0, 1, 0], [1, 1, 1]], "bool"),
    y=array([1, 9, 1]),
    axis=-1,
    tolerance=0,
    note="true means masked out",
)
case(
    "softmax(where(mask, -np.inf, x))",
    lambda mask, x: special.softmax(np.where(mask, -INF, x), -1),
    mask=data(5, 37, dtype="bool"),
    x=data(3, 5, 37),
)

case("hardmax(x)", known([[0.0, 1, 0], [0, 1, 0]]), x=array([[3, 7, 7], [2, NAN, 7]]))
case(
    "hardmax(x, 0)", lambda x: np.eye(5, dtype="int8")[:, x.argmax(0)], x=data(5, 19, dtype="int8")
)
case("hardmax(x)", lambda x: np.eye(37)[x.argmax(1)], x=data(5, 37), sizes={"x": "nm"})
case("hardmax(x)", lambda x: x, x=data(3, 0))
case("hardmax(x, (1, 0))", lambda x: 1.0 * (x == x.max((0, 1))), x=data(3, 5, 7))
case("max(log_softmax(x), 1)", known([-2 * np.exp(-20)]), x=array([[0, 20, 0]]))
