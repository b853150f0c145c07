"""Anchors, boxes and suppression. The oracles are the greedy loops of the definitions."""

import itertools
import math

import numpy as np
from scipy import special

import tensorc
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row


def crowd(*shape, dtype="float32"):
    corners = data(*shape, 2, dtype=dtype, low=0, high=6)
    return np.concatenate([corners, corners + data(*shape, 2, dtype=dtype, low=1, high=4)], -1)


def iou(a, b, border=0):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + border, 0))
    union = np.prod(a[2:] - a[:2] + border) + np.prod(b[2:] - b[:2] + border) - common
    return common / union if union > 0 else 0


def survivors(boxes, order, threshold, border=0):
    kept = []
    for i in order:
        if not any(iou(boxes[i], boxes[j], border) > threshold for j in kept):
            kept.append(i)
    return kept


def best_first(scores):
    return np.argsort(-scores, kind="stable")


def selected(boxes, scores, max_output_size=None, iou_threshold=0.5, score_threshold=-INF):
    limit = scores.shape[-1] if max_output_size is None else int(max_output_size)
    indices = np.full((*scores.shape[:-1], limit), -1, "int32")
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    for at in np.ndindex(scores.shape[:-1]):
        order = [i for i in best_first(scores[at]) if scores[at][i] > score_threshold]
        kept = survivors(boxes[at], order, iou_threshold)[:limit]
        indices[at][: len(kept)] = kept
    return indices, np.sum(indices >= 0, -1, "int32")


def picks(*indices):
    return known(array(indices, "int32"), np.int32(sum(i >= 0 for i in indices)))


for limit in (40, 5, 0):
    row(
        "csinn",
        "csinn_non_max_suppression",
        "non_max_suppression(boxes, scores, max_output_size, iou_threshold=iou_threshold)",
        selected,
        boxes=crowd(37),
        scores=data(37).round(1),
        max_output_size=limit,
        iou_threshold=0.3,
        note="gives the indices, padded with -1, and their count",
    )
case(
    "non_max_suppression(boxes, scores, max_output_size, iou_threshold=iou_threshold, "
    "score_threshold=score_threshold)",
    selected,
    boxes=crowd(2, 1, 19),
    scores=data(2, 3, 19),
    max_output_size=array(9, "int64"),
    iou_threshold=array(0.2),
    score_threshold=array(-0.3),
    sizes={"boxes": "b.n.", "scores": "bcn"},
)
case("non_max_suppression(boxes, scores)", selected, boxes=crowd(0), scores=data(0))
case(
    "non_max_suppression(boxes, scores)",
    selected,
    boxes=crowd(11, dtype="float16"),
    scores=data(11, dtype="float64"),
)
HALVES = [[0, 0, 2, 2], [0, 0, 2, 1]]  # their overlap is exactly ½
case(
    "non_max_suppression(boxes, scores)",
    picks(0, 1, 4, 5, 3, -1),
    boxes=array([*HALVES, [5, 5, 6, 6], [NAN, 0, 2, 2], [1, 1, 1, 1], [1, 1, 1, 1]]),
    scores=array([0, -0.0, NAN, -INF, -1, -1]),
)
for box_format, pair, second in (
    ("corners", [[0, 0, 2, 2], [2, 2, 0, 0]], 1),
    ("diagonal", [[0, 0, 2, 2], [2, 2, 0, 0]], -1),
    ("center", [[5, 5, 2, 2], [5.2, 5, 2, 2]], -1),
):
    text = f"non_max_suppression(boxes, scores, box_format={box_format!r})"
    case(text, picks(0, second), boxes=array(pair), scores=array([2, 1]))
few = {"boxes": crowd(3), "scores": data(3)}
refusal("non_max_suppression(boxes, scores)", "needs boxes of", boxes=crowd(3), scores=data(4))
refusal("non_max_suppression(boxes, scores, iou_threshold=2)", "from 0 to 1", **few)
failure(
    "non_max_suppression(boxes, scores, iou_threshold=t)",
    tensorc.BoundsError,
    "from 0 to 1",
    t=array(-1),
    **few,
)


def marked(data, valid_count, threshold=0.5, force_suppress=False, top_k=-1):
    y = np.full_like(data, -1)
    for image, rows, count in zip(y, data, valid_count, strict=True):
        rows = rows[:count].copy()
        if 0 < threshold < 1:
            rows = rows[best_first(rows[:, 1])][: top_k if top_k > 0 else None]
            for a, b in itertools.combinations(rows, 2):
                if (
                    a[0] >= 0
                    and (force_suppress or a[0] == b[0])
                    and iou(a[2:], b[2:]) >= threshold
                ):
                    b[0] = -1
        image[: len(rows)] = rows
    return y


