"""Convolution."""

import re
from collections.abc import Sequence

from te import reduction
from te.declare import as_dims
from te.errors import DeclarationError
from te.expr import Axis, Expr, Size, as_size, from_index
from te.index import Index, Var, maximum
from te.ops.common import check_tensors, result
from te.ops.contractions import bias_at, dot, rounded, wide_dot
from te.ops.layouts import CHANNELS_LAST, channels_first, image
from te.ops.options import at_least, per_axis
from te.ops.patches import overlap_add
from te.ops.phases import Landing, Phases, interleave
from te.ops.shapes import reshape, transpose
from te.ops.views import conformed
from te.ops.windows import (
    Padding,
    PerAxis,
    axis_options,
    letters,
    read,
    share_out,
    slide,
    spatial_rank,
)
from te.tensor import Tensor

__all__ = ["conv", "conv_transpose"]


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: str = "NCHW",
    weight_layout: str = "OIHW",
) -> Tensor:
    """Cross-correlate `x` (batch, channels, ...) and `weight` (outputs, channels / groups, ...).

    There is at least one spatial axis. `bias` has a value for each output channel. `stride` and
    `dilation` are an integer, or one for each spatial axis. `padding` adds zeros, and is one of:

    - an integer, or for each spatial axis an integer or `(before, after)`;
    - `"valid"`: none;
    - `"same"` or `"same_upper"`: enough for `ceil(size / stride)` outputs, an odd cell at the end;
    - `"same_lower"`: as much, with an odd cell at the start.

    `layout` is that of `x` and of the result. `weight_layout` is any order of `O`, `I` and `HW`,
    such as `"HWIO"` or `"OHWI"`, where `HW` stands for all the spatial axes. A depthwise weight,
    with `groups` equal to the channels, may also be `"1HWO"`, `"O1HW"` or `"HWCM"`, which is
    (..., channels, outputs of each channel).
    """
    x = channels_first("conv", x, layout)
    weight = filter_of("conv", x, weight, weight_layout, "OI")
    groups = at_least(1, "conv", "groups", groups)
    x = _with_channels("conv", x, weight.dims[1] * groups)
    if weight.dims[1] * groups is not x.dims[1] or (weight.dims[0] % groups).value != 0:
        raise DeclarationError(
            f"conv: in {groups} group(s), {x!r} needs a weight whose outputs are a multiple of "
            f"{groups} and whose inputs are {x.dims[1]} / {groups}, but got {weight!r} (as OIHW)"
        )
    windows = slide("conv", x.dims[2:], weight.dims[2:], stride, padding, dilation)
    n, o = Var("n", x.dims[0]), Var("o", weight.dims[0])
    c = reduction.reduce_axis(weight.shape[1], "c")
    taps = [window.tap for window in windows]
    element = read(x, n, _in_group(c, o, groups), [window.position for window in windows], 0)
    value = dot(element, weight[Axis(o), c, *taps], [c, *taps], bias_at("conv", bias, o))
    return image("conv", [n, o, *(window.place for window in windows)], value, layout)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_padding: PerAxis = 0,
    output_size: Sequence[Size] | None = None,
    layout: str = "NCHW",
    weight_layout: str = "IOHW",
) -> Tensor:
    """The adjoint of `conv`, for a weight of (channels, outputs / groups, ...), plus `bias`.

    Input `i`, through tap `t`, adds to output `i * stride + t * dilation - before`. Padding crops
    the result, so an axis has `(size - 1) * stride + (taps - 1) * dilation + 1 - before - after +
    output_padding` cells, or `size * stride` under the `"same"` rules. `output_size` gives the
    spatial extents instead: the `"same"` rules then share out what is cropped, and any other
    padding gives `before` alone. The other options are as in `conv`.
    """
    name = "conv_transpose"
    x = channels_first(name, x, layout)
    weight = filter_of(name, x, weight, weight_layout, "IO")
    groups = at_least(1, name, "groups", groups)
    x = _with_channels(name, x, weight.dims[0])
    if weight.dims[0] is not x.dims[1] or (groups > 1 and (x.dims[1] % groups).value != 0):
        raise DeclarationError(
            f"{name}: {x!r} needs a weight with its {x.dims[1]} channels as inputs, in "
            f"{groups} equal group(s), but got {weight!r} (as IOHW)"
        )
    landings = _landings(x, weight, stride, dilation, padding, output_padding, output_size)
    axes = [Phases(landing) for landing in landings]
    n, o = Var("n", x.dims[0]), Var("o", weight.dims[1] * groups)
    c = reduction.reduce_axis(as_size(x.dims[1] // groups), "c")
    channel = _in_group(c, o, groups)
    feature = from_index(o.index % weight.dims[1]) if groups > 1 else Axis(o)

    if all(axis.is_even for axis in axes):  # one convolution, whose outputs are channel and phase
        element = read(x, n, channel, [axis.source for axis in axes], 0)
        factor = weight[channel, feature, *(from_index(axis.tap) for axis in axes)]
        total = wide_dot(element, factor, [c, *(axis.step for axis in axes)])
        total = interleave(name, n, o, axes, total, layout)
    else:  # filling the short phases with zeros would waste work, and turn infinities into NaN
        places = [Var(a.letter, size) for a, size in zip(landings, x.dims[2:], strict=True)]
        taps = [Var(f"k{a.letter}", a.taps) for a in landings]
        element = x[Axis(n), channel, *map(Axis, places)]
        factor = weight[channel, feature, *map(Axis, taps)]
        order = [n, *places, *taps, o] if layout in CHANNELS_LAST else [n, o, *taps, *places]
        patches = result(f"{name}_patches", order, wide_dot(element, factor, [c]))
        patches = transpose(patches, [order.index(var) for var in (n, o, *taps, *places)])
        total = overlap_add(name, patches, n, o, axes, layout)
    value = rounded(total, element * factor, bias_at(name, bias, o))
    return image(name, [n, o, *(axis.output for axis in axes)], value, layout)


def _in_group(channel: Axis, output: Var, groups: int) -> Expr:
    """The input channel that is number `channel` of the group that `output` belongs to."""
    group = output.index // (output.extent // groups) if groups > 1 else Index.of(0)
    return from_index(group * channel.var.extent + channel.var.index)


def filter_of(name: str, x: Tensor, weight: Tensor, layout: str, leading: str) -> Tensor:
    """`weight`, which is stored in `layout`, with the axes `leading` and then the spatial ones."""
    check_tensors(name, weight)
    rank = spatial_rank(name, x)
    if weight.ndim != x.ndim:
        raise DeclarationError(f"{name}: {x!r} needs a weight of {x.ndim} axes, not {weight!r}")
    order = re.sub("(D?H)?W", "*", str(layout)).replace("1", "I")
    if order == "*CM" and leading == "OI" and weight.dims[-2] is x.dims[1]:
        outputs = as_size(weight.dims[-2] * weight.dims[-1])
        weight, order = reshape(weight, [*weight.shape[:-2], 1, outputs]), "*IO"
    if sorted(order) != sorted("OI*"):
        raise DeclarationError(
            f'{name}: weight_layout must be an order of O, I and HW, such as "HWIO", or in a conv '
            f'"HWCM" with C = {x.dims[1]}, but is {layout!r} for {weight!r}'
        )
    order = order.replace("*", "*" * rank)
    axes = [*map(order.index, leading), *range(order.index("*"), order.index("*") + rank)]
    return weight if axes == sorted(axes) else transpose(weight, axes)


def _landings(
    x: Tensor, weight: Tensor, stride: PerAxis, dilation: PerAxis, padding: Padding,
    output_padding: PerAxis, output_size: Sequence[Size] | None,
) -> list[Landing]:  # fmt: skip
    name, rank = "conv_transpose", x.ndim - 2
    options = axis_options(name, rank, stride, dilation, padding)
    extras = per_axis(name, "output_padding", output_padding, rank, least=0)
    wanted = None if output_size is None else as_dims(output_size, name)
    if wanted is not None and len(wanted) != rank:
        raise DeclarationError(f"{name}: output_size must have {rank} extents, not {output_size}")
    landings = []
    for axis, (step, spacing, sides) in enumerate(options):
        count, taps = x.dims[axis + 2], weight.dims[axis + 2]
        whole = (count - 1) * step + (taps - 1) * spacing + 1 + extras[axis]
        if isinstance(sides, str):
            size = wanted[axis] if wanted else count * step
            before = share_out(maximum(whole - size, 0), sides)[0]
        else:
            size, before = wanted[axis] if wanted else whole - sum(sides), Index.of(sides[0])
        if size.hi < 0 or taps.hi < 1:
            raise DeclarationError(
                f"{name}: {x!r} and {weight!r} with padding {padding!r} leave no output"
            )
        landings.append(Landing(letters(x.dims[2:])[axis], size, taps, step, spacing, before))
    return landings


def _with_channels(name: str, x: Tensor, channels: Index) -> Tensor:
    """If the weight fixes the channels and `x` leaves them open, each call checks them."""
    if channels.terms or not x.dims[1].terms:
        return x
    message = f"{name}: the weight needs {channels} channels, but got {x!r}"
    return conformed(name, x, [x.dims[0], channels, *x.dims[2:]], message)
