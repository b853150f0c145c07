import numpy as np

from tensorc import ShapeError
from tests.operators.cases.scans import padded
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row

ODD = [1, NAN, -0.0, INF, 0.0, -INF, -NAN, -0.0, 1e-45, -1e-45, 1, -3]


def order(x, axis=-1, descending=False):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def ordered(x, axis=-1, descending=False):
    return np.take_along_axis(x, order(x, axis, descending), axis)


def top(x, k, axis=-1, largest=True):
    places = order(x, axis, largest).take(range(k), axis)
    return np.take_along_axis(x, places, axis), places


def ties(*shape, dtype="float32"):
    return data(*shape, dtype="int8", low=-3, high=3).astype(dtype)


def both(x, axis=-1, descending=False, **options):
    case(
        "sort(x, axis, descending=descending), argsort(x, axis, descending=descending)",
        lambda x: (ordered(x, axis, descending), order(x, axis, descending)),
        x=x,
        axis=axis,
        descending=descending,
        tolerance=0,
        **options,
    )


for descending in (False, True):
    both(array(ODD), descending=descending)
    both(array(ODD * 4), descending=descending)
for dtype in ("float16", "bfloat16", "float64"):
    both(array(ODD * 3, dtype))
for dtype in ("bool", "int8", "uint16", "int32", "int64", "uint64"):
    both(data(41, dtype=dtype), descending=dtype[0] == "u")
both(data(3, 5, dtype="int64"), 0, True)
both(ties(17, 37))
both(data(3, 5, 7), -2)
both(data(2, 0))
both(data(0, 5))
both(data(3, 1))
both(data(19, 9), sizes={"x": "n."})
both(ties(3, 7), sizes={"x": "mn"})
both(data(50, 2), 0, sizes={"x": "n."})
both(data(0), sizes={"x": "n"})
case("sort(x, None)", lambda x: np.sort(x, None), x=data(3, 5))
case("argsort(x, dtype='int32')", order, x=data(2, 5), gives="int32")
refusal("sort(x)", "axis -1 does not exist", x=data())
refusal("argsort(x, dtype='int8')", "int32 or int64", x=data(3))

for source in (("tensorflow", "tf.math.top_k"), ("csinn", "csinn_topk")):
    text, gives = "top_k(input, k, dtype='int32')", ("float32", "int32")
    row(*source, text, lambda input, k: top(input, k), input=ties(3, 7), k=4, gives=gives)
TOP = "top_k(x, k, axis, largest=largest)"
for largest in (False, True):
    case(TOP, top, x=array(ODD * 9), k=6, axis=0, largest=largest)
    case(TOP, top, x=ties(2, 211), k=5, axis=1, largest=largest)
    case(TOP, top, x=np.arange(200, dtype="float32"), k=3, axis=0, largest=largest)
    case(TOP, top, x=np.zeros(70, "uint8"), k=4, axis=0, largest=largest)
case(TOP, top, x=data(131, 2, dtype="int64"), k=7, axis=0, largest=False)
case(TOP, top, x=data(2, 5, 3, dtype="float16"), k=1, axis=-2, largest=True)
case("top_k(x, k)", top, x=data(2, 5), k=0)
case("top_k(x, k)", top, x=data(2, 0), k=0)
case("top_k(x, k)", top, x=data(2, 101), k=9, sizes={"x": "mn"})
case("top_k(x, x.shape[1])", lambda x: top(x, 37), x=ties(2, 37), sizes={"x": ".n"})
refusal("top_k(x, 4)", "k is 4, which is more", x=data(3))
refusal("top_k(x, 1.5)", "k takes integers", x=data(3))
failure("top_k(x, 4)", ShapeError, "k is 4, which is more", x=data(3), sizes={"x": "n"})


def distinct(x, axis=None, sorted=True, capacity=None):
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    axis, inverse = axis or 0, inverse.ravel()
    if not sorted:
        moves = first.argsort()
        values, first, counts = values.take(moves, axis), first[moves], counts[moves]
        inverse = moves.argsort()[inverse]
    size = len(inverse) if capacity is None else capacity
    return (
        padded(values, axis, size),
        padded(first, 0, size),
        inverse,
        padded(counts, 0, size),
        len(first),
    )


UNIQUE = "unique(x, axis, sorted=sorted)"
for is_sorted in (True, False):
    case(UNIQUE, distinct, x=ties(3, 7), axis=None, sorted=is_sorted)
    case(UNIQUE, distinct, x=data(2, 13, 2, dtype="int8", low=-1, high=0), axis=1, sorted=is_sorted)
case(UNIQUE, distinct, x=data(9, 2, dtype="bool"), axis=0, sorted=True, sizes={"x": "nm"})
case("unique(x)", distinct, x=array(ODD), sizes={"x": "n"})
case("unique(x)", distinct, x=data(0))
case("unique(x)", known([3.0], [0], [0], [1], 1), x=array(3))
for capacity in (2, 12):
    case("unique(x, capacity=capacity)", distinct, x=ties(9, dtype="int64"), capacity=capacity)
