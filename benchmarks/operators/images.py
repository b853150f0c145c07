"""Resizing, warping, colour and regions."""

import numpy as np

from benchmarks.operators.table import normal, timing, uniform


def image(size):
    channels, side = size
    return {"x": normal(1, channels, side, side)}


def resize_node(scale, **attributes):
    def node(g, x):
        scales = g.constant(np.array([1, 1, scale, scale], "float32"))
        return g.node("Resize", x, "", scales, **attributes)

    return node


timing(
    "resize(x, scale=2, method='nearest', coordinates='asymmetric')",
    image,
    small=(3, 8),
    large=(128, 80),
    numpy=lambda x: x.repeat(2, 3).repeat(2, 2),
    onnx=resize_node(2, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
)
timing(
    "resize(x, scale=1.375, method='nearest')",
    image,
    small=(3, 8),
    large=(3, 640),
    onnx=resize_node(1.375, nearest_mode="round_prefer_ceil"),
)
for scale, method, large in ((2, "linear", (64, 80)), (1.375, "cubic", (3, 320))):
    timing(
        f"resize(x, scale={scale}, method={method!r})",
        image,
        small=(3, 8),
        large=large,
        onnx=resize_node(scale, mode=method),
    )
for antialias in (False, True):
    timing(
        f"resize(x, scale=0.4375, antialias={antialias}, exclude_outside={antialias})",
        image,
        small=(3, 16),
        large=(3, 1024),
        onnx=resize_node(0.4375, mode="linear", antialias=antialias, exclude_outside=antialias),
    )
timing(
    "resize(x, size)",
    lambda side: {"x": normal(1, 3, side, side), "size": np.array([side * 5 // 4] * 2)},
    small=8,
    large=512,
    onnx=lambda g, x, size: g.node("Resize", x, "", "", size, mode="linear", axes=[2, 3]),
)

BT601 = np.array([[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]], "f4")
timing(
    "yuv_to_rgb(x)",
    lambda side: {"x": normal(side * side, 3)},
    small=8,
    large=1024,
    numpy=lambda x, out: np.matmul(x, BT601, out=out),
    onnx=lambda g, x: g.node("MatMul", x, g.constant(BT601)),
)

for method, padding, large in (("linear", "zeros", (64, 128)), ("linear", "border", (3, 512))):
    timing(
        f"grid_sample(x, grid, method={method!r}, padding={padding!r})",
        lambda size: image(size) | {"grid": uniform(-1.05, 1.05, 1, size[1], size[1], 2)},
        small=(3, 8),
        large=large,
        onnx=lambda g, x, grid, mode=method, padding=padding: g.node(
            "GridSample", x, grid, mode=mode, padding_mode=padding
        ),
    )
timing(
    "affine_grid(theta, size)",
    lambda side: {"theta": normal(8, 2, 3), "size": (side, side)},
    small=4,
    large=384,
    onnx=lambda g, theta, size: g.node("AffineGrid", theta, g.constant(np.array([8, 1, *size]))),
)
timing(
    "deform_conv(x, weight, offset, padding=1)",
    lambda size: (
        image(size)
        | {"weight": normal(size[0], size[0], 3, 3), "offset": normal(1, 18, size[1], size[1])}
    ),
    small=(4, 6),
    large=(64, 56),
    constants=["weight"],
    onnx=lambda g, x, weight, offset: g.node("DeformConv", x, weight, offset, pads=[1] * 4),
)


def regions(size):
    count, channels, side = size
    corners = uniform(0, side / 2, count, 2)
    rois = np.c_[np.zeros(count), corners, corners + uniform(2, side / 2 - 1, count, 2)]
    return image((channels, side)) | {"rois": rois.astype("float32")}


def separate(size, scale=1):
    given = regions(size)
    index = np.zeros(size[0], "int64")
    return {"x": given["x"], "boxes": given["rois"][:, 1:] * scale, "index": index}


def cropped(x, boxes, index):
    places = np.linspace(boxes[:, :2], boxes[:, 2:], 14, axis=2) * (x.shape[2] - 1)
    whole, past = places.astype(int), places % 1
    rows, columns = whole[:, 0, :, None], whole[:, 1, None, :]
    down, across = past[:, 0, :, None, None], past[:, 1, None, :, None]
    top, bottom = (
        x[index[:, None, None], at, columns] * (1 - across)
        + x[index[:, None, None], at, columns + 1] * across
        for at in (rows, rows + 1)
    )
    return top + (bottom - top) * down


def crops(size):
    given = separate(size, 1 / size[2])
    return given | {"x": given["x"].transpose(0, 2, 3, 1)}


def by_position(x, rois):
    """By differences of running sums, which is NumPy's quickest way."""
    sums = np.pad(x[0].cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
    sums = sums.reshape(-1, 7, 7, *sums.shape[1:])
    start, stop = np.floor(rois[:, 1:3, None] + 0.5), np.floor(rois[:, 3:, None] + 1.5)
    edges = start + np.arange(8) * (stop - start) / 7
    low, high = np.floor(edges[..., :-1]).astype(int), np.ceil(edges[..., 1:]).astype(int)
    (top, bottom), (left, right) = (
        [end[:, 1, :, None] for end in (low, high)],
        [end[:, 0, None, :] for end in (low, high)],
    )
    i, j = np.ogrid[:7, :7]
    total = sums[:, i, j, bottom, right] - sums[:, i, j, top, right]
    total -= sums[:, i, j, bottom, left] - sums[:, i, j, top, left]
    return np.ascontiguousarray((total / ((bottom - top) * (right - left))).swapaxes(0, 1))


timing(
    "crop_and_resize(x, boxes, index, 14, layout='NHWC')",
    crops,
    small=(2, 3, 8),
    large=(64, 128, 50),
    numpy=cropped,
)
for ratio in (2, 0):
    timing(
        f"roi_align(x, boxes, 7, sampling_ratio={ratio}, aligned=True, image_index=index)",
        separate,
        small=(2, 3, 8),
        large=(64, 256, 50),
        onnx=lambda g, x, boxes, index, ratio=ratio: g.node(
            "RoiAlign", x, boxes, index, output_height=7, output_width=7, sampling_ratio=ratio
        ),
    )
timing(
    "roi_pool(x, rois, 7, exact_bins=False)",
    regions,
    small=(2, 3, 8),
    large=(32, 256, 50),
    onnx=lambda g, x, rois: g.node("MaxRoiPool", x, rois, pooled_shape=[7, 7]),
)
timing(
    "ps_roi_pool(x, rois, 7)",
    regions,
    small=(2, 49, 8),
    large=(300, 21 * 49, 32),
    numpy=by_position,
)
