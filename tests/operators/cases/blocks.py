import numpy as np

from tensorc import ShapeError
from tests.operators.table import case, data, failure, known, refusal, row


def to_depth(x, s, mode="DCR"):
    cells = [x[:, :, i::s, j::s] for i in range(s) for j in range(s)]
    y = np.stack(cells, 1 if mode == "DCR" else 2)
    return y.reshape(len(x), x.shape[1] * s * s, *y.shape[3:])


def to_space(x, s, mode="DCR"):
    n, c, h, w = x.shape
    y = np.empty((n, c // s**2, h * s, w * s), x.dtype)
    y.flat[to_depth(np.arange(y.size).reshape(y.shape), s, mode)] = x
    return y


def in_nhwc(function, x, *options):
    return function(x.transpose(0, 3, 1, 2), *options).transpose(0, 2, 3, 1)


def in_packs(function, x, *options):
    y = function(np.moveaxis(x, -1, 2).reshape(len(x), -1, *x.shape[2:4]), *options)
    return np.moveaxis(y.reshape(len(y), -1, 4, *y.shape[2:]), 2, -1)


row(
    "tensorflow",
    "tf.space_to_depth",
    "space_to_depth(input, block_size, layout=data_format)",
    lambda input: in_nhwc(to_depth, input, 2),
    input=data(2, 4, 6, 3),
    block_size=2,
    data_format="NHWC",
    note="`data_format` is NHWC by default",
)
row(
    "csinn",
    "csinn_space_to_depth",
    "space_to_depth(input, block_size)",
    lambda input: to_depth(input, 3),
    input=data(2, 2, 6, 57),
    block_size=3,
)
case(
    "space_to_depth(x, 2)",
    known(np.reshape([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15], (1, 16, 1, 1))),
    x=np.arange(16).reshape(1, 4, 2, 2),
)
case(
    "space_to_depth(x, 2, mode='CRD')",
    lambda x: to_depth(x, 2, "CRD"),
    x=data(2, 3, 4, 38),
    sizes={"x": "nchw"},
)
case(
    "space_to_depth(x, 2, layout='NCHW_VECT_C')",
    lambda x: in_packs(to_depth, x, 2),
    x=data(1, 2, 4, 6, 4, dtype="int8"),
)
case(
    "space_to_depth(x, 2)",
    lambda x: np.concatenate([x[..., ::2], x[..., 1::2]], 1),
    x=data(0, 3, 4),
)
failure("space_to_depth(x, 2)", ShapeError, "multiples", x=data(1, 1, 2, 3), sizes={"x": "..hw"})
refusal("space_to_depth(x, 2)", "multiples", x=data(1, 1, 2, 3))
refusal("space_to_depth(x, 0)", "at least 1", x=data(1, 1, 2, 2))

row(
    "tensorflow",
    "tf.depth_to_space",
    "depth_to_space(input, block_size, layout=data_format)",
    lambda input: in_nhwc(to_space, input, 2),
    input=data(2, 3, 5, 12),
    block_size=2,
    data_format="NHWC",
    note="`data_format` is NHWC by default",
)
row(
    "csinn",
    "csinn_depth_to_space",
    "depth_to_space(input, block_size, mode=mode)",
    lambda input: to_space(input, 3, "CRD"),
    input=data(2, 18, 2, 19),
    block_size=3,
    mode="CRD",
)
case("depth_to_space(x, 2)", lambda x: to_space(x, 2), x=data(2, 12, 3, 19), sizes={"x": "nchw"})
case(
    "depth_to_space(x, 2, layout='NCHW_VECT_C')",
    lambda x: in_packs(to_space, x, 2),
    x=data(1, 8, 2, 3, 4, dtype="int8"),
)
case("depth_to_space(x, 1)", lambda x: x, x=data(1, 3, 1, 5))
refusal("depth_to_space(x, 2)", "multiples", x=data(1, 6, 2, 2))
refusal("depth_to_space(x, 2, mode='RCD')", "mode must be", x=data(1, 4, 2, 2))


def to_batch(x, block, paddings):
    padded = np.pad(x, [(0, 0), (0, 0), *paddings])
    return np.concatenate(
        [padded[:, :, i :: block[0], j :: block[1]] for i, j in np.ndindex(*block)]
    )


def from_batch(x, block, crops):
    images = np.split(x, np.prod(block))
    y = np.empty((*images[0].shape[:2], *np.multiply(x.shape[2:], block)), x.dtype)
    for (i, j), image in zip(np.ndindex(*block), images, strict=True):
        y[:, :, i :: block[0], j :: block[1]] = image
    (top, bottom), (left, right) = crops
    return y[:, :, top : y.shape[2] - bottom, left : y.shape[3] - right]


EDGES = [(1, 0), (2, 1)]
SIDES = {"top": 1, "bottom": 0, "left": 2, "right": 1}
for name, function, edges, shape in (
    ("space_to_batch", to_batch, "paddings", (2, 3, 5, 9)),
    ("batch_to_space", from_batch, "crops", (12, 3, 3, 5)),
):
    x = data(*shape)
    for source in (("tensorflow", f"tf.{name}_nd"), ("csinn", f"csinn_{name}_nd")):
        row(
            *source,
            f"{name}(input, block_shape, {edges}, layout='NHWC')",
            lambda input, f=function: in_nhwc(f, input, (2, 3), EDGES),
            input=x.transpose(0, 2, 3, 1).copy(),
            block_shape=(2, 3),
            **{edges: EDGES},
        )
    row(
        "csinn",
        f"csinn_{name}",
        f"{name}(input, block_size, [(top, bottom), (left, right)])",
        lambda input, f=function: f(input, (2, 2), EDGES),
        input=x,
        block_size=2,
        **SIDES,
    )
    case(
        f"{name}(x, (2, 3), edges)",
        lambda x, f=function: f(x, (2, 3), EDGES),
        x=x,
        edges=EDGES,
        sizes={"x": "nchw"},
    )
    refusal(f"{name}(x, 2)", "multiples", x=data(3, 1, 3, 3))
    refusal(f"{name}(x, (1, 1, 1))", "does not fit", x=data(3, 1, 3, 3))
case(
    "space_to_batch(x, [2], layout='NHWC')",
    lambda x: np.concatenate([x[:, ::2], x[:, 1::2]]),
    x=data(3, 4),
)
refusal("batch_to_space(x, 2, 2)", "crops", x=data(4, 1, 1, 1))


def shuffled(x, groups):
    runs = np.split(x, groups, 1)
    return np.stack([run[:, j] for j in range(x.shape[1] // groups) for run in runs], 1)


row(
    "csinn",
    "csinn_shuffle_channel",
    "channel_shuffle(input, group)",
    lambda input: shuffled(input, 2),
    input=data(2, 6, 3, 5),
    group=2,
)
case("channel_shuffle(x, 3, layout='NHWC')", lambda x: in_nhwc(shuffled, x, 3), x=data(2, 1, 3, 57))
case(
    "channel_shuffle(x, 3)",
    lambda x: shuffled(x, 3),
    x=data(2, 15, dtype="int16"),
    sizes={"x": "nc"},
)
refusal("channel_shuffle(x, 4)", "multiples", x=data(1, 6, 2))


def darknet(x, s):
    """Its loop, which reads `x` as an image of fewer channels that is `s` times as large."""
    n, c, h, w = x.shape
    y, large = np.empty_like(x), x.reshape(n, c // s**2, h * s, w * s)
    for k, j, i in np.ndindex(c, h, w):
        offset, channel = divmod(k, c // s**2)
        y[:, k, j, i] = large[:, channel, j * s + offset // s, i * s + offset % s]
    return y.reshape(n, c * s * s, h // s, w // s)


row(
    "nnvm",
    "nnvm.symbol.yolo_reorg",
    "reorg(data, stride)",
    known(np.reshape([0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15], (1, 16, 1, 1))),
    data=np.arange(16).reshape(1, 4, 2, 2),
    stride=2,
)
row(
    "csinn",
    "csinn_reorg",
    "reorg(input, stride)",
    lambda input: darknet(input, 2),
    input=data(2, 8, 6, 10),
    stride=2,
)
case("reorg(x, 3)", lambda x: darknet(x, 3), x=data(2, 9, 3, 6), sizes={"x": "n.hw"})
refusal("reorg(x, 2)", "multiples", x=data(1, 2, 4, 4))
