"""Arithmetic, logic, mathematics and activations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from benchmarks.model import Array
from benchmarks.operators.table import Graph, normal, timing, uniform

Data = Callable[[int], Array]
CHEAP, COSTLY = 2**21, 2**20  # elements, for what memory limits and for what arithmetic does

positive: Data = partial(uniform, 0.1, 4)
fractions: Data = partial(uniform, -0.99, 0.99)
integers: Data = partial(uniform, -(10**6), 10**6, dtype="int32")
divisors: Data = partial(uniform, 1, 1000, dtype="int32")
words: Data = partial(uniform, 0, 2**32, dtype="uint32")
counts: Data = partial(uniform, 0, 32, dtype="uint32")
bools: Data = partial(uniform, 0, 2, dtype="bool")


def pointwise(
    text: str,
    numpy: Callable[..., Any] | None,
    onnx: str | Callable[..., Any] | None,
    large: int = CHEAP,
    opset: int = 22,
    attributes: dict[str, Any] | None = None,
    **operands: Data,
) -> None:
    """`numpy` takes the operands in order, and `out`. `onnx` may be the name of one operator."""

    def in_numpy(out: Array, **arrays: Array) -> Any:
        assert numpy is not None
        return numpy(*arrays.values(), out=out)

    def in_onnx(graph: Graph, **names: str) -> Any:
        if isinstance(onnx, str):
            return graph.node(onnx, *names.values(), **attributes or {})
        assert onnx is not None
        return onnx(graph, *names.values())

    timing(
        text,
        lambda n: {name: data(n) for name, data in (operands or {"x": normal}).items()},
        small=256,
        large=large,
        numpy=in_numpy if numpy else None,
        onnx=in_onnx if onnx else None,
        opset=opset,
    )


def _copy(x: Array, out: Array) -> None:
    np.copyto(out, x, casting="unsafe")


def _number(graph: Graph, value: float) -> str:
    return graph.constant(np.float32(value))


for name, operator in {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max",
    "minimum": "Min", "equal": "Equal", "not_equal": None, "less": "Less",
    "less_equal": "LessOrEqual", "greater": "Greater", "greater_equal": "GreaterOrEqual",
}.items():  # fmt: skip
    pointwise(f"{name}(a, b)", getattr(np, name), operator, a=normal, b=normal)
for name, operator in {
    "negative": "Neg", "abs": "Abs", "sign": "Sign", "square": None, "reciprocal": "Reciprocal",
    "floor": "Floor", "ceil": "Ceil", "trunc": None, "round": "Round", "isnan": "IsNaN",
    "isinf": "IsInf", "isfinite": None,
}.items():  # fmt: skip
    pointwise(f"{name}(x)", getattr(np, name), operator)

pointwise("floor_divide(a, b)", np.floor_divide, None, 2**18, a=normal, b=positive)
pointwise("remainder(a, b)", np.remainder, None, 2**18, a=normal, b=positive)
pointwise("fmod(a, b)", np.fmod, "Mod", 2**18, attributes={"fmod": 1}, a=normal, b=positive)
pointwise("floor_divide(i, j)", np.floor_divide, None, COSTLY, i=integers, j=divisors)
pointwise("remainder(i, j)", np.remainder, "Mod", COSTLY, i=integers, j=divisors)
pointwise("divide(i, j, truncate=True)", None, "Div", COSTLY, i=integers, j=divisors)
pointwise("pow(a, b)", np.pow, "Pow", COSTLY, a=positive, b=normal)
pointwise("atan2(a, b)", np.atan2, None, COSTLY, a=normal, b=normal)
pointwise(
    "squared_difference(a, b)",
    lambda a, b, out: np.square(np.subtract(a, b, out=out), out=out),
    None,
    a=normal,
    b=normal,
)
pointwise(
    "fma(a, b, c)",
    lambda a, b, c, out: np.add(np.multiply(a, b, out=out), c, out=out),
    lambda g, a, b, c: g.node("Add", g.node("Mul", a, b), c),
    a=normal,
    b=normal,
    c=normal,
)
pointwise(
    "add_n([a, b, c])",
    lambda a, b, c, out: np.add(np.add(a, b, out=out), c, out=out),
    "Sum",
    a=normal,
    b=normal,
    c=normal,
)
for text, low, high in (("clip(x, -1, 1)", -1, 1), ("relu6(x)", 0, 6)):
    pointwise(
        text,
        partial(np.clip, min=low, max=high),
        lambda g, x, low=low, high=high: g.node("Clip", x, _number(g, low), _number(g, high)),
    )
pointwise("copy(x)", _copy, "Identity")
pointwise("stop_gradient(x)", _copy, "Identity")
pointwise("bitcast(x, 'int32')", lambda x, out: _copy(x.view("int32"), out), None)
for dtype, code in (("int32", TensorProto.INT32), ("float16", TensorProto.FLOAT16)):
    pointwise(f"astype(x, '{dtype}')", _copy, "Cast", attributes={"to": code})
pointwise(
    "round(x, ties='away')", lambda x, out: np.trunc(x + np.copysign(0.49999997, x), out=out), None
)

for name in ("and", "or", "xor"):
    logical, bitwise = getattr(np, f"logical_{name}"), getattr(np, f"bitwise_{name}")
    pointwise(f"logical_{name}(a, b)", logical, name.title(), 4 * CHEAP, a=bools, b=bools)
    pointwise(f"bitwise_{name}(a, b)", bitwise, f"Bitwise{name.title()}", a=words, b=words)
pointwise("logical_not(x)", np.logical_not, "Not", 4 * CHEAP, x=bools)
pointwise("bitwise_invert(x)", np.invert, "BitwiseNot", x=words)
for side in ("left", "right"):
    shift, direction = getattr(np, f"{side}_shift"), {"direction": side.upper()}
    pointwise(
        f"bitwise_{side}_shift(a, b)", shift, "BitShift", attributes=direction, a=words, b=counts
    )
timing(
    "where(c, a, b)",
    lambda n: {"c": bools(n), "a": normal(n), "b": normal(n)},
    small=256,
    large=COSTLY,
    numpy=lambda c, a, b: np.where(c, a, b),
    onnx=lambda g, c, a, b: g.node("Where", c, a, b),
)

for name in ("exp", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh"):
    pointwise(f"{name}(x)", getattr(np, name), name.title(), COSTLY)
for name in ("asin", "acos", "atanh"):
    pointwise(f"{name}(x)", getattr(np, name), name.title(), COSTLY, x=fractions)
for name in ("sqrt", "log"):
    pointwise(f"{name}(x)", getattr(np, name), name.title(), COSTLY, x=positive)
for name in ("exp2", "expm1", "log2", "log10", "log1p"):
    pointwise(f"{name}(x)", getattr(np, name), None, COSTLY, x=positive)
pointwise("erfc(x)", None, lambda g, x: g.node("Sub", _number(g, 1), g.node("Erf", x)), COSTLY)
pointwise("acosh(x)", np.acosh, "Acosh", COSTLY, x=partial(uniform, 1, 9))
pointwise(
    "rsqrt(x)",
    lambda x, out: np.reciprocal(np.sqrt(x, out=out), out=out),
    lambda g, x: g.node("Reciprocal", g.node("Sqrt", x)),
    x=positive,
)

pointwise("relu(x)", lambda x, out: np.maximum(x, 0, out=out), "Relu")
pointwise("softplus(x)", lambda x, out: np.logaddexp(x, 0, out=out), "Softplus", 2**18)
for name in ("leaky_relu", "thresholded_relu", "shrink", "hard_sigmoid", "hard_swish", "softsign"):
    pointwise(f"{name}(x)", None, name.title().replace("_", ""))
for name in ("erf", "sigmoid", "elu", "selu", "celu", "gelu", "mish"):
    pointwise(f"{name}(x)", None, name.title(), COSTLY)
pointwise("gelu(x, approximate='tanh')", None, "Gelu", COSTLY, attributes={"approximate": "tanh"})
pointwise("silu(x)", None, lambda g, x: g.node("Mul", x, g.node("Sigmoid", x)), COSTLY)


def _with_channels(side: int) -> dict[str, Array]:
    return {"x": normal(2, 64, side, side), "v": normal(64)}


def _per_channel(graph: Graph, operator: str, x: str, vector: str) -> Any:
    return graph.node(operator, x, graph.node("Reshape", vector, graph.constant([-1, 1, 1])))


timing(
    "bias_add(x, v)",
    _with_channels,
    small=2,
    large=112,
    numpy=lambda x, v, out: np.add(x, v[:, None, None], out=out),
    onnx=lambda g, x, v: _per_channel(g, "Add", x, v),
    constants=["v"],
)
timing(
    "prelu(x, v)",
    _with_channels,
    small=2,
    large=112,
    onnx=lambda g, x, v: _per_channel(g, "PRelu", x, v),
    constants=["v"],
)
