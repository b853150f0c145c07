"""Operators whose shapes and offsets are tensors."""

import numpy as np

from tensorc import ShapeError
from tests.operators.table import case, data, failure, known, refusal, row


def vector(*values, dtype="int64"):
    return np.array(values, dtype)


row(
    "odla",
    "odla_ReshapeDynamic",
    "reshape(input, output_shape, codes=True)",
    lambda input: input.reshape(2, 5, 3),
    input=data(2, 3, 5),
    output_shape=vector(0, -1, 3, dtype="int32"),
)
case(
    "reshape(x, to)",
    lambda x, to: x.reshape(to),
    x=data(6, 19),
    to=vector(3, 38),
    sizes={"x": "nm"},
)
case(
    "reshape(x, to)", lambda x, to: x.reshape(to), x=data(6, 0), to=vector(0, 7), sizes={"x": ".n"}
)
case("reshape(x, to)", lambda x, to: x.reshape(to), x=data(1), to=vector())
case(
    "reshape(x, shape(y))", lambda x: x.reshape(3, 4), x=data(2, 6), y=data(3, 4), sizes={"y": "n."}
)
for to in ((4, -1), (-1, -1), (-2, -3), (2, 2), (0, -1), (2**32 + 3, 2**32)):
    failure("reshape(x, to)", ShapeError, "do not fill", x=data(6), to=vector(*to))
refusal("reshape(x, x)", "must be integers", x=data(2))
refusal("reshape(x, to)", "one fixed axis", x=data(2), to=vector(2), sizes={"to": "n"})

row(
    "odla",
    "odla_TileDynamic",
    "tile(input, repeat)",
    lambda input, repeat: np.tile(input, repeat),
    input=data(3, 19),
    repeat=vector(2, 3, dtype="uint32"),
)
case(
    "tile(x, reps)",
    lambda x, reps: np.tile(x, reps),
    x=data(3, 2),
    reps=vector(2, 0, 1),
    sizes={"x": "n."},
)
failure("tile(x, reps)", ShapeError, "cannot be negative", x=data(3), reps=vector(-1))
case("full(dims, 2.5)", known(np.full((2, 19), 2.5)), dims=vector(2, 19))
case("broadcast_to(x, to)", lambda x, to: np.broadcast_to(x, to), x=data(3, 1), to=vector(2, 3, 5))

row(
    "odla",
    "odla_SliceDynamic",
    "dynamic_slice(input, start, size, stride)",
    lambda input: input[1:5:2, 30:9:-3],
    input=data(5, 37),
    start=vector(1, 30),
    size=vector(2, 7),
    stride=vector(2, -3),
)
case(
    "dynamic_slice(x, start, size)",
    lambda x: x[2:5, 3:22],
    x=data(5, 37),
    start=vector(2, 3),
    size=vector(3, 19),
    sizes={"x": "nm"},
)
case(
    "dynamic_slice(x, start, [4], axes=[-1])",
    lambda x: x[:, 3:7],
    x=data(5, 7, dtype="int8"),
    start=vector(3),
)
case("dynamic_slice(x, start, size)", lambda x: x[:0], x=data(5), start=vector(5), size=vector(0))
case(
    "dynamic_slice(x, [0, 0], dims_expand(shape(x), size, axes))",
    lambda x: x[:, :-2],
    x=data(3, 7),
    size=vector(-2),
    axes=vector(1),
    sizes={"x": "n."},
)
for start, size, stride in ((3, 3, 1), (1, 3, -1), (-1, 1, 1), (0, 2**20 + 1, 2**44)):
    failure(
        "dynamic_slice(x, start, size, stride)",
        ShapeError,
        "leaves|negative",
        x=data(5),
        start=vector(start),
        size=vector(size),
        stride=vector(stride),
    )
refusal("dynamic_slice(x, start, [1])", "must each have an entry", x=data(5, 5), start=vector(0, 0))
