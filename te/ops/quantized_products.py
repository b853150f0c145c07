"""Matrix products and convolutions of 8-bit integers, summed exactly in int32.

An operand less its zero point has 9 bits. Two neighbours along the summed axis are packed in the
halves of an int32, and the ordinary operator then runs on these pairs, two terms a lane.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from te import dtypes, functions, reduction
from te.declare import compute
from te.dtypes import FLOAT32, INT32
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_size, from_index
from te.index import Index
from te.node import Op
from te.ops.common import check_tensors, result
from te.ops.contractions import bias_at
from te.ops.convolution import conv, filter_of
from te.ops.layouts import CHANNELS_LAST, channels_first, in_layout
from te.ops.linalg import dense, matmul
from te.ops.pointwise import Operand
from te.ops.reductions import sum
from te.ops.scales import Granularity, check_zero_point, to_integer
from te.ops.shapes import expand_dims, reshape, squeeze, transpose
from te.ops.views import replaced
from te.ops.windows import Padding, PerAxis
from te.tensor import Compute, Constant, Tensor

Pair: TypeAlias = "Sequence[Operand]"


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
    sums = _product(name, matmul, a, b, zero_points, -2, None)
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
    sums = _product(name, dense, x, weight, zero_points, 1, 0)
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
        _paired(name, source, zero_points[0], channel, per=0, groups=groups),
        _paired(name, weight, zero_points[1], 1, per=0),
        stride=stride, padding=padding, dilation=dilation, groups=groups, layout=own,
    )  # fmt: skip
    y = _finish(name, _of_pairs(name, sums), bias, (0, channel), scales, output, x)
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


def _product(
    name: str, operator: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor,
    zero_points: Pair, axis: int, per: int | None,
) -> Tensor:  # fmt: skip
    """The sums of `matmul` or `dense`. `axis` and `per` are those of `b`, as in `_paired`."""
    is_one_row = all(dim.value == 1 for dim in a.dims[:-1])
    if is_one_row and b.ndim == 2 and isinstance(b.op, Constant):
        Granularity(name, b.dims, per, None).read(zero_points[1])  # checks its shape
        return _row_times_weights(name, a, b if axis == 1 else transpose(b), zero_points)
    pairs = _paired(name, a, zero_points[0], -1), _paired(name, b, zero_points[1], axis, per)
    return _of_pairs(name, operator(*pairs))


def _row_times_weights(name: str, x: Tensor, weight: Tensor, zero_points: Pair) -> Tensor:
    """One row waits on the reading of `weight` (outputs, inputs), so that stays in bytes.

    A word of four unsigned bytes is two pairs. Its zero point is taken off after the sum.
    """
    at = Granularity(name, x.dims, None, None)
    centred = result("centred", at.axes, _less(at.element(x), at.read(zero_points[0])))
    row, count = reshape(centred, x.shape[-1]), as_size(x.dims[-1].ceildiv(4))
    lowest = functions.const(dtypes.limits(weight.dtype)[0], INT32)

    def or_zero(read: Callable[[Expr], Expr], k: Expr) -> Expr:
        return functions.if_then_else(k < x.shape[-1], read(k), 0)

    def word(j: Expr, k: Expr) -> Expr:
        parts = [or_zero(lambda at: _less(weight[j, at], lowest), 4 * k + i) for i in range(4)]
        return _pair(parts[0] | parts[1] << 8, parts[2] | parts[3] << 8)

    def pair(odd: Expr, k: Expr) -> Expr:
        return _pair(*(or_zero(row.__getitem__, 4 * k + odd + i) for i in (0, 2)))

    words, pairs = (
        compute((weight.shape[0], count), word, "words"),
        compute((2, count), pair, "pairs"),
    )
    at = Granularity(name, [*x.dims[:-1], weight.dims[0]], None, None)
    j, k = Axis(at.axes[-1]), reduction.reduce_axis(count)
    even, odd = (
        functions.dot_pairs(pairs[i, k], (words[j, k] >> 8 * i) & 0xFF00FF) for i in (0, 1)
    )
    excess = sum(row, dtype=INT32)[()] * _less(at.read(zero_points[1]), lowest)
    return result(name, at.axes, reduction.sum(even + odd, k) - excess)


def _pair(low: Expr, high: Expr) -> Expr:
    both: Expr = (low & 0xFFFF) | (high << 16)
    return both


def _less(element: Expr, zero_point: Expr) -> Expr:
    centred: Expr = element.astype(INT32) - zero_point.astype(INT32)
    return centred


def _paired(
    name: str, x: Tensor, zero_point: Operand, axis: int, per: int | None = None, groups: int = 1
) -> Tensor:
    """`x - zero_point`, two to an int32 along `axis`. A group of odd length ends with a 0.

    The zero point broadcasts, or has a value for each index of the axis `per`.
    """
    axis %= x.ndim
    length = x.dims[axis] // groups
    count = length.ceildiv(2)
    at = Granularity(name, replaced(x.dims, axis, count * groups), per, None)
    pair = at.axes[axis].index
    group, within = (pair // count, pair % count) if groups > 1 else (Index.of(0), pair)

    def half(offset: int) -> Expr:
        position = from_index(group * length + within * 2 + offset)
        element = x[*replaced(list(map(Axis, at.axes)), axis, position)]
        centred = _less(element, at.read(zero_point))
        exists = from_index(within * 2 + offset) < from_index(length)
        return functions.if_then_else(exists, centred, 0) if offset else centred

    return result(f"{x.name}_pairs", at.axes, _pair(half(0), half(1)))


def _of_pairs(name: str, product: Tensor) -> Tensor:
    """A sum of products of int32 values, with each value taken as a pair."""
    stage = product.op
    assert isinstance(stage, Compute)
    where, term = stage.body.args
    assert term.op is Op.MUL
    body = stage.body.with_args((where, functions.dot_pairs(*map(Expr, term.args)).node))
    return result(name, stage.axes, Expr(body), stage.requirements)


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
