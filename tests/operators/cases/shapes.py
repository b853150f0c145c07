import math

import numpy as np

from tensorc import ShapeError
from tests.operators.table import array, case, data, failure, refusal, row


def viewed(*shape):
    """An oracle for whatever only changes the shape of its one array."""
    return lambda **operands: next(iter(operands.values())).reshape(shape)


row(
    "nnvm",
    "nnvm.symbol.reshape",
    "reshape(data, shape, codes=True)",
    viewed(2, 12),
    data=data(2, 3, 4),
    shape=(0, -3),
)
row(
    "nnvm",
    "nnvm.symbol.reshape_like",
    "reshape(lhs, rhs.shape)",
    viewed(5, 6),
    lhs=data(2, 3, 5),
    rhs=data(5, 6),
)
row(
    "tensorflow",
    "tf.reshape",
    "reshape(tensor, shape)",
    viewed(30, 2),
    tensor=data(4, 3, 5, dtype="int16"),
    shape=(-1, 2),
)
row(
    "csinn",
    "csinn_reshape",
    "reshape(input, shape)",
    viewed(2, 5, 6),
    input=data(4, 3, 5),
    shape=(2, 5, 6),
)
row(
    "csinn",
    "csinn_flatten",
    "reshape(input, output_shape)",
    viewed(60),
    input=data(4, 3, 5),
    output_shape=(60,),
)
row(
    "odla",
    "odla_Reshape",
    "reshape(input, output_dims)",
    viewed(12, 1, 5),
    input=data(4, 3, 5),
    output_dims=(12, 1, 5),
)
case("reshape(x, (-4, 1, -1, -2), codes=True)", viewed(1, 2, 3, 4), x=data(2, 3, 4))
case(
    "reshape(x, (-1, 0, -4, -1, 2), codes=True)",
    viewed(2, 3, 2, 2),
    x=data(2, 3, 4),
    sizes={"x": "nm."},
)
case("reshape(x, ())", viewed(), x=data(1, 1))
case("reshape(x, (1, 1))", viewed(1, 1), x=data())
case("reshape(x, (0, 7))", viewed(0, 7), x=data(3, 0, 2))
case("reshape(x, (2, -1))", viewed(2, 30), x=data(5, 3, 4), sizes={"x": "nm."})
case("reshape(x, -1)", viewed(0), x=data(5, 0, 4), sizes={"x": "nm."})
case("reshape(x, (-1, 3, 5))", viewed(4, 3, 5), x=data(10, 6), sizes={"x": "n."})
case(
    "reshape(x, y.shape)", viewed(4, 15), x=data(10, 6), y=data(4, 15), sizes={"x": "nm", "y": "pq"}
)
failure("reshape(x, (-1, 4))", ShapeError, "do not fill", x=data(3, 6), sizes={"x": "n."})
refusal("reshape(x, (4, -1))", "do not fill", x=data(6))
refusal("reshape(x, (-1, -1))", "except for one -1", x=data(6))
refusal("reshape(x, (0, -1))", "beside a 0", x=data(0, 3))
refusal("reshape(x, (0, -3), codes=True)", "codes .* do not fit", x=data(2, 3))
refusal("reshape(x, (-4, 3, 2, -1), codes=True)", "codes .* do not fit", x=data(4, 3))

row("nnvm", "nnvm.symbol.flatten", "flatten(data)", viewed(2, 15), data=data(2, 3, 5))
for axis in (0, -1, 3):
    case(
        "flatten(x, axis)",
        lambda x, axis: x.reshape(math.prod(x.shape[:axis]), -1),
        x=data(2, 3, 5),
        axis=axis,
    )
case("flatten(x)", viewed(2, 15), x=data(2, 3, 5), sizes={"x": "nmk"})

row(
    "nnvm",
    "nnvm.symbol.expand_dims",
    "expand_dims(data, range(axis, axis + num_newaxis))",
    viewed(2, 1, 1, 3),
    data=data(2, 3),
    axis=1,
    num_newaxis=2,
    note="for a negative `axis`, `range(axis - num_newaxis + 1, axis + 1)`",
)
row(
    "tensorflow",
    "tf.expand_dims",
    "expand_dims(input, axis)",
    viewed(2, 3, 1),
    input=data(2, 3),
    axis=-1,
)
row("csinn", "csinn_expand_dims", "expand_dims(input, axis)", viewed(1), input=data(), axis=0)
case("expand_dims(x, (-1, 0))", viewed(1, 5, 0, 1), x=data(5, 0), sizes={"x": "n."})
refusal("expand_dims(x, 2)", "axis 2 does not exist", x=data(3))

