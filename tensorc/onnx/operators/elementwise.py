"""Arithmetic, logic, mathematics and activations."""

import functools
import math
from collections.abc import Callable
from typing import Any

from te import dtypes, ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError
from tensorc.onnx.folding import as_size_index

# Each takes the node's inputs, and then the attributes that are named after it.
_DIRECT: dict[str, tuple[Any, ...]] = {
    "Abs": (ops.abs,), "Acos": (ops.acos,), "Acosh": (ops.acosh,), "Add": (ops.add,),
    "And": (ops.logical_and,), "Asin": (ops.asin,), "Asinh": (ops.asinh,), "Atan": (ops.atan,),
    "Atanh": (ops.atanh,), "BitwiseAnd": (ops.bitwise_and,), "BitwiseNot": (ops.bitwise_invert,),
    "BitwiseOr": (ops.bitwise_or,), "BitwiseXor": (ops.bitwise_xor,), "Ceil": (ops.ceil,),
    "Celu": (ops.celu, "alpha"), "Cos": (ops.cos,), "Cosh": (ops.cosh,), "Elu": (ops.elu, "alpha"),
    "Equal": (ops.equal,), "Exp": (ops.exp,), "Expm1": (ops.expm1,), "Floor": (ops.floor,),
    "Greater": (ops.greater,), "GreaterOrEqual": (ops.greater_equal,),
    "HardSigmoid": (ops.hard_sigmoid, "alpha", "beta"), "HardSwish": (ops.hard_swish,),
    "IsNaN": (ops.isnan,), "LeakyRelu": (ops.leaky_relu, "alpha"), "Less": (ops.less,),
    "LessOrEqual": (ops.less_equal,), "Log": (ops.log,), "Log1p": (ops.log1p,), "Mish": (ops.mish,),
    "Mul": (ops.multiply,), "Neg": (ops.negative,), "Not": (ops.logical_not,),
    "Or": (ops.logical_or,), "Reciprocal": (ops.reciprocal,), "Relu": (ops.relu,),
    "Round": (ops.round,), "Sigmoid": (ops.sigmoid,), "Sign": (ops.sign,), "Sin": (ops.sin,),
    "Sinh": (ops.sinh,), "Softplus": (ops.softplus,), "Softsign": (ops.softsign,),
    "Sqrt": (ops.sqrt,), "Sub": (ops.subtract,), "Swish": (ops.silu, "alpha"), "Tan": (ops.tan,),
    "Tanh": (ops.tanh,), "ThresholdedRelu": (ops.thresholded_relu, "alpha"), "Where": (ops.where,),
    "Xor": (ops.logical_xor,),
}  # fmt: skip


@converter(*_DIRECT)
def _direct(node: Node) -> Tensor:
    operator, *attributes = _DIRECT[node.operator]
    y: Tensor = operator(*node.inputs, *(node[name] for name in attributes))
    return y


@converter("Div")
def _div(node: Node) -> Tensor:
    a, b = node.inputs
    if (
        a.dtype.kind == "i"
        and _are_sizes(node, a, above=-(2**62))
        and _are_sizes(node, b, above=-1)
    ):
        # In this form the quotient folds to an expression of sizes, which a shape can use.
        return ops.subtract(ops.relu(a) // b, ops.relu(-a) // b)
    return ops.divide(a, b, truncate=dtypes.is_integer(a.dtype))


def _are_sizes(node: Node, x: Tensor, *, above: int) -> bool:
    """Whether each element is known from sizes alone, and is sure to be above a bound."""
    sizes = [as_size_index(element) for element in node.folder.elements(x) or ()]
    lowest = max(above, dtypes.limits(x.dtype)[0])
    return bool(sizes) and all(size is not None and size.lo > lowest for size in sizes)


@converter("Mod")
def _mod(node: Node) -> Tensor:
    return node.choice("fmod", {0: ops.remainder, 1: ops.fmod})(*node.inputs)


@converter("Pow")
def _pow(node: Node) -> Tensor:
    x, exponent = node.inputs
    is_scalar = exponent.ndim <= x.ndim and all(extent == 1 for extent in exponent.shape)
    is_number = is_scalar and node.known(1) is not None and abs(node.number(1)) <= 2**24
    if is_number and dtypes.is_float(x.dtype):
        # A number takes the type of the base, whereas an int64 tensor would call for float64.
        return in_wide_floats(lambda base: ops.pow(base, float(node.number(1))), x)
    return as_type(ops.pow(x, exponent), x)


@converter("Max", "Min")
def _extreme(node: Node) -> Tensor:
    return functools.reduce(ops.maximum if node.operator == "Max" else ops.minimum, node.inputs)


@converter("Sum")
def _sum(node: Node) -> Tensor:
    return ops.add_n(node.inputs)


@converter("Mean")
def _mean(node: Node) -> Tensor:
    return in_wide_floats(lambda *terms: ops.add_n(terms) / len(terms), *node.inputs)


@converter("Clip")
def _clip(node: Node) -> Tensor:
    x = node.input(0)
    y = ops.clip(x, *(node.get(bound, node.optional(bound)) for bound in ("min", "max")))
    return _in_shape_of(x, y, "min and max")


@converter("PRelu")
def _prelu(node: Node) -> Tensor:
    return _in_shape_of(node.input(0), ops.leaky_relu(*node.inputs), "slope")


def _in_shape_of(x: Tensor, y: Tensor, others: str) -> Tensor:
    if y.dims != x.dims:
        raise ModelError(f"{others} must broadcast to {x!r}, but give the shape {y.shape}")
    return y


@converter("BitShift")
def _bit_shift(node: Node) -> Tensor:
    shifts = {"LEFT": ops.bitwise_left_shift, "RIGHT": ops.bitwise_right_shift}
    return node.choice("direction", shifts)(*node.inputs)


@converter("BitCast")
def _bit_cast(node: Node) -> Tensor:
    return ops.bitcast(node.input(0), node.dtype("to"))


@converter("IsInf")
def _is_inf(node: Node) -> Tensor:
    # Nothing equals NaN, so it stands for a sign that is not looked for.
    low = -math.inf if node["detect_negative"] else math.nan
    high = math.inf if node["detect_positive"] else math.nan
    return ops.logical_or(ops.equal(node.input(0), low), ops.equal(node.input(0), high))


@converter("Erf")
def _erf(node: Node) -> Tensor:
    return in_wide_floats(ops.erf, node.input(0))


@converter("Shrink")
def _shrink(node: Node) -> Tensor:
    return in_wide_floats(lambda x: ops.shrink(x, node["lambd"], bias=node["bias"]), node.input(0))


@converter("Selu")
def _selu(node: Node) -> Tensor:
    return ops.selu(node.input(0), node["alpha"], scale=node["gamma"])


@converter("Gelu")
def _gelu(node: Node) -> Tensor:
    return ops.gelu(node.input(0), approximate=node["approximate"])


def as_type(y: Tensor, like: Tensor) -> Tensor:
    return y if y.dtype == like.dtype else ops.astype(y, like.dtype)


def widened(x: Tensor) -> Tensor:
    """`x` in float32 if it is a 16-bit float."""
    return ops.astype(x, "float32") if dtypes.is_half(x.dtype) else x


def in_wide_floats(operator: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """The result in the operands' type. 16-bit floats go through float32, and integers float64."""
    wide = (widened(x) if dtypes.is_float(x.dtype) else x.astype("float64") for x in operands)
    return as_type(operator(*wide), operands[0])
