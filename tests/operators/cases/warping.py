"""Sampling at given points. The oracles visit one point at a time."""

import itertools
import math

import numpy as np

from tests.operators.cases.images import keys_cubic
from tests.operators.table import INF, NAN, array, case, data, known, refusal


def source(i, n, padding, align_corners):
    """The pixel that stands at `i`, if any."""
    if padding == "border" or (padding == "reflection" and n == 1):
        return min(max(i, 0), n - 1)
    while padding == "reflection" and not 0 <= i < n:
        i = align_corners - 1 - i if i < 0 else 2 * n - 1 - align_corners - i
    return i if 0 <= i < n else None


def at_point(image, point, method="linear", padding="zeros", align_corners=False):
    """Every channel of `image` at `point`, which is in pixels."""

    def taps(u, n):
        near = range(math.floor(u) - 1, math.floor(u) + 3)
        shares = {
            "nearest": [(round(u), 1)],
            "linear": [(i, max(1 - abs(i - u), 0)) for i in near],
            "cubic": [(i, keys_cubic(abs(i - u))) for i in near],
        }[method]
        found = ((source(i, n, padding, align_corners), w) for i, w in shares)
        return [(i, w) for i, w in found if i is not None]

    total = np.zeros(len(image))
    for corner in itertools.product(*map(taps, point, image.shape[1:], strict=True)):
        pixels, weights = zip(*corner, strict=True)
        total += math.prod(weights) * image[:, *pixels]
    return total


def sampled(x, grid, method="linear", padding="zeros", align_corners=False):
    y, sizes = np.zeros((*x.shape[:2], *grid.shape[1:-1])), np.array(x.shape[2:])
    for n, *at in np.ndindex(grid.shape[:-1]):
        unit = (grid[n, *at, ::-1] + 1) / 2
        point = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
        y[n, :, *at] = at_point(x[n], point, method, padding, align_corners)
    return y if x.dtype.kind == "f" else np.rint(y).astype(x.dtype)


for number, (method, padding) in enumerate(
    itertools.product(("nearest", "linear", "cubic"), ("zeros", "border", "reflection"))
):
    case(
        "grid_sample(x, grid, method=method, padding=padding, align_corners=align_corners)",
        sampled,
        x=data(2, 11 if number % 4 == 1 else 2, 4, 5),
        grid=data(2, 3, 9, 2),
        method=method,
        padding=padding,
        align_corners=number % 2 == 1,
    )
case(
    "grid_sample(x, grid, padding=padding)",
    sampled,
    x=data(2, 3, 3, 1, 4),
    grid=data(2, 2, 3, 2, 3),
    padding="reflection",
    sizes={"x": "ncdhw", "grid": "npqr."},
)
case(
    "grid_sample(x, grid, layout='NHWC')",
    lambda x, grid: np.moveaxis(sampled(np.moveaxis(x, 3, 1), grid), 1, 3),
    x=data(1, 4, 5, 9, dtype="float16"),
    grid=data(1, 3, 2, 2),
)
case("grid_sample(x, grid)", sampled, x=data(1, 1, 5, dtype="float64"), grid=data(1, 7, 1))
case("grid_sample(x, grid)", sampled, x=data(1, 2, 3, 3, dtype="uint8"), grid=data(1, 4, 2, 2))
case("grid_sample(x, grid)", sampled, x=data(1, 2, 3, 3), grid=data(1, 0, 2, 2))
case(
    "grid_sample(x, grid, method='nearest', align_corners=True)",
    known([[[2**60 + 1, 3]]]),
    x=array([[[2**60 + 1, 2, 3]]], "int64"),
    grid=array([[[-0.5], [0.5]]]),
)
for padding, far in (("zeros", (0, 0, 0)), ("border", (INF, 3, 3))):
    case(
        f"grid_sample(x, grid, padding={padding!r})",
        known([[[*far, NAN]]]),
        x=array([[[INF, 2, 3]]]),
        grid=array([[[-1e30], [INF], [1e30], [NAN]]]),
    )
