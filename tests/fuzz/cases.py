"""One case: a random subject, schedule and machine, compiled and compared."""

import contextlib
from functools import partial

import tensorc
from tensorc.tuning import spaces
from tests.fuzz.backends import BACKENDS, random_target
from tests.fuzz.bodies import random_body
from tests.fuzz.families import FAMILIES
from tests.fuzz.graphs import Graph
from tests.fuzz.indices import random_indices
from tests.fuzz.layers import chain
from tests.fuzz.programs import random_program
from tests.fuzz.steps import take_steps
from tests.fuzz.subjects import RefusedError, Subject
from tests.operators.table import all_cases
from tests.schedules.support import fenced


class TableCase(Subject):
    """A case from the table of operators, which brings its own oracle."""

    def __init__(self, random):
        self.case = random.choice([case for case in all_cases() if not case.fails])
        inputs, outputs = self.case.declare()
        super().__init__(inputs, list(outputs), [self.case.arrays])

    def check(self, kernel):
        self.case.check(kernel(*map(fenced, self.case.arrays)))


def random_family(random):
    return Graph(random.choice(FAMILIES), random, random.choice((100, 500, 2000, 20_000)))


# Each kind of subject, with the weights of its schedules: default, knobs, steps, and both.
SUBJECTS = {
    "program": (random_program, (1, 1, 7, 1)),
    "chain": (partial(Graph, chain, limit=1000), (4, 3, 2, 1)),
    "family": (random_family, (2, 5, 2, 1)),
    "body": (random_body, (1, 0, 1, 0)),
    "indices": (random_indices, (1, 0, 3, 0)),
    "operator": (TableCase, (2, 2, 1, 0)),
}
WAYS = ("default", "knobs", "steps", "default and steps")


def check(kind, backend, random, note=None):
    """Raises unless the case gives the right results. `note` is told what the case is."""
    make, weights = SUBJECTS[kind]
    with random.part():
        subject = make(random)
    if note:
        note(str(subject))
    with contextlib.ExitStack() as stack:
        with random.part():
            target = stack.enter_context(random_target(random, BACKENDS[backend]))
        (way,) = random.choices(WAYS, weights)
        if note:
            note(f"{way}, for {target} as {tensorc.machine(target)}")
        try:
            schedule = None if way == "default" else random_schedule(random, subject, target, way)
            if note:
                shown = schedule or tensorc.default_schedule(subject.outputs, target)
                note(f"{shown.to_json()}{shown}")
            kernel = tensorc.build(subject.inputs, subject.outputs, target, schedule=schedule)
        except tensorc.ScheduleError as error:
            # Steps are refused as they are made, except for what only a device can tell.
            if way == "knobs" or (way != "default" and target != "c"):
                raise RefusedError(error) from error
            raise
    subject.check(kernel)


def random_schedule(random, subject, target, way):
    if way == "knobs":
        schedule = spaces.random_schedule(subject.outputs, tensorc.machine(target), random)
    elif way == "steps":
        bound = random.chance(0.1 if target == "c" else 0.8)
        plain, may_round = tensorc.Schedule(subject.outputs), isinstance(subject, Graph)
        schedule = take_steps(random, plain, bound=bound, may_round=may_round)
    else:
        schedule = take_steps(random, tensorc.default_schedule(subject.outputs, target), 4)
    if random.chance(0.2):
        replayed = tensorc.Schedule.from_json(schedule.to_json(), subject.outputs)
        assert (str(replayed), replayed.to_json()) == (str(schedule), schedule.to_json())
    return schedule
