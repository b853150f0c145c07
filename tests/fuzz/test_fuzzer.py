"""A seeded slice of the fuzzer, and proof that it notices what it is meant to."""

import ctypes
import itertools
from contextlib import closing, suppress

import pytest

import tensorc
from schedules import loops, nests
from schedules.trace import steps_of
from te import index
from tests.fuzz import cases, steps, workers
from tests.fuzz.backends import BACKENDS
from tests.fuzz.campaign import jobs, shrunk
from tests.fuzz.draws import Draws
from tests.fuzz.subjects import RefusedError
from tests.fuzz.workers import Job, Workers

SLICE = {
    "cc": {"program": 12, "chain": 10, "family": 8, "body": 3, "indices": 3, "operator": 2},
    "cc-O0": {"program": 28, "chain": 14, "family": 12, "body": 5, "indices": 7},
    "opencl-cpu": {"program": 4, "chain": 2, "family": 2},
    "opencl-gpu": {"program": 4, "chain": 3, "family": 3},
}
WITH_TOOLS = {"gcc": 4, "gcc-O0": 2, "clang": 8, "tcc": 8, "sanitizers": 8, "oclgrind": 20}
READ = {"schedule": 30, "records": 8, "onnx": 100}


@pytest.mark.parametrize(
    ("backend", "kind", "seed"),
    [(b, kind, n) for b in SLICE for kind, count in SLICE[b].items() for n in range(count)],
)
def test_a_case_gives_the_right_results(backend, kind, seed):
    with suppress(RefusedError):
        cases.check(kind, backend, Draws(f"{backend} {kind} {seed}"))


def assert_none_fail(count, kinds, backends, least):
    with closing(Workers()) as running:
        chosen = itertools.islice(jobs(f"slice {backends}", 0, kinds, backends), count)
        outcomes = list(map(running.run, chosen))
    assert [x.details for x in outcomes if x.verdict == "failed"] == []
    assert sum(x.verdict == "passed" for x in outcomes) >= least * count


@pytest.mark.system_tools
@pytest.mark.parametrize("backend", WITH_TOOLS)
def test_each_tool_agrees(backend):
    assert_none_fail(WITH_TOOLS[backend], ["program", "chain", "family"], [backend], 0.6)


@pytest.mark.parametrize("kind", READ)
def test_damaged_files_are_refused_or_right(kind):
    assert_none_fail(READ[kind], [kind], [], 0.1)


def test_every_backend_is_in_the_slice():
    assert {*SLICE, *WITH_TOOLS, "readers"} == set(BACKENDS)


def test_the_random_steps_use_every_primitive():
    primitives = {*steps_of(tensorc.Schedule), *steps_of(tensorc.Stage)}
    assert [name for name in primitives if not hasattr(steps._BoundSteps, name)] == []


def loose_tail_guard():
    """A split that overhangs runs one step too far."""

    def solve_axes(*arguments):
        values, guards = loops.solve_axes(*arguments)
        return values, [guard + 1 for guard in guards]

    nests.solve_axes = solve_axes


def truncating_division():
    """Division takes a negative constant out of its dividend as C would, rounding toward zero."""
    divide = index._divide

    def truncating(dividend, divisor):
        is_rounded = dividend.const < 0 and divisor.value and dividend.const % divisor.value
        return divide(dividend + divisor if is_rounded else dividend, divisor)

    index._divide = truncating


def crash():
    cases.check = lambda *_: ctypes.string_at(0)


def hang():
    workers.CPU_SECONDS, cases.check = 1, lambda *_: sum(itertools.count())


def planted(bug):
    return closing(Workers(f"from {__name__} import {bug.__name__} as plant; plant()"))


@pytest.mark.parametrize(
    ("bug", "kind"), [(loose_tail_guard, "program"), (truncating_division, "indices")]
)
def test_a_planted_bug_is_caught_and_shrunk(bug, kind):
    with planted(bug) as running:
        for job in itertools.islice(jobs("planted", 0, [kind], ["cc-O0"]), 30):
            if (outcome := running.run(job)).verdict == "failed":
                break
        assert outcome.verdict == "failed"
        _, whole = shrunk(running, job, outcome, tries=0)
        small_job, small = shrunk(running, job, outcome, tries=12)
    assert small.cause == outcome.cause
    assert len(small.details) < len(whole.details)
    cases.check(kind, "cc-O0", Draws(tape=small_job.tape))  # without the bug


@pytest.mark.parametrize(("bug", "cause"), [(crash, "exit status -11"), (hang, "hang")])
def test_the_fuzzer_outlives_a_case(bug, cause):
    with planted(bug) as running:
        assert running.run(Job("indices", "cc-O0", "0")).cause == cause
        running.prelude = "pass"
        assert running.run(Job("indices", "cc-O0", "0")).verdict == "passed"


def test_a_tape_replays_its_case():
    first, notes = Draws(5), ([], [])
    cases.check("chain", "cc-O0", first, notes[0].append)
    cases.check("chain", "cc-O0", Draws(tape=first.tape), notes[1].append)
    assert notes[0] == notes[1]


def test_a_run_resumes_at_any_position():
    assert next(jobs("seed", 7)) == list(itertools.islice(jobs("seed"), 8))[-1]
