"""Random programs under random schedules, checked against `te.evaluate`.

Everything is drawn from a `random.Random`, so a seed or Hypothesis's `st.randoms()` can drive it.
Floats hold small integers, which makes every comparison exact in any order of summation.
"""

import contextlib
from dataclasses import dataclass

import numpy as np

import tensorc
from schedules.bindings import Binding
from tensorc import te
from tests.schedules.support import fenced, state

EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 8, 9, 13, 16, 16, 17, 24, 33)
FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 40)
DTYPES = (
    *["int32"] * 7,
    *["float32"] * 4,
    "int8",
    "uint8",
    "int16",
    "int64",
    "float64",
    "bool",
    "float16",
)
MAX_POINTS = 20_000  # of one stage, which keeps the evaluator quick
MAX_UNROLLED = 24  # and this the C compiler

sum_and_max = te.comm_reducer(
    lambda a, b: (a[0] + b[0], te.maximum(a[1], b[1])), (0, -(2**31)), name="sum_and_max"
)


@dataclass
class Program:
    inputs: list
    outputs: list
    calls: list  # the arguments of each call to try


def check(random, target="c", *, bound=False):
    """Draw a program and a schedule, and assert that the schedule keeps the program's meaning.

    A `bound` schedule mostly has work-groups. A device may refuse it with a `ScheduleError`.
    """
    program = random_program(random)
    schedule = random_schedule(random, program, bound=bound)
    replayed = tensorc.Schedule.from_json(schedule.to_json(), program.outputs)
    assert str(replayed) == str(schedule)
    assert replayed.to_json() == schedule.to_json()
    assert_same_meaning(program, schedule, target)


def assert_same_meaning(program, schedule, target="c"):
    kernel = tensorc.build(program.inputs, program.outputs, target, schedule=schedule)
    for arguments in program.calls:
        expected = te.evaluate(program.inputs, program.outputs, *arguments)
        for at_end in (False, True):
            results = [fenced(~x if x.dtype == bool else x + 77, at_end) for x in expected]
            kernel(*(fenced(x, at_end) for x in arguments), out=results)
            for result, wanted in zip(results, expected, strict=True):
                np.testing.assert_array_equal(result, wanted, err_msg=f"\n{schedule}\n")


def random_program(random):
    return _Declaration(random).program()


def random_schedule(random, program, *, bound=False):
    schedule = tensorc.Schedule(program.outputs)
    steps = (_BoundSteps if bound else _Steps)(random, schedule)
    for _ in range(random.randint(4 if bound else 1, 24)):
        before = state(schedule)
        try:
            steps.take_one()
        except tensorc.ScheduleError:
            assert state(schedule) == before
    return schedule


class _Declaration:
    def __init__(self, random):
        self.random, self.inputs, self.stages = random, [], []
        self.sizes = [te.var(name) for name in "nm"[: random.choice((0, 0, 0, 1, 1, 2))]]
        self.extents = [*random.choices(EXTENTS, k=3), *self.sizes]
        if self.chance(0.1):  # room for several whole tiles, or too long for one
            self.extents.append(random.choice((64, 101, 300)))
        if self.chance(0.04):
            self.extents.append(0)
        for size in self.sizes:
            self.inputs.append(te.placeholder((size,), "int32", name=f"of_{size}"))

    def program(self):
        for number in range(self.random.randint(1, 4)):
            self.stage(f"t{number}")
        outputs = [x for x in self.stages[:-1] if self.chance(0.1)] + self.stages[-1:]
        return Program(self.inputs, outputs, [self.call() for _ in range(4 if self.sizes else 1)])

    def call(self):
        sizes = {str(size): self.random.choice((0, *EXTENTS)) for size in self.sizes}
        shapes = ([sizes.get(str(extent), extent) for extent in x.shape] for x in self.inputs)
        return [self.data(shape, x.dtype) for x, shape in zip(self.inputs, shapes, strict=True)]

    def data(self, shape, dtype):
        numbers = np.random.default_rng(self.random.randrange(1000))
        return numbers.integers(
            0 if dtype == "bool" else -5, 2 if dtype == "bool" else 6, shape
        ).astype(dtype)

    def chance(self, probability):
        return self.random.random() < probability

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
        if dtype.startswith("float") and (tensor in self.stages or tensor.dtype == "uint8"):
            value = value.astype("int32") % 11 - 5
        padding = te.const(self.random.choice((0, 0, 1)), dtype)
        return te.if_then_else(inside, value.astype(dtype), padding)


