"""Quantized tensors: integers `q` that stand for the reals `(q - zero_point) * scale`."""

from typing import Any

from te import dtypes, functions, node, reduction
from te.declare import axes_for, checked, define, elementwise
from te.dtypes import FLOAT32, INT32, INT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_expr, from_index
from te.functions import if_then_else, maximum, minimum
from te.index import Var
from te.ops.common import check_axis, check_float, check_tensors, clamp, result, widened
from te.ops.gguf import dequantize_gguf
from te.ops.pointwise import Operand
from te.ops.quantized_products import quantized_conv, quantized_dense, quantized_matmul
from te.ops.scales import Granularity, check_zero_point, to_integer
from te.ops.views import replaced
from te.tensor import Tensor

__all__ = [
    "dequantize", "dequantize_gguf", "dynamic_quantize", "fake_quant", "quantize",
    "quantized_conv", "quantized_dense", "quantized_matmul", "requantize",
]  # fmt: skip


def quantize(
    x: Tensor,
    scale: Operand,
    zero_point: Operand = 0,
    *,
    dtype: Any = None,
    axis: int | None = None,
    block_size: int | None = None,
) -> Tensor:
    """`round(x / scale) + zero_point`, with ties to even, saturated to `dtype`.

    `dtype` is an integer type of up to 32 bits: by default that of a `zero_point` tensor, or else
    uint8. NaN becomes the zero point. `scale` and `zero_point` are numbers or tensors:

    - without `axis`, they broadcast to the shape of `x`;
    - with `axis`, they have one value in all, or one for each index of that axis;
    - with `block_size` too, they have the shape of `x`, except for one value along `axis` for each
      run of `block_size` elements. The last run may be shorter.
    """
    check_float("quantize", x)
    target = check_zero_point("quantize", zero_point, dtype)
    at = Granularity("quantize", x.dims, axis, block_size)
    steps = widened(at.element(x)) / at.scale(scale)
    return result("quantize", at.axes, to_integer(steps, at.read(zero_point), target))


def dequantize(
    q: Tensor,
    scale: Operand,
    zero_point: Operand = 0,
    *,
    dtype: Any = None,
    axis: int | None = None,
    block_size: int | None = None,
) -> Tensor:
    """`(q - zero_point) * scale`, for integers of up to 32 bits.

    The result is of the float type `dtype`: by default that of a `scale` tensor, or else float32.
    The other arguments are as in `quantize`.
    """
    check_tensors("dequantize", q)
    check_zero_point("dequantize", zero_point, q.dtype)
    at = Granularity("dequantize", q.dims, axis, block_size)
    factor = at.scale(scale)
    target = scale.dtype if isinstance(scale, Tensor) else FLOAT32
    target = target if dtype is None else dtypes.as_dtype(dtype)
    if not dtypes.is_float(target):
        raise DTypeError(f"dequantize: the result must be a float, and not {target}")
    steps = at.element(q)
    if not isinstance(zero_point, int) or zero_point:
        wide = INT32 if q.dtype.itemsize < 4 else INT64
        steps = steps.astype(wide) - at.read(zero_point).astype(wide)
    real = steps.astype((widened(functions.const(0, target)) * factor).dtype) * factor
    return result("dequantize", at.axes, real.astype(target))


def requantize(
    x: Tensor,
    scale: Operand,
    zero_point: Operand,
    new_scale: Operand,
    new_zero_point: Operand,
    *,
    dtype: Any = None,
    axis: int | None = None,
) -> Tensor:
    """The same real values under another scale, zero point and `dtype`.

    It is `dequantize` and then `quantize`. If `x` or `dtype` is a float, that side's step is left
    out. `dtype` is by default that of a `new_zero_point` tensor, or else that of `x`.
    """
    check_tensors("requantize", x)
    target = dtypes.as_dtype(getattr(new_zero_point, "dtype", x.dtype) if dtype is None else dtype)
    if not dtypes.is_float(x.dtype):
        real = dtypes.accumulator(scale.dtype) if isinstance(scale, Tensor) else FLOAT32
        real = target if dtypes.is_float(target) else real
        x = dequantize(x, scale, zero_point, dtype=real, axis=axis)
    if not dtypes.is_float(target):
        return quantize(x, new_scale, new_zero_point, dtype=target, axis=axis)
    converted: Tensor = x.astype(target)
    return converted


