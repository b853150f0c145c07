import numpy as np

from tests.operators.pointwise import binary, of_two, ported, unary
from tests.operators.table import FLOATS, INF, NAN, array, case, data, known, refusal

LOWEST = -(2**31)
DIVIDENDS = array([-7, 7, -7, 7, 6, -6, 0, 7, -7, LOWEST, LOWEST], "int32")
DIVISORS = array([3, 3, -3, -3, -3, 3, -3, 0, 0, -1, 3], "int32")

binary("add", np.add, sources="nnvm.elemwise_add nnvm.broadcast_add tf.add csinn_add")
binary(
    "subtract", np.subtract, sources="nnvm.elemwise_sub nnvm.broadcast_sub tf.subtract csinn_sub"
)
binary(
    "multiply", np.multiply, sources="nnvm.elemwise_mul nnvm.broadcast_mul tf.multiply csinn_mul"
)
binary("divide", np.divide, sources="tf.realdiv csinn_div")
binary("floor_divide", np.floor_divide, sources="tf.math.floordiv csinn_floor_divide")
binary("remainder", np.remainder, sources="tf.floormod csinn_floor_mod")
binary("fmod", np.fmod, sources="nnvm.elemwise_mod nnvm.broadcast_mod csinn_mod")
binary(
    "pow", np.pow, low=0.2, sources="nnvm.elemwise_pow nnvm.broadcast_pow tf.math.pow csinn_power"
)
binary("maximum", np.maximum, sources="nnvm.broadcast_max tf.math.maximum csinn_maximum")
binary("minimum", np.minimum, sources="nnvm.broadcast_min tf.math.minimum csinn_minimum")
binary("squared_difference", lambda a, b: (a - b) ** 2, sources="tf.math.squared_difference")

unary("negative", np.negative, sources="nnvm.negative tf.math.negative csinn_negative")
unary("abs", np.abs, sources="nnvm.abs tf.abs csinn_abs")
unary("sign", np.sign, sources="csinn_sign")
unary("square", np.square, sources="tf.square csinn_square")
unary("reciprocal", np.reciprocal, low=0.1, sources="tf.math.reciprocal")
unary("copy", np.copy, sources="nnvm.copy")
unary("stop_gradient", np.copy, sources="nnvm.block_grad")

for source, text, oracle in [
    ("add", "add(x, scalar)", lambda x, scalar: x + scalar),
    ("sub", "subtract(x, scalar)", lambda x, scalar: x - scalar),
    ("rsub", "subtract(scalar, x)", lambda x, scalar: scalar - x),
    ("mul", "multiply(x, scalar)", lambda x, scalar: x * scalar),
    ("div", "divide(x, scalar)", lambda x, scalar: x / scalar),
    ("rdiv", "divide(scalar, x)", lambda x, scalar: scalar / x),
    ("pow", "pow(x, scalar)", lambda x, scalar: x**scalar),
    ("rpow", "pow(scalar, x)", lambda x, scalar: scalar**x),
]:
    ported(f"nnvm.__{source}_scalar__", text, oracle, x=data(19, low=0.2, high=3), scalar=1.7)

# Integers
for name in ("add", "subtract", "multiply", "maximum", "minimum"):
    text, oracle = f"{name}(a, b)", of_two(getattr(np, name))
    case(text, oracle, a=data(33, dtype="int32"), b=data(33, dtype="int32"))
    case(text, oracle, a=data(33, dtype="int8"), b=data(33, dtype="uint8"))