class _Steps:
    """Each method tries one primitive, with arguments that are plausible but not always legal."""

    WEIGHTS = {  # noqa: RUF012
        "split": 6, "tile": 1, "fuse": 2, "reorder": 4, "unroll": 3, "vectorize": 4, "parallel": 2,
        "subtotal": 2, "prefetch": 1, "reorder_storage": 1, "compute_inline": 1, "compute_at": 7,
        "compute_root": 0.3, "cache_read": 2, "cache_write": 1.5, "rfactor": 1.5, "specialize": 1,
        "register_tile": 4,
    }  # fmt: skip
    SCOPES = ("local",)

    def __init__(self, random, schedule):
        self.random, self.schedule = random, schedule

    def take_one(self):
        stage = self.random.choice(self.schedule.stages)
        (name,) = self.random.choices(list(self.WEIGHTS), list(self.WEIGHTS.values()))
        if stage.loops or name in ("compute_inline", "compute_at", "cache_write"):
            getattr(self, name)(stage)

    def loop(self, stage):
        return self.random.choice(stage.loops)

    def reduce_loop(self, stage):
        return self.random.choice(
            [x for x in stage.loops if x.var in stage.reducing] or stage.loops
        )

    def scope(self):
        return self.random.choice(self.SCOPES)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def split(self, stage):
        factor, way = self.random.choice(FACTORS), self.random.random()
        extents = (extent for other in self.schedule.stages for extent in other.tensor.shape)
        sizes = [extent for extent in extents if not isinstance(extent, int)]
        if way < 0.2:
            stage.split(self.loop(stage), nparts=min(factor, 5))
        elif way < 0.3 and sizes:
            stage.split(self.loop(stage), te.maximum(sizes[0] // factor, 1))
        else:
            stage.split(self.loop(stage), factor)

    def tile(self, stage):
        stage.tile(self.loop(stage), self.loop(stage), *self.random.choices(FACTORS, k=2))

    def fuse(self, stage):
        first = self.random.randrange(max(len(stage.loops) - 1, 1))
        stage.fuse(*stage.loops[first : first + self.random.choice((2, 2, 3))])

    def reorder(self, stage):
        stage.reorder(*self.shuffled(stage.loops)[: self.random.randint(2, 6)])

    def unroll(self, stage, loop=None):
        loop = self.loop(stage) if loop is None else loop
        marked = (v for s in self.schedule.stages for v, k in s.kinds.items() if k == "unrolled")
        if np.prod([max(v.extent.const, 1) for v in (*marked, loop.var)]) <= MAX_UNROLLED:
            stage.unroll(loop)

    def register_tile(self, stage):
        """Several steps that chance would seldom line up."""
        columns, *rows = self.shuffled(stage.loops)
        with contextlib.suppress(tensorc.ScheduleError):
            tile = [stage.split(x, self.random.choice((2, 3, 4, 8)))[1] for x in rows[:1]]
            tile.append(stage.split(columns, self.random.choice((4, 8, 8, 12, 16)))[1])
            others = (loop for loop in stage.loops if loop not in tile)
            stage.reorder(*sorted(others, key=lambda loop: loop.var in stage.reducing), *tile)
            stage.vectorize(tile[-1])
            self.unroll(stage, tile[0])

    def vectorize(self, stage):
        stage.vectorize(stage.loops[-1] if self.random.random() < 0.6 else self.loop(stage))

    def parallel(self, stage):
        stage.parallel(self.loop(stage))

    def subtotal(self, stage):
        stage.subtotal(self.reduce_loop(stage), wide=self.random.random() < 0.3)

    def prefetch(self, stage):
        tensor = self.random.choice((*stage.inputs, stage.root.tensor))
        along = self.loop(stage) if self.random.random() < 0.3 else None
        stage.prefetch(tensor, self.loop(stage), self.random.randint(0, 3), along)

    def reorder_storage(self, stage):
        stage.reorder_storage(*self.shuffled(stage.axes))

    def compute_inline(self, stage):
        stage.compute_inline()

    def compute_at(self, stage):
        stage = self.random.choice([s for s in self.schedule.stages if s.readers] or [stage])
        host = self.random.choice(stage.readers or [stage])
        if host.place and self.random.random() < 0.3:
            host = host.place.host
        if host.loops:
            stage.compute_at(host, self.loop(host))

    def compute_root(self, stage):
        stage.compute_root()

    def cache_read(self, stage):
        tensor = self.random.choice(stage.inputs or [stage.tensor])
        way, layout, scope = self.random.random(), self.shuffled(stage.loops), self.scope()
        if way < 0.4:
            self.schedule.cache_read(tensor, scope, [stage] if way < 0.3 else None)
            return
        if way < 0.55 and len(layout) > 1:
            layout[:2] = [layout[0] * self.random.choice((1, 1, 2)) + layout[1]]
        # The fewest loops that will do, as a user would list.
        for count in range(len(layout)):
            with contextlib.suppress(tensorc.ScheduleError):
                self.schedule.cache_read(tensor, scope, [stage], layout=layout[:count])
                return
        self.schedule.cache_read(tensor, scope, [stage], layout=layout)

    def cache_write(self, stage):
        spatial = [loop for loop in stage.loops if loop.var not in stage.reducing]
        layout = self.shuffled(spatial) if self.random.random() < 0.5 else None
        self.schedule.cache_write(stage.tensor, self.scope(), layout=layout)

    def rfactor(self, stage):
        self.schedule.rfactor(stage.tensor, self.reduce_loop(stage), self.random.randint(-1, 1))

    def specialize(self, stage):
        before = [s.tensor for s in self.schedule.producers(stage.inputs)]
        tensors = [*(x for x in before if self.random.random() < 0.5), stage.tensor]
        self.schedule.specialize(tensors, self.loop(stage), self.random.choice((0, 1, 4, 8, 16)))


class _BoundSteps(_Steps):
    """Adds bindings, and the sequences of steps that make work-items cooperate."""

    WEIGHTS = _Steps.WEIGHTS | {
        "bind": 3, "pad_rows": 2, "over_grid": 14, "over_group": 5, "share_terms": 7,
        "stage_operand": 12, "compute_at": 12, "register_tile": 1.5, "vectorize": 2,
    }  # fmt: skip
    SCOPES = ("local", "shared", "shared", "private")

    def __init__(self, random, schedule):
        super().__init__(random, schedule)
        # Loops around a barrier need equal lengths, so most splits along a dimension agree.
        self.widths = {name: random.choice((2, 3, 4, 5, 8)) for name in "xyz"}

    def bind(self, stage):
        stage.bind(self.loop(stage), self.random.choice(list(Binding)).value)

    def pad_rows(self, stage):
        stage.pad_rows(self.random.randint(0, 3))

    def items(self, stage, loop, dimension):
        """Split work-items off a loop, and return the rest of it."""
        width = self.widths.get(dimension) if self.random.random() < 0.85 else None
        rest, items = stage.split(loop, width or self.random.choice(FACTORS))
        if self.random.random() < 0.2:
            stage.reorder(items, rest)
        stage.bind(items, f"item.{dimension}" if dimension else "item")
        return rest

    def over_grid(self, stage):
        root = stage.root
        spatial = self.shuffled([x for x in root.loops if x.var not in root.reducing])
        with contextlib.suppress(tensorc.ScheduleError):
            for loop, dimension in zip(
                spatial, self.random.choice(("x", "xy", "yxz")), strict=False
            ):
                if self.random.random() < 0.8:
                    loop = self.items(root, loop, dimension)
                if self.random.random() < 0.8:
                    root.bind(loop, f"group.{dimension}")

    def over_group(self, stage):
        with contextlib.suppress(tensorc.ScheduleError):
            self.items(stage, self.loop(stage), self.random.choice(("", "", "x", "y")))

    def share_terms(self, stage):
        stage = self.random.choice([s for s in self.schedule.stages if s.reducing] or [stage])
        with contextlib.suppress(tensorc.ScheduleError):
            self.items(stage, self.reduce_loop(stage), self.random.choice(("", "x", "y", "z")))

    def stage_operand(self, stage):
        tensor = self.random.choice(stage.inputs or [stage.tensor])
        with contextlib.suppress(tensorc.ScheduleError):
            copy = self.schedule[self.schedule.cache_read(tensor, "shared", [stage])]
            copy.compute_at(stage, self.loop(stage))
            if copy.loops and self.random.random() < 0.6:
                self.over_group(copy)
