"""Pooling over regions. The oracles visit one bin at a time."""

import math

import numpy as np

import tensorc
from tests.operators.cases.warping import at_point
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row


def regions(count, images, side):
    """Some are reversed, and some reach outside the image."""
    corners = data(count, 2, low=-2, high=side)
    ends = corners + data(count, 2, low=-1, high=side)
    return np.c_[np.arange(count) % images, corners, ends].astype("float32")


def ramp(*shape):
    return np.arange(math.prod(shape), dtype="float32").reshape(shape)


def away(value):
    return np.sign(value) * np.floor(np.abs(value) + 0.5)


def channels_last(oracle):
    return lambda x, **rest: np.moveaxis(oracle(np.moveaxis(x, 3, 1), **rest), 1, 3)


def cropped(x, boxes, box_ind, crop_size, method="linear", fill=0):
    y, last = np.full((len(boxes), x.shape[1], *crop_size), float(fill)), np.array(x.shape[2:]) - 1
    for r, *at in np.ndindex(len(boxes), *crop_size):
        way = [o / (m - 1) if m > 1 else 0.5 for o, m in zip(at, crop_size, strict=True)]
        point = last * (boxes[r, :2] + (boxes[r, 2:] - boxes[r, :2]) * way)
        if np.all((point >= 0) & (point <= last)):
            y[r, :, *at] = at_point(x[box_ind[r]], away(point) if method == "nearest" else point)
    return y


boxes = np.r_[array([[0, 0, 1, 1], [1, 0.25, 0, 0.75]]), data(3, 4, low=-0.2, high=1.2)]
picks = {"boxes": boxes, "box_ind": array([1, 0, 0, 1, 1], "int32")}
for method, dtype in (("linear", "float32"), ("nearest", "int8")):
    row(
        "tensorflow",
        "tf.image.crop_and_resize",
        "crop_and_resize(x, boxes, box_ind, crop_size, method=method, layout='NHWC')",
        channels_last(cropped),
        x=data(2, 6, 7, 3, dtype=dtype),
        crop_size=(3, 9),
        method=method,
        note='`method` is `"linear"` for bilinear',
        **picks,
    )
case(
    "crop_and_resize(x, boxes, box_ind, crop_size, fill_value=fill)",
    cropped,
    x=data(2, 9, 5, 4, dtype="float16"),
    crop_size=array([1, 4], "int32"),
    fill=-3,
    sizes={"x": "nchw", "boxes": "r.", "box_ind": "r"},
    **picks,
)
case(
    "crop_and_resize(x, boxes, box_ind, 2, fill_value=5)",
    known(np.full((1, 1, 2, 2), 5.0)),
    x=data(1, 1, 3, 3),
    boxes=array([[NAN, 0, INF, 1]]),
    box_ind=array([0], "int64"),
)
failure(
    "crop_and_resize(x, boxes, box_ind, 2)",
    tensorc.BoundsError,
    "names an image outside",
    x=data(1, 1, 3, 3),
    **picks,
)
refusal(
    "crop_and_resize(x, b, i, 2)", "integer for each box", x=data(1, 1, 3, 3), b=boxes, i=data(5)
)


def aligned_bins(x, rois, size, spatial_scale=1, sampling_ratio=0, aligned=False, mode="avg"):
    y, sides = np.zeros((len(rois), x.shape[1], *size)), np.array(x.shape[2:])
    for r, *at in np.ndindex(len(rois), *size):
        start, stop = rois[r, [[2, 1], [4, 3]]] * spatial_scale - aligned / 2
        width = np.maximum(stop - start, -INF if aligned else 1) / size
        counts = np.full(2, sampling_ratio) if sampling_ratio > 0 else np.ceil(width).clip(0)
        values = []
        for sample in np.ndindex(*counts.astype(int)):
            point = start + (at + (np.array(sample) + 0.5) / counts) * width
            is_near = np.all((point >= -1) & (point <= sides))
            values.append(at_point(x[int(rois[r, 0])], point, padding="border") * is_near)
        if values:
            y[r, :, *at] = np.mean(values, 0) if mode == "avg" else np.max(values, 0)
    return y


for ratio in (2, -1):
    row(
        "csinn",
        "csinn_roi_align",
        "roi_align(x, rois, size, spatial_scale=spatial_scale, sampling_ratio=sampling_ratio)",
        aligned_bins,
        x=data(2, 11, 6, 7),
        rois=regions(5, 2, 13),
        size=(2, 3),
        spatial_scale=0.5,
        sampling_ratio=ratio,
    )
