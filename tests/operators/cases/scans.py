import numpy as np

from tests.operators.table import INF, NAN, array, case, data, known, refusal, row


def running(ufunc, start):
    def oracle(x, axis, exclusive=False, reverse=False):
        x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        y = ufunc.accumulate(x, 0)
        if exclusive:
            y = np.concatenate([np.full_like(y[:1], start), y[:-1]])
        return np.moveaxis(y[:: -1 if reverse else 1], 0, axis)

    return oracle


sums, products = running(np.add, 0), running(np.multiply, 1)
log_sums = running(np.logaddexp, -INF)
OPTIONS = "(x, axis, exclusive=exclusive, reverse=reverse)"

for name, oracle in (("cumsum", sums), ("cumprod", products)):
    text = f"{name}(x, axis, x.dtype, exclusive=exclusive)"
    row("csinn", f"csinn_{name}", text, oracle, x=data(2, 3, 5, 7), axis=1, exclusive=True)
for exclusive in (False, True):
    for reverse in (False, True):
        options = {"exclusive": exclusive, "reverse": reverse}
        case("cumsum" + OPTIONS, sums, x=data(3, 263), axis=-1, **options)
        case("cumsum" + OPTIONS, sums, x=data(131, 11), axis=0, **options)
        case("cumprod" + OPTIONS, products, x=data(3, 7), axis=1, **options)
        case("logcumsumexp" + OPTIONS, log_sums, x=data(5, 9) * 200, axis=0, **options)
case("cumsum(x)", lambda x: x.cumsum(), x=data(3, 5, dtype="int8"))
case("cumsum(x)", lambda x: x.cumsum(), x=data(37, dtype="bool"))
case("cumsum(x, 0)", lambda x: x.cumsum(0), x=data())
case("cumsum(x, 0, 'uint8')", lambda x: x.cumsum(0, "uint8"), x=data(9, 2, dtype="uint8"))
case("cumsum(x, 0, 'bool')", lambda x: x.cumsum(0, "bool"), x=array([0, 0, 1, 0], "bool"))
case("cumsum(x, axis)", sums, x=data(2, 0), axis=1, sizes={"x": ".n"})
case("cumsum(x, axis)", sums, x=data(0, 200), axis=1)
case("cumsum(x, axis)", sums, x=data(2, 300), axis=1, sizes={"x": "mn"})
case("cumsum(x, axis)", sums, x=data(2, 150, 3), axis=1)
case("cumsum(x, axis)", sums, x=data(7, 3, dtype="float64"), axis=0, sizes={"x": "nm"})
case("cumsum(x, axis)", sums, x=np.ones(3000, "float16"), axis=0)
case("cumsum(x, axis)", sums, x=data(200, 9, dtype="bfloat16"), axis=0)
case("cumsum(x, axis)", sums, x=array([1, INF, *[1] * 300, -INF, 1]), axis=0)
case("cumsum(x, axis)", sums, x=array([[1] * 8, [INF] * 8, *[[1] * 8] * 130]), axis=0)
case("cumsum(x, exclusive=True)", known([0.0, 1, INF]), x=array([1, INF, NAN]))
# Added one by one in float32, every small term would be lost.
case("cumsum(x, axis)", sums, x=array([1, *[5e-8] * 3000]), axis=0, tolerance=1e-5)
case("cumsum(x, axis)", sums, x=array([[1] * 8, *[[5e-8] * 8] * 600]), axis=0, tolerance=1e-6)
case("cumprod(x)", lambda x: x.cumprod(), x=data(40, dtype="int32"), sizes={"x": "n"})
case("cumprod(x)", lambda x: x.cumprod(), x=array([0, *[1e10] * 300]))
case("cumprod(x, exclusive=True)", known([1.0, 2, 0]), x=array([2, 0, 5]))
case("cumprod(x, axis)", products, x=data(5, 3, dtype="float16"), axis=0)
case("logcumsumexp(x, axis)", log_sums, x=array([-INF, -INF, 1, 1000, INF, INF, 2]), axis=0)
case("logcumsumexp(x, axis)", log_sums, x=array([1, NAN, 3], "float16"), axis=0, sizes={"x": "n"})
refusal("cumsum(x, 2)", "axis 2 does not exist", x=data(3))
refusal("logcumsumexp(x)", "needs floats", x=data(3, dtype="int32"))


def padded(x, axis, capacity):
    widths = [(0, capacity if a == axis % x.ndim else 0) for a in range(x.ndim)]
    return np.pad(x, widths).take(range(capacity), axis)


def compressed(condition, x, axis=None, capacity=None):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    kept = np.compress(condition[: x.shape[axis]], x, axis)
    return padded(kept, axis, x.shape[axis] if capacity is None else capacity), kept.shape[axis]


def nonzeros(x, capacity=None):
    found = np.argwhere(x).T
    return padded(found, 1, x.size if capacity is None else capacity), found.shape[1]


row(
    "odla",
    "odla_Compress",
    "compress(condition, input, axis, capacity=max_output_shape[axis])",
    lambda condition, input: compressed(condition, input, 1, 5),
    condition=array([1, 0, 0, 1, 1, 0, 1], "bool"),
    input=data(3, 7, 2),
    axis=1,
    max_output_shape=(3, 5, 2),
    note="also gives the count; zeros follow the kept slices",
)
COMPRESS = "compress(condition, x, axis)"
case(
    COMPRESS, known([5.0, 7, 0], 2), condition=array([1, 0, 1], "bool"), x=array([5, 6, 7]), axis=0
)
case(
    COMPRESS, compressed, condition=array([NAN, 0, -0.0, 2]), x=data(3, 2, dtype="int8"), axis=None
)
case(COMPRESS, compressed, condition=data(9, dtype="bool"), x=data(3, 5, dtype="bool"), axis=-1)
case(COMPRESS, compressed, condition=data(0, dtype="bool"), x=data(0, 3), axis=0)
case(COMPRESS, compressed, condition=np.zeros(3, bool), x=array([NAN, 1, 2]), axis=0)
for count in (30, 41):
    mask, sizes = data(count, dtype="bool"), {"condition": "m", "x": "n."}
    case(COMPRESS, compressed, condition=mask, x=data(37, 3), axis=0, sizes=sizes)
for capacity in (0, 2, 9):
    text = "compress(condition, x, capacity=capacity)"
    case(text, compressed, condition=np.ones(5, bool), x=data(5), capacity=capacity)
refusal("compress(c, x)", "must be a vector", c=data(2, 2), x=data(4))
refusal("compress(c, x, capacity=-1)", "non-negative", c=data(2), x=data(4))

case("nonzero(x)", nonzeros, x=data(3, 5, 7, dtype="bool"))
case("nonzero(x)", nonzeros, x=array([0, NAN, -0.0, 1e-45, 3]))
case("nonzero(x)", nonzeros, x=data(5, 3, dtype="int8", low=0, high=1), sizes={"x": "nm"})
case("nonzero(x)", nonzeros, x=data(2, 0))
case("nonzero(x)", known(np.zeros((0, 1), "int64"), 1), x=array(3))
case("nonzero(x, capacity=capacity)", nonzeros, x=data(4, 3), capacity=5)
case(
    "compress(condition, x)", known([5.0, 7, 0], 2), condition=array([1, 0, 1]), x=array([5, 6, 7])
)