def detections(*shape):
    labels = data(*shape, 1, dtype="int8", low=-1, high=1)
    return np.concatenate([labels, data(*shape, 1).round(1), crowd(*shape)], -1)


for threshold, force, top_k in ((0.2, False, -1), (0.1, True, 9), (1, False, -1)):
    row(
        "nnvm",
        "nnvm.symbol.nms",
        "box_nms(data, valid_count, threshold=threshold, force_suppress=force_suppress, "
        "top_k=top_k)",
        marked,
        data=detections(3, 23),
        valid_count=array([0, 23, 13], "int32"),
        threshold=threshold,
        force_suppress=force,
        top_k=top_k,
        sizes={"data": "bn.", "valid_count": "b"} if force else {},
        note="rows past `top_k` become -1",
    )
case(
    "box_nms(data, valid_count)",
    known([[[0.0, 2, *HALVES[1]], [-1, 1, *HALVES[0]]]]),
    data=array([[[0, 1, *HALVES[0]], [0, 2, *HALVES[1]]]], "float16"),
    valid_count=array([2], "int64"),
)
refusal("box_nms(data, count)", r"\(batch, n, 6\)", data=data(1, 3, 5), count=array([1], "int32"))


def priors(x, scales, ratios, steps=(-1, -1), offsets=(0.5, 0.5), clip=False):
    height, width = x.shape[2:]
    down, across = (s if s > 0 else 1 / n for s, n in zip(steps, x.shape[2:], strict=True))
    shapes = [(z, 1) for z in scales] + [(scales[0], ratio) for ratio in ratios[1:]]
    boxes = []
    for (i, j), (z, ratio) in itertools.product(np.ndindex(height, width), shapes):
        centre = np.array([(j + offsets[1]) * across, (i + offsets[0]) * down])
        half = np.array([z * ratio**0.5 * height / width, z / ratio**0.5]) / 2
        boxes.append([*centre - half, *centre + half])
    return np.clip([boxes], 0, 1) if clip else np.array([boxes])


for steps, clip in (((-1, -1), False), ((0.3, 0.1), True)):
    row(
        "nnvm",
        "nnvm.symbol.multibox_prior",
        "multibox_prior(x, sizes=scales, ratios=ratios, steps=steps, offsets=offsets, clip=clip)",
        priors,
        x=data(2, 1, 3, 5),
        scales=(0.5, 0.2),
        ratios=(3, 2, 0.5),
        steps=steps,
        offsets=(0.25, 0.5),
        clip=clip,
        sizes={"x": "..hw"} if clip else {},
    )
case(
    "multibox_prior(x, sizes=[0.5], ratios=[1, 4], layout='NHWC')",
    known([[[0.25, 0.25, 0.75, 0.75], [0, 0.375, 1, 0.625]]]),
    x=data(1, 1, 1, 3, dtype="uint8"),
)
refusal("multibox_prior(x, ratios=[1, 0])", "ratios must be positive", x=data(1, 1, 2, 2))


def decoded(cls_prob, loc_pred, anchor, clip=True, threshold=0.01, variances=(0.1, 0.1, 0.2, 0.2)):
    y, counts = np.full((len(cls_prob), anchor.shape[1], 6), -1.0), np.zeros(len(cls_prob), "int32")
    for b, i in np.ndindex(y.shape[:2]):
        chances, (low, high) = cls_prob[b, 1:, i], anchor[0, i].reshape(2, 2)
        if chances.max() >= threshold:
            t = loc_pred[b, 4 * i : 4 * i + 4] * variances
            centre, half = (low + high) / 2 + t[:2] * (high - low), (high - low) * np.exp(t[2:]) / 2
            box = np.r_[centre - half, centre + half]
            y[b, counts[b]] = chances.argmax(), chances.max(), *(box.clip(0, 1) if clip else box)
            counts[b] += 1
    return y, counts


for clip in (True, False):
    row(
        "nnvm",
        "nnvm.symbol.multibox_transform_loc",
        "multibox_transform_loc(cls_prob, loc_pred, anchor, clip=clip, threshold=threshold, "
        "variances=variances)",
        decoded,
        cls_prob=data(2, 4, 19, dtype="int8", low=0, high=4).astype("float32") / 4,
        loc_pred=data(2, 76),
        anchor=crowd(1, 19) / 8,
        clip=clip,
        threshold=0.75,
        variances=(0.1, 0.2, 0.3, 0.4),
        sizes={} if clip else {"cls_prob": "bk.", "loc_pred": "b."},
        note="rows past the count are -1",
    )