row("nnvm", "nnvm.symbol.squeeze", "squeeze(data, axis)", viewed(3, 1), data=data(1, 3, 1), axis=0)
row(
    "tensorflow",
    "tf.squeeze",
    "squeeze(input, axis or None)",
    viewed(3, 2),
    input=data(1, 3, 1, 2),
    axis=[],
)
row("csinn", "csinn_squeeze", "squeeze(input, axis)", viewed(3), input=data(1, 3, 1), axis=[-1, 0])
row("odla", "odla_Squeeze", "squeeze(input, axes or None)", viewed(), input=data(1, 1), axes=[])
case("squeeze(x, 1)", viewed(5), x=data(5, 1), sizes={"x": "nm"})
failure("squeeze(x, 1)", ShapeError, "is not 1", x=data(5, 2), sizes={"x": "nm"})
refusal("squeeze(x, 0)", "is not 1", x=data(3))

row(
    "nnvm",
    "nnvm.symbol.transpose",
    "transpose(data, axes or None)",
    lambda data: data.T,
    data=data(37, 19),
    axes=(),
)
row(
    "tensorflow",
    "tf.transpose",
    "transpose(a, perm)",
    lambda a, perm: a.transpose(perm),
    a=data(2, 3, 5, 7, dtype="uint8"),
    perm=(0, -1, 1, 2),
)
row(
    "csinn",
    "csinn_transpose",
    "transpose(input, permute)",
    lambda input: input.swapaxes(0, 1),
    input=data(2, 3, 5),
    permute=(1, 0, 2),
)
row(
    "odla",
    "odla_Transpose",
    "transpose(input, permutations)",
    lambda input: input.T,
    input=data(11, 17),
    permutations=(1, 0),
    sizes={"input": "nm"},
)
case("transpose(x), transpose(y)", lambda x, y: (x, y.T), x=data(), y=data(0, 3))
refusal("transpose(x, [0])", "every axis", x=data(2, 3))

row(
    "nnvm",
    "nnvm.symbol.flip",
    "flip(data, axis)",
    lambda data: data[::-1],
    data=data(3, 5),
    axis=0,
    note="`axis` is 0 by default",
)
row(
    "tensorflow",
    "tf.reverse",
    "flip(tensor, axis)",
    lambda tensor: tensor[::-1, :, ::-1],
    tensor=data(2, 3, 37),
    axis=[0, -1],
)
row(
    "csinn",
    "csinn_reverse",
    "flip(input, axis)",
    lambda input: input[:, ::-1],
    input=data(3, 67, dtype="int8"),
    axis=1,
    sizes={"input": "nm"},
)
case(
    "flip(x), flip(y), flip(z)",
    lambda x, y, z: (x[::-1, ::-1], y, z),
    x=data(5, 7),
    y=data(),
    z=data(0, 2),
)
refusal("flip(x, (0, -1))", "repeat", x=data(3))


def stretched(*shape):
    return lambda **operands: np.broadcast_to(next(iter(operands.values())), shape)


row(
    "nnvm",
    "nnvm.symbol.broadcast_to",
    "broadcast_to(data, shape)",
    stretched(3, 19),
    data=data(3, 1),
    shape=(3, 19),
)
row(
    "nnvm",
    "nnvm.symbol.expand_like",
    "broadcast_to(expand_dims(input, axis), shape_like.shape)",
    lambda input: input[:, None, None] + np.zeros((3, 2, 5)),
    input=data(3),
    shape_like=data(3, 2, 5),
    axis=(1, 2),
    note="with `exclude`, list the other axes",
)
row(
    "csinn",
    "csinn_broadcast_to",
    "broadcast_to(input, shape)",
    stretched(2, 0, 3),
    input=data(1, 3),
    shape=(2, 0, 3),
)
row(
    "odla",
    "odla_Broadcast",
    "broadcast_to(input, output_shape)",
    stretched(2, 3),
    input=array(7, "int8"),
    output_shape=(2, 3),
)
row(
    "odla",
    "odla_ExpandDims",
    "broadcast_to(input, output_dims)",
    stretched(2, 5, 3),
    input=data(5, 1),
    output_dims=(2, 5, 3),
)
case(
    "broadcast_to(x, y.shape)",
    stretched(5, 7),
    x=data(7),
    y=data(5, 7),
    sizes={"x": "k", "y": "nm"},
)
failure("broadcast_to(x, (2, 3))", ShapeError, "does not broadcast", x=data(4), sizes={"x": "n"})
refusal("broadcast_to(x, (2, 3))", "does not broadcast", x=data(2))
refusal("broadcast_to(x, 3)", "does not broadcast", x=data(1, 3))
case("broadcast_to(x, (2, 19))", stretched(2, 19), x=data(2, 1), sizes={"x": "nm"})
