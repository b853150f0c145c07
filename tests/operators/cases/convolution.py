from functools import partial

import numpy as np

from tensorc import ShapeError
from tests.operators import windows
from tests.operators.table import FLOATS, INF, NAN, array, case, data, failure, known, refusal, row
from tests.operators.windows import conv, first, last, packed, unpacked


def text(name, options, bias=None):
    given = "".join(f", {key}={value!r}" for key, value in options.items())
    return f"{name}(x, weight{'' if bias is None else ', bias'}{given})"


def forward(x, weight, bias=None, sizes=None, constants=(), **options):
    arrays = {"x": x, "weight": weight, "bias": bias}
    oracle = lambda x, weight, bias: conv(x, weight, bias, **options)  # noqa: E731
    case(text("conv", options, bias), oracle, **arrays, sizes=sizes or {}, constants=constants)


for dtype in FLOATS:
    forward(*(data(*shape, dtype=dtype) for shape in ((2, 3, 7, 5), (5, 3, 3, 3), (5,))), padding=1)
forward(data(1, 3, 5, 5, dtype="int32"), data(4, 3, 2, 2, dtype="int32"), padding=1)
forward(data(2, 3, 17), data(5, 3, 4), stride=2, padding=[(2, 1)], dilation=2)
forward(data(1, 2, 5, 4, 5), data(3, 2, 2, 3, 1), stride=(2, 1, 2), padding=(0, 1, 1))
forward(data(1, 3, 8, 7), data(4, 3, 3, 4), stride=2, padding="same")
forward(data(1, 3, 8, 7), data(4, 3, 3, 4), stride=2, padding="same_lower")
forward(data(1, 3, 3, 3), data(4, 3, 3, 3), padding="valid")
forward(data(1, 19, 5, 7), data(37, 19, 1, 1), constants=("weight",))
forward(data(1, 16, 11, 13), data(32, 16, 3, 3), data(32), padding=1, constants=("weight", "bias"))
forward(data(1, 19, 7, 7), data(19, 1, 3, 3), groups=19, stride=2, padding=1)
forward(data(1, 2, 3, 2, 3, 4), data(3, 2, 2, 1, 2, 3), padding="same")
forward(data(0, 3, 5, 5), data(4, 3, 3, 3))
forward(data(2, 0, 5, 5), data(4, 0, 3, 3), data(4))
forward(data(2, 3, 7, 9), data(5, 3, 3, 3), stride=2, padding=1, sizes={"x": "n.hw"})
forward(data(2, 3, 9), data(5, 3, 4), stride=2, padding="same", sizes={"x": "ncw", "weight": "oc."})
poisoned = data(1, 8, 9, 9)
poisoned[0, 3, 4, 4] = NAN
forward(poisoned, data(8, 8, 3, 3), padding=1, constants=("weight",))
case(
    "conv(x, weight, bias, padding=1, layout='NHWC', weight_layout='HWIO')",
    lambda x, weight, bias: last(conv(first(x), weight.transpose(3, 2, 0, 1), bias, padding=1)),
    x=data(2, 11, 13, 16),
    weight=data(3, 3, 16, 24),
    bias=data(24),
    constants=("weight", "bias"),
)
case(
    "conv(x, weight, padding=1, layout='NCHW_VECT_C')",
    lambda x, weight: packed(conv(unpacked(x), weight, padding=1)),
    x=data(2, 2, 5, 7, 4),
    weight=data(12, 8, 3, 3),
)
case(
    "conv(x, weight, groups=5, layout='NHWC', weight_layout='1HWO')",
    lambda x, weight: last(conv(first(x), weight.transpose(3, 0, 1, 2), groups=5)),
    x=data(1, 6, 7, 5),
    weight=data(1, 3, 2, 10),
)
case(
    "conv(x, weight, groups=2, layout='NWC', weight_layout='OWI')",
    lambda x, weight: last(conv(first(x), first(weight), groups=2)),
    x=data(2, 11, 6),
    weight=data(4, 3, 3),
)
refusal("conv(x, weight)", "needs a weight", x=data(1, 2, 5), weight=data(1, 3, 3))
refusal("conv(x, weight)", "weight of 3 axes", x=data(1, 2, 5), weight=data(1, 2))
refusal("conv(x, weight, groups=2)", "multiple of 2", x=data(1, 2, 5), weight=data(3, 1, 3))
refusal("conv(x, weight, layout='CHWN')", "layout must", x=data(1, 2, 5), weight=data(1, 2, 3))
refusal(
    "conv(x, weight, weight_layout='OOW')", "weight_layout", x=data(1, 2, 5), weight=data(1, 2, 3)
)
refusal(
    "conv(x, weight, layout='NCHW_VECT_C')",
    "multiples of 4",
    x=data(1, 1, 5, 4),
    weight=data(3, 4, 3),
)