def dynamic_quantize(
    x: Tensor,
    *,
    dtype: Any = "uint8",
    axis: int | None = None,
    block_size: int | None = None,
    symmetric: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """`(q, scale, zero_point)`, where the integers of `dtype` just span the values of `x` and 0.

    There is one scale in all, one for each index of `axis`, or one for each block, in the shapes
    that `dequantize` takes. `symmetric` puts the zero point in the middle (0 for a signed type),
    and leaves the lowest integer unused. Where all values are 0 the scale is 1.
    """
    name = "dynamic_quantize"
    check_float(name, x)
    target = check_zero_point(name, 0, dtype)
    if target.itemsize > 2:
        raise DTypeError(f"{name} gives integers of 8 or 16 bits, and not {target}")
    Granularity(name, x.dims, axis, block_size)
    low, high = _range(x, None if axis is None else check_axis(name, axis, x.ndim), block_size)
    first, last = map(int, dtypes.limits(target))
    middle = (first + last + 1) // 2
    if symmetric:
        scale = elementwise(
            lambda a, b: _step(maximum(-a, b), last - middle), low, high, name="scale"
        )
        zero_point = elementwise(
            lambda _: functions.const(middle, target), scale, name="zero_point"
        )
    else:
        scale = elementwise(lambda a, b: _step(b - a, last - first), low, high, name="scale")
        zero_point = elementwise(
            lambda a, step: to_integer(-a / step, as_expr(first), target),
            low,
            scale,
            name="zero_point",
        )
    return quantize(x, scale, zero_point, axis=axis, block_size=block_size), scale, zero_point


def fake_quant(
    x: Tensor,
    min: Operand = -6,
    max: Operand = 6,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
    axis: int | None = None,
) -> Tensor:
    """`x`, clipped and rounded to `2**num_bits` even levels from `min` to `max`, as floats.

    The range is shifted so that 0 is a level, and ties round up. `narrow_range` has one level
    fewer, and `num_bits` is 2 to 16. `min` must be below `max`, unless both are 0, which gives 0.
    They are shaped as the scale of `quantize` is.
    """
    name = "fake_quant"
    check_float(name, x)
    if num_bits not in range(2, 17):
        raise DeclarationError(f"{name}: num_bits must be from 2 to 16, but is {num_bits!r}")
    at = Granularity(name, x.dims, axis, None)
    value = widened(at.element(x))
    if _is_range(at.read(min), at.read(max)).node is node.FALSE:
        raise DeclarationError(f"{name}: min must be below max, but they are {min} and {max}")
    count = 2**num_bits - 1 - bool(narrow_range)
    step, lowest, highest = (at.read(table) for table in _levels(min, max, count, value.dtype))
    inside = clamp(value, lowest, highest)
    rounded = _round_up(inside / step) * step
    return result(name, at.axes, rounded.astype(x.dtype))


def _levels(low: Operand, high: Operand, count: int, dtype: DType) -> list[Tensor]:
    """The distance between the levels of `fake_quant`, and the first and last of them."""

    def levels(*bounds: Any) -> tuple[Expr, Expr, Expr]:
        low, high = (as_expr(bound).astype(dtype) for bound in bounds)
        width = checked(high - low, _is_range(low, high), "fake_quant: min must be below max")
        step = _step(width, count)
        below_zero = clamp(_round_up(-low / step), 0, count)
        return step, -below_zero * step, if_then_else(width == 0, 0, count - below_zero) * step

    return list(elementwise(levels, low, high, name="levels"))


def _is_range(low: Expr, high: Expr) -> Expr:
    return functions.any(low < high, (low == 0) & (high == 0))


def _round_up(x: Expr) -> Expr:
    """The nearest integer, with ties up. Adding a half first could round."""
    whole = functions.floor(x)
    return if_then_else(x - whole >= 0.5, whole + 1, whole)


def _step(width: Expr, count: int) -> Expr:
    step = width / count
    return if_then_else(step == 0, 1, step)


def _range(x: Tensor, axis: int | None, block_size: int | None) -> tuple[Tensor, Tensor]:
    """The least and the greatest of 0 and the values that share each scale."""
    axes: list[Var]
    if axis is not None and block_size:
        axes = axes_for(replaced(x.dims, axis, x.dims[axis].ceildiv(block_size)))
        over = [reduction.reduce_axis(block_size)]
        position = from_index(axes[axis].index * block_size) + over[0]
        if (x.dims[axis] % block_size).value != 0:  # a short block repeats its last value
            position = minimum(position, x.shape[axis] - 1)
        place = replaced(list(map(Axis, axes)), axis, position)
    else:
        axes = axes_for([] if axis is None else [x.dims[axis]])
        over = [reduction.reduce_axis(n) for dim, n in enumerate(x.shape) if dim != axis]
        place = over if axis is None else [*over[:axis], Axis(axes[0]), *over[axis:]]
    value = widened(x[*place])
    low, high = _extremes((value, value), over) if over else (minimum(value, 0), maximum(value, 0))
    bounds: tuple[Tensor, Tensor] = define("range", axes, (low, high))
    return bounds


_extremes = reduction.comm_reducer(
    lambda a, b: (minimum(b[0], a[0]), maximum(b[1], a[1])), (0, 0), "extremes"
)