case(
    "multibox_transform_loc(cls_prob, loc_pred, anchor)",
    decoded,
    cls_prob=data(1, 2, 3, dtype="float16"),
    loc_pred=data(1, 12, dtype="float16"),
    anchor=crowd(1, 3) / 8,
)
refusal(
    "multibox_transform_loc(p, offsets, anchors)",
    r"must have shape \(1, 12\)",
    p=data(1, 2, 3),
    offsets=data(1, 3),
    anchors=crowd(1, 3),
)


def proposed(
    cls_prob, bbox_pred, im_info, scales, ratios, stride, threshold, pre_nms, post_nms, min_size,
    iou_loss,
):  # fmt: skip
    kinds, rows = list(itertools.product(ratios, scales)), []
    for b, (height, width, zoom) in enumerate(im_info):
        boxes, scores, least = [], [], min_size * zoom
        for i, j, a in np.ndindex(*cls_prob.shape[2:], len(kinds)):
            (ratio, z), t = kinds[a], bbox_pred[b, 4 * a : 4 * a + 4, i, j]
            base = math.floor(math.sqrt(stride**2 // ratio) + 0.5)
            size = np.array([base, math.floor(base * ratio + 0.5)]) * z
            centre = (stride - 1) / 2 + np.array([j, i]) * stride
            if not iou_loss:
                centre, size = centre + t[:2] * size, size * np.exp(t[2:])
            box = np.r_[centre - (size - 1) / 2, centre + (size - 1) / 2] + t * iou_loss
            box = box.clip(0, [width - 1, height - 1] * 2)
            is_small = min(box[2:] - box[:2] + 1) < least
            is_past = i >= height // stride or j >= width // stride
            boxes.append(box + is_small * least / 2 * np.array([-1, -1, 1, 1]))
            scores.append(-1 if is_small or is_past else cls_prob[b, len(kinds) + a, i, j])
        order = best_first(np.array(scores))[: pre_nms if pre_nms > 0 else None]
        kept = survivors(boxes, order, threshold, border=1)
        rows += [[b, *boxes[i]] for i in np.resize(kept, post_nms)]
    return np.array(rows)


for iou_loss, pre_nms, post_nms in ((False, 30, 40), (True, -1, 11), (False, 500, 70)):
    row(
        "csinn",
        "csinn_proposal",
        "proposal(cls_prob, bbox_pred, im_info, scales=scales, ratios=ratios, stride=stride, "
        "threshold=threshold, pre_nms=pre_nms, post_nms=post_nms, min_size=min_size, "
        "iou_loss=iou_loss)",
        proposed,
        cls_prob=data(2, 8, 3, 5, low=0, high=1).round(1),
        bbox_pred=data(2, 16, 3, 5) / 3,
        im_info=array([[24, 40, 1], [20, 33, 1.5]]),
        scales=(1, 2.5),
        ratios=(0.5, 2),
        stride=8,
        threshold=0.45,
        pre_nms=pre_nms,
        post_nms=post_nms,
        min_size=4.2,
        iou_loss=iou_loss,
        sizes={"cls_prob": "n.hw", "bbox_pred": "n.hw", "im_info": "n."} if pre_nms > 99 else {},
        note="each image is treated alone",
    )
case(  # the anchor is (-84, -40, 99, 55)
    "proposal(scores, deltas, info, scales=[8], ratios=[0.5], post_nms=2, iou_loss=True)",
    known([[0.0, 16, 60, 199, 155]] * 2),
    scores=data(1, 2, 1, 1),
    deltas=np.full((1, 4, 1, 1), 100, "float32"),
    info=array([[500, 500, 1]]),
)
refusal("proposal(x, x, info)", r"shape \(1, 24, 1, 1\)", x=data(1, 2, 1, 1), info=data(1, 3))


def activated(x, n, classes, coords=4, background=False, softmax=False):
    y = x.reshape(len(x), n, coords + 1 + classes, *x.shape[2:]).copy()
    for field in (0, 1) if background else (0, 1, coords):
        y[:, :, field] = special.expit(y[:, :, field])
    if softmax:
        y[:, :, coords + 1 - background :] = special.softmax(y[:, :, coords + 1 - background :], 2)
    return y.reshape(x.shape)


for background, softmax in itertools.product((False, True), repeat=2):
    row(
        "nnvm",
        "nnvm.symbol.yolo_region",
        "yolo_region(x, n, classes, coords=coords, background=background, softmax=softmax)",
        activated,
        x=data(2, 16, 3, 5, dtype="float32" if softmax else "float16"),
        n=2,
        classes=3,
        coords=4,
        background=background,
        softmax=softmax,
        sizes={"x": "n.hw"} if background else {},
    )
refusal("yolo_region(x, 2, 3)", r"shape \(1, 16, 2, 2\)", x=data(1, 15, 2, 2))
