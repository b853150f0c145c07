"""A random graph in the making: its shapes, run-time sizes, operands and their values."""

import math
from functools import cached_property

import ml_dtypes
import numpy as np

import te
from te import dtypes, ops
from te.tensor import operations
from tests.fuzz.draws import Draws
from tests.fuzz.subjects import TOLERANCES, RefusedError, Subject, is_rounded

SMALL = (1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33, 64, 67)
LARGE = (*SMALL, 96, 100, 128, 251, 256, 512, 1009, 1024, 4096, 4099, 40000, 300000)
FLOATS = ("float32",) * 6 + ("float64", "float16", "bfloat16")
DTYPES = (*FLOATS, "float32", "int8", "uint8", "int16", "int32", "int64", "bool")
NOT_FINITE = (math.nan, math.inf, -math.inf)
_NEAR_OVERFLOW = 1e36


class Graph(Subject):
    """The `inputs` and `outputs` of a family. No tensor has much more than `limit` elements."""

    def __init__(self, family, random, limit):
        self.random, self.pick, self.chance = random, random.choice, random.chance
        self.limit, self.data = limit, np.random.default_rng(random.randrange(1000))
        self.run_time_share = self.pick((0, 0, 0, 0.3, 0.3, 0.7))
        self.has_specials = self.chance(0.15)  # a few NaNs and infinities
        self.has_extremes = False  # values of any size, which only exact operators can be given
        self.inputs, self.sizes = [], {}
        self.bounds = {}  # of the inputs that hold indices
        self.milestones = []  # tensors whose rounding reaches the outputs
        outputs = family(self)
        self.outputs = outputs if isinstance(outputs, list) else [outputs]

    @classmethod
    def seeded(cls, family, seed, limit=100_000):
        return cls(family, Draws(f"{family.__name__} {seed}"), limit)

    def extents(self, count, least=0):
        while True:
            choices = self.pick((SMALL, LARGE))
            found = [0 if self.chance(0.02) else self.pick(choices) for _ in range(count)]
            if math.prod(max(extent, least, 1) for extent in found) <= self.limit:
                return [max(extent, least) for extent in found]

    def size(self, extent, least=0):
        """`extent`, or a run-time size that is called at `extent` and at a small value."""
        if not self.chance(self.run_time_share):
            return extent
        size = te.var(f"n{len(self.sizes)}")
        self.sizes[str(size)] = (extent, max(min(extent, self.pick((0, 1, 1, 2, 4, 5))), least))
        return size

    def shape(self, rank, least=0):
        return [self.size(extent, least) for extent in self.extents(rank, least)]

    def count(self, tensor):
        """Its elements when each size is at its largest."""
        sizes = {name: pair[0] for name, pair in self.sizes.items()}
        return math.prod(_resolve(dim, sizes) for dim in tensor.dims)

    def values(self, shape, dtype):
        dtype = dtypes.as_dtype(dtype)
        if dtype.name in TOLERANCES:
            values = np.asarray(self.data.standard_normal(shape, "float32")).astype(dtype)
        else:
            values = self.data.integers(0, 2, shape) if dtype == "bool" else self._integers(shape)
            values = np.asarray(values).astype(dtype)
        if self.has_extremes:
            self._sprinkle(values, _extremes(dtype), values.size // 3 + 1)
        elif self.has_specials and dtype.name in TOLERANCES:
            self._sprinkle(values, np.array(NOT_FINITE, dtype), self.data.integers(3))
        return values

    def _integers(self, shape):
        return self.data.integers(-100, 100, shape)

    def _sprinkle(self, values, specials, count):
        if values.size:
            places = self.data.integers(values.size, size=count)
            values.reshape(-1)[places] = self.data.choice(specials, count)

    def placeholder(self, shape, dtype="float32"):
        self.inputs.append(te.placeholder(shape, dtype, f"x{len(self.inputs)}"))
        return self.inputs[-1]

    def operand(self, shape, dtype="float32", constant=0.4):
        is_fixed = all(isinstance(extent, int) for extent in shape)
        if is_fixed and math.prod(shape) < 2**21 and self.chance(constant):
            return te.constant(self.values(shape, dtype))
        return self.placeholder(shape, dtype)

    def indices(self, shape, bound):
        """An operand of positions on an axis whose extent is the index `bound`."""
        dtype = self.pick(("int64", "int32"))
        if bound.value and all(isinstance(extent, int) for extent in shape) and self.chance(0.3):
            return te.constant(self.data.integers(-bound.value, bound.value, shape, dtype))
        positions = self.placeholder(shape, dtype)
        self.bounds[positions] = bound
        return positions

    def transposed(self, shape, dtype):
        """An operand that may be stored with its axes in another order."""
        order = list(range(len(shape)))
        if not self.chance(0.4):
            return self.operand(shape, dtype)
        self.random.shuffle(order)
        stored = self.operand([shape[axis] for axis in order], dtype)
        return ops.transpose(stored, np.argsort(order).tolist())

    def epilogue(self, y):
        if y.dtype == "bool" or not self.chance(0.6):
            return y
        self.milestones.append(y)
        shape = [e if isinstance(e, int) or str(e) in self.sizes else 1 for e in y.shape]
        other = self.operand([e if self.chance() else 1 for e in shape], y.dtype)
        z = ops.relu(ops.add(y, other))
        return self.pick((z, z, z, [y, z], ops.transpose(z), ops.astype(z, "float64")))

    @cached_property
    def calls(self):
        """The arguments of one call, or of three if there are run-time sizes."""
        turns = [{name: pair[turn] for name, pair in self.sizes.items()} for turn in (0, 1)]
        turns.append({name: int(self.data.choice(pair)) for name, pair in self.sizes.items()})
        return [
            [self._argument(x, sizes) for x in self.inputs]
            for sizes in turns[: 3 if self.sizes else 1]
        ]

    def _argument(self, x, sizes):
        shape = [max(_resolve(dim, sizes), 0) for dim in x.dims]
        if x not in self.bounds:
            return self.values(shape, x.dtype)
        bound = max(_resolve(self.bounds[x], sizes), 1)
        return np.asarray(self.data.integers(-bound, bound, shape, x.dtype))

    def evaluate(self, arguments):
        needed = set(operations(self.outputs))  # an empty tensor is never read
        milestones = [x for x in self.milestones if x.op in needed]
        values = te.evaluate(self.inputs, [*self.outputs, *milestones], *arguments)
        floats = [x for x in values if x.dtype.name in TOLERANCES]
        share = max(TOLERANCES.get(x.dtype.name, 0) for x in (*values, *self.inputs))
        sizes = (np.abs(x.astype("float64")) for x in floats)
        largest = max((x[np.isfinite(x)].max(initial=1) for x in sizes), default=1)
        if largest > _NEAR_OVERFLOW and any(map(is_rounded, self.outputs)):
            raise RefusedError("a sum in another order may overflow")
        return values[: len(self.outputs)], share * largest


def _resolve(index, sizes):
    return int(index.evaluate({var: sizes[var.name] for var in index.vars}))


def _extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype.name not in TOLERANCES:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([0, 1, 2, 7, 31, 64, low, low + 1, high, high - 1, -1 if low else 3], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = (0, 0.5, 1, 1.5, 2.5, 128, 256, 2**15, limits.max, limits.smallest_subnormal)
    return np.array([*NOT_FINITE, *sizes, *(-float(size) for size in sizes)], dtype)
