from functools import partial

import numpy as np

import tensorc
from tests.operators.table import FLOATS, INF, NAN, array, case, data, failure, known, refusal, row
from tests.operators.windows import first, last, packed, pool, unpacked

largest = partial(pool, lambda values, *_: values.max(-1))
mean = partial(pool, lambda values, *_: values.mean(-1))
padded_mean = partial(pool, lambda values, _, padded: values.sum(-1) / padded)
root_mean_square = partial(pool, lambda values, *_: np.sqrt((values**2).mean(-1)))


def norm(x, kernel, p=2, **options):
    return pool(lambda values, *_: np.linalg.norm(values, p, -1), x, kernel, **options)


def with_argmax(x, kernel, flat=False, order="C", **options):
    def where(values, positions, _):
        return np.ravel_multi_index(np.transpose(positions), x.shape[2:], order=order)[
            values.argmax(-1)
        ]

    index = pool(where, x, kernel, "int64", **options)
    planes = np.arange(x.size).reshape(x.shape).min(tuple(range(2, x.ndim)), keepdims=True)
    return largest(x, kernel, **options), index + planes * flat


def add(name, oracle, x, kernel, sizes="", **options):
    given = "".join(f", {key}={value!r}" for key, value in options.items())
    case(
        f"{name}(x, {kernel}{given})",
        lambda x: oracle(x, kernel, **options),
        x=x,
        sizes={"x": sizes},
    )


for name, oracle in [
    ("max_pool", largest),
    ("avg_pool", mean),
    ("max_pool_with_argmax", with_argmax),
]:
    some = partial(add, name, oracle)
    for dtype in FLOATS:
        some(data(2, 3, 7, 8, dtype=dtype), 3, stride=2, padding=1)
    some(data(1, 2, 13), 3, dilation=2, padding=[(2, 1)])
    some(data(1, 2, 4, 5, 6), 2, stride=(1, 2, 3), padding="same_lower")
    some(data(1, 1, 1, 1), 1)
    some(array([[[1, NAN, 3, -INF, -INF, NAN, NAN]]]), 2)
    some(data(2, 3, 6, 7), 3, stride=2, padding=1, ceil_mode=True, sizes="nchw")
for name, oracle in [("l2_pool", root_mean_square), ("lp_pool", norm)]:
    add(name, oracle, data(1, 2, 6, 7, dtype="float16"), 3, stride=2, padding=1, ceil_mode=True)
    add(name, oracle, data(2, 3, 19), 4, dilation=2, padding="same", sizes="ncw")
    add(name, oracle, data(0, 3, 4, 4), 2)
for p in (1, 3, 2.5):
    add("lp_pool", norm, data(2, 3, 7, 8), (3, 2), p=p, stride=2, padding=1)
