"""Matrix products and convolutions of 8-bit integers, summed exactly in int32.

Each is the ordinary operator, on operands that are widened and have their zero points taken off.
"""

from collections.abc import Sequence

from te import dtypes, functions
from te.dtypes import FLOAT32, INT32
from te.errors import DeclarationError, DTypeError
from te.expr import Expr
from te.functions import SMALL_BYTE
from te.ops.common import check_tensors, clamp, result
from te.ops.contractions import bias_at
from te.ops.convolution import conv, filter_of
from te.ops.layouts import CHANNELS_LAST, channels_first, in_layout
from te.ops.linalg import dense, matmul
from te.ops.pointwise import Operand
from te.ops.scales import Granularity, check_zero_point, to_integer
from te.ops.shapes import expand_dims, squeeze
from te.ops.windows import Padding, PerAxis
from te.tensor import Constant, Tensor

type Pair = Sequence[Operand]


def quantized_matmul(
    a: Tensor,
    b: Tensor,
    *,
    zero_points: Pair = (0, 0),
    scales: Pair | None = None,
    output: Pair | None = None,
) -> Tensor:
    """`matmul` of int8 or uint8 tensors, each less its zero point, with exact int32 sums.

    `zero_points` and `scales` each hold a number or a tensor for `a`, and one for `b`. A tensor
    broadcasts to its operand, and is the same along the summed axis: (rows, 1) gives each row of
    `a` its own, and (columns,) each column of `b`. The result is:

    - without `scales`, the int32 sums, which wrap if they overflow;
    - with `scales`, the sums times both scales, in float32 (or float64, if a scale is);
    - with `output=(scale, zero_point)` too, those values as `quantize` gives them, in the type of
      a zero point tensor, or else in that of `a`.
    """
    name = "quantized_matmul"
    _check(name, a, b, zero_points, scales, output)
    matmul(a, b)  # checks the shapes
    vectors = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    a, b = expand_dims(a, 0) if a.ndim == 1 else a, expand_dims(b, 1) if b.ndim == 1 else b
    for parameters in (zero_points, scales or (1, 1)):
        for parameter, axis in zip(parameters, (-1, -2), strict=True):
            _check_constant_along(name, parameter, axis)
    sums = matmul(_centred(name, a, zero_points[0]), _centred(name, b, zero_points[1]))
    product = _finish(name, sums, None, (None, None), scales, output, a)
    return squeeze(product, vectors) if vectors else product


def quantized_dense(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    zero_points: Pair = (0, 0),
    scales: Pair | None = None,
    output: Pair | None = None,
) -> Tensor:
    """`dense` on int8 or uint8 tensors. The int32 `bias` is added to the sums.

    The options are as in `quantized_matmul`, but the weight's scale and zero point have one value
    in all, or shape (outputs,).
    """
    name = "quantized_dense"
    _check(name, x, weight, zero_points, scales, output)
    dense(x, weight)  # checks the shapes
    for parameter in (zero_points[0], scales[0] if scales else 1):
        _check_constant_along(name, parameter, -1)
    sums = dense(_centred(name, x, zero_points[0]), _centred(name, weight, zero_points[1], per=0))
    return _finish(name, sums, bias, (None, -1), scales, output, x)


def quantized_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    zero_points: Pair = (0, 0),
    scales: Pair | None = None,
    output: Pair | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: str = "NCHW",
    weight_layout: str = "OIHW",
) -> Tensor:
    """`conv` on int8 or uint8 tensors. The int32 `bias` is added to the sums.

    Padding holds the zero point of `x`, which stands for 0. The scale and zero point of `x` have
    one value, or one for each image. Those of the weight and of `output` have one value, or one
    for each output channel. The other options are as in `quantized_matmul` and `conv`.
    """
    name = "quantized_conv"
    _check(name, x, weight, zero_points, scales, output)
    first = channels_first(name, x, layout)
    weight = filter_of(name, first, weight, weight_layout, "OI")
    conv(first, weight, groups=groups, padding="same")  # checks the shapes
    source, own, channel = (x, layout, -1) if layout in CHANNELS_LAST else (first, "NCHW", 1)
    sums = conv(
        _centred(name, source, zero_points[0], per=0),
        _centred(name, weight, zero_points[1], per=0),
        stride=stride, padding=padding, dilation=dilation, groups=groups, layout=own,
    )  # fmt: skip
    y = _finish(name, sums, bias, (0, channel), scales, output, x)
    return y if own == layout else in_layout(y, layout)


