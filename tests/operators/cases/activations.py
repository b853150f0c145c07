import numpy as np
from scipy import special

from tests.operators.pointwise import SPECIAL, ported, unary
from tests.operators.table import array, case, data, known, refusal

LARGE = array([-1000, -100, -30, 30, 100])


def _softplus(x):
    return np.logaddexp(x, 0)


def _leaky(x, alpha=0.01):
    return np.where(x >= 0, x, alpha * x)


def _elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def _celu(x, alpha=1):
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


def _above(x, theta=1):
    return np.where(x > theta, x, 0)


def _gelu_tanh(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


SMOOTH = {
    "sigmoid": (special.expit, "nnvm.sigmoid tf.sigmoid csinn_sigmoid"),
    "softplus": (_softplus, "tf.nn.softplus csinn_softplus"),
    "elu": (_elu, "tf.nn.elu csinn_elu"),
    "selu": (lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772), "tf.nn.selu"),
    "celu": (_celu, ""),
    "silu": (lambda x: x * special.expit(x), ""),
    "gelu": (lambda x: x * special.ndtr(x), ""),
    "mish": (lambda x: x * np.tanh(_softplus(x)), ""),
}
for name, (oracle, sources) in SMOOTH.items():
    unary(name, oracle, sources=sources)
    case(f"{name}(x)", known(oracle(LARGE.astype("float64"))), x=LARGE)

unary("relu", lambda x: np.maximum(x, 0), sources="nnvm.relu tf.nn.relu csinn_relu")
unary("relu6", lambda x: x.clip(0, 6), high=9, sources="tf.nn.relu6 csinn_relu6")
unary("softsign", lambda x: x / (1 + abs(x)), sources="tf.nn.softsign csinn_softsign")
unary(
    "hard_sigmoid",
    lambda x: (0.2 * x + 0.5).clip(0, 1),
    sources="tf.keras.backend.hard_sigmoid csinn_hard_sigmoid",
)
unary("hard_swish", lambda x: x * (x / 6 + 0.5).clip(0, 1), low=-5, high=5)
unary("leaky_relu", _leaky)
unary("thresholded_relu", _above)
unary("shrink", lambda x: np.where(abs(x) > 0.5, x, 0))

case(
    "relu(x), relu6(x)", lambda x: (x.clip(0), x.clip(0, 6)), x=array([-128, -1, 0, 5, 127], "int8")
)
case("softplus(x)", lambda x: _softplus(x), x=array([0, 1, 5], "uint16"))
case("softplus(x)", lambda x: _softplus(x), x=array([-32768, 1], "int16"))
case("elu(x, alpha)", _elu, x=data(37), alpha=0.3)
case("elu(x)", _elu, x=-abs(data(19)) * 1e-9)
case("selu(x, 2, scale=3)", lambda x: 3 * _elu(x, 2), x=data(37))
for alpha in (2.0, -0.7):
    case("celu(x, alpha)", _celu, x=data(37), alpha=alpha)
case("silu(x, 1.702)", lambda x: x * special.expit(1.702 * x), x=data(37))
case("hard_sigmoid(x, 0.5, 0.6)", lambda x: (x / 2 + 0.6).clip(0, 1), x=data(37))
case("shrink(x, 1, bias=1.5)", known([-0.5, 0, 0, 0, 0.5]), x=array([-2, -1, 0, 1, 2]))
for x in (data(3, 37), data(19, dtype="float64"), SPECIAL, LARGE):
    case("gelu(x, approximate='tanh')", _gelu_tanh, x=x)
# In float16 arithmetic, 1 + erf would be 0 here.
case("gelu(x)", SMOOTH["gelu"][0], x=array([-3.75], "float16"))
refusal("gelu(x, approximate='fast')", "approximate must be one of", x=data(2))
refusal("celu(x, 0)", "must not be 0", x=data(2))
refusal("elu(x, x)", "alpha must be a number", x=data(2))

ported(
    "nnvm.leaky_relu",
    "leaky_relu(x, alpha)",
    _leaky,
    x=data(37),
    alpha=0.25,
    note="`alpha` is 0.25 by default",
)
ported(
    "tf.nn.leaky_relu",
    "leaky_relu(features, alpha)",
    lambda features, alpha: _leaky(features, alpha),
    features=data(5, 7),
    alpha=0.2,
    note="`alpha` is 0.2 by default",
)
ported("csinn_leaky_relu", "leaky_relu(x, n)", lambda x, n: _leaky(x, n), x=data(37), n=1.5)
case("leaky_relu(x, alpha)", _leaky, x=data(3, 5, dtype="int32"), alpha=data(3, 1, dtype="int32"))
case("leaky_relu(x, alpha)", _leaky, x=data(19), alpha=np.float64(0.3), gives="float64")


def _prelu(x, alpha, axis=1):
    return _leaky(x.swapaxes(axis, -1), alpha).swapaxes(axis, -1)


ported(
    "nnvm.prelu csinn_prelu",
    "prelu(x, alpha, axis=axis)",
    _prelu,
    x=data(2, 3, 5, 7),
    alpha=data(3),
    axis=1,
)
case(
    "prelu(x, alpha, axis=axis)",
    _prelu,
    x=data(5, 19),
    alpha=data(19),
    axis=-1,
    constants=("alpha",),
)
case("prelu(x, alpha)", _prelu, x=data(2, 3, 7, dtype="float16"), alpha=data(3, dtype="float16"))
case("prelu(x, alpha)", _prelu, x=data(2, 3, 7), alpha=data(3), sizes={"x": "ncw", "alpha": "c"})
refusal("prelu(x, alpha)", r"must have shape \(3,\)", x=data(2, 3, 7), alpha=data(7))
refusal("prelu(x, x)", "axis 1 does not exist", x=data(3))

STEPS = array([-1, 0.5, 1.5, 1.75])
ported("tf.keras.layers.ThresholdedReLU", "thresholded_relu(x, theta)", _above, x=STEPS, theta=1.5)
ported("csinn_threshold_relu", "thresholded_relu(x, n)", known([0, 0, 1.5, 1.75]), x=STEPS, n=0.5)
ported(
    "csinn_softrelu",
    "softplus(clip(x, -n, n))",
    lambda x, n: np.log(1 + np.exp(x.clip(-n, n))),
    x=data(37) * 3,
    n=2,
    note="the lower bound is `-n`, which CSI-NN's reference kernel gives as `n`",
)
