"""The sliding windows of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from te import functions, reduction
from te.errors import DeclarationError
from te.expr import Axis, Expr, as_size, from_index
from te.index import ZERO, Index, Var, maximum, minimum
from te.tensor import Tensor

PerAxis: TypeAlias = "int | Sequence[int]"
Padding: TypeAlias = "int | str | Sequence[int | Sequence[int]]"


class Window:
    """One spatial axis: output `place`, with `tap`, reads the input at `position`."""

    def __init__(
        self, names: str, size: Index, taps: Index, stride: int, dilation: int,
        padding: tuple[int, int] | None, *, ceil_mode: bool,
    ):  # fmt: skip
        reach = (taps - 1) * dilation + 1
        if padding is None:  # "same": the odd cell goes at the end
            total = maximum((size.ceildiv(stride) - 1) * stride + reach - size, 0)
            before, after, count = total // 2, total - total // 2, size.ceildiv(stride)
        else:
            before, after = map(Index.of, padding)
            room = size + before + after - reach
            count = room // stride + 1
            if ceil_mode:  # a last window that would start past the input is dropped
                count = minimum(room.ceildiv(stride) + 1, (size + before).ceildiv(stride))
        self.size, self.before, self.after = size, before, after
        self.place = Var(names[0], count)
        self.tap = reduction.reduce_axis(as_size(taps), names[1:])
        self.position = self.place.index * stride + self.tap.var.index * dilation - before

    def holds(self, *, padding: bool = False) -> Expr:
        """Whether the tap falls on the input, or on its padding too."""
        before, after = (self.before, self.after) if padding else (ZERO, ZERO)
        position = from_index(self.position)
        return functions.all(
            position >= from_index(-before), position < from_index(self.size + after)
        )


def slide(
    name: str, x: Tensor, kernel: Sequence[Index], stride: PerAxis, padding: Padding,
    dilation: PerAxis, ceil_mode: bool = False,
) -> list[Window]:  # fmt: skip
    """The windows over the spatial axes of `x`, which is (batch, channels, ...)."""
    rank = spatial_rank(name, x)
    strides = per_axis(name, "stride", stride, rank)
    dilations = per_axis(name, "dilation", dilation, rank)
    names = ("zkz", "yky", "xkx")[-rank:]
    options = zip(
        names, x.dims[2:], kernel, strides, dilations, _pads(name, padding, rank), strict=True
    )
    windows = [Window(*option, ceil_mode=ceil_mode) for option in options]
    if any(w.place.extent.hi < (w.size.lo > 0) or w.tap.var.extent.hi < 1 for w in windows):
        raise DeclarationError(
            f"{name}: a window of {tuple(kernel)} with dilation {dilation} and padding "
            f"{padding!r} does not fit {x!r}"
        )
    return windows


def read(x: Tensor, batch: Var, channel: Expr, windows: Sequence[Window], fill: float) -> Expr:
    """The element under the windows' taps, or `fill` outside the input."""
    element = x[Axis(batch), channel, *(from_index(window.position) for window in windows)]
    inside = functions.all(*(window.holds() for window in windows))
    return functions.if_then_else(inside, element, functions.const(fill, x.dtype))


def spatial_rank(name: str, x: Tensor) -> int:
    if not 3 <= x.ndim <= 5:
        raise DeclarationError(f"{name}: {x!r} must be (batch, channels) and 1 to 3 spatial axes")
    return x.ndim - 2


def per_axis(name: str, option: str, value: Any, rank: int, least: int = 1) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value] * rank
    if len(values) != rank or not all(
        isinstance(v, int | np.integer) and v >= least for v in values
    ):
        raise DeclarationError(
            f"{name}: {option} must be an integer of at least {least}, or {rank} of them, "
            f"but is {value!r}"
        )
    return [int(v) for v in values]


def _pads(name: str, padding: Padding, rank: int) -> list[tuple[int, int] | None]:
    if isinstance(padding, str) and padding.lower() in ("same", "valid"):
        return [None if padding.lower() == "same" else (0, 0)] * rank
    sides = list(padding) if isinstance(padding, tuple | list) else [padding] * rank
    if len(sides) != rank or isinstance(padding, str):
        raise DeclarationError(
            f'{name}: padding must be "same", "valid", an integer, or for each of the {rank} '
            f"spatial axes an integer or (before, after), but is {padding!r}"
        )
    pairs = [per_axis(name, "padding", side, 2, least=0) for side in sides]
    return [(before, after) for before, after in pairs]
