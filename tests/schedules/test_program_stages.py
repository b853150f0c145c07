"""Scans, scatters and programs take the loop primitives, but never reorder their steps."""

import contextlib
import random

import numpy as np
import pytest

import tensorc
from tensorc import te
from tests.extent import IS_WHOLE

SEEDS = 300 if IS_WHOLE else 9


def declare(kind, shape):
    """A result whose value changes if any two steps change places, and what NumPy makes of it."""
    x = te.placeholder(shape, "int32", name="x")
    y = te.compute(shape, lambda i, t, j: x[i, t, j] + 1, name="y")
    rows, steps, columns = shape

    def expected(a):
        states = np.zeros((a.shape[0], a.shape[1] + 1, a.shape[2]), "int32")
        bins = np.ones((a.shape[0], 4, a.shape[2]), "int32")
        i, j = np.indices(a[:, 0].shape)
        for t in range(a.shape[1]):
            states[:, t + 1] = states[:, t] * 3 + a[:, t] + 1
            bins[i, a[:, t] % 4, j] = bins[i, a[:, t] % 4, j] * 3 + a[:, t] + 1
        return {"scan": states[:, 1:], "scatter": bins, "program": states[:, -1]}[kind]

    def body(p, i, j):
        state = p.variable(0, "int32")
        with p.range(steps) as t:
            state.value = state.value * 3 + y[i, t, j]
        return state

    if kind == "scan":
        result = te.scan(shape, lambda s, i, t, j: s * 3 + y[i, t, j], np.int32(0), axis=1)
    elif kind == "scatter":
        ones = te.compute((rows, 4, columns), lambda *_: np.int32(1))
        update = lambda i, t, j: ((i, x[i, t, j] % 4, j), y[i, t, j])  # noqa: E731
        result = te.scatter(ones, shape, update, lambda old, new: old * 3 + new)
    else:
        result = te.program((rows, columns), body)
    return x, y, result, expected


def take_random_steps(pick, schedule, stage, producer):
    def loop():
        return pick.choice(stage.loops)

    def fuse():
        first = pick.randrange(len(stage.loops))
        stage.fuse(*stage.loops[first : first + 2])

    shaping = [
        lambda: stage.split(loop(), pick.choice((2, 3, 8))),
        lambda: stage.reorder(*pick.sample(stage.loops, len(stage.loops))),
        fuse,
    ]
    marking = [
        lambda: stage.vectorize(loop()),
        lambda: stage.parallel(loop()),
        lambda: stage.unroll(stage.loops[-1]),
        lambda: schedule[producer].compute_at(stage, loop()),
        lambda: schedule[producer].compute_inline(),
    ]
    for step in (*pick.choices(shaping, k=5), *pick.sample(marking, 4)):
        with contextlib.suppress(tensorc.ScheduleError):
            step()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_schedule_keeps_the_order_of_the_steps(seed):
    pick, extents = random.Random(seed), (5, 7, 19)
    shape = tuple(pick.choice((n, n, te.var())) for n in extents)
    x, y, result, expected = declare(("scan", "scatter", "program")[seed % 3], shape)
    schedule = tensorc.Schedule(result)
    take_random_steps(pick, schedule, schedule[result], y)
    schedule = tensorc.Schedule.from_json(schedule.to_json(), result)
    a = np.random.default_rng(seed).integers(-9, 9, extents, "int32")
    kernel = tensorc.build([x], result, pick.choice(("c", "c", "opencl")), schedule=schedule)
    assert np.array_equal(kernel(a), expected(a)), schedule


@pytest.mark.parametrize(
    ("kind", "step", "message"),
    [
        ("scan", "stage.parallel(t)", "ordered loop 't'"),
        ("scan", "stage.vectorize(t)", "ordered loop 't'"),
        ("scatter", "stage.bind(t, 'item.x')", "ordered loop 't'"),
        ("scan", "stage.reorder(*stage.split(t, 2)[::-1])", "stay in the order"),
        ("scan", "s.rfactor(result, t)", "for a compute"),
        ("scatter", "s.cache_write(result)", "for a compute"),
        ("scan", "stage.subtotal(t)", "for a compute"),
        ("program", "stage.vectorize(stage.axes[0])", "lanes cannot follow"),
        ("program", "stage.compute_inline()", "for a compute"),
        ("scan", "s.cache_read(y, layout=stage.loops)", "for a compute"),
    ],
)
def test_a_step_that_would_change_the_result_is_refused(kind, step, message):
    _, y, result, _ = declare(kind, (5, 7, 19))
    s = tensorc.Schedule(result)
    names = {"s": s, "stage": s[result], "y": y, "result": result}
    with pytest.raises(tensorc.ScheduleError, match=message):
        eval(step, names | {"t": next(iter(s[result].ordered_axes), None)})


def test_the_listing_shows_the_statements():
    _, _, result, _ = declare("program", (5, 7, 19))
    assert "for i in range(7):" in str(tensorc.Schedule(result))
