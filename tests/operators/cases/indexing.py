import numpy as np

from tensorc import BoundsError, ShapeError
from tests.operators.table import NAN, array, case, data, failure, known, refusal, row


def ids(extent, *shape, dtype="int64"):
    """Indices of both signs."""
    return data(*shape, dtype=dtype, low=-extent, high=extent - 1)


LOWEST, HIGHEST = -(2**63), 2**63 - 1
TENS, WILD = array([10, 20, 30]), array([-1, 0, 3, -4, 7, LOWEST, HIGHEST], "int64")

row(
    "nnvm",
    "nnvm.symbol.take",
    "take(a, indices, axis)",
    lambda a, indices: a.take(indices),
    a=data(3, 5),
    indices=ids(15, 2, 19, dtype="int32"),
    axis=None,
)
row(
    "tensorflow",
    "tf.gather",
    "take(params, indices, axis)",
    lambda params, indices: params[indices],
    params=data(5, 37),
    indices=ids(5, 2, 3),
    axis=0,
    note="`axis` is 0 by default",
)
row(
    "csinn",
    "csinn_gather",
    "take(input, indices, axis, mode='fill')",
    known([30.0, 10, 0, 0, 0, 0, 0]),
    input=TENS,
    indices=WILD,
    axis=0,
)
row(
    "odla",
    "odla_Gather",
    "take(input, indices, axis)",
    lambda input, indices: input[:, indices],
    input=data(3, 200, 2, dtype="int16"),
    indices=ids(128, 19, dtype="int8"),
    axis=-2,
    sizes={"input": "nm.", "indices": "k"},
)
case("take(x, [-1, 0]), take(x, -2), take(x, [])", known([30.0, 10], 20.0, np.zeros(0)), x=TENS)
case(
    "take(x, x.shape[0] - 1, 0), take(x, x.shape[0], 0, mode='wrap')",
    lambda x: (x[-1], x[0]),
    x=data(5, 3),
    sizes={"x": "n."},
)
case("take(x, i, mode='clip')", known([10.0, 10, 30, 10, 30, 10, 30]), x=TENS, i=WILD)
case(
    "take(x, i, mode='wrap')",
    lambda x, i: x[[k % 3 for k in i.tolist()]],
    x=TENS,
    i=WILD,
    sizes={"x": "n"},
)
case(
    "[take(x, i, mode=mode, fill_value=7) for mode in ('fill', 'clip', 'wrap')]",
    known([7.0, 20], [30.0, 20], [10.0, 20]),
    x=TENS,
    i=array([2**64 - 1, 1], "uint64"),
)
case(
    "take(x, i, 1, mode='fill', fill_value=nan)",
    known(np.full((2, 3), NAN)),
    x=data(2, 0),
    i=ids(2, 3),
    nan=NAN,
)
for index in (3, -4):
    failure("take(x, i)", BoundsError, "outside", x=TENS, i=array([0, index], "int32"))
for mode in ("clip", "wrap"):
    failure(
        "take(x, i, mode=mode)",
        BoundsError,
        "outside",
        x=data(0),
        i=ids(1, 2),
        mode=mode,
        sizes={"x": "n"},
    )
refusal("take(x, x)", "must be integers", x=TENS)
refusal("take(x, 3)", "take: the index 3 is outside", x=TENS)
refusal("take(x, [0], mode='nearest')", "mode must be one of", x=TENS)


def along(x, i, axis):
    return np.take_along_axis(x, i, axis)


