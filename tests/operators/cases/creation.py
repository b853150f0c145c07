import numpy as np

from tensorc import ShapeError
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row

row(
    "nnvm",
    "nnvm.symbol.full",
    "full(shape, fill_value, dtype)",
    lambda: np.full((3, 19), 2.5),
    shape=(3, 19),
    fill_value=2.5,
    dtype="float32",
)
row(
    "tensorflow",
    "tf.fill",
    "full(dims, value)",
    lambda value: np.full((2, 3), value),
    dims=[2, 3],
    value=array(9, "int32"),
)
case("full((), True), full(3, 7), full((0, 2), 0.5)", known(True, [7] * 3, np.zeros((0, 2))))
case("full(5, nan, 'float16')", known([NAN] * 5), nan=NAN, gives="float16")
case("full(x.shape, x.shape[0], 'int8')", known(np.full(5, 5, "int8")), x=data(5), sizes={"x": "n"})
refusal("full((2, -1), 0)", "non-negative")
refusal("full(2, 300, 'uint8')", "full: fill_value 300 does not fit uint8")
refusal("full(2, x)", "must be one number", x=data(2))
row(
    "nnvm",
    "nnvm.symbol.zeros",
    "zeros(shape, dtype)",
    known(np.zeros((2, 7), "int16")),
    shape=(2, 7),
    dtype="int16",
)
row(
    "nnvm",
    "nnvm.symbol.ones",
    "ones(shape, dtype)",
    known(np.ones((2, 7), "bool")),
    shape=(2, 7),
    dtype="bool",
)
case("zeros(()), ones((0, 3)), ones(17)", known(0.0, np.ones((0, 3)), np.ones(17)))
row(
    "nnvm",
    "nnvm.symbol.full_like",
    "full_like(data, fill_value)",
    lambda data: np.full_like(data, -INF),
    data=data(3, 5),
    fill_value=-INF,
)
row(
    "nnvm",
    "nnvm.symbol.zeros_like",
    "zeros_like(data)",
    lambda data: np.zeros_like(data),
    data=array([NAN, 1]),
)
row(
    "nnvm",
    "nnvm.symbol.ones_like",
    "ones_like(data)",
    lambda data: np.ones_like(data),
    data=data(3, 5, dtype="uint8"),
)
case(
    "ones_like(x, 'int32'), zeros_like(x)",
    known(np.ones((3, 11), "int32"), np.zeros((3, 11))),
    x=data(3, 11),
    sizes={"x": "nm"},
)

row(
    "tensorflow",
    "tf.range",
    "arange(start, limit, delta, dtype)",
    known(array([3, 6, 9, 12, 15], "int32")),
    start=3,
    limit=18,
    delta=3,
    dtype="int32",
)
row(
    "csinn",
    "csinn_arange",
    "arange(start, stop, step)",
    known([1, 1.5, 2, 2.5]),
    start=1.0,
    stop=3.0,
    step=0.5,
    note="`stop` is never included",
)
case(
    "arange(37), arange(5, -4, -2), arange(3, 3), arange(3, 0)",
    known(np.arange(37), np.arange(5, -4, -2), np.arange(0), np.arange(0)),
)
case("arange(1, -1, -0.1)", known(np.arange(1, -1, -0.1)))
case("arange(2**40, 2**40 + 3)", known(np.arange(2**40, 2**40 + 3)))
case(
    "arange(2040, 2060, 3, 'float16')",
    known(np.arange(2040, 2060, 3).astype("float16")),
    gives="float16",
    tolerance=0,
)
case(
    "arange(x.shape[0]), arange(x.shape[0], 2, -3), arange(20, x.shape[0])",
    known(np.arange(11), np.arange(11, 2, -3), np.arange(0)),
    x=data(11),
    sizes={"x": "n"},
)
refusal("arange(0, 5, 0)", "nonzero")
refusal("arange(0.0, inf)", "finite", inf=INF)

case("eye(19), eye(0), eye(3, 5, -1)", known(np.eye(19), np.eye(0), np.eye(3, 5, -1)))
case("eye(*x.shape, 2, 'int8')", known(np.eye(5, 37, 2, "int8")), x=data(5, 37), sizes={"x": "nm"})
for name in ("tril", "triu"):
    oracle = getattr(np, name)
    case(f"{name}(x)", lambda x, f=oracle: f(x), x=data(2, 19, 37))
    case(
        f"{name}(x, -2)",
        lambda x, f=oracle: f(x, -2),
        x=data(7, 5, dtype="int16"),
        sizes={"x": "nm"},
    )
    case(
        f"{name}(x, k)",
        lambda x, f=oracle: f(x, 1),
        x=np.full((3, 5), NAN, "float32"),
        k=array(1, "int64"),
    )
    case(f"{name}(x, 9)", lambda x, f=oracle: f(x, 9), x=data(0, 5, dtype="bool"))
    refusal(f"{name}(x)", "at least 2 axes", x=data(3))

row(
    "tensorflow",
    "tf.shape",
    "shape(input, out_type)",
    known(array([2, 0, 5], "int32")),
    input=data(2, 0, 5),
    out_type="int32",
    note="`out_type` is int32 by default",
)
row(
    "csinn",
    "csinn_shape",
    "shape(input, 'int32')",
    known(array([2, 3, 5], "int32")),
    input=data(2, 3, 5),
    sizes={"input": "n.m"},
)
row("odla", "odla_Shape", "shape(input)", known([7]), input=data(7), sizes={"input": "n"})
case("shape(x), size(x)", known(np.arange(0), 1), x=data())
row(
    "tensorflow",
    "tf.size",
    "size(input, out_type)",
    known(np.int32(30)),
    input=data(2, 3, 5),
    out_type="int32",
    note="`out_type` is int32 by default",
)
row(
    "csinn",
    "csinn_ndarray_size",
    "size(input, 'int32')",
    known(np.int32(30)),
    input=data(2, 3, 5),
    sizes={"input": "n.m"},
)
refusal("shape(x, 'int8')", "does not fit int8", x=data(128))
refusal("size(x, 'float32')", "integer type", x=data(3))
failure("size(x, 'int8')", ShapeError, "does not fit int8", x=data(2, 64), sizes={"x": "n."})

row(
    "tensorflow",
    "tf.placeholder",
    "zeros_like(placeholder(shape, dtype))",
    known(np.zeros((2, 3), "int8")),
    shape=(2, 3),
    dtype="int8",
    note="`placeholder` declares an input, for any operator to take",
)