row(
    "nnvm",
    "nnvm.symbol.conv2d",
    "conv(data, weight, bias, stride=strides, padding=padding, dilation=dilation, groups=groups)",
    lambda data, weight, bias: conv(
        data, weight, bias, 2, stride=(2, 1), padding=(1, 2), dilation=(1, 2)
    ),
    data=data(1, 4, 7, 8),
    weight=data(6, 2, 3, 3),
    bias=data(6),
    strides=(2, 1),
    padding=(1, 2),
    dilation=(1, 2),
    groups=2,
)
row(
    "tensorflow",
    "tf.nn.conv2d",
    "conv(value, filter, stride=strides[1:3], padding=padding, layout='NHWC', "
    "weight_layout='HWIO')",
    lambda value, filter: last(
        conv(first(value), filter.transpose(3, 2, 0, 1), stride=2, padding="same")
    ),
    value=data(2, 8, 7, 3),
    filter=data(3, 2, 3, 5),
    strides=(1, 2, 2, 1),
    padding="SAME",
    note="`layout` is the `data_format`",
)
row(
    "tensorflow",
    "tf.nn.depthwise_conv2d",
    "conv(input, filter, stride=strides[1:3], padding=padding, dilation=rate, "
    "groups=input.shape[3], layout='NHWC', weight_layout='HWCM')",
    lambda input, filter: np.concatenate(
        [
            last(
                conv(
                    input[:, None, ..., c],
                    filter[:, :, c].transpose(2, 0, 1)[:, None],
                    padding="same",
                    dilation=2,
                )
            )
            for c in range(3)
        ],
        -1,
    ),
    input=data(2, 7, 8, 3),
    filter=data(3, 2, 3, 2),
    strides=(1, 1, 1, 1),
    padding="SAME",
    rate=(2, 2),
)
OPTIONS = "stride=stride, padding=pad, dilation=dilation"
for name, rank, groups, call, after in [
    ("conv1d", 1, 1, "{}", None),
    ("conv2d", 2, 1, "{}", None),
    ("conv3d", 3, 1, "{}", None),
    ("group_conv2d", 2, 2, "{}", None),
    ("depthwise_conv2d", 2, 4, "{}", None),
    ("conv2d_relu", 2, 1, "relu({})", partial(np.maximum, 0)),
    ("depthwise_conv2d_relu", 2, 4, "relu({})", partial(np.maximum, 0)),
    ("conv2d_relu6", 2, 1, "relu6({})", lambda y: np.clip(y, 0, 6)),
]:
    grouped = {1: "", 2: ", groups=group", 4: ", groups=input.shape[1]"}[groups]

    def oracle(input, kernel, bias, stride, pad, dilation, group, after=after):
        y = conv(input, kernel, bias, group, stride=stride, padding=pad, dilation=dilation)
        return after(y) if after else y

    row(
        "csinn",
        f"csinn_{name}",
        call.format(f"conv(input, kernel, bias, {OPTIONS}{grouped})"),
        oracle,
        input=data(1, 4, *(7, 6, 5)[:rank]),
        kernel=data(8, 4 // groups, *(3, 2, 2)[:rank]),
        bias=data(8),
        stride=(2, 1, 1)[:rank],
        pad=[(1, 2), (0, 1), (1, 0)][:rank],
        dilation=(1, 2, 1)[:rank],
        group=groups,
        note="`pad` is (before, after) for each axis; channels last needs "
        f"`weight_layout='{'1HWO' if groups == 4 else 'OHWI'}'`",
    )


def backward(x, weight, bias=None, *, size, before=0, sizes=None, constants=(), **options):
    """`size` and `before` are worked out from the options beforehand."""
    shared = {key: options[key] for key in ("stride", "dilation", "groups") if key in options}

    def oracle(x, weight, bias):
        return windows.conv_transpose(x, weight, bias, size=size, before=before, **shared)

    arrays = {"x": x, "weight": weight, "bias": bias}
    case(
        text("conv_transpose", options, bias),
        oracle,
        **arrays,
        sizes=sizes or {},
        constants=constants,
    )


for dtype, taps in zip(FLOATS, (3, 4, 3, 4), strict=True):
    operands = (data(*shape, dtype=dtype) for shape in ((2, 3, 5, 4), (3, 5, taps, taps), (5,)))
    backward(*operands, stride=2, padding=1, size=(6 + taps, 4 + taps), before=1)
backward(
    data(1, 16, 9, 11),
    data(16, 16, 3, 3),
    data(16),
    padding=1,
    size=(9, 11),
    before=1,
    constants=("weight",),
)
backward(data(1, 19, 5, 7), data(19, 7, 2, 2), stride=2, size=(10, 14), constants=("weight",))
backward(data(1, 2, 5), data(2, 3, 2), data(3), stride=3, size=(14,))
backward(
    data(1, 2, 5),
    data(2, 3, 4),
    data(3),
    stride=4,
    dilation=6,
    padding=[(3, 0)],
    size=(32,),
    before=3,
)
backward(data(1, 2, 5), data(2, 3, 4), stride=3, dilation=2, output_padding=2, size=(21,))
backward(
    data(1, 2, 3, 4), data(2, 3, 3, 2), stride=2, padding="same_lower", size=(6, 8), before=(1, 0)
)
backward(
    data(1, 2, 3), data(2, 3, 3), data(3), stride=3, padding="same", output_size=(10,), size=(10,)
)
backward(data(2, 6, 4, 5), data(6, 2, 4, 2), data(6), stride=2, groups=3, size=(10, 10))
backward(data(1, 6, 4, 5), data(6, 2, 3, 3), stride=2, groups=2, size=(9, 11))
backward(data(1, 5, 4, 5), data(5, 1, 4, 4), stride=2, padding=1, groups=5, size=(8, 10), before=1)
backward(data(1, 2, 4, dtype="int16"), data(2, 3, 3, dtype="int16"), stride=2, size=(9,))
backward(data(0, 2, 4), data(2, 3, 3), stride=2, size=(9,))
for taps in (3, 4):
    backward(
        data(2, 3, 4, 5),
        data(3, 5, taps, taps),
        stride=2,
        padding=1,
        size=(4 + taps, 6 + taps),
        before=1,
        sizes={"x": "n.hw"},
    )
poisoned = data(1, 2, 4, 4)
poisoned[0, 1, 1, 2] = INF
backward(poisoned, data(2, 3, 3, 3), stride=2, size=(9, 9))
refusal("conv_transpose(x, weight)", "2 channels as inputs", x=data(1, 2, 5), weight=data(3, 2, 3))
refusal("conv_transpose(x, weight, padding=9)", "no output", x=data(1, 2, 5), weight=data(2, 2, 3))
refusal(
    "conv_transpose(x, weight, output_size=(7, 7))",
    "1 extents",
    x=data(1, 2, 5),
    weight=data(2, 2, 3),
)

row(
    "nnvm",
    "nnvm.symbol.conv2d_transpose",
    "conv_transpose(data, weight, bias, stride=strides, padding=padding, "
    "output_padding=output_padding, dilation=dilation, groups=groups)",
    lambda data, weight, bias: windows.conv_transpose(
        data, weight, bias, size=(8, 7), before=(1, 0), stride=(2, 1)
    ),
    data=data(1, 3, 4, 5),
    weight=data(3, 2, 3, 3),
    bias=data(2),
    strides=(2, 1),
    padding=(1, 0),
    output_padding=(1, 0),
    dilation=1,
    groups=1,
)
for padding, taps, size, before in [
    ("SAME", 4, (7, 10), (1, 1)),
    ("SAME", 3, (7, 10), (1, 0)),
    ("VALID", 3, (10, 11), 0),
]:
    row(
        "tensorflow",
        "tf.nn.conv2d_transpose",
        "conv_transpose(value, filter, stride=strides[1:3], padding=padding, "
        "output_size=output_shape[1:3], layout='NHWC', weight_layout='HWOI')",
        lambda value, filter, size=size, before=before: last(
            windows.conv_transpose(
                first(value), filter.transpose(3, 2, 0, 1), size=size, before=before, stride=2
            )
        ),
        value=data(2, 4, 5, 3),
        filter=data(taps, taps, 7, 3),
        strides=(1, 2, 2, 1),
        padding=padding,
        output_shape=(2, *size, 7),
    )
for rank in (2, 3):
    row(
        "csinn",
        f"csinn_deconv{rank}d",
        "conv_transpose(input, kernel, bias, stride=stride, padding=pad)",
        partial(
            lambda rank, input, kernel, bias, stride: windows.conv_transpose(
                input, kernel, bias, size=(8, 3, 5)[:rank], before=(1, 0, 0)[:rank], stride=stride
            ),
            rank,
        ),
        input=data(1, 3, *(4, 3, 2)[:rank]),
        kernel=data(3, 2, *(3, 2, 2)[:rank]),
        bias=data(2),
        stride=(2, 1, 3)[:rank],
        pad=[(1, 0), (0, 1), 0][:rank],
        note="channels last needs `weight_layout='OHWI'`",
    )
case(
    "conv_transpose(x, weight, stride=2, layout='NHWC', weight_layout='OHWI')",
    lambda x, weight: last(
        windows.conv_transpose(first(x), weight.transpose(3, 0, 1, 2), size=(6, 9), stride=2)
    ),
    x=data(1, 3, 4, 5),
    weight=data(2, 2, 3, 5),
)

for _name, _weight in (("conv", array([[[2], [3]]])), ("conv_transpose", array([[[2]], [[3]]]))):
    _open = {"w": _weight, "sizes": {"x": "ncl"}}
    case(f"{_name}(x, w)", known([[[11.0, 16.0]]]), x=array([[[1, 2], [3, 4]]]), **_open)
    failure(f"{_name}(x, w)", ShapeError, "needs 2 channels", x=data(1, 3, 2), **_open)
