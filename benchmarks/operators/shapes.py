"""Making, rearranging, slicing and joining tensors. NumPy's views are copied out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import numpy_helper

from benchmarks.operators.table import Graph, normal, timing


def ints(g: Graph, *values: int) -> str:
    return g.constant(np.array(values, np.int64))


def copied(view: Callable[..., Any]) -> Callable[..., None]:
    return lambda x, n, out: np.copyto(out, view(x, n))


def matrix(text: str, numpy: Callable[..., Any], onnx: Callable[..., Any] | None = None) -> None:
    timing(
        text, lambda n: {"x": normal(n, n), "n": n}, small=16, large=1536, numpy=numpy, onnx=onnx
    )


def image(text: str, numpy: Callable[..., Any], onnx: Callable[..., Any] | None = None) -> None:
    """Four images of 64 channels."""
    timing(
        text,
        lambda n: {"x": normal(4, 64, n, n), "n": n},
        small=4,
        large=96,
        numpy=numpy,
        onnx=onnx,
    )


def fill(text: str, value: float) -> None:
    one = numpy_helper.from_array(np.array([value], np.float32))
    matrix(
        text,
        lambda x, n, out: out.fill(value),
        lambda g, x, n: g.node("ConstantOfShape", g.node("Shape", x), value=one),
    )


fill("zeros((n, n))", 0)
fill("ones((n, n))", 1)
fill("full((n, n), 2.5)", 2.5)
fill("zeros_like(x)", 0)
fill("ones_like(x)", 1)
fill("full_like(x, 2.5)", 2.5)
matrix("arange(n * n)", lambda x, n: np.arange(n * n))
matrix("arange(0, n * n / 2, 0.5)", lambda x, n: np.arange(0, n * n / 2, 0.5, dtype=np.float32))
matrix("eye(n)", lambda x, n: np.eye(n, dtype=np.float32), lambda g, x, n: g.node("EyeLike", x))
matrix("tril(x)", lambda x, n: np.tril(x), lambda g, x, n: g.node("Trilu", x, upper=0))
matrix("triu(x)", lambda x, n: np.triu(x), lambda g, x, n: g.node("Trilu", x))
matrix("shape(x)", lambda x, n: np.array(x.shape), lambda g, x, n: g.node("Shape", x))
matrix("size(x)", lambda x, n: np.array(x.size), lambda g, x, n: g.node("Size", x))

matrix(
    "reshape(x, (-1, 4, 8))",
    copied(lambda x, n: x.reshape(-1, 4, 8)),
    lambda g, x, n: g.node("Reshape", x, ints(g, -1, 4, 8)),
)
image("flatten(x)", copied(lambda x, n: x.reshape(4, -1)), lambda g, x, n: g.node("Flatten", x))
matrix(
    "expand_dims(x, 1)",
    copied(lambda x, n: x[:, None]),
    lambda g, x, n: g.node("Unsqueeze", x, ints(g, 1)),
)
timing(
    "squeeze(x)",
    lambda n: {"x": normal(n, 1, n), "n": n},
    small=16,
    large=1536,
    numpy=copied(lambda x, n: x[:, 0]),
    onnx=lambda g, x, n: g.node("Squeeze", x),
)
matrix("transpose(x)", copied(lambda x, n: x.T), lambda g, x, n: g.node("Transpose", x))
image(
    "transpose(x, (0, 2, 3, 1))",
    copied(lambda x, n: x.transpose(0, 2, 3, 1)),
    lambda g, x, n: g.node("Transpose", x, perm=(0, 2, 3, 1)),
)
matrix("flip(x)", copied(lambda x, n: x[::-1, ::-1]))
timing(
    "broadcast_to(x, (n, n))",
    lambda n: {"x": normal(n), "n": n},
    small=16,
    large=1536,
    numpy=copied(lambda x, n: x),
    onnx=lambda g, x, n: g.node("Expand", x, ints(g, n, n)),
)

matrix(
    "slice(x, (1, 3), (n - 2, n - 5))",
    copied(lambda x, n: x[1:-1, 3:-2]),
    lambda g, x, n: g.node("Slice", x, ints(g, 1, 3), ints(g, -1, -2)),
)
matrix(
    "strided_slice(x, (0, 1), (n, n), (1, 2))",
    copied(lambda x, n: x[:, 1::2]),
    lambda g, x, n: g.node("Slice", x, ints(g, 1), ints(g, n), ints(g, 1), ints(g, 2)),
)
matrix(
    "split(x, 4, 1)",
    lambda x, n: [piece.copy() for piece in np.split(x, 4, 1)],
    lambda g, x, n: g.node("Split", x, outputs=4, num_outputs=4, axis=1),
)
image("unstack(x)", lambda x, n: [piece.copy() for piece in x])


def joining(axis: int) -> None:
    def pieces(n: int) -> dict[str, Any]:
        lengths = {"x": n // 2 + 1, "y": n // 3 + 1, "z": n // 6 + 1}
        return {name: normal(*np.roll((length, n), axis)) for name, length in lengths.items()}

    timing(
        f"concat([x, y, z], {axis})",
        pieces,
        small=16,
        large=1536,
        numpy=lambda x, y, z, out: np.concatenate([x, y, z], axis, out=out),
        onnx=lambda g, x, y, z: g.node("Concat", x, y, z, axis=axis),
    )


joining(0)
joining(1)
for axis in (0, -1):
    timing(
        f"stack([x, y, z], {axis})",
        lambda n: {name: normal(n, n) for name in "xyz"},
        small=16,
        large=896,
        numpy=lambda x, y, z, out, axis=axis: np.stack([x, y, z], axis, out=out),
    )
timing(
    "tile(x, (4, 4))",
    lambda n: {"x": normal(n, n)},
    small=5,
    large=383,
    numpy=lambda x: np.tile(x, (4, 4)),
    onnx=lambda g, x: g.node("Tile", x, ints(g, 4, 4)),
)
for mode in ("constant", "edge", "reflect", "wrap"):
    image(
        f"pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], {mode!r})",
        lambda x, n, mode=mode: np.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], mode),
        lambda g, x, n, mode=mode: g.node("Pad", x, ints(g, 0, 0, 3, 3, 0, 0, 3, 3), mode=mode),
    )


def shuffled(shape: Callable[[int], tuple[int, ...]], *order: int) -> Callable[..., None]:
    """A copy of `x`, viewed in a shape, with those axes in another order."""

    def copy(x: Any, n: int, out: Any) -> None:
        moved = x.reshape(shape(n)).transpose(order)
        np.copyto(out.reshape(moved.shape), moved)

    return copy


image(
    "space_to_depth(x, 2)",
    shuffled(lambda n: (4, 64, n // 2, 2, n // 2, 2), 0, 3, 5, 1, 2, 4),
    lambda g, x, n: g.node("SpaceToDepth", x, blocksize=2),
)
image(
    "depth_to_space(x, 2)",
    shuffled(lambda n: (4, 2, 2, 16, n, n), 0, 3, 4, 1, 5, 2),
    lambda g, x, n: g.node("DepthToSpace", x, blocksize=2),
)
image("space_to_batch(x, 2)", shuffled(lambda n: (4, 64, n // 2, 2, n // 2, 2), 3, 5, 0, 1, 2, 4))
image("batch_to_space(x, 2)", shuffled(lambda n: (2, 2, 64, n, n), 2, 3, 0, 4, 1))
image("channel_shuffle(x, 4)", shuffled(lambda n: (4, 4, 16, n * n), 0, 2, 1, 3))
image("reorg(x, 2)", shuffled(lambda n: (4, 16, n, 2, n, 2), 0, 3, 5, 1, 2, 4))

# Operands that each call gives.
timing(
    "reshape(x, to)",
    lambda n: {"x": normal(n, n), "to": np.array([-1, 4, 8])},
    small=16,
    large=1536,
    numpy=lambda x, to, out: np.copyto(out, x.reshape(to)),
    onnx=lambda g, x, to: g.node("Reshape", x, to),
)
timing(
    "tile(x, reps)",
    lambda n: {"x": normal(n, n), "reps": np.array([4, 4])},
    small=5,
    large=384,
    numpy=lambda x, reps: np.tile(x, reps),
    onnx=lambda g, x, reps: g.node("Tile", x, reps),
)
timing(
    "dynamic_slice(x, start, extents)",
    lambda n: {"x": normal(n, n), "start": np.array([1, 3]), "extents": np.array([n - 2, n - 5])},
    small=16,
    large=1536,
    numpy=lambda x, start, extents, out: np.copyto(
        out, x[tuple(map(slice, start, start + extents, strict=True))]
    ),
    onnx=lambda g, x, start, extents: g.node("Slice", x, start, g.node("Add", start, extents)),
)
