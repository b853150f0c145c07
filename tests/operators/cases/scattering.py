import numpy as np

from tensorc import BoundsError
from tests.operators.cases.indexing import ids
from tests.operators.table import NAN, array, case, data, failure, known, refusal, row

MERGES = {
    None: lambda old, new: new,
    "add": np.add,
    "multiply": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def scattered(x, i, u, reduction=None):
    y = x.copy()
    for place in np.ndindex(i.shape[:-1]):
        y[*i[place]] = MERGES[reduction](y[*i[place]], u[place])
    return y


def put(x, i, u, axis, reduction=None):
    every = np.stack(np.indices(i.shape), -1)
    every[..., axis] = i
    return scattered(x, every, u, reduction)


row(
    "csinn",
    "csinn_scatter_nd",
    "scatter_nd(input, indices, updates)",
    lambda input, indices, updates: scattered(input, indices, updates),
    input=data(3, 4, 19),
    indices=ids(3, 2, 7, 2, dtype="int32"),
    updates=data(2, 7, 19),
)
for reduction in MERGES:
    case(
        "scatter_nd(x, i, u, reduction=reduction)",
        scattered,
        x=data(3, 19),
        i=ids(3, 7, 1),
        u=data(7, 19),
        reduction=reduction,
        sizes={"x": "nm", "i": "k.", "u": "km"},
    )
    case(
        "put_along_axis(x, i, u, axis, reduction=reduction)",
        put,
        x=data(3, 5, dtype="int8"),
        i=ids(5, 3, 11),
        u=data(3, 11, dtype="int8"),
        axis=-1,
        reduction=reduction,
    )
case("scatter_nd(x, i, u)", scattered, x=data(3, 2), i=ids(3, 0, 2), u=data(0))
case(
    "scatter_nd(x, i, u)", scattered, x=data(3, 2, dtype="bool"), i=ids(2, 2), u=data(dtype="bool")
)
case(
    "scatter_nd(x, i, u, reduction='max')",
    known([NAN, NAN]),
    x=array([NAN, 1]),
    i=array([[0], [1], [1]], "int64"),
    u=array([5, NAN, 9]),
)
case(
    "scatter_nd(x, i, u, reduction='add')",
    known([2052.0]),
    x=array([2048], "float16"),
    i=np.zeros((4, 1), "int64"),
    u=np.ones(4, "float16"),
    tolerance=0,
)
failure(
    "scatter_nd(x, i, u)", BoundsError, "outside", x=data(3), i=array([[-4]], "int64"), u=data(1)
)
refusal("scatter_nd(x, i, u)", "must have the shape", x=data(3, 2), i=ids(3, 4, 1), u=data(4, 3))
refusal("scatter_nd(x, i, u)", "must have the dtype", x=data(3), i=ids(3, 1), u=data(dtype="int8"))
refusal("scatter_nd(x, i, u, reduction='sum')", "must be one of", x=data(3), i=ids(3, 1), u=data())

case(
    "put_along_axis(x, i, u, axis, broadcast=False)",
    put,
    x=data(5, 37),
    i=ids(5, 7, 19),
    u=data(7, 19),
    axis=0,
    sizes={"x": "nm", "i": "jk", "u": "jk"},
)
case(
    "put_along_axis(x, i, u)",
    known([[7.0, 2, 7], [7, 5, 7]]),
    x=array([[1, 2, 3], [4, 5, 6]]),
    i=array([[0, -1]], "int32"),
    u=array(7),
)
failure(
    "put_along_axis(x, i, u)", BoundsError, "outside", x=data(3), i=array([3], "int64"), u=data(1)
)
refusal(
    "put_along_axis(x, i, u, 0, broadcast=False)",
    "larger",
    x=data(2, 2),
    i=ids(2, 2, 3),
    u=data(2, 3),
)

row(
    "tensorflow",
    "tf.invert_permutation",
    "invert_permutation(x)",
    known(array([2, 4, 3, 0, 1], "int32")),
    x=array([3, 4, 0, 2, 1], "int32"),
)
case("invert_permutation(x)", lambda x: np.argsort(x), x=np.argsort(data(101)), sizes={"x": "n"})
case("invert_permutation(x)", lambda x: x, x=np.arange(256, dtype="uint8")[::-1].copy())
case("invert_permutation(x)", lambda x: x, x=np.arange(0))
failure("invert_permutation(x)", BoundsError, "not a permutation", x=array([1, 1, 0], "int64"))
failure(
    "invert_permutation(x)", BoundsError, "outside|not a permutation", x=array([-1, 0], "int64")
)
refusal("invert_permutation(x)", "a vector", x=ids(2, 2, 2))


def updated(x, u, starts):
    y = x.copy()
    for entry, start in enumerate(starts):
        y[entry][..., (start + np.arange(u.shape[-2])) % x.shape[-2], :] = u[entry]
    return y


case(
    "update_slice(x, u, starts)",
    updated,
    x=data(3, 2, 7, 19),
    u=data(3, 2, 3, 19),
    starts=array([0, 4, 2], "int64"),
    sizes={"x": "b.n.", "u": "b.m.", "starts": "b"},
)
case(
    "update_slice(x, u, starts, axis=1, circular=True)",
    updated,
    x=data(3, 5, 2, dtype="int8"),
    u=data(3, 3, 2, dtype="int8"),
    starts=array([4, 13, -1], "int32"),
)
case("update_slice(x, u)", lambda x, u: updated(x, u, [0]), x=data(1, 5, 3), u=data(1, 2, 3))
case("update_slice(x, u)", lambda x: x, x=data(1, 5, 3), u=data(1, 0, 3))
failure(
    "update_slice(x, u, starts)",
    BoundsError,
    "leaves",
    x=data(1, 5, 1),
    u=data(1, 2, 1),
    starts=array([4], "int64"),
)
refusal("update_slice(x, u)", "no longer", x=data(1, 2, 1), u=data(1, 3, 1))

BASE = array([4, 5, 6], "int32")
row(
    "odla",
    "odla_DimsExpand",
    "dims_expand(original, input, axes)",
    known(array([2, 5, 5], "int32")),
    original=BASE,
    input=array([2, -1], "int32"),
    axes=array([0, -1], "int32"),
)
case(
    "dims_expand(base, values, axes)",
    known(array([4, 6, 6], "int32")),
    base=BASE,
    values=array([9, -1, -2], "int64"),
    axes=array([1, -2, 1], "int8"),
)
failure("dims_expand(base, base, base)", BoundsError, "axis is outside", base=BASE)
refusal("dims_expand(base, base, axes)", "differ in length", base=BASE, axes=ids(3, 2))

# A plain float32 sum would lose every one of these updates.
case(
    "put_along_axis(x, i, u, reduction='add')",
    known([1 + 1000 * 2.0**-25]),
    x=array([1]),
    i=np.zeros(1000, "int8"),
    u=array(2.0**-25),
    tolerance=1e-6,
)
TWICE = array([[0], [0]], "int32")
case(
    "scatter_nd(x, i, u, reduction='mean')",
    known([[3.0, 4], [3, 4]]),
    x=array([[1, 2], [3, 4]]),
    i=TWICE,
    u=array([[3, 4], [5, 6]]),
)
case(
    "scatter_nd(x, i, u, reduction='mean')",
    known(array([-101, 7], "int8")),
    x=array([-100, 7], "int8"),
    i=TWICE,
    u=array([-100, -101], "int8"),
)
refusal("scatter_nd(x, i, x, reduction='mean')", "needs numbers", x=data(2, dtype="bool"), i=TWICE)
