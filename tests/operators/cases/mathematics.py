import numpy as np
from scipy import special

from tests.operators.pointwise import binary, ported, unary
from tests.operators.table import INF, NAN, array, case, data, known, refusal

unary("sqrt", np.sqrt, low=0, sources="nnvm.sqrt tf.math.sqrt csinn_sqrt")
unary("rsqrt", lambda x: 1 / np.sqrt(x), low=0.1, sources="tf.rsqrt csinn_rsqrt")
unary("exp", np.exp, sources="nnvm.exp tf.exp csinn_exp")
unary("exp2", np.exp2)
unary("expm1", np.expm1, sources="csinn_expm1")
unary("log", np.log, low=0.1, sources="nnvm.log tf.log csinn_log")
unary("log2", np.log2, low=0.1)
unary("log10", np.log10, low=0.1)
unary("log1p", np.log1p, low=-0.9, sources="csinn_log1p")
unary("erf", special.erf, sources="csinn_erf")
unary("erfc", special.erfc)
unary("sin", np.sin, sources="csinn_sin")
unary("cos", np.cos, sources="csinn_cos")
unary("tan", np.tan, low=-1.4, high=1.4, sources="tf.math.tan csinn_tan")
unary("atan", np.atan, sources="tf.math.atan csinn_atan")
binary("atan2", np.atan2)
unary("tanh", np.tanh, sources="nnvm.tanh tf.tanh csinn_tanh")
unary("acosh", np.acosh, low=1, high=30, sources="tf.math.acosh csinn_acosh")
for name in ("asin", "acos", "atanh"):
    unary(name, getattr(np, name), low=-0.99, high=0.99, sources=f"tf.math.{name} csinn_{name}")
for name in ("sinh", "cosh", "asinh"):
    unary(name, getattr(np, name), sources=f"tf.math.{name} csinn_{name}")
for name in ("floor", "ceil", "trunc"):
    unary(name, getattr(np, name), sources=f"nnvm.{name} csinn_{name}")

case("expm1(x), log1p(x)", lambda x: (np.expm1(x), np.log1p(x)), x=data(19) * 1e-10)
case("tanh(x)", known([-1.0, -1, 1]), x=array([-1000, -100, 100]))
case("exp(x), rsqrt(x)", lambda x: (np.exp(x), x**-0.5), x=array([1, 4, 9], "int16"))
case("floor(x), ceil(x), trunc(x)", lambda x: (x, x, x), x=data(19, dtype="int64"))

TIES = array([0.5, 1.5, 2.5, -2.5, -0.5, 0.49999997, -0.49999997, 2.7, INF, -INF, NAN])
EVEN = known([0, 2, 2, -2, 0, 0, 0, 3, INF, -INF, NAN])
AWAY = known([1, 2, 3, -3, -1, 0, 0, 3, INF, -INF, NAN])
unary("round", np.rint)
ported("tf.math.round tf.math.rint", "round(x)", EVEN, x=TIES)
ported("nnvm.round csinn_round", "round(x, ties='away')", AWAY, x=TIES)
case(
    "round(x, ties='away')",
    known([2.0**23 + 1, -(2.0**22) - 1]),
    x=array([2**23 + 1, -(2**22) - 0.5]),
    tolerance=0,
)
case(
    "round(x, ties='away')",
    known([1025.0, -3, 1]),
    x=array([1025, -2.5, 0.5], "float16"),
    tolerance=0,
)
case("round(x), round(x, ties='away')", lambda x: (x, x), x=data(19, dtype="int32"))
refusal("round(x, ties='up')", "ties must be one of", x=data(2))
