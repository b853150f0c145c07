import numpy as np

from tensorc import ShapeError
from tests.operators.table import case, data, failure, refusal, row

S = np.s_


def at(key):
    """An oracle that indexes its first array."""
    return lambda **operands: next(iter(operands.values()))[key]


row(
    "tensorflow",
    "tf.slice",
    "slice(input_, begin, size)",
    at(S[1:3, 2:]),
    input_=data(5, 37),
    begin=[1, 2],
    size=[2, -1],
)
row(
    "nnvm",
    "nnvm.symbol.slice_like",
    "slice(data, np.zeros_like(axis), np.take(like.shape, axis), axes=axis)",
    at(S[:2, :, :3]),
    data=data(5, 3, 7),
    like=data(2, 9, 3),
    axis=[0, 2],
    note="an empty `axis` means every axis that both have",
)
row(
    "csinn",
    "csinn_crop",
    "slice(input, offset, output_shape[axis:], axes=range(axis, input.ndim))",
    at(S[:, 1:3, 2:5]),
    input=data(2, 5, 7),
    axis=1,
    offset=[1, 2],
    output_shape=(2, 2, 3),
    note="repeat a single offset for each of those axes",
)
case("slice(x, [3], [0])", at(S[3:3]), x=data(3, 2))
case("slice(x, [], [])", at(()), x=data())
case(
    "slice(x, [1, 0], [-1, y.shape[0]])",
    at(S[1:, :5]),
    x=data(3, 19),
    y=data(5),
    sizes={"x": "n.", "y": "m"},
)
failure("slice(x, [1], [4])", ShapeError, "leaves", x=data(4), sizes={"x": "n"})
refusal("slice(x, [1], [4])", "leaves", x=data(4))
refusal("slice(x, [-1], [1])", "leaves", x=data(4))
refusal("slice(x, [0, 0], [1])", "must each have an entry", x=data(4, 4))

MASKED = (
    "strided_slice(input_, begin, end, strides, begin_mask=begin_mask, end_mask=end_mask, "
    "ellipsis_mask=ellipsis_mask, new_axis_mask=new_axis_mask, shrink_axis_mask=shrink_axis_mask)"
)
for key, begin, end, strides, masks in [
    (S[1, ..., ::-1], (1, 0, 0), (2, 0, 0), (1, 1, -1), (4, 4, 2, 0, 1)),
    (S[None, -1, :2, None], (9, -1, 9, 9), (0, 0, 2, 0), (1, 1, 1, 1), (4, 0, 0, 9, 3)),
    (S[:, :, :, 1:, ..., None], (0, 0, 0, 1, 0, 0), (0,) * 6, (1,) * 6, (7, 15, 16, 48, 0)),
]:
    names = (f"{name}_mask" for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
    row(
        "tensorflow",
        "tf.strided_slice",
        MASKED,
        at(key),
        input_=data(2, 3, 5, 7),
        begin=begin,
        end=end,
        strides=strides,
        **dict(zip(names, masks, strict=True)),
    )
row(
    "nnvm",
    "nnvm.symbol.strided_slice",
    "strided_slice(data, begin, end, stride)",
    at(S[1:-1, 30:2:-3]),
    data=data(5, 37, 2),
    begin=[1, 30],
    end=[-1, 2],
    stride=[1, -3],
)
row(
    "csinn",
    "csinn_slice",
    "strided_slice(input, begin, end)",
    at(S[1:4, :20]),
    input=data(5, 37),
    begin=[1, 0],
    end=[4, 20],
)
row(
    "csinn",
    "csinn_strided_slice",
    "strided_slice(input, begin, end, stride)",
    at(S[-99:99:2, 1:99:2]),
    input=data(5, 67, dtype="uint8"),
    begin=[-99, 1],
    end=[99, 99],
    stride=[2, 2],
)
row(
    "odla",
    "odla_Slice",
    "strided_slice(input, start, end, stride)",
    at(S[3:1, ::3]),
    input=data(5, 7),
    start=[3, 0],
    end=[1, 7],
    stride=[1, 3],
)
case(
    "strided_slice(x, [2, -2], [None, -2**63], [2, -1], axes=[-1, 0])",
    at(S[-2::-1, 2::2]),
    x=data(5, 19),
    sizes={"x": "nm"},
)
case(
    "strided_slice(x, [-y.shape[0], 0], [None, y.shape[0]])",
    at(S[-3:, :3]),
    x=data(5, 19),
    y=data(3),
    sizes={"y": "n"},
)
failure(
    "strided_slice(x, [0], [y.shape[0]])",
    ShapeError,
    "do not fit",
    x=data(2),
    y=data(3),
    sizes={"y": "n"},
)
refusal("strided_slice(x, [0], [2], [0])", "nonzero", x=data(3))
refusal("strided_slice(x, [3], [4], shrink_axis_mask=1)", "do not fit", x=data(3))
refusal("strided_slice(x, [0, 0], [1, 1], ellipsis_mask=3)", "ellipses", x=data(3, 3))

row(
    "nnvm",
    "nnvm.symbol.split",
    "split(data, indices_or_sections, axis)",
    lambda data: np.split(data, [2, 2, 30, 99], 1),
    data=data(3, 37),
    indices_or_sections=[2, 2, 30, 99],
    axis=1,
    note="`axis` is 1 by default",
)
row(
    "tensorflow",
    "tf.split",
    "split(value, axis=axis, sizes=size_splits)",
    lambda value: np.split(value, [1, 5], -1),
    value=data(3, 7),
    size_splits=[1, -1, 2],
    axis=-1,
    note="for a number of pieces, `split(value, num_splits, axis)`",
)
row(
    "csinn",
    "csinn_split",
    "split(input, output_num, axis, uneven=True)",
    lambda input: np.split(input, [3, 6]),
    input=data(7, 2),
    output_num=3,
    axis=0,
    note="with cut positions, `split(input, split_index, axis)`",
)
row(
    "odla",
    "odla_Split",
    "split(input, num_split, split_dim)",
    lambda input: np.split(input, 3, 1),
    input=data(2, 57),
    num_split=3,
    split_dim=1,
    sizes={"input": "nm"},
)
case("split(x, 4, uneven=True)", lambda x: np.split(x, [2, 4, 5]), x=data(5), sizes={"x": "n"})
case(
    "split(x, [-2]) + split(x, [])", lambda x: (x[:-2], x[-2:], x), x=data(5, 0), sizes={"x": "n."}
)
failure("split(x, 2)", ShapeError, "cannot be split", x=data(5), sizes={"x": "n"})
refusal("split(x, 2)", "cannot be split", x=data(5))
refusal("split(x, 0)", "at least 1", x=data(5))
refusal("split(x, sizes=[2, 2])", "cannot be split", x=data(5))

row(
    "tensorflow",
    "tf.unstack",
    "unstack(value, axis)",
    lambda value: list(value.T),
    value=data(19, 3),
    axis=-1,
    sizes={"value": "n."},
)
row(
    "csinn",
    "csinn_unstack",
    "unstack(input, axis)",
    lambda input: list(input),
    input=data(2, dtype="int64"),
    axis=0,
)
refusal("unstack(x)", "fixed extent", x=data(3), sizes={"x": "n"})
