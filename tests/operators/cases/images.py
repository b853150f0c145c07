"""Resizing and colour. The oracle builds each axis's matrix from the definition, in fractions."""

import math
from fractions import Fraction

import numpy as np

import tensorc
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row

HALF = Fraction(1, 2)
PLACES = {
    "half_pixel": lambda o, n, m, s: (o + HALF) / s - HALF,
    "half_pixel_symmetric": lambda o, n, m, s: (n - m / s) / 2 + (o + HALF) / s - HALF,
    "pytorch_half_pixel": lambda o, n, m, s: (o + HALF) / s - HALF if m > 1 else 0,
    "tf_half_pixel": lambda o, n, m, s: (o + HALF) / s,
    "asymmetric": lambda o, n, m, s: o / s,
    "align_corners": lambda o, n, m, s: Fraction(o * (n - 1), m - 1) if m > 1 else 0,
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "half_up": lambda u: math.floor(u + HALF),
    "half_down": lambda u: math.ceil(u - HALF),
}


def keys_cubic(t, a=-0.75):
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * (t**3 - 5 * t**2 + 8 * t - 4) if t < 2 else 0


def matrix(n, m, s, method, coordinates, rounding, a, antialias, exclude_outside):
    weights = np.zeros((m, n))
    for o in range(m):
        u = PLACES[coordinates](o, n, m, s)
        if method == "nearest":
            weights[o, np.clip(ROUNDINGS[rounding](u), 0, n - 1)] = 1
            continue
        reach = math.ceil(2 / min(s, 1)) + 1  # past which every filter is 0
        near = range(math.floor(u) - reach, math.ceil(u) + reach)
        for i in range(n) if exclude_outside else near:
            t = float(abs(i - u) * (min(s, 1) if antialias else 1))
            weights[o, np.clip(i, 0, n - 1)] += (
                keys_cubic(t, a) if method == "cubic" else max(1 - t, 0)
            )
    return weights / weights.sum(1, keepdims=True)