refusal("grid_sample(x, grid)", "needs a grid of", x=data(1, 1, 3, 3), grid=data(1, 2, 2, 3))


def mapped(theta, size, align_corners=False):
    lines = [np.linspace(-1, 1, m) * (1 if align_corners else (m - 1) / m) for m in size]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)], -1)
    return np.einsum("nij,...j->n...i", theta, points)


case("affine_grid(theta, size)", mapped, theta=data(2, 2, 3), size=(5, 11), sizes={"theta": "n.."})
case("affine_grid(theta, size)", mapped, theta=data(1, 2, 3, dtype="float16"), size=(1, 3))
case(
    "affine_grid(theta, size, align_corners=align_corners)",
    mapped,
    theta=data(2, 3, 4),
    size=array([3, 1, 5], "int64"),
    align_corners=True,
)
refusal("affine_grid(theta, 3)", r"must be \(batch, axes, axes \+ 1\)", theta=data(1, 3, 3))


def deformed(
    x, weight, offset, bias=0, mask=None, stride=1, padding=0, dilation=1, groups=1, offset_groups=1
):
    out, kernel = offset.shape[2:], weight.shape[2:]
    offset = offset.reshape(len(x), offset_groups, *kernel, len(kernel), *out)
    gains = np.ones((len(x), offset_groups, *kernel, *out))
    gains = gains if mask is None else mask.reshape(gains.shape)
    y = np.zeros((len(x), len(weight), *out))
    for n, tap, at in itertools.product(range(len(x)), np.ndindex(kernel), np.ndindex(out)):
        start = np.multiply(at, stride) + np.multiply(tap, dilation) - padding
        column = [
            at_point(part, start + offset[n, g, *tap, :, *at]) * gains[n, g, *tap, *at]
            for g, part in enumerate(np.split(x[n], offset_groups))
        ]
        filters = weight[:, :, *tap].reshape(groups, -1, weight.shape[1])
        y[n, :, *at] += (filters @ np.reshape(column, (groups, -1, 1))).ravel()
    return y + np.reshape(bias, (-1, *[1] * len(out)))


case(
    "deform_conv(x, weight, offset, padding=padding)",
    deformed,
    x=data(1, 9, 4, 5),
    weight=data(7, 9, 3, 3),
    offset=data(1, 18, 4, 5),
    padding=1,
    constants=("weight",),
)
case(
    "deform_conv(x, weight, offset, bias, mask, stride=stride, dilation=dilation, groups=groups, "
    "offset_groups=offset_groups)",
    deformed,
    x=data(2, 6, 5, 7),
    weight=data(4, 3, 2, 3),
    offset=data(2, 36, 2, 3),
    bias=data(4),
    mask=data(2, 18, 2, 3),
    stride=(2, 1),
    dilation=(1, 2),
    groups=2,
    offset_groups=3,
    sizes={"x": "n...", "offset": "n...", "mask": "n..."},
)
case(
    "deform_conv(x, weight, offset, padding='same', layout='NWC')",
    lambda x, weight, offset: deformed(x.mT, weight, offset.mT, padding=1).mT,
    x=data(1, 7, 2, dtype="float16"),
    weight=data(3, 2, 3, dtype="float16"),
    offset=data(1, 7, 3, dtype="float16"),
    sizes={"x": ".w.", "offset": ".w."},
)
case(
    "deform_conv(x, weight, offset)",
    deformed,
    x=data(1, 2, 3, 3, 3),
    weight=data(1, 2, 2, 1, 2),
    offset=data(1, 12, 2, 3, 2),
)
refusal(
    "deform_conv(x, weight, offset)",
    r"must be \(1, 8, 2, 2\)",
    x=data(1, 1, 3, 3),
    weight=data(1, 1, 2, 2),
    offset=data(1, 4, 2, 2),
)
