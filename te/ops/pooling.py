"""Pooling over the spatial axes of an image."""

from collections.abc import Callable, Sequence

from te import dtypes, functions, node, reduction
from te.declare import as_dims
from te.dtypes import INT64, DType
from te.errors import DeclarationError
from te.expr import Axis, Expr, Size, as_size, from_index
from te.index import Index, Var, product, row_major
from te.ops import reductions
from te.ops.common import check_float, check_integers, position_type, widened
from te.ops.creation import zeros
from te.ops.layouts import channels_first, image, in_layout, spatial_axes
from te.ops.options import at_least, check_choice, check_positive
from te.ops.shapes import reshape
from te.ops.windows import Padding, PerAxis, kernel_dims, read, slide, spatial_rank
from te.programs import scatter
from te.tensor import Tensor

__all__ = [
    "avg_pool", "global_avg_pool", "global_lp_pool", "global_max_pool", "l2_pool", "lp_pool",
    "max_pool", "max_pool_with_argmax", "max_unpool",
]  # fmt: skip


def max_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """The largest element of each window, or NaN if any is. Padding never wins.

    `kernel` is an integer, or one for each spatial axis. The stride is 1 unless given. With
    `ceil_mode` a last window may hang over the end, unless it would start past the input. The
    other options are as in `conv`.
    """
    return _Pool("max_pool", x, kernel, stride, padding, dilation, ceil_mode, layout).largest()


def max_pool_with_argmax(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    flat: bool = False,
    order: str = "C",
) -> tuple[Tensor, Tensor]:
    """`max_pool`, and in int64 where each maximum is: `row * width + column` in its own plane.

    The first maximum or NaN in row-major order wins, and a window of padding alone gives -1.
    With `order="F"` the index counts down the columns instead. With `flat` it also counts the
    planes before its own, in the order (batch, channel), whatever the layout.
    """
    name = "max_pool_with_argmax"
    check_choice(name, "order", order, ("C", "F"))
    pool = _Pool(name, x, kernel, stride, padding, dilation, ceil_mode, layout)
    values, plane = pool.largest(), product(pool.x.dims[2:])
    peak = channels_first(name, values, layout)[*map(Axis, pool.axes)]
    element = pool.read(0)
    wins = functions.all(
        *(w.holds() for w in pool.windows), (element == peak) | (element != element)
    )
    sizes = pool.x.dims[2:]
    narrow = position_type(plane)
    none = functions.const(dtypes.limits(narrow)[1], narrow)
    offset = from_index(row_major((w.position for w in pool.windows), sizes)).astype(narrow)
    first = reduction.min(functions.if_then_else(wins, offset, none), pool.taps)
    index = (first if order == "C" else _column_major(first, sizes)).astype(INT64)
    if flat:
        n, c, *_ = pool.axes
        index = index + from_index((n.index * c.extent + c.index) * plane)
    found = functions.if_then_else(first == none, -1, index)
    return values, image(f"{name}_index", pool.axes, found, layout)


def max_unpool(
    x: Tensor,
    indices: Tensor,
    size: Sequence[Size],
    *,
    layout: str = "NCHW",
    flat: bool = False,
    mode: str = "drop",
) -> Tensor:
    """Zeros of the spatial extents `size`, with each element of `x` put at its index.

    `indices` has the shape of `x`, and counts as in `max_pool_with_argmax` with the same `flat`.
    Of equal indices, the last in row-major order wins. One that is negative or too large is
    skipped, or with `mode="raise"` is an error.
    """
    name = "max_unpool"
    x, indices = channels_first(name, x, layout), channels_first(name, indices, layout)
    check_choice(name, "mode", mode, ("drop", "raise"))
    check_integers(name, "the indices", indices)
    sizes = as_dims(size, name)
    if indices.dims != x.dims or len(sizes) != spatial_rank(name, x):
        raise DeclarationError(
            f"{name}: {x!r} needs indices of its shape and a size for each spatial axis, but got "
            f"{indices!r} and {size!r}"
        )
    dims = (*x.dims[:2], *sizes)
    kept = 0 if flat else 2  # the axes that an index does not count
    cells = as_size(product(dims[kept:]))

    def put(*at: Axis) -> tuple[tuple[Expr, ...], Expr, Expr | bool]:
        index = indices[at]
        return (*at[:kept], index), x[at], mode == "raise" or (index >= 0) & (index < cells)

    filled = scatter(zeros((*x.shape[:kept], cells), x.dtype), x.shape, put, name=name)
    return in_layout(reshape(filled, [as_size(dim) for dim in dims]), layout)


