"""Random programs of several stages, whose reads shift, stride, wrap and come from data.

Floats hold small integers, which makes every comparison exact in any order of summation.
"""

import numpy as np

from te import dtypes
from tensorc import te
from tests.fuzz.subjects import Subject

EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 8, 9, 13, 16, 16, 17, 24, 33)
DTYPES = (*["int32"] * 12, *["float32"] * 7, *dtypes.NAMES)
MAX_POINTS = 5000  # of one stage, which keeps the evaluator quick

sum_and_max = te.comm_reducer(
    lambda a, b: (a[0] + b[0], te.maximum(a[1], b[1])), (0, -(2**31)), name="sum_and_max"
)


def random_program(random):
    return _Declaration(random).program()


class _Declaration:
    def __init__(self, random):
        self.random, self.chance, self.inputs, self.stages = random, random.chance, [], []
        self.sizes = [te.var(name) for name in "nm"[: random.choice((0, 0, 0, 1, 1, 2))]]
        self.extents = [*random.choices(EXTENTS, k=3), *self.sizes]
        if self.chance(0.1):  # room for several whole tiles, or too long for one
            self.extents.append(random.choice((64, 101, 300)))
        if self.chance(0.04):
            self.extents.append(0)
        for size in self.sizes:
            self.inputs.append(te.placeholder((size,), "int32", name=f"of_{size}"))

    def program(self):
        for number in self.random.parts(1, 4):
            self.stage(f"t{number}")
        outputs = [x for x in self.stages[:-1] if self.chance(0.1)] + self.stages[-1:]
        calls = [self.call() for _ in self.random.parts(3, 3)] if self.sizes else [self.call()]
        return Subject(self.inputs, outputs, calls)

    def call(self):
        sizes = {str(size): self.random.choice((0, *EXTENTS)) for size in self.sizes}
        shapes = ([sizes.get(str(extent), extent) for extent in x.shape] for x in self.inputs)
        return [self.data(shape, x.dtype) for x, shape in zip(self.inputs, shapes, strict=True)]

    def data(self, shape, dtype):
        numbers = np.random.default_rng(self.random.randrange(1000))
        return numbers.integers(
            0 if dtype == "bool" else -5, 2 if dtype == "bool" else 6, shape
        ).astype(dtypes.as_dtype(dtype))

    def stage(self, name):
        rank = self.random.choice((0, 1, 1, 2, 2, 2, 2, 3, 3))
        count = rank + self.random.choice((0, 0, 0, 1, 1, 1, 2))
        extents = self.random.choices(self.extents, k=count)
        while np.prod([x if isinstance(x, int) else max(EXTENTS) for x in extents]) > MAX_POINTS:
            extents[self.random.randrange(count)] = 3
        dtype = self.random.choice(DTYPES)

        def body(*indices):
            axes = list(zip(indices, extents, strict=False))
            if count == rank:
                return self.value(axes, dtype)
            return self.reduction(axes, extents[rank:], dtype)

        made = te.compute(extents[:rank], body, name=name)
        self.stages += made if isinstance(made, tuple) else [made]

    def reduction(self, axes, extents, dtype):
        over, inner = [], list(axes)
        for name, extent in zip("kl", extents, strict=False):
            start = self.random.choice((-1, 2)) if self.chance(0.15) else 0
            if axes and self.chance(0.1):
                start = self.random.choice(axes)[0]
            stop = start + extent
            if axes and self.chance(0.07):
                start, stop, extent = 0, axes[0][0] + 1, axes[0][1]
            over.append(te.reduce_axis((start, stop), name=name))
            inner.append((over[-1], extent if isinstance(start, int) and start == 0 else None))
        value = self.value(inner, dtype)
        where = self.condition(inner) if self.chance(0.2) else True
        kind = self.random.choice(("sum", "sum", "sum", "sum", "max", "argmax", "pair"))
        if kind == "pair":
            return sum_and_max((value.astype("int32"), self.value(inner, "int32")), over, where)
        if kind == "argmax":
            return te.argmax(value, over)
        return getattr(te, kind)(value, over, where)

    def value(self, axes, dtype, depth=2):
        kind = self.random.choice(("read", "read", "both", "both", "select", "index"))
        if depth == 0 or kind == "read" or (kind == "index" and not axes):
            return self.read(axes, dtype)
        a = self.value(axes, dtype, depth - 1)
        if kind == "index":
            return a + (self.index(axes) % 5).astype(dtype)
        b = self.value(axes, dtype, depth - 1 if self.chance(0.3) else 0)
        if kind == "select":
            return te.if_then_else(self.condition(axes), a, b)
        return self.random.choice((a + b, a * b, a * b, te.maximum(a, b)))

    def condition(self, axes):
        if not axes or self.chance(0.3):
            return self.read(axes, "int32") > 0
        index, limit = self.index(axes), self.random.randint(0, 9)
        return self.random.choice((index < limit, index >= limit, index % 3 != 1, index == limit))

    def index(self, axes):
        (i, _), (j, _) = self.random.choices(axes, k=2)
        step, shift = self.random.randint(2, 4), self.random.randint(-3, 3)
        forms = (i + shift, i + shift, i * step + shift, i + j + shift, i * step + j, 7 - i, i - j)
        divided = ((i + shift) // step, (i + shift) % (step + 3), i // step + j % step)
        return self.random.choice((*forms, *divided, te.minimum(i, 5 + shift)))

    def tensor(self, axes):
        if self.stages and self.chance(0.65):
            return self.stages[-1] if self.chance(0.7) else self.random.choice(self.stages)
        if self.inputs and self.chance(0.2):
            return self.random.choice(self.inputs)
        known = [extent for _, extent in axes if extent is not None]
        shape = [x for x in known if self.chance(0.7)][-3:]
        if self.chance(0.3):
            shape = self.random.choices(self.extents, k=self.random.randint(1, 2))
        name, dtype = f"x{len(self.inputs)}", self.random.choice(DTYPES)
        if all(isinstance(extent, int) for extent in shape) and self.chance(0.12):
            return te.constant(self.data(shape, dtype), name="w")
        self.inputs.append(te.placeholder(shape, dtype, name=name))
        return self.inputs[-1]

    def read(self, axes, dtype):
        """An element of some tensor, or padding where the index is outside it."""
        tensor, position, inside = self.tensor(axes), [], True
        unused = list(axes)
        for size in tensor.shape:
            fitting = [n for n, (_, extent) in enumerate(unused) if str(extent) == str(size)]
            if fitting and self.chance(0.75):
                axis, _ = unused.pop(fitting[0] if self.chance(0.7) else fitting[-1])
                position.append(size - 1 - axis if self.chance(0.12) else axis)
                continue
            index = self.index(axes) if axes else te.const(self.random.randint(0, 2), "int64")
            if self.chance(0.08):
                index = self.read(axes, "int32")
            if isinstance(size, int) and size and self.chance(0.4):
                index = self.random.choice(
                    (index % size, te.minimum(te.maximum(index, 0), size - 1))
                )
            else:
                inside = (index >= 0) & (index < size) & inside
            position.append(index)
        value = tensor[position]
        if "float" in dtype and (tensor in self.stages or tensor.dtype.kind == "u"):
            value = value.astype("int32") % 11 - 5
        padding = te.const(self.random.choice((0, 0, 1)), dtype)
        return te.if_then_else(inside, value.astype(dtype), padding)