case(
    "roi_align(x, rois, 2, sampling_ratio=2)",
    known([[[[3.75, 5.25], [9.75, 11.25]]]]),
    x=ramp(1, 1, 4, 4),
    rois=array([[0, 0, 0, 3, 3]]),
)
case(
    "roi_align(x, rois, size, aligned=aligned, mode=mode)",
    aligned_bins,
    x=data(2, 3, 3, 2, low=-2, high=-1),
    rois=np.r_[regions(4, 2, 3), array([[0, -40, 0, 2, 2], [1, 1, 1, 50, 2], [0, 2, 2, 1, 1]])],
    size=(1, 2),
    aligned=True,
    mode="max",
    sizes={"x": "nchw", "rois": "r."},
)
case(
    "roi_align(x, corners, size, image_index=index, layout='NHWC')",
    lambda x, corners, index, size: channels_last(aligned_bins)(
        x, rois=np.c_[index, corners], size=size
    ),
    x=data(2, 3, 4, 5, dtype="float16"),
    corners=array([[-30, -20, 25, 31], [0.5, 0.25, 2, 3]]),
    index=array([1, 0], "int64"),
    size=(1, 2),
)
case(  # the sample lies midway between 4 and 8, and a quarter of the way down
    "roi_align(x, rois, 1, mode='max_term')",
    known([[[[3.0]]]]),
    x=array([[[[4, 8], [1, 2]]]]),
    rois=array([[0, 0, -0.25, 1, 0.75]]),
)
case(  # only the samples near the image are visited
    "roi_align(x, rois, 1) < 1e-9",
    known([[[[True]]]]),
    x=data(1, 1, 2, 2),
    rois=array([[0, 0, 0, 1e12, 1e12]]),
)
case("roi_align(x, rois, size)", aligned_bins, x=data(1, 2, 3, 3), rois=data(0, 5), size=(2, 2))
failure(
    "roi_align(x, rois, 2)",
    tensorc.BoundsError,
    "names an image outside",
    x=data(1, 1, 3, 3),
    rois=array([[-1, 0, 0, 1, 1]]),
)
refusal("roi_align(x, rois, 2)", r"shape \(n, 5\)", x=data(1, 1, 3, 3), rois=data(2, 4))


def window(image, start, length, size, at):
    low, high = (start + np.add(at, end) * length / size for end in (0, 1))
    (top, left), (bottom, right) = np.array([np.floor(low), np.ceil(high)]).clip(0).astype(int)
    return image[..., top:bottom, left:right]


def greatest(x, rois, size, spatial_scale=1):
    y = np.zeros((len(rois), x.shape[1], *size), x.dtype)
    for r, *at in np.ndindex(len(rois), *size):
        start, stop = away(rois[r, [[2, 1], [4, 3]]] * spatial_scale)
        part = window(x[int(rois[r, 0])], start, np.maximum(stop - start + 1, 1), size, at)
        y[r, :, *at] = part.max((1, 2)) if part.size else 0
    return y


row(
    "csinn",
    "csinn_roipool",
    "roi_pool(x, rois, size, spatial_scale=spatial_scale)",
    greatest,
    x=data(2, 11, 6, 7),
    rois=np.r_[regions(5, 2, 13), array([[1, 1, 5, 9, 9]])],
    size=(2, 3),
    spatial_scale=0.5,
)
corner = {"x": ramp(1, 1, 4, 4), "rois": array([[0, 0, 0, 2, 2]])}
case("roi_pool(x, rois, 2)", known([[[[5.0, 6], [9, 10]]]]), **corner)
case(
    "roi_pool(x, rois, size, layout='NHWC')",
    channels_last(greatest),
    x=data(2, 5, 4, 3, dtype="int8"),
    rois=regions(3, 2, 5),
    size=(2, 2),
    gives="int8",
    sizes={"x": "nhwc", "rois": "r."},
)
case(
    "roi_pool(x, rois, size)",
    greatest,
    x=array([[[[NAN, 1, -INF, -INF]]]]),
    rois=array([[0, 0, 0, 5, 0]]),
    size=(1, 3),
)
for exact, last in ((True, 56), (False, 57)):  # in float32, 57 / 7 * 7 is above 57
    case(
        f"roi_pool(x, rois, (1, 7), exact_bins={exact})",
        known([[[[8.0, 16, 24, 32, 40, 48, last]]]]),
        x=ramp(1, 1, 1, 60),
        rois=array([[0, 0, 0, 56, 0]]),
    )


def by_position(x, rois, group_size, spatial_scale=1):
    maps = x.reshape(len(x), -1, group_size, group_size, *x.shape[2:])
    y = np.zeros((len(rois), *maps.shape[1:4]))
    for r, *at in np.ndindex(len(rois), group_size, group_size):
        start, stop = away(rois[r, [[2, 1], [4, 3]]] + [[0], [1]]) * spatial_scale
        length = np.maximum(stop - start, 0.1)
        part = window(maps[int(rois[r, 0]), :, *at], start, length, group_size, at)
        y[r, :, *at] = part.mean((1, 2)) if part.size else 0
    return y


row(
    "csinn",
    "csinn_psroipooling",
    "ps_roi_pool(x, rois, group_size, spatial_scale=spatial_scale)",
    by_position,
    x=data(2, 45, 6, 7),
    rois=regions(5, 2, 13),
    group_size=3,
    spatial_scale=0.5,
    note="`output_dim` follows from the channels; each region is read from its own image",
)
case(
    "ps_roi_pool(x, rois, 2)",
    known([[[[2.5, 20.5], [42.5, 60.5]]]]),
    x=ramp(1, 4, 4, 4),
    rois=array([[0, 0, 0, 3, 3]]),
)
case(
    "ps_roi_pool(x, rois, group_size, layout='NHWC')",
    channels_last(by_position),
    x=data(2, 5, 4, 8, dtype="bfloat16"),
    rois=regions(3, 2, 5),
    group_size=2,
    sizes={"x": "nhw.", "rois": "r."},
)
refusal("ps_roi_pool(x, rois, 2)", "multiple of 2²", **corner)
for name in ("roi_align", "roi_pool", "ps_roi_pool"):
    text = f"{name}(x, rois, 1, spatial_scale=0)"
    refusal(text, "spatial_scale must be positive", x=data(1, 1, 2, 2), rois=data(1, 5))
