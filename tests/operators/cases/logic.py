import numpy as np

from tests.operators.pointwise import SPECIAL, as_mask, binary, of_two, ported, unary
from tests.operators.table import NAN, array, case, data, known, refusal

AS_NUMBERS = "the result is 0 or 1 in the operands' type"
TIED = {"a": data(5, 19).round(), "b": data(19).round()}


for name, plain, as_numbers in [
    ("equal", "tf.equal csinn_equal", "nnvm.broadcast_equal"),
    ("not_equal", "", "nnvm.broadcast_not_equal csinn_not_equal"),
    ("less", "tf.math.less", "nnvm.broadcast_less csinn_less"),
    ("less_equal", "", "nnvm.broadcast_less_equal csinn_less_equal"),
    ("greater", "tf.greater", "nnvm.broadcast_greater csinn_greater"),
    ("greater_equal", "tf.math.greater_equal", "nnvm.broadcast_greater_equal csinn_greater_equal"),
    ("logical_and", "tf.math.logical_and", "csinn_logical_and"),
    ("logical_or", "tf.math.logical_or", "csinn_logical_or"),
    ("logical_xor", "", "csinn_logical_xor"),
]:
    oracle = getattr(np, name)
    binary(name, oracle, sources=plain)
    ported(as_numbers, f"{name}(a, b).astype(a.dtype)", as_mask(oracle), **TIED, note=AS_NUMBERS)
    dtype = "bool" if name.startswith("logical") else "int8"
    case(f"{name}(a, b)", of_two(oracle), a=data(67, dtype=dtype), b=data(67, dtype=dtype))
for name in ("greater", "less"):
    text = f"{name}(a, b).astype('float32')"
    ported(f"nnvm.{name}", text, as_mask(getattr(np, name)), **TIED, note="a float32 mask")
case("less(a, b)", of_two(np.less), a=array([-1, 5], "int64"), b=array([2**63, 4], "uint64"))
case("equal(a, 300), not_equal(2, a)", lambda a: (a > 255, a != 2), a=array([44, 2], "uint8"))
case("logical_xor(a, b)", known([False, True]), a=array([1, 4], "int8"), b=array([2, 0], "int8"))

unary("logical_not", np.logical_not, sources="tf.math.logical_not")
ported(
    "csinn_logical_not",
    "logical_not(x).astype(x.dtype)",
    lambda x: 1.0 * (x == 0),
    x=SPECIAL,
    note=AS_NUMBERS,
)
case("logical_not(x)", lambda x: ~x, x=data(67, dtype="bool"))
unary("isnan", np.isnan, sources="csinn_isnan_bool")
unary("isinf", np.isinf)
unary("isfinite", np.isfinite)
for x in (SPECIAL.astype("float16"), data(5, dtype="int32")):
    case(
        "isnan(x), isinf(x), isfinite(x)", lambda x: (np.isnan(x), np.isinf(x), np.isfinite(x)), x=x
    )

for name in ("and", "or", "xor"):
    text, oracle = f"bitwise_{name}(a, b)", of_two(getattr(np, f"bitwise_{name}"))
    ported(f"csinn_{name}", text, oracle, a=data(3, 37, dtype="uint32"), b=data(37, dtype="uint32"))
    case(text, oracle, a=data(67, dtype="int8"), b=data(dtype="uint8"), sizes={"a": "n"})
    case(text, oracle, a=data(5, 1, dtype="bool"), b=data(7, dtype="bool"))
    refusal(text, "not defined on float32", a=data(2), b=data(2))
ported("csinn_not", "bitwise_invert(x)", known(np.uint8([250, 0])), x=array([5, 255], "uint8"))
for dtype in ("bool", "int64"):
    case("bitwise_invert(x)", lambda x: ~x, x=data(3, 19, dtype=dtype))
refusal("bitwise_invert(x)", "not defined on float32", x=data(2))

for side in ("left", "right"):
    text, oracle = f"bitwise_{side}_shift(a, b)", of_two(getattr(np, f"{side}_shift"))
    values = data(3, 37, dtype="int32")
    ported(
        f"nnvm.broadcast_{side}_shift",
        text,
        oracle,
        a=values,
        b=data(37, dtype="int32", low=0, high=31),
    )
    ported(f"nnvm.__{side[0]}shift_scalar__", text, oracle, a=values, b=3, note="`b` is the scalar")
    for dtype, low in (("int8", -3), ("uint16", 0), ("int64", -3)):
        case(text, oracle, a=data(67, dtype=dtype), b=np.arange(low, low + 67, dtype=dtype))


def _where(condition, x, y):
    return np.where(condition, x, y)


WHERE = "where(condition, x, y)"
ported("csinn_where", WHERE, _where, condition=data(5, 1, dtype="bool"), x=data(5, 7), y=data(7))
ported("csinn_select", WHERE, _where, condition=array([NAN, 0.5, -0.0, 256]), x=data(4), y=data(4))
ported(
    "nnvm.where",
    WHERE,
    _where,
    condition=data(3, 7).round(),
    x=data(3, 7),
    y=data(3, 7),
    note="reshape a vector `condition` to `(-1, 1, ...)` first, since it picks along axis 0",
)
ported(
    "nnvm.where",
    "where(reshape(condition, (-1, 1)), x, y)",
    lambda condition, x, y: np.array(
        [p if c else q for c, p, q in zip(condition, x, y, strict=True)]
    ),
    condition=array([1, 0, 2]),
    x=data(3, 3),
    y=data(3, 3),
)
case(
    WHERE,
    _where,
    condition=data(19, dtype="bool"),
    x=data(19, dtype="int8"),
    y=-1,
    sizes={"condition": "n", "x": "n"},
)
case(WHERE, _where, condition=data(0, dtype="bool"), x=data(0), y=data(1))