row(
    "odla",
    "odla_GatherElements",
    "take_along_axis(input, indices, axis, broadcast=False)",
    lambda input, indices: along(input[:1, :, :4], indices, 1),
    input=data(3, 5, 7),
    indices=ids(5, 1, 9, 4),
    axis=1,
)
case(
    "take_along_axis(x, i, axis)",
    along,
    x=data(3, 37),
    i=ids(37, 3, 19),
    axis=-1,
    sizes={"x": "nm", "i": "nk"},
)
case(
    "take_along_axis(x, i, axis)", along, x=data(5, 1, 19, dtype="uint8"), i=ids(5, 2, 3, 1), axis=0
)
case("take_along_axis(x, i, axis)", along, x=data(3, 2), i=ids(2, 3, 0), axis=1)
case(
    "take_along_axis(x, i, mode='fill', fill_value=-1)",
    known([30.0, 10, -1, -1, -1, -1, -1]),
    x=TENS,
    i=WILD,
)
failure(
    "take_along_axis(x, i, 0, broadcast=False)",
    ShapeError,
    "larger",
    x=data(2, 3),
    i=ids(2, 2, 4),
    sizes={"i": ".n"},
)
refusal("take_along_axis(x, i)", "as many axes", x=data(2, 3), i=ids(2, 2))
refusal("take_along_axis(x, i)", "do not broadcast", x=data(2, 3), i=ids(2, 3, 3))


def at(x, i):
    return x[*np.moveaxis(i, -1, 0)]


row(
    "nnvm",
    "nnvm.symbol.gather_nd",
    "gather_nd(data, transpose(indices, [*range(1, indices.ndim), 0]))",
    lambda data, indices: data[*indices],
    data=data(5, 7, 3),
    indices=ids(5, 2, 4, 3),
)
row(
    "tensorflow",
    "tf.gather_nd",
    "gather_nd(params, indices)",
    lambda params, indices: at(params, indices),
    params=data(5, 7, 19),
    indices=ids(5, 11, 2, dtype="int32"),
    sizes={"params": "nmk", "indices": "j."},
)
row(
    "csinn",
    "csinn_gather_nd",
    "gather_nd(input, indices, mode='fill')",
    known([4.0, 0, 0]),
    input=array([[1, 2], [3, 4]]),
    indices=array([[1, 1], [2, 0], [0, 2]], "int32"),
)
row(
    "odla",
    "odla_GatherND",
    "gather_nd(input, indices, batch_dims=num_batch_dims)",
    lambda input, indices: np.stack(list(map(at, input, indices, strict=True))),
    input=data(3, 5, 7),
    indices=ids(5, 3, 4, 1),
    num_batch_dims=1,
)
case("gather_nd(x, i)", at, x=data(3, 5), i=ids(3, 2))
case("gather_nd(x, i)", lambda x: np.stack([x, x]), x=data(3), i=ids(3, 2, 0))
failure("gather_nd(x, i)", BoundsError, "outside", x=data(2, 3), i=array([0, 3], "int64"))
refusal("gather_nd(x, i)", "at most 1", x=data(2), i=ids(2, 2))
refusal("gather_nd(x, i, batch_dims=1)", "must agree", x=data(2, 3), i=ids(2, 3, 1))

row(
    "csinn",
    "csinn_one_hot",
    "one_hot(input, depth, on_value=on_value, off_value=off_value, axis=axis)",
    lambda input: np.where(np.arange(3)[:, None] == input, 5.0, -1),
    input=WILD,
    depth=3,
    on_value=5,
    off_value=-1,
    axis=0,
)
row(
    "odla",
    "odla_OneHot",
    "one_hot(indices, depth, on_value=values[1], off_value=values[0], axis=axis, "
    "dtype=values.dtype)",
    lambda indices: np.where(indices[..., None] == np.arange(19), 7, 2).astype("int16"),
    indices=ids(19, 3, 5),
    depth=19,
    values=array([2, 7], "int16"),
    axis=-1,
)
case("one_hot(i, 300, dtype='bool')", known(np.arange(300) == 255), i=array(255, "uint8"))
case(
    "one_hot(i, i.shape[0]), one_hot(i, 0)",
    known(np.eye(3)[[2, 0, 0]] * [[1], [1], [0]], np.zeros((3, 0))),
    i=array([2, 0, 2**32], "int64"),
    sizes={"i": "n"},
)
refusal("one_hot(i, -1)", "non-negative", i=ids(2, 3))
