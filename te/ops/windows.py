"""The sliding windows of convolution and pooling."""

from collections.abc import Sequence

from te import functions, reduction
from te.errors import DeclarationError
from te.expr import Axis, Expr, as_size, from_index
from te.index import ZERO, Index, Var, maximum, minimum
from te.ops.options import is_listed, listed, per_axis
from te.tensor import Tensor

type PerAxis = int | Sequence[int]
type Padding = int | str | Sequence[int | Sequence[int]]
# The cells before and after one axis, or the name of a rule that shares them out.
type Sides = tuple[int, int] | str

_RULES = ("same", "same_upper", "same_lower")


class Window:
    """One spatial axis: output `place`, with `tap`, reads the input at `position`."""

    def __init__(
        self, letter: str, size: Index, taps: Index, stride: int, dilation: int, sides: Sides,
        *, ceil_mode: bool,
    ):  # fmt: skip
        reach = (taps - 1) * dilation + 1
        if isinstance(sides, str):
            count = size.ceildiv(stride)
            before, after = share_out(maximum((count - 1) * stride + reach - size, 0), sides)
        else:
            before, after = map(Index.of, sides)
            room = size + before + after - reach
            count = room // stride + 1
            if ceil_mode:  # a last window that would start past the input is dropped
                count = minimum(room.ceildiv(stride) + 1, (size + before).ceildiv(stride))
        self.letter, self.stride, self.dilation = letter, stride, dilation
        self.size, self.taps, self.before, self.after = size, taps, before, after
        self.place = Var(letter, count)
        self.tap = reduction.reduce_axis(as_size(taps), f"k{letter}")
        self.position = self.at(self.tap.var.index)

    def at(self, tap: Index) -> Index:
        return self.place.index * self.stride + tap * self.dilation - self.before

    def holds(self, *, padding: bool = False) -> Expr:
        """Whether the tap falls on the input, or on its padding too."""
        before, after = (self.before, self.after) if padding else (ZERO, ZERO)
        return inside([self.position + before], [self.size + before + after])


def slide(
    name: str, sizes: Sequence[Index], kernel: Sequence[Index], stride: PerAxis, padding: Padding,
    dilation: PerAxis, ceil_mode: bool = False,
) -> list[Window]:  # fmt: skip
    """The windows over spatial axes of the extents `sizes`."""
    options = axis_options(name, len(sizes), stride, dilation, padding)
    windows = [
        Window(letter, size, taps, *option, ceil_mode=ceil_mode)
        for letter, size, taps, option in zip(letters(sizes), sizes, kernel, options, strict=True)
    ]
    if any(w.place.extent.hi < (w.size.lo > 0) or w.taps.hi < 1 for w in windows):
        raise DeclarationError(
            f"{name}: a window of {tuple(kernel)} with dilation {dilation} and padding "
            f"{padding!r} does not fit an image of {tuple(sizes)}"
        )
    return windows


def read(x: Tensor, batch: Var, channel: Expr, positions: Sequence[Index], fill: float) -> Expr:
    """The element at `positions`, or `fill` outside the image."""
    element = x[Axis(batch), channel, *map(from_index, positions)]
    outside = functions.const(fill, x.dtype)
    return functions.if_then_else(inside(positions, x.dims[2:]), element, outside)


def inside(positions: Sequence[Index], sizes: Sequence[Index]) -> Expr:
    pairs = zip(map(from_index, positions), map(from_index, sizes), strict=True)
    return functions.all(*(functions.all(at >= 0, at < size) for at, size in pairs))


def share_out(total: Index, rule: str) -> tuple[Index, Index]:
    """Padding before and after. An odd cell goes at the end, unless the rule is "same_lower"."""
    half = total // 2
    return (total - half, half) if rule == "same_lower" else (half, total - half)


def letters(sizes: Sequence[Index]) -> list[str]:
    """Names for the loops over these spatial axes."""
    return [*(f"s{axis}" for axis in range(len(sizes) - 3)), *"zyx"][-len(sizes) :]


def spatial_rank(name: str, x: Tensor) -> int:
    if x.ndim < 3:
        raise DeclarationError(f"{name}: {x!r} needs a batch, channels and a spatial axis")
    return x.ndim - 2


def kernel_dims(name: str, x: Tensor, kernel: PerAxis) -> list[Index]:
    return [Index.of(taps) for taps in per_axis(name, "kernel", kernel, spatial_rank(name, x))]


def axis_options(
    name: str, rank: int, stride: PerAxis, dilation: PerAxis, padding: Padding
) -> list[tuple[int, int, Sides]]:
    """The stride, dilation and padding of each spatial axis."""
    strides = per_axis(name, "stride", stride, rank)
    dilations = per_axis(name, "dilation", dilation, rank)
    return list(zip(strides, dilations, _sides(name, padding, rank), strict=True))


def _sides(name: str, padding: Padding, rank: int) -> list[Sides]:
    if isinstance(padding, str) and (rule := padding.lower()) in (*_RULES, "valid"):
        return [(0, 0) if rule == "valid" else rule] * rank
    sides = listed(padding) if is_listed(padding) else [padding] * rank
    if len(sides) != rank or isinstance(padding, str):
        raise DeclarationError(
            f'{name}: padding must be "same", "same_lower", "valid", an integer, or for each of '
            f"the {rank} spatial axes an integer or (before, after), but is {padding!r}"
        )
    pairs = [per_axis(name, "padding", side, 2, least=0) for side in sides]
    return [(before, after) for before, after in pairs]
