import numpy as np

from tensorc import ShapeError
from tests.operators.table import NAN, array, case, data, failure, known, refusal, row


def joined(function):
    return lambda axis, **operands: function(*operands.values(), axis)


concatenated, stacked = joined(np.concatenate), joined(np.stack)
row(
    "nnvm",
    "nnvm.symbol.concatenate",
    "concat(data, axis)",
    concatenated,
    data=[data(2, n, 5) for n in (3, 1, 4)],
    axis=1,
    note="`axis` is 1 by default",
)
row(
    "tensorflow",
    "tf.concat",
    "concat(values, axis)",
    concatenated,
    values=[data(3, n) for n in (19, 0, 1, 37)],
    axis=-1,
)
row(
    "csinn",
    "csinn_concat",
    "concat(input, axis)",
    concatenated,
    input=[data(3, 2, dtype="bool")],
    axis=0,
)
row(
    "odla",
    "odla_Concat",
    "concat(inputs, axis)",
    concatenated,
    inputs=[data(3, n) for n in (19, 0, 5)],
    axis=1,
    sizes={"inputs": ["na", "nb", "mc"]},
)
case(
    "concat([x, y, x])",
    lambda x, y: np.concatenate([x, y, x]),
    x=data(3, dtype="int8"),
    y=data(5, dtype="uint8"),
)
case("concat([x, x], 1)", known(np.zeros((2, 0))), x=data(2, 0))
failure(
    "concat([x, y])", ShapeError, "only on axis 0", x=data(2, 3), y=data(2, 4), sizes={"y": ".n"}
)
refusal("concat([x, y])", "only on axis 0", x=data(2, 3), y=data(2, 4))
refusal("concat([x, y], 1)", "only on axis 1", x=data(2, 3), y=data(2))
refusal("concat([])", "at least one")
refusal("concat(x)", "list of tensors", x=data(2, 3))

row(
    "tensorflow",
    "tf.stack",
    "stack(values, axis)",
    stacked,
    values=[data(3, 19) for _ in range(3)],
    axis=-1,
)
row(
    "csinn",
    "csinn_stack",
    "stack(input, axis)",
    stacked,
    input=[data(dtype="int32") for _ in range(5)],
    axis=0,
)
row(
    "odla",
    "odla_Stack",
    "stack(inputs, axis)",
    stacked,
    inputs=[data(3, 19), data(3, 19)],
    axis=1,
    sizes={"inputs": ["nm", "nm"]},
)
refusal("stack([x, y])", "differ in shape", x=data(2), y=data(3))


def tiled(**operands):
    return np.tile(*operands.values())


row("tensorflow", "tf.tile", "tile(input, multiples)", tiled, input=data(3, 19), multiples=[2, 3])
row(
    "csinn",
    "csinn_tile",
    "tile(input, reps)",
    tiled,
    input=data(2, 1, 3, dtype="int8"),
    reps=[5, 7],
)
row(
    "odla",
    "odla_Tile",
    "tile(input, repeat)",
    tiled,
    input=data(3, 5),
    repeat=[1, 4],
    sizes={"input": "nm"},
)
case("tile(x, reps)", tiled, x=data(), reps=(2, 3))
case("tile(x, reps)", tiled, x=data(0, 3), reps=(2, 0), sizes={"x": "n."})
refusal("tile(x, -1)", "non-negative", x=data(3))

row(
    "nnvm",
    "nnvm.symbol.pad",
    "pad(data, pad_width, constant_values=pad_value)",
    lambda data, pad_width: np.pad(data, pad_width, constant_values=NAN),
    data=data(2, 3, 19),
    pad_width=((0, 0), (1, 2), (3, 0)),
    pad_value=NAN,
)
row(
    "tensorflow",
    "tf.pad",
    "pad(tensor, paddings, mode.lower(), constant_values=constant_values)",
    known([[2, 1, 1, 2, 3, 3, 2]] * 2 + [[5, 4, 4, 5, 6, 6, 5]] * 2),
    tensor=array([[1, 2, 3], [4, 5, 6]], "int64"),
    paddings=[[1, 1], [2, 2]],
    mode="SYMMETRIC",
    constant_values=0,
)
row(
    "csinn",
    "csinn_pad",
    "pad(input, list(zip(pad_before, pad_after)), pad_mode, constant_values=pad_value)",
    lambda input: np.pad(input, [(1, 0), (2, 3)], "edge"),
    input=data(3, 5),
    pad_before=[1, 2],
    pad_after=[0, 3],
    pad_mode="edge",
    pad_value=0,
)
row(
    "odla",
    "odla_Pad",
    "pad(input, list(zip(padding_front, padding_back)))",
    lambda input: np.pad(input, [(1, 0), (2, 3)]),
    input=data(3, 37, dtype="uint8"),
    padding_front=[1, 2],
    padding_back=[0, 3],
    sizes={"input": "nm"},
)
case("pad(x, 2, constant_values=v)", lambda v: np.full((4, 7), v), x=data(0, 3), v=data())
case("pad(x, 2)", lambda x: x, x=data())
for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
    case("pad(x, (2, 3), mode)", lambda x, mode: np.pad(x, (2, 3), mode), x=data(4, 19), mode=mode)
    case(
        "pad(x, [(2, 3), (8, 7)], mode)",
        lambda x, mode: np.pad(x, [(2, 3), (8, 7)], mode),
        x=data(1, 3),
        mode=mode,
        sizes={"x": "nm"},
    )
    case(
        "pad(x, [(-1, 7), (2, -2)], mode)",
        lambda x, mode: np.pad(x[1:, :-2], [(0, 7), (2, 0)], mode),
        x=data(4, 5),
        mode=mode,
    )
failure("pad(x, 1, 'edge')", ShapeError, "empty axis", x=data(0), sizes={"x": "n"})
refusal("pad(x, 1, 'wrap')", "empty axis", x=data(0))
refusal("pad(x, -2)", "removes more", x=data(3))
refusal("pad(x, 1, 'mean')", "mode must be one of", x=data(3))
refusal("pad(x, [(1, 1)] * 3)", "2 pairs", x=data(3, 3))
