"""The table of operators: all of it on the evaluator, and a seeded slice of it compiled.

TENSORC_TEST_ALL=1 compiles it all. Tests are named by family, as in `-k "compiled and pooling"`,
and TENSORC_TEST_CALLS=pattern keeps only the cases whose text has that pattern.
"""

import itertools
import os
import random
import re

import pytest

import tensorc
from benchmarks.operators.table import all_timings
from tensorc import ops, te
from tests.extent import IS_WHOLE
from tests.operators.table import all_cases

BATCH = 12  # a build is slow to start, so several cases share one
SLICE = 4  # compiled cases of each family
CALLS = os.environ.get("TENSORC_TEST_CALLS")
TAKES_ALL = CALLS or IS_WHOLE
CASES = [case for case in all_cases() if re.search(CALLS or "", case.text)]
WORKING = [case for case in CASES if not case.fails]
FAILING = [case for case in CASES if case.fails]
REFUSED = [case for case in FAILING if isinstance(case.fails[0], tuple)]
FAILED_CALLS = [case for case in FAILING if not isinstance(case.fails[0], tuple)]


def chosen(cases, count):
    return cases if TAKES_ALL or len(cases) <= count else random.Random(0).sample(cases, count)


def batches():
    """In the slice, the two OpenCL families take turns, and get half of the cases."""
    families = itertools.groupby(WORKING, lambda case: case.family)
    devices = ["opencl-cpu", "opencl-gpu"]
    for number, (family, group) in enumerate(families):
        cases = chosen(list(group), SLICE)
        targets = ["c", *(devices if TAKES_ALL else [devices[number % 2]])]
        for target, first in itertools.product(targets, range(0, len(cases), BATCH)):
            count = BATCH if TAKES_ALL or target == "c" else SLICE // 2
            yield pytest.param(cases[first:][:count], target, id=f"{target}-{family}-{first}")


def declare(cases):
    """The inputs of one kernel that computes all the cases, and the outputs of each."""
    inputs, outputs = zip(*(case.declare() for case in cases), strict=True)
    return [x for own in inputs for x in own], outputs


@pytest.mark.parametrize("case", WORKING, ids=str)
def test_evaluated(case):
    case.check(te.evaluate(*case.declare(), *case.arrays))


@pytest.mark.parametrize(("cases", "target"), list(batches()), indirect=["target"])
def test_compiled(cases, target):
    inputs, outputs = declare(cases)
    kernel = tensorc.build(inputs, sum(outputs, ()), target)
    results = iter(kernel(*(x for case in cases for x in case.arrays)))
    failures = []
    for case, own in zip(cases, outputs, strict=True):
        try:
            case.check(list(itertools.islice(results, len(own))))
        except AssertionError as error:
            failures.append(f"{case}: {error}")
    assert not failures, "\n\n".join(failures)


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_refused(case):
    with pytest.raises(case.fails[0], match=case.fails[1]):
        case.declare()


@pytest.mark.parametrize("case", FAILED_CALLS, ids=str)
def test_evaluated_call_fails(case):
    declared = case.declare()
    with pytest.raises(case.fails[0], match=case.fails[1]):
        te.evaluate(*declared, *case.arrays)


@pytest.mark.parametrize("case", chosen(FAILED_CALLS, SLICE), ids=str)
def test_compiled_call_fails(case, target):
    kernel = tensorc.build(*case.declare(), target)
    with pytest.raises(case.fails[0], match=case.fails[1]):
        kernel(*case.arrays)


def test_every_operator_has_cases():
    tested = {name for case in all_cases() if not case.fails for name in case.operators}
    assert sorted(set(ops.__all__) - tested) == []


def test_every_operator_can_be_timed():
    timed = {name for row in all_timings() for name in row.operators}
    assert sorted(set(ops.__all__) - timed) == ["placeholder"]  # which computes nothing
