"""Activation functions."""

import math
from typing import Any

from te import functions
from te.declare import elementwise
from te.errors import DeclarationError
from te.expr import Expr
from te.functions import if_then_else, maximum, minimum
from te.ops.common import clamp
from te.ops.options import check_choice
from te.ops.pointwise import Operand, applied, in_floats, per_channel, rounded_once, unary
from te.tensor import Tensor

__all__ = [
    "celu", "elu", "gelu", "hard_sigmoid", "hard_swish", "leaky_relu", "mish", "prelu", "relu",
    "relu6", "selu", "shrink", "sigmoid", "silu", "softplus", "softsign", "thresholded_relu",
]  # fmt: skip


def _softplus(x: Expr) -> Any:
    return maximum(x, 0) + functions.log1p(functions.exp(-abs(x)))


def _mish(x: Expr) -> Any:
    # With u = 1 + e^x, tanh(log(u)) is (u² - 1) / (u² + 1). It rounds to 1 well before x is 20.
    power = functions.exp(minimum(x, 20))
    excess = power * (power + 2)
    return x * (excess / (excess + 2))


def _gelu(x: Expr) -> Any:
    return x * functions.fma(functions.erf(x * math.sqrt(0.5)), 0.5, 0.5)


def _gelu_tanh(x: Expr) -> Any:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where x is negative.
    slope = 2 * math.sqrt(2 / math.pi)
    return x * functions.sigmoid(x * functions.fma(x * x, 0.044715 * slope, slope))


def _leaky(x: Expr, slope: Expr) -> Expr:
    return if_then_else(x < 0, x * slope, x)


relu = unary("relu", lambda x: maximum(x, 0), "`maximum(x, 0)`.")
relu6 = unary("relu6", lambda x: clamp(x, 0, 6), "`clip(x, 0, 6)`.")
sigmoid = unary("sigmoid", functions.sigmoid, "`1 / (1 + exp(-x))`.")
softplus = unary("softplus", in_floats(_softplus), "`log(1 + exp(x))`, without overflow.")
softsign = unary("softsign", in_floats(lambda x: x / (1 + abs(x))), "`x / (1 + abs(x))`.")
mish = unary("mish", in_floats(_mish), "`x * tanh(softplus(x))`.")
hard_swish = unary(
    "hard_swish",
    in_floats(lambda x: x * (clamp(x + 3, 0, 6) * (1 / 6))),
    "`x * clip(x + 3, 0, 6) / 6`.",
)


def leaky_relu(x: Operand, alpha: Operand = 0.01) -> Tensor:
    """`alpha * x` where `x` is negative, else `x`. `alpha` may be a tensor that broadcasts."""
    return elementwise(rounded_once(_leaky), x, alpha, name="leaky_relu")


def prelu(x: Tensor, slope: Tensor, *, axis: int = 1) -> Tensor:
    """`leaky_relu`, where the vector `slope` has a value for each index of `axis`."""
    return elementwise(rounded_once(_leaky), x, per_channel("prelu", slope, x, axis), name="prelu")


def thresholded_relu(x: Operand, theta: float = 1.0) -> Tensor:
    """`x` where `x > theta`, else 0."""
    theta = float(theta)  # or it might not fit a type of integers
    return applied("thresholded_relu", lambda v: if_then_else(v > theta, v, 0), x)


def shrink(x: Operand, threshold: float = 0.5, *, bias: float = 0.0) -> Tensor:
    """`x + bias` below `-threshold`, `x - bias` above `threshold`, and 0 elsewhere."""

    def formula(v: Expr) -> Expr:
        return if_then_else(v < -threshold, v + bias, if_then_else(v > threshold, v - bias, 0))

    return elementwise(in_floats(formula), x, name="shrink")


def elu(x: Operand, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return _exponential_linear("elu", x, alpha)


def selu(
    x: Operand, alpha: float = 1.6732632423543772, *, scale: float = 1.0507009873554805
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    return _exponential_linear("selu", x, alpha, scale=scale)


def celu(x: Operand, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""
    if alpha == 0:
        raise DeclarationError("celu: alpha must not be 0")
    return _exponential_linear("celu", x, alpha, rate=1 / alpha)


def hard_sigmoid(x: Operand, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    """`clip(slope * x + offset, 0, 1)`."""
    ramp = in_floats(lambda v: clamp(v * slope + offset, 0, 1))
    return elementwise(ramp, x, name="hard_sigmoid")


def silu(x: Operand, alpha: float = 1.0) -> Tensor:
    """`x * sigmoid(alpha * x)`, also called swish."""
    return elementwise(in_floats(lambda v: v * functions.sigmoid(_times(v, alpha))), x, name="silu")


def gelu(x: Operand, *, approximate: str = "none") -> Tensor:
    """`x * (1 + erf(x / sqrt(2))) / 2`.

    With `approximate="tanh"`, `tanh(sqrt(2 / π) * (x + 0.044715 * x**3))` replaces the `erf`.
    """
    check_choice("gelu", "approximate", approximate, ("none", "tanh"))
    return elementwise(in_floats(_gelu if approximate == "none" else _gelu_tanh), x, name="gelu")


def _exponential_linear(
    name: str, x: Operand, alpha: float, *, rate: float = 1, scale: float = 1
) -> Tensor:
    def formula(v: Expr) -> Expr:
        below = _times(functions.expm1(_times(v, rate)), alpha * scale)
        return if_then_else(v > 0, _times(v, scale), below)

    return elementwise(in_floats(formula), x, name=name)


def _times(x: Expr, factor: float) -> Any:
    return x if factor == 1 else x * factor