def _check(
    name: str, a: Tensor, b: Tensor, zero_points: Pair, scales: Pair | None, output: Pair | None
) -> None:
    check_tensors(name, a, b)
    for option, pair in (("zero_points", zero_points), ("scales", scales), ("output", output)):
        is_left_out = pair is None and option != "zero_points"
        if not (is_left_out or (isinstance(pair, tuple | list) and len(pair) == 2)):
            raise DeclarationError(f"{name}: {option} must be a pair, but is {pair!r}")
    if output and not scales:
        raise DeclarationError(f"{name}: output needs the scales of the operands")
    for x, zero_point in zip((a, b), zero_points, strict=True):
        if not dtypes.is_integer(x.dtype) or x.dtype.itemsize != 1:
            raise DTypeError(f"{name} takes int8 or uint8, but got {x!r}")
        check_zero_point(name, zero_point, x.dtype)


def _check_constant_along(name: str, parameter: Operand, axis: int) -> None:
    dims = parameter.dims if isinstance(parameter, Tensor) else ()
    if len(dims) >= -axis and dims[axis].value != 1:
        raise DeclarationError(f"{name}: {parameter!r} must not vary along the summed axis {axis}")


def _centred(name: str, x: Tensor, zero_point: Operand, per: int | None = None) -> Tensor:
    """`x - zero_point`. The zero point broadcasts, or has a value for each index of axis `per`."""
    at = Granularity(name, x.dims, per, None)
    zero = at.read(zero_point).astype(INT32)
    if isinstance(zero_point, Tensor) and isinstance(zero_point.op, Constant):
        values = set(zero_point.op.array.ravel().tolist())
        if len(values) == 1:  # as in symmetric weights, whose 0 then costs nothing
            zero = functions.const(values.pop(), INT32)
    value = at.element(x).astype(INT32) - zero
    if _is_small(x, zero):  # clipping changes nothing, but lets a schedule rely on the range
        small = result(x.name, at.axes, clamp(value, -SMALL_BYTE, SMALL_BYTE).astype("int8"))
        value = at.element(small).astype(INT32)
    return result(f"{x.name}_centred", at.axes, value)


def _is_small(x: Tensor, zero: Expr) -> bool:
    """Whether it holds weights of 7 bits, which many models have for the sake of x86."""
    if not isinstance(x.op, Constant) or zero.node.value is None or not x.op.array.size:
        return False
    ends = x.op.array.min(), x.op.array.max()
    return all(abs(int(end) - int(zero.node.value)) <= SMALL_BYTE for end in ends)


def _finish(
    name: str, sums: Tensor, bias: Tensor | None, per: tuple[int | None, int | None],
    scales: Pair | None, output: Pair | None, first: Tensor,
) -> Tensor:  # fmt: skip
    """The result, from the int32 sums. `per` has the axis of each operand's scale."""
    if bias is None and scales is None:
        return sums
    at = Granularity(name, sums.dims, per[1], None)
    value = at.element(sums)
    if (offset := bias_at(name, bias, at.axes[per[1] or 0])) is not None:
        if offset.dtype != INT32:
            raise DTypeError(f"{name}: the bias must be int32, but is {bias!r}")
        value += offset
    if scales:
        factor = (
            functions.const(1, FLOAT32) * at.along(per[0]).scale(scales[0]) * at.scale(scales[1])
        )
        if output:
            factor /= at.scale(output[0])
        value = value.astype(factor.dtype) * factor
    if output:
        target = check_zero_point(name, output[1], getattr(output[1], "dtype", first.dtype))
        value = to_integer(value, at.read(output[1]), target)
    return result(name, at.axes, value)