add("max_pool", largest, data(1, 3, 9, dtype="int8"), 3, padding=1)
add(
    "max_pool_with_argmax",
    with_argmax,
    data(2, 3, 5, 19, dtype="uint8", low=0, high=1),
    2,
    padding=1,
)
add("max_pool_with_argmax", with_argmax, np.full((1, 1, 3, 3), -INF, "float32"), 3, padding=1)
add("max_pool_with_argmax", with_argmax, data(2, 3, 4, 5, 3), 2, flat=True, order="F")
case(
    "max_pool_with_argmax(x, 1, stride=2, padding=1)",
    known([[[-INF, -INF]]], [[[-1, -1]]]),
    x=array([[[5]]]),
)
case(
    "max_pool(x, 2, stride=2, padding=[(1, 1)], ceil_mode=True)",
    known([[[1.0, 3]]]),
    x=array([[[1, 2, 3]]]),
)
case(
    "max_pool(x, 2, layout='NCHW_VECT_C')",
    lambda x: packed(largest(unpacked(x), 2)),
    x=data(2, 2, 5, 4, 4),
)
case(
    "max_pool_with_argmax(x, 2, stride=2, layout='NHWC')",
    lambda x: tuple(map(last, with_argmax(first(x), 2, stride=2))),
    x=data(2, 5, 6, 19),
)
counted = "avg_pool(x, 2, stride=2, ceil_mode=True, count_include_pad=True)"
case(counted, known([[[1.5, 3.5, 5]]]), x=array([[[1, 2, 3, 4, 5]]]))
case(
    "avg_pool(x, 3, stride=2, padding=1, ceil_mode=True, count_include_pad=True)",
    lambda x: padded_mean(x, 3, stride=2, padding=1, ceil_mode=True),
    x=data(1, 2, 6, 7),
)
case("avg_pool(x, 1, stride=3, padding=1)", known([[[NAN]]]), x=array([[[1]]]))
case("l2_pool(x, 2)", known([[[12.5**0.5]]]), x=array([[[3, 4]]]))
failure("max_pool(x, 4)", tensorc.ShapeError, "max_pool", x=data(1, 1, 2), sizes={"x": "..w"})
refusal("max_pool(x, 3)", "does not fit", x=data(1, 1, 2))
refusal("max_pool(x, 2, stride=0)", "stride", x=data(1, 1, 4))
refusal("max_pool(x, 2, padding='full')", "same", x=data(1, 1, 4))
refusal("max_pool(x, 2)", "a spatial axis", x=data(4, 4))
refusal("avg_pool(x, 2)", "needs floats", x=data(1, 1, 4, dtype="int8"))
refusal("lp_pool(x, 2, p=0)", "p must be", x=data(1, 1, 4))
refusal("max_pool_with_argmax(x, 2, order='K')", "order must", x=data(1, 1, 4))

for name, combine in [
    ("max", np.max),
    ("avg", np.mean),
    ("lp", lambda x, *axes, **kept: np.sum(x**2, *axes, **kept) ** 0.5),
]:

    def everywhere(x, combine=combine):
        return combine(x, tuple(range(2, x.ndim)), keepdims=True)

    call = f"global_{name}_pool"
    case(f"{call}(x)", everywhere, x=data(1, 3, 37, dtype="float16"))
    case(f"{call}(x)", everywhere, x=data(2, 3, 2, 3, 5), sizes={"x": "n.dhw"})
    case(
        f"{call}(x, layout='NHWC')", lambda x, f=everywhere: last(f(first(x))), x=data(2, 5, 3, 19)
    )
    case(
        f"{call}(x, layout='NCHW_VECT_C')",
        lambda x, f=everywhere: packed(f(unpacked(x))),
        x=data(2, 2, 3, 5, 4),
    )
    if name != "lp":
        row(
            "nnvm",
            f"nnvm.symbol.{call}2d",
            f"{call}(data)",
            lambda data, f=everywhere: f(data),
            data=data(2, 19, 7, 7),
        )
        row(
            "csinn",
            f"csinn_global_{name}pool2d",
            f"{call}(input)",
            lambda input, f=everywhere: f(input),
            input=data(2, 19, 7, 7),
        )
case("global_lp_pool(x, p=3)", lambda x: np.linalg.norm(x, 3, 2, True), x=data(2, 3, 37))

for name, oracle in [("max", largest), ("avg", mean)]:
    for padding in ("SAME", "VALID"):
        row(
            "tensorflow",
            f"tf.nn.{name}_pool",
            f"{name}_pool(value, ksize[1:3], stride=strides[1:3], padding=padding, layout='NHWC')",
            lambda value, padding, f=oracle: last(
                f(first(value), (3, 2), stride=2, padding=padding)
            ),
            value=data(2, 8, 7, 19),
            ksize=(1, 3, 2, 1),
            strides=(1, 2, 2, 1),
            padding=padding,
            note="`layout` is the `data_format`",
        )
    note = "with `count_include_pad`, pass the kernel's size as `divisor`" * (name == "avg")
    row(
        "nnvm",
        f"nnvm.symbol.{name}_pool2d",
        f"{name}_pool(data, pool_size, stride=strides, padding=padding, ceil_mode=ceil_mode)",
        lambda data, f=oracle: f(data, (3, 2), stride=2, padding=(1, 0), ceil_mode=True),
        data=data(1, 2, 6, 7),
        pool_size=(3, 2),
        strides=(2, 2),
        padding=(1, 0),
        ceil_mode=True,
        note=note,
    )
    for rank in (2, 3):
        row(
            "csinn",
            f"csinn_{name}pool{rank}d",
            f"{name}_pool(input, filter, stride=stride, padding=pad, ceil_mode=ceil_mode)",
            lambda input, pad, f=oracle: f(input, 3, stride=2, padding=pad, ceil_mode=True),
            input=data(1, 2, *(6, 7, 4)[:rank]),
            filter=3,
            stride=2,
            pad=[(1, 0), (0, 2), 1][:rank],
            ceil_mode=True,
            note=note,
        )
