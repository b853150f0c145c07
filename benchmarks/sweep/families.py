"""How each family of the sweep draws a problem."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
from sympy import nextprime

from benchmarks.operators import pooling, reductions, scans
from benchmarks.operators.table import Spelling, all_timings, spelled, uniform
from benchmarks.random_cases import size_between
from benchmarks.sweep import problems
from benchmarks.sweep.problems import Problem, Shape, image_call, problem

NO_DOUBLES = ["float32"] * 4 + ["float16"]  # where no peer has them
FLOATS = [*NO_DOUBLES, "float64"]
NUMBERS = [*FLOATS, "int8"]
# Elements that are tiny, that fit the caches, and that do not.
SCALES = [(2**6, 2**12), (2**14, 2**17), (2**17, 2**20), (2**17, 2**20), (2**22, 2**23)]


class Draw(Random):
    def size(self, low: int, high: int) -> int:
        return size_between(self, low, high)

    def extent(self, about: float) -> int:
        """A prime, a round number or any other."""
        near = max(1, round(about))
        power = 2 ** round(math.log2(near))
        return self.choice([near, int(nextprime(near - 1)), power, near - near % 16 or near])

    def shape(self, rank: int, most: int = 2**23) -> Shape:
        """One in three has a skinny axis."""
        count = min(self.size(*self.choice(SCALES)), most)
        skinny = [self.size(1, 12)] if rank > 1 and self.random() < 1 / 3 else []
        shares = [self.uniform(1, 2) for _ in range(rank - len(skinny))]
        rest = count / math.prod(skinny)
        extents = skinny + [self.extent(rest ** (share / sum(shares))) for share in shares]
        return tuple(self.sample(extents, rank))

    def images(self, most: int = 2**23, channels: int | None = None) -> tuple[int, int, Shape]:
        """A batch, the channels and the sides."""
        batch, channels = self.choice([1, 1, 8]), channels or self.channels()
        count = min(self.size(*self.choice(SCALES)), most)
        side = min(max(7, round(math.sqrt(count / batch / channels))), 640)
        return batch, channels, (side, self.choice([side, self.extent(side)]))

    def channels(self) -> int:
        return self.choice([3, self.extent(self.size(8, 512)), *[16 * self.size(1, 32)] * 3])

    def flip(self) -> bool:
        return self.random() < 0.5


def on_any_axes(spelling: Spelling | str, dtype: str, shape: Shape) -> Problem:
    return problem(spelling, dtype, free_axes=range(len(shape)), x=shape)


def matmul(draw: Draw) -> Problem:
    sizes = [draw.extent(draw.size(16, 1024)) for _ in range(3)]
    if draw.flip():
        sizes = [draw.extent(draw.size(128, 3000)) for _ in range(3)]
        sizes[draw.randrange(3)] = draw.size(1, 16)
    batch = (8,) if math.prod(sizes) < 2**22 and draw.flip() else ()
    if not batch and draw.random() < 0.2:
        return problems.dense_gelu(*sizes, draw.choice(["float32", "float16"]))
    return problems.matmul(*sizes, draw.choice(FLOATS), batch, not batch and draw.flip())


def conv(draw: Draw) -> Problem:
    batch, channels, sides = draw.images(2**20)
    filters, kernel = draw.channels(), draw.choice([1, 3, 3, 5])
    options: dict[str, Any] = draw.choice(
        [{}, {}, {"stride": 2}, {"dilation": 2}, {"name": "conv_transpose", "stride": 2}]
    )
    if draw.random() < 0.25:
        kernel, filters, options["groups"] = max(kernel, 3), channels, channels
    elif draw.random() < 0.25:
        sides = draw.choice([(math.prod(sides),), (draw.size(4, 16),) * 3])
    kernel += "name" in options
    last, dtype = draw.random() < 1 / 3, draw.choice(NO_DOUBLES)
    layer = problems.conv(kernel, channels, filters, sides, batch, last, dtype, **options)
    terms = channels // options.get("groups", 1) * kernel ** len(sides)
    places = (
        batch
        * math.prod(sides)
        / (1 if "name" in options else options.get("stride", 1) ** len(sides))
    )
    return layer if places * filters * terms < 1e9 else conv(draw)


def pool(draw: Draw) -> Problem:
    kernel, stride = draw.choice([(2, 2), (3, 2), (3, 1), (5, 1)])
    names = draw.choice([("max_pool", "MaxPool"), ("avg_pool", "AveragePool")])
    window = pooling.pool(*names, kernel, stride=stride, padding=(kernel - 1) // 2)
    spelling = draw.choice([window, window, "global_avg_pool(x)"])
    return image_call(spelling, *draw.images(), draw.flip(), dtype=draw.choice(NO_DOUBLES))


def attention(draw: Draw) -> Problem:
    keys, batch = draw.extent(draw.size(16, 512)), draw.choice([1, 1, 8])
    heads, queries = draw.size(1, 16 // batch), draw.choice([1, keys, keys])
    return problems.attention(batch, heads, queries, keys, draw.choice([32, 64, 80, 128]))


def elementwise(draw: Draw) -> Problem:
    dtype = draw.choice([*NUMBERS, "int8", "float16"])
    if draw.flip():
        shape = draw.shape(draw.choice([2, 3]))
        other = tuple(draw.choice([1, extent]) for extent in shape)
        name = draw.choice(["add", "multiply", "maximum", "less"])
        return problem(f"{name}(a, b)", dtype, a=shape, b=other)
    names = ["abs", "relu", "negative"]
    if dtype != "int8":
        names += ["exp", "tanh", "sigmoid", "sin", "floor", "silu"]
    if dtype in NO_DOUBLES:
        names += ["gelu", "erf", "leaky_relu"]
    return on_any_axes(f"{draw.choice(names)}(x)", dtype, draw.shape(1))


def reduction(draw: Draw) -> Problem:
    shape, dtype = draw.shape(rank := draw.choice([2, 2, 3])), draw.choice(NUMBERS)
    names = ["max", "min", "argmax", "argmin", "sum"]
    name = draw.choice(names + ["sum", "mean", "vector_norm"] * (dtype != "int8"))
    axes = [*range(rank)] * 2 + [None] + [(0, 2), (1, 2)] * (rank == 3 and "arg" not in name)
    return on_any_axes(reductions.along(name, draw.choice(axes)), dtype, shape)


def normalization(draw: Draw) -> Problem:
    dtype, kind = draw.choice(FLOATS), draw.randrange(4)
    if kind == 0:
        return problems.layer_norm(*draw.shape(2), dtype)
    if kind == 1:
        batch, channels, sides = draw.images()
        vectors = {"gamma": (channels,), "beta": (channels,)}
        text, dtype = "instance_norm(x, gamma, beta)", draw.choice(NO_DOUBLES)
        return image_call(text, batch, channels, sides, draw.flip(), dtype=dtype, **vectors)
    shape = draw.shape(draw.choice([2, 3]))
    name, axis = draw.choice(["softmax", "softmax", "log_softmax"]), draw.randrange(len(shape))
    operator = name.title().replace("_", "")
    spelling = Spelling(f"{name}(x, {axis})", onnx=lambda g, x: g.node(operator, x, axis=axis))
    return on_any_axes(spelling, dtype, shape)


def scan(draw: Draw) -> Problem:
    shape = draw.shape(draw.choice([1, 2, 2, 3]))
    dtype = draw.choice(["float32", "float32", "float64"])
    return on_any_axes(scans.cumsum(draw.randrange(len(shape))), dtype, shape)


def ordering(draw: Draw) -> Problem:
    shape, dtype = draw.shape(2, 2**20), draw.choice(NUMBERS)
    if draw.random() < 1 / 3:
        return problem("sort(rows)", dtype, rows=shape)
    return problem(scans.top_k(draw.size(1, min(shape[1], 100))), dtype, x=shape)


def transpose(draw: Draw) -> Problem:
    dtype = draw.choice([*NUMBERS, "int8", "float16"])
    if draw.random() < 1 / 3:
        batch, channels, sides = draw.images()
        if draw.flip():
            return problems.transpose((batch, channels, *sides), (0, 2, 3, 1), dtype)
        return problems.transpose((batch, *sides, channels), (0, 3, 1, 2), dtype)
    order = draw.choice([(1, 0), (1, 0), (0, 2, 1), (1, 0, 2), (2, 1, 0), (0, 2, 1, 3)])
    return problems.transpose(draw.shape(len(order)), order, dtype)


def movement(draw: Draw) -> Problem:
    dtype, (rows, columns), axis = draw.choice(NUMBERS), draw.shape(2), draw.randrange(2)
    kind = draw.randrange(3)
    if kind == 0:
        whole = np.array([rows, columns])
        parts = {name: whole.copy() for name in "xyz"}
        for part in parts.values():
            part[axis] = draw.size(1, max(1, whole[axis] // 2))
        shapes = {name: tuple(part.tolist()) for name, part in parts.items()}
        return problem(f"concat([x, y, z], {axis})", dtype, free_axes=(1 - axis,), **shapes)
    if kind == 1:
        batch, channels, sides = draw.images()
        mode = draw.choice(["constant", "edge", "reflect"])
        pad = spelled(f"pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)], {mode!r})")
        base, extra = problem(pad, dtype, x=(batch, channels, *sides)), lambda: {"n": 0}
    else:
        count = (rows, columns)[axis]
        base = problem(f"take(x, i, {axis})", dtype, free_axes=(1 - axis,), x=(rows, columns))
        extra = lambda: {"i": uniform(0, count, count, dtype="int64")}  # noqa: E731
    return replace(base, operands=lambda: {**base.operands(), **extra()})


def resize(draw: Draw) -> Problem:
    method, scale = (
        draw.choice(["linear", "linear", "nearest", "cubic"]),
        draw.choice([0.5, 1.5, 2]),
    )
    batch, channels, sides = draw.images(2**20)
    even = tuple(side + side % 2 for side in sides)
    return image_call(problems.resize(scale, method), batch, channels, even, draw.random() < 1 / 3)


def _from_table(is_wanted: Callable[[str], bool], draw: Draw) -> Problem:
    """A row of the table of operators, at a multiple of its small size."""
    row = draw.choice([row for row in all_timings() if is_wanted(row.spelling.text)])
    share = draw.uniform(0.5, 1)

    def between(small: Any, large: Any) -> Any:
        if isinstance(small, Sequence):
            return tuple(map(between, small, large, strict=True))
        return small * max(1, round((large / small) ** share))

    size = between(row.small, row.large)
    return Problem(row.spelling, partial(row.operands, size), f"at {size}")


# With how many rows of the sweep each has in turn.
FAMILIES: list[tuple[str, Callable[[Draw], Problem], int]] = [
    ("matmul", matmul, 3),
    ("conv", conv, 3),
    ("pool", pool, 1),
    ("attention", attention, 1),
    ("int8", partial(_from_table, lambda text: text.startswith("quantized_")), 1),
    ("map", elementwise, 2),
    ("reduce", reduction, 3),
    ("normalize", normalization, 2),
    ("scan", scan, 1),
    ("order", ordering, 1),
    ("transpose", transpose, 2),
    ("move", movement, 1),
    ("resize", resize, 1),
    ("table", partial(_from_table, lambda text: True), 3),
]
