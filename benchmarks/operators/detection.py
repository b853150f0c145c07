"""Anchors, boxes and suppression."""

import numpy as np

from benchmarks.operators.table import normal, timing, uniform


def crowd(*shape):
    corners = uniform(0, 0.7, *shape, 2)
    return np.concatenate([corners, corners + uniform(0.1, 0.3, *shape, 2)], -1)


def greedy(boxes, threshold, limit, border=0):
    """The positions of the survivors among boxes that are in order."""
    x1, y1, x2, y2 = boxes.T.copy()
    areas, left, kept = (x2 - x1 + border) * (y2 - y1 + border), np.arange(len(boxes)), []
    while len(left) and len(kept) < limit:
        i, left = left[0], left[1:]
        kept.append(i)
        width = np.minimum(x2[i], x2[left]) - np.maximum(x1[i], x1[left]) + border
        height = np.minimum(y2[i], y2[left]) - np.maximum(y1[i], y1[left]) + border
        common = np.maximum(width, 0) * np.maximum(height, 0)
        left = left[common / (areas[i] + areas[left] - common) <= threshold]
    return kept


for limit, floor, large in ((100, 2.0, (80, 8400)), (1000, -9.0, (1, 3000))):
    timing(
        f"non_max_suppression(boxes, scores, {limit}, score_threshold={floor})",
        lambda size: {"boxes": crowd(1, size[1]), "scores": normal(1, *size)},
        small=(2, 32),
        large=large,
        onnx=lambda g, boxes, scores, limit=limit, floor=floor: g.node(
            "NonMaxSuppression",
            boxes,
            scores,
            *map(g.constant, (np.int64([limit]), np.float32([0.5]), np.float32([floor]))),
        ),
        pairs=lambda ours, theirs: [(ours[0][ours[0] >= 0], theirs[0][:, 2])],
    )


def marked(data, count):
    rows = data[0, np.argsort(-data[0, :, 1], kind="stable")]
    rows[:, 0], kept = -1, greedy(rows[:, 2:], 0.5, len(rows))
    rows[kept, 0] = 0
    return rows[None]


timing(
    "box_nms(data, count)",
    lambda n: {
        "data": np.concatenate([np.zeros((1, n, 1), "f4"), normal(1, n, 1), crowd(1, n)], -1),
        "count": np.int32([n]),
    },
    small=16,
    large=1500,
    numpy=marked,
)


def priors(x):
    side = x.shape[2]
    halves = np.float32([[0.5, 0.5], [0.25, 0.25], [1, 0.25], [0.25, 1]]) / 2
    line = (np.arange(side, dtype="f4") + 0.5) / side
    centres = np.tile(np.stack(np.meshgrid(line, line), -1), 8)
    return (centres + np.c_[-halves, halves].ravel()).reshape(1, -1, 4)


timing(
    "multibox_prior(x, sizes=(0.5, 0.25), ratios=(1, 4, 0.25))",
    lambda side: {"x": normal(1, 1, side, side)},
    small=4,
    large=256,
    numpy=priors,
)


def corners(centres, sizes, t, border=0):
    centres, halves = centres + t[:, :2] * sizes, (sizes * np.exp(t[:, 2:]) - border) / 2
    return np.c_[centres - halves, centres + halves]


def decoded(chances, offsets, anchors):
    best, rows = chances[0, 1:].max(0), np.full((1, anchors.shape[1], 6), -1, "f4")
    (kept,) = np.nonzero(best >= 0.98)
    low, high = anchors[0, kept, :2], anchors[0, kept, 2:]
    t = offsets.reshape(-1, 4)[kept] * np.float32([0.1, 0.1, 0.2, 0.2])
    boxes = corners((low + high) / 2, high - low, t).clip(0, 1)
    rows[0, : len(kept)] = np.c_[chances[0, 1:, kept].argmax(1), best[kept], boxes]
    return rows, np.int32([len(kept)])


timing(
    "multibox_transform_loc(chances, offsets, anchors, threshold=0.98)",
    lambda n: {
        "chances": uniform(0, 1, 1, 21, n),
        "offsets": normal(1, 4 * n),
        "anchors": crowd(1, n),
    },
    small=16,
    large=24564,
    numpy=decoded,
)


def proposed(scores, deltas, info):
    sides = np.float32([[23, 12], [16, 16], [11, 22]])[:, None] * np.float32([[8], [16], [32]])
    i, j, a = np.indices((*scores.shape[2:], 9)).reshape(3, -1)
    t = deltas[0].transpose(1, 2, 0).reshape(-1, 4)
    centres = np.c_[j, i].astype("f4") * 16 + 7.5
    boxes = corners(centres, sides.reshape(9, 2)[a], t, 1).clip(0, info[0, 0] - 1)
    boxes = boxes[np.argsort(-scores[0, 9:].transpose(1, 2, 0).ravel(), kind="stable")[:6000]]
    return np.c_[np.zeros(300, "f4"), boxes[np.resize(greedy(boxes, 0.7, 300, 1), 300)]]


timing(
    "proposal(scores, deltas, info, scales=(8, 16, 32), min_size=0)",
    lambda side: {
        "scores": uniform(0, 1, 1, 18, side, side),
        "deltas": normal(1, 36, side, side) / 4,
        "info": np.float32([[16 * side, 16 * side, 1]]),
    },
    small=2,
    large=48,
    numpy=proposed,
)


def activated(x, out):
    x, y = (each.reshape(len(x), 5, 85, -1) for each in (x, out))
    y[:, :, 2:4] = x[:, :, 2:4]
    y[:, :, [0, 1, 4]] = 1 / (1 + np.exp(-x[:, :, [0, 1, 4]]))
    powers = np.exp(x[:, :, 5:] - x[:, :, 5:].max(2, keepdims=True))
    np.divide(powers, powers.sum(2, keepdims=True), out=y[:, :, 5:])


timing(
    "yolo_region(x, 5, 80, softmax=True)",
    lambda size: {"x": normal(size[0], 425, size[1], size[1])},
    small=(1, 2),
    large=(8, 19),
    numpy=activated,
)
