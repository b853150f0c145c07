"""Random schedules: steps that are plausible, of which the legal ones stay."""

import contextlib

import numpy as np

import tensorc
from schedules import convolutions, forms, words
from schedules.bindings import Binding
from te.expr import from_index
from tensorc import te
from tests.schedules.support import state

FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 40)
MAX_UNROLLED = 12  # which keeps the C compiler quick


def take_steps(random, schedule, most=24, *, bound=False, may_round=False):
    """Try up to `most` steps. A `bound` schedule mostly has work-groups.

    Unless it `may_round`, sums of small integers stay exact in floats.
    """
    steps = (_BoundSteps if bound else _Steps)(random, schedule)
    # These suit few stages, and only before other steps, so chance would seldom bring them about.
    rewrites = [steps.separate, steps.pack_terms, *[steps.winograd] * may_round]
    with random.part():
        for stage in filter(lambda stage: stage.is_reduction, schedule.stages):
            for rewrite in rewrites:
                _attempt(schedule, rewrite, stage)
    for _ in random.parts(min(most, 4) if bound else 1, most):
        _attempt(schedule, steps.take_one)
    return schedule


def _attempt(schedule, step, *arguments):
    before = state(schedule)
    try:
        step(*arguments)
    except tensorc.ScheduleError:
        assert state(schedule) == before, "a refused step changed the schedule"


class _Steps:
    """Each method tries one primitive, with arguments that are plausible but not always legal."""

    WEIGHTS = {  # noqa: RUF012
        "split": 6, "tile": 1, "fuse": 2, "reorder": 4, "unroll": 3, "vectorize": 4, "parallel": 2,
        "subtotal": 2, "prefetch": 1, "reorder_storage": 1, "compute_inline": 1, "compute_at": 7,
        "compute_root": 0.3, "cache_read": 2, "cache_write": 1.5, "rfactor": 1.5, "specialize": 1,
        "register_tile": 4, "share_storage": 0.7, "assemble": 0.7, "reuse": 0.3,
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

    def first_that_takes(self, step):
        for stage in self.shuffled(self.schedule.stages):
            with contextlib.suppress(tensorc.ScheduleError):
                getattr(stage, step)()
                return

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
        stage.vectorize(stage.loops[-1] if self.random.chance(0.6) else self.loop(stage))

    def parallel(self, stage):
        stage.parallel(self.loop(stage))

    def subtotal(self, stage):
        stage.subtotal(self.reduce_loop(stage), wide=self.random.chance(0.3))

    def prefetch(self, stage):
        tensor = self.random.choice((*stage.inputs, stage.root.tensor))
        along = self.loop(stage) if self.random.chance(0.3) else None
        stage.prefetch(tensor, self.loop(stage), self.random.randint(0, 3), along)

    def reorder_storage(self, stage):
        stage.reorder_storage(*self.shuffled(stage.axes))

    def compute_inline(self, stage):
        stage.compute_inline()

    def compute_at(self, stage):
        stage = self.random.choice([s for s in self.schedule.stages if s.readers] or [stage])
        host = self.random.choice(stage.readers or [stage])
        if host.place and self.random.chance(0.3):
            host = host.place.host
        if host.loops:
            stage.compute_at(host, self.loop(host))

    def share_storage(self, stage):
        self.first_that_takes("share_storage")

    def assemble(self, stage):
        self.first_that_takes("assemble")

    def reuse(self, stage):
        stage.reuse(self.random.choice(self.schedule.stages))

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
        layout = self.shuffled(spatial) if self.random.chance(0.5) else None
        self.schedule.cache_write(stage.tensor, self.scope(), layout=layout)

    def rfactor(self, stage):
        self.schedule.rfactor(stage.tensor, self.reduce_loop(stage), self.random.randint(-1, 1))

    def separate(self, stage):
        windows = forms.windows(stage.body, stage.reducing)
        if windows and self.random.chance(0.4):
            self.schedule.separate(stage.tensor, from_index(self.random.choice(windows).position))

    def pack_terms(self, stage):
        if words.is_integer_product(stage.body) and self.random.chance(0.7):
            self.schedule.pack_terms(stage.tensor, self.random.choice(list(forms.WORDS)))

    def winograd(self, stage):
        conv = convolutions.match(stage)
        if conv and conv.tiles and self.random.chance():
            self.schedule.winograd(stage.tensor, self.random.choice(conv.tiles[:6]))

    def specialize(self, stage):
        before = [s.tensor for s in self.schedule.producers(stage.inputs)]
        tensors = [*(x for x in before if self.random.chance(0.5)), stage.tensor]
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
        width = self.widths.get(dimension) if self.random.chance(0.85) else None
        rest, items = stage.split(loop, width or self.random.choice(FACTORS))
        if self.random.chance(0.2):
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
                if self.random.chance(0.8):
                    loop = self.items(root, loop, dimension)
                if self.random.chance(0.8):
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
            if copy.loops and self.random.chance(0.6):
                self.over_group(copy)