case("add(a, b)", lambda a, b: a | b, a=data(19, dtype="bool"), b=data(19, dtype="bool"))
case("floor_divide(add(a, 100), 2)", known(np.uint8([22])), a=array([200], "uint8"))
case(
    "pow(a, b)",
    lambda a, b: a**b,
    a=np.arange(-9, 9, dtype="int32"),
    b=np.arange(18, dtype="int32"),
)
case("pow(a, -1)", known(np.int8([0, -1, 1, 0])), a=array([-2, -1, 1, 3], "int8"))
case("divide(a, b)", lambda a, b: a / b, a=DIVIDENDS, b=DIVISORS, gives="float64")
case("floor_divide(a, b)", lambda a, b: a // b, a=DIVIDENDS, b=DIVISORS)
case("remainder(a, b)", lambda a, b: a % b, a=DIVIDENDS, b=DIVISORS)
case("fmod(a, b)", lambda a, b: np.fmod(a, b), a=DIVIDENDS, b=DIVISORS)
ported(
    "nnvm.elemwise_div nnvm.broadcast_div",
    "divide(a, b, truncate=a.dtype.kind in 'iu')",
    known(np.int32([-2, 2, 2, -2, -2, -2, 0, 0, 0, LOWEST, -715827882])),
    a=DIVIDENDS,
    b=DIVISORS,
    note="integers give an integer, rounded toward zero",
)
case("divide(a, 7, truncate=True)", lambda a: a // 7, a=data(19, dtype="uint64"))
case("divide(a, 2, truncate=True)", known([-(2**61), -3]), a=array([-(2**62) - 1, -7], "int64"))
case("divide(a, b, truncate=True)", lambda a, b: np.trunc(a / b), a=data(19), b=data(19))
case(
    "abs(x), negative(x), sign(x), square(x)",
    lambda x: (abs(x), -x, np.sign(x), x * x),
    x=array([-128, -1, 0, 5, 127], "int8"),
)
case("sign(x)", lambda x: np.sign(x), x=array([0, 1, 200], "uint8"))
case("reciprocal(x)", lambda x: 1 / x, x=array([-4, 0, 2], "int32"), gives="float64")
refusal("add(a, b)", "do not broadcast", a=data(2, 3), b=data(2))
refusal("add(a, b)", "one te.var", a=data(2), b=data(2), sizes={"a": "n", "b": "m"})
refusal("add(np.ones(2), b)", "te.constant", b=data(2))
refusal("sign(x)", "not defined on bool", x=data(2, dtype="bool"))

# Each step in float16 would round 2049 to 2048.
HALVES = {"a": array([2048], "float16"), "b": array([1], "float16"), "tolerance": 0}
case("add_n([a, b, b])", known([2050.0]), **HALVES)
case("fma(a * 0 + 3, b * 683, b)", known([2050.0]), **HALVES)
case("fma(a, b, c)", lambda a, b, c: a * b + c, a=data(5, 19), b=data(19), c=data(5, 1))
case("fma(a, 3, c)", lambda a, c: a * 3 + c, a=data(19, dtype="int16"), c=data(dtype="int16"))

ported("nnvm.elemwise_sum", "add_n(args)", lambda args: sum(args), args=list(data(4, 3, 19)))
case("add_n(xs)", lambda xs: sum(xs), xs=[data(7, dtype="int8")])
case("add_n(xs)", lambda xs: sum(xs), xs=list(data(21, 5)))
case(
    "add_n(xs)", lambda xs: sum(xs), xs=[data(3, 1), data(5), data()], sizes={"xs": ["n.", "m", ""]}
)
refusal("add_n([])", "at least one")
refusal("add_n(x)", "a list", x=data(3))


def _clip(x, low, high):
    return np.minimum(np.maximum(x, low), high)


ported(
    "nnvm.clip",
    "clip(x, a_min, a_max)",
    lambda x: _clip(x, -1, 0.5),
    x=data(37),
    a_min=-1,
    a_max=0.5,
)
ported(
    "tf.clip_by_value",
    "clip(t, clip_value_min, clip_value_max)",
    lambda t, clip_value_min, clip_value_max: _clip(t, clip_value_min, clip_value_max),
    t=data(5, 19),
    clip_value_min=data(19) - 1,
    clip_value_max=data(5, 1),
)
ported(
    "csinn_clip",
    "clip(x, min_value, max_value)",
    known([NAN, 2, -1, 0.5]),
    x=array([NAN, INF, -INF, 0.5]),
    min_value=-1,
    max_value=2,
)
ported("csinn_relu1", "clip(x, 0, 1)", lambda x: _clip(x, 0, 1), x=data(37))
ported("csinn_relun", "clip(x, 0, n)", lambda x, n: _clip(x, 0, n), x=data(37), n=0.7)
case(
    "clip(x, 3), clip(x, max=3), clip(x), clip(x, 5, 3)",
    lambda x: (x.clip(3), x.clip(max=3), x, np.full_like(x, 3)),
    x=data(19, dtype="int8"),
)

ported(
    "tf.nn.bias_add",
    "bias_add(value, bias, layout=data_format)",
    lambda value, bias: value + bias,
    value=data(2, 3, 5, 7),
    bias=data(7),
    data_format="NHWC",
    note='`data_format` is `"NHWC"` by default',
)
case(
    "bias_add(x, b)",
    lambda x, b: x + b[:, None],
    x=data(2, 3, 19),
    b=data(3),
    sizes={"x": "ncw", "b": "c"},
)
case("bias_add(x, b)", lambda x, b: x + b, x=data(5, 3, dtype="int32"), b=data(3, dtype="int32"))
case(
    "bias_add(x, b, layout='NCHW_VECT_C')",
    lambda x, b: x + b.reshape(2, 1, 1, 4),
    x=data(1, 2, 3, 5, 4),
    b=data(8),
)
refusal("bias_add(x, b)", r"must have shape \(3,\)", x=data(2, 3, 5), b=data(5))


def _saturate(x, dtype):
    info = np.iinfo(dtype)
    return np.array(
        [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()], dtype
    )


EDGES = array([NAN, INF, -INF, -0.9, 2.9, -129, 256, 2**31, -(2**31), 2**63, 2**64, 1e30])
ported("tf.cast csinn_cast", "astype(x, dtype)", _saturate, x=data(37) * 9, dtype="int32")
ported(
    "odla_Cast",
    "astype(x, target_type)",
    lambda x: x,
    x=data(19),
    target_type="float16",
    gives="float16",
)
for dtype in ("int8", "uint8", "int32", "uint32", "int64", "uint64"):
    case("astype(x, dtype)", _saturate, x=EDGES, dtype=dtype)
case("astype(x, 'bool')", known([True, True, False, True]), x=array([NAN, 0.5, -0.0, 256]))
case("astype(x, 'uint8')", lambda x: x.astype("uint8"), x=data(19, dtype="int64"))
case("astype(astype(x, 'float16'), 'float32')", known([2048.0]), x=array([2049]), tolerance=0)
refusal("astype(x, 'complex64')", "not supported", x=data(2))

for dtype, bits in zip(FLOATS, ("int64", "uint32", "int16", "uint16"), strict=True):
    floats = data(19, dtype=dtype)
    case("bitcast(x, dtype)", known(floats.view(bits)), x=floats, dtype=bits)
    case(
        "bitcast(x, dtype)",
        known(floats),
        x=floats.view(bits),
        dtype=dtype,
        gives=dtype,
        tolerance=0,
    )
case("bitcast(x, 'uint8')", lambda x: x.view("uint8"), x=data(19, dtype="int8"))
case("bitcast(x, 'int8')", lambda x: x.view("int8"), x=data(19, dtype="bool"))
case("bitcast(x, 'bool')", known([False, True, True]), x=array([0, 1, -2], "int8"))
refusal("bitcast(x, 'int16')", "differ in size", x=data(2))
case("divide(1.0, 0), reciprocal(0)", known(np.inf, np.inf), gives=("float64", "float64"))