case(
    "avg_pool(x, 2, stride=2, ceil_mode=True, divisor=2)",
    known([[[1.5, 3.5, 2.5]]]),
    x=array([[[1, 2, 3, 4, 5]]]),
)
row(
    "csinn",
    "csinn_l2pool",
    "l2_pool(input, filter, stride=stride, padding=pad, layout='NHWC')",
    lambda input: last(root_mean_square(first(input), 3, stride=2, padding=1)),
    input=data(2, 6, 7, 5),
    filter=3,
    stride=2,
    pad=1,
)
row(
    "csinn",
    "csinn_pool_with_argmax",
    "max_pool_with_argmax(input, filter, stride=stride, padding=pad)",
    lambda input: with_argmax(input, 2, stride=2),
    input=data(2, 3, 6, 7),
    filter=2,
    stride=2,
    pad=0,
)
row(
    "csinn",
    "csinn_maxpool2d_locat",
    "max_pool_with_argmax(input, filter, stride=stride, padding=pad)[1].astype('int32')",
    lambda input: with_argmax(input, 3, stride=2, padding=1)[1].astype("int32"),
    input=data(2, 3, 6, 7, low=-2, high=-1),
    filter=3,
    stride=2,
    pad=1,
)


def unpool(x, indices, size, flat=False):
    y = np.zeros((*x.shape[:2], *size), x.dtype)
    for at in np.ndindex(x.shape):
        cells = (y if flat else y[at[:2]]).reshape(-1)
        if 0 <= indices[at] < cells.size:
            cells[indices[at]] = x[at]
    return y


row(
    "csinn",
    "csinn_unpooling",
    "max_unpool(input, mask, size)",
    lambda input, mask, size: unpool(input, mask, size),
    input=data(2, 3, 4, 5),
    mask=data(2, 3, 4, 5, dtype="int32", low=-3, high=40),
    size=(5, 7),
    note="`size` is the height and width of the result",
)
case(
    "max_unpool(*max_pool_with_argmax(x, 2), (2, 2))",
    known([[[[0.0, 5], [0, 0]]]]),
    x=array([[[[1, 5], [3, 2]]]]),
)
case(
    "max_unpool(x, indices, size, layout='NHWC')",
    lambda x, indices, size: last(unpool(first(x), first(indices), size)),
    x=data(2, 3, 4, 5, dtype="float16"),
    indices=data(2, 3, 4, 5, dtype="uint8", low=0, high=40),
    size=(6, 7),
)
case(
    "max_unpool(x, indices, [x.shape[2] * 2], flat=True)",
    lambda x, indices: unpool(x, indices, [14], True),
    x=data(2, 3, 7, dtype="int8"),
    indices=data(2, 3, 7, dtype="int64", low=-1, high=90),
    sizes={"x": "ncw", "indices": "ncw"},
)
case(
    "max_unpool(x, indices, [3])",
    known(np.zeros((1, 2, 3))),
    x=data(1, 2, 0),
    indices=data(1, 2, 0, dtype="int64"),
)
failure(
    "max_unpool(x, indices, [3], mode='raise')",
    tensorc.BoundsError,
    "max_unpool",
    x=data(1, 1, 1),
    indices=array([[[3]]], "int64"),
)
refusal("max_unpool(x, x, [3])", "must be integers", x=data(1, 1, 1))
refusal("max_unpool(x, x, [3, 3])", "each spatial axis", x=data(1, 1, 1, dtype="int8"))