def avg_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: int | None = None,
    layout: str = "NCHW",
) -> Tensor:
    """The mean of each window, with the options of `max_pool`.

    Padding counts only with `count_include_pad`, and cells past it, in ceil mode, never do.
    With `divisor`, every sum is divided by that instead.
    """
    check_float("avg_pool", x)
    pool = _Pool("avg_pool", x, kernel, stride, padding, dilation, ceil_mode, layout)
    total = reduction.sum(widened(pool.read(0)), pool.taps)
    if divisor is not None:
        return pool.result(total / at_least(1, "avg_pool", "divisor", divisor))
    return pool.result(total / pool.count(total.dtype, padding=count_include_pad))


def l2_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """The root of the *mean* square of each window, with the options of `max_pool`.

    Padding is not counted. `lp_pool` gives the norm, which is the root of the sum.
    """
    check_float("l2_pool", x)
    pool = _Pool("l2_pool", x, kernel, stride, padding, dilation, ceil_mode, layout)
    total = reduction.sum(widened(pool.read(0)) ** 2, pool.taps)
    return pool.result(functions.sqrt(total / pool.count(total.dtype, padding=False)))


def lp_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    p: float = 2,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` over each window, with the options of `max_pool`."""
    check_float("lp_pool", x)
    pool = _Pool("lp_pool", x, kernel, stride, padding, dilation, ceil_mode, layout)
    return pool.result(_norm("lp_pool", p)(pool.read(0), pool.taps))


def global_avg_pool(x: Tensor, *, layout: str = "NCHW") -> Tensor:
    """The mean over all spatial axes, which stay with extent 1."""
    return _everywhere("global_avg_pool", reductions.mean, x, layout)


def global_max_pool(x: Tensor, *, layout: str = "NCHW") -> Tensor:
    """The maximum over all spatial axes, which stay with extent 1."""
    return _everywhere("global_max_pool", reductions.max, x, layout)


def global_lp_pool(x: Tensor, *, p: float = 2, layout: str = "NCHW") -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` over all spatial axes, which stay with extent 1."""
    name = "global_lp_pool"
    check_float(name, x)

    def norm(x: Tensor, axes: Sequence[int], *, keepdims: bool) -> Tensor:
        return reductions.reduce(
            name, lambda v, k: _norm(name, p)(v, k).astype(x.dtype), x, axes, keepdims
        )

    return _everywhere(name, norm, x, layout)


class _Pool:
    """The windows over each channel of an image."""

    def __init__(
        self, name: str, x: Tensor, kernel: PerAxis, stride: PerAxis, padding: Padding,
        dilation: PerAxis, ceil_mode: bool, layout: str,
    ):  # fmt: skip
        self.name, self.layout = name, layout
        self.x = x = channels_first(name, x, layout)
        taps = kernel_dims(name, x, kernel)
        self.windows = slide(name, x.dims[2:], taps, stride, padding, dilation, ceil_mode)
        self.taps = [window.tap for window in self.windows]
        self.axes = [Var("n", x.dims[0]), Var("c", x.dims[1]), *(w.place for w in self.windows)]

    def read(self, fill: float) -> Expr:
        n, c, *_ = self.axes
        return read(self.x, n, Axis(c), [window.position for window in self.windows], fill)

    def count(self, dtype: DType, *, padding: bool) -> Expr | int:
        """How many taps fall on the input, or on its padding too. Each axis has its own table."""
        total: Expr | int = 1
        for window in self.windows:
            holds = window.holds(padding=padding)
            is_whole = holds.node is node.TRUE
            count = (
                window.tap.extent if is_whole else reduction.sum(holds.astype(dtype), window.tap)
            )
            total = count if window is self.windows[0] else total * count
        return total

    def largest(self) -> Tensor:
        return self.result(reduction.max(self.read(dtypes.limits(self.x.dtype)[0]), self.taps))

    def result(self, value: Expr) -> Tensor:
        return image(self.name, self.axes, value.astype(self.x.dtype), self.layout)


def _everywhere(name: str, reduce: Callable[..., Tensor], x: Tensor, layout: str) -> Tensor:
    """Reduce the spatial axes where they lie, which needs no change of layout."""
    spatial_rank(name, channels_first(name, x, layout))  # checks that there is one
    return reduce(x, spatial_axes(name, x, layout), keepdims=True)


def _norm(name: str, p: float) -> reductions.Reducer:
    check_positive(name, p=p)
    return reductions.norm_of_order(name, p)


def _column_major(offset: Expr, sizes: Sequence[Index]) -> Expr:
    """The offset in column-major order of the cell at `offset` in row-major order."""
    turned = functions.const(0, offset.dtype)
    for size in (from_index(size).astype(offset.dtype) for size in reversed(sizes)):
        turned, offset = turned * size + offset % size, offset // size
    return turned