def resized(
    x, size=None, scale=None, axes=None, method="linear", coordinates="half_pixel", rounding=None,
    cubic_coefficient=-0.75, antialias=False, exclude_outside=False,
):  # fmt: skip
    axes = range(2, x.ndim) if axes is None else axes
    rounding = rounding or (
        "floor" if coordinates in ("asymmetric", "tf_half_pixel") else "half_up"
    )
    y = x
    for axis, given in zip(
        axes, np.broadcast_to(scale if size is None else size, len(axes)), strict=True
    ):
        n = x.shape[axis]
        s = Fraction(given).limit_denominator(10**5) if size is None else Fraction(int(given), n)
        options = method, coordinates, rounding, cubic_coefficient, antialias, exclude_outside
        y = np.tensordot(matrix(n, math.floor(n * s), s, *options), y, (1, axis))
        y = np.moveaxis(y, 0, axis)
    if x.dtype.kind == "f":
        return y
    limits = (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return np.clip(np.rint(y), *limits).astype(x.dtype)


def resizing(x, sizes=None, constants=(), tolerance=None, **options):
    text = f"resize(x, {', '.join(f'{name}={name}' for name in options)})"
    case(text, resized, x=x, sizes=sizes or {}, constants=constants, tolerance=tolerance, **options)


def line(*values):
    return array([[values]])


for coordinates in PLACES:
    for method in ("nearest", "linear", "cubic"):
        resizing(data(1, 2, 7, 5), scale=(0.6, 2.5), method=method, coordinates=coordinates)
    resizing(data(2, 1, 4, 3), size=(1, 11), coordinates=coordinates, sizes={"x": "n.hw"})
for rounding in ROUNDINGS:  # both axes have ties, at scales that no float holds
    resizing(data(1, 1, 14, 6), size=(21, 14), method="nearest", rounding=rounding)
    resizing(data(1, 1, 10, 7), scale=array([1 / 3, 0.6]), method="nearest", rounding=rounding)
for method in ("linear", "cubic"):
    resizing(data(1, 2, 23, 9), size=(4, 13), method=method, antialias=True)
    resizing(data(1, 2, 11, 9), scale=array([0.3, 1.7]), method=method, antialias=True)
resizing(data(1, 2, 9, 13), size=(5, 8), antialias=True, exclude_outside=True, sizes={"x": "..hw"})
resizing(data(1, 1, 5, 7), scale=1.5, method="cubic", cubic_coefficient=-0.5, exclude_outside=True)
resizing(data(1, 3, 5, 19), scale=2, method="nearest", sizes={"x": "nchw"})
resizing(data(1, 1, 3, 301), size=(2, 419))
resizing(data(1, 2, 3, 4, 5), size=array([4, 3, 7], "int64"), sizes={"x": "...hw"})
resizing(data(1, 2, 5, 3), size=array(4, "int32"), method="nearest")
resizing(data(1, 1, 10, 3), scale=array([0.7, 2]), constants=("scale",))
resizing(data(1, 1, 10), scale=array([0.7]))
resizing(data(1, 1, 11), scale=1.23456)
resizing(data(1, 1, 11), scale=array([1.23456]))
resizing(data(5, 3, 4), size=(9, 2), axes=(-1, 0), method="cubic")
resizing(data(1, 1, 1, 1), size=(3, 2), method="cubic")
resizing(data(0, 2, 3, 3), size=(4, 5))
resizing(data(), size=(), axes=())
resizing(data(1, 2, 5, 4, dtype="uint8"), size=(7, 9), method="cubic", tolerance=1)
resizing(data(1, 1, 3, dtype="int32"), scale=2, coordinates="asymmetric")
resizing(data(1, 2, 5, 4, dtype="bool"), size=(7, 3), method="nearest")
for dtype in ("float16", "bfloat16", "float64"):
    resizing(data(1, 2, 5, 4, dtype=dtype), size=(7, 3), method="cubic")

case("resize(x, (0, 4))", known(np.zeros((1, 2, 0, 4))), x=data(1, 2, 3, 3))
case("resize(x, scale=2.5)", known(line(0, 0.1, 0.5, 0.9, 1.3, 1.7, 2)), x=line(0, 1, 2))
for coordinates, values in {
    "asymmetric": (0, 6, 12, 12),
    "half_pixel": (0, 3, 9, 12),
    "tf_half_pixel": (3, 9, 12, 12),
    "align_corners": (0, 4, 8, 12),
}.items():
    case(f"resize(x, 4, coordinates={coordinates!r})", known(line(*values)), x=line(0, 12))
case(  # an axis at the scale 1 does not move, and a pixel of no weight does not spread
    "resize(x, scale=scale, method='cubic', coordinates='tf_half_pixel')",
    lambda x: x,
    x=line(1, NAN, 2, INF, 3),
    scale=array([1]),
)
case("resize(x, 3, coordinates='align_corners')", known(line(1, INF, INF)), x=line(1, INF))
case(
    "resize(x, scale=(0.6, 1.5), method='nearest', coordinates='asymmetric', "
    "rounding='ceil_if_shrinking')",
    lambda x: x[:, :, [0, 2]][..., [0, 0, 1]],
    x=data(1, 1, 4, 2),
)
for size in ((7, 8), array([7, 8], "int64")):
    for aspect, scale, shape in (("not_larger", 8 / 6, (5, 8)), ("not_smaller", 7 / 4, (7, 11))):

        def kept_in_shape(x, scale=scale, shape=shape):
            rows, columns = (
                matrix(n, m, Fraction(scale), "linear", "half_pixel", None, 0, False, False)
                for n, m in zip(x.shape[2:], shape, strict=True)
            )
            return rows @ x @ columns.T

        text = f"resize(x, size, aspect={aspect!r})"
        case(text, lambda x, f=kept_in_shape: f(x), x=data(1, 2, 4, 6), size=size)
for crop in ((1.25, 0.25), array([1.25, 0.25])):
    text = "resize(x, 5, crop=crop, fill_value=-7)"
    case(text, known(line(-7, 8, 6, 4, 2)), x=line(0, 4, 8), crop=crop)
case("resize(x, 1, crop=(0.5, 1), method='nearest')", known(line(8)), x=line(0, 4, 8))
case(
    "resize(x, (8, 14), crop=(0, 0, 1, 1))",
    lambda x: resized(x, (8, 14), coordinates="align_corners"),
    x=data(1, 1, 30, 6),
)

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
SOURCE_CALL = (
    "resize(x, size, method={}, coordinates='align_corners' if align_corners else 'asymmetric'{})"
)
for align_corners in (False, True):

    def as_source(x, size, align_corners, method="linear", axes=(2, 3)):
        coordinates = "align_corners" if align_corners else "asymmetric"
        return resized(x, size, axes=axes, method=method, coordinates=coordinates)

    given = {"size": (5, 8), "align_corners": align_corners}
    for method, name in (("nearest", "nearest_neighbor"), ("linear", "bilinear")):
        row(
            "tensorflow",
            f"tf.image.resize_{name}",
            SOURCE_CALL.format(repr(method), ", layout='NHWC'"),
            lambda x, size, align_corners, m=method: as_source(x, size, align_corners, m, (1, 2)),
            x=data(2, 3, 5, 3),
            **given,
        )
    for source in (("nnvm", "nnvm.symbol.resize"), ("csinn", "csinn_resize")):
        row(
            *source,
            SOURCE_CALL.format("method", ""),
            as_source,
            x=data(1, 2, 3, 5),
            method="nearest" if align_corners else "linear",
            note='`method` is `"linear"` for bilinear, or `"nearest"`',
            **given,
        )
row(
    "nnvm",
    "nnvm.symbol.upsampling",
    "resize(x, scale=scale, method='nearest', coordinates='asymmetric')",
    lambda x, scale: x.repeat(scale, 2).repeat(scale, 3),
    x=data(1, 2, 3, 5),
    scale=3,
    note='`method="linear"` for bilinear',
)
row(
    "odla",
    "odla_Resize",
    "resize(x, size, axes=axes, method=method, coordinates=coordinates)",
    resized,
    x=data(1, 3, 5, 2),
    size=(7, 4),
    axes=(1, 2),
    method="cubic",
    coordinates="tf_half_pixel",
    note='bit k of `axes_mask` is axis -1 - k; `ODLA_HALF_PIXEL_TF` is `"tf_half_pixel"`',
)
row(
    "odla",
    "odla_ResizeDynamic",
    "resize(x, [(n * scale[k]).astype('int64') for k, n in enumerate(x.shape)], "
    "axes=range(x.ndim), method=method, coordinates=coordinates)",
    lambda x: resized(x, (2, 3, 3, 5), axes=range(4), coordinates="asymmetric"),
    x=data(2, 3, 5, 2),
    scale=array([1, 1, 0.75, 2.75]),
    method="linear",
    coordinates="asymmetric",
    note="or `size=sizes`; each call reads either. `scale=` would place pixels by the scale, "
    "and not by the whole extents",
)

image = data(1, 1, 4, 4)
refusal("resize(x)", "either size or scale", x=image)
refusal("resize(x, (2, 3, 4))", "size must hold 2 values", x=image)
refusal("resize(x, (2, -3))", "non-negative integer", x=image)
refusal("resize(x, size)", "non-negative integer", x=image, size=array([2, 2]))
refusal("resize(x, scale=0)", "positive number", x=image)
refusal("resize(x, 2, method='area')", "method must be one of", x=image)
refusal("resize(x, scale=2, aspect='not_larger')", "needs a size", x=image)
refusal("resize(x, 2)", "no pixels", x=data(1, 1, 0))
refusal("resize(x > 0, 2)", "only with method", x=image)
failure("resize(x, 2)", tensorc.ShapeError, "no pixels", x=data(1, 1, 0), sizes={"x": "..n"})
failure("resize(x, scale=s)", tensorc.ShapeError, "must be positive", x=image, s=array([NAN, 1]))
failure("resize(x, size)", tensorc.ShapeError, "negative", x=image, size=array([-1, 2], "int64"))

BT601 = np.array([[1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0]])
row("csinn", "csinn_yuv_rgb_scale", "yuv_to_rgb(x)", lambda x: x @ BT601.T, x=data(2, 5, 7, 3))
case("yuv_to_rgb(x)", lambda x: BT601 @ x, x=data(3, dtype="float16"))
case("yuv_to_rgb(x, axis=1)", lambda x: BT601 @ x, x=data(2, 3, 19), sizes={"x": "n.m"})
case("yuv_to_rgb(x)", known([INF, -INF, 1.0]), x=array([1, 0, INF]))
refusal("yuv_to_rgb(x)", "3 channels", x=data(3, 4))
