"""Every operator as a compiled kernel. TENSORC_TEST_ALL=1 runs the whole table, not a slice."""

import os
import random

import pytest

import tensorc
from tests.te.operator_cases import CASES

SLICE = 40
BATCH = 10  # an OpenCL build is slow to start, so several cases share one
CHOSEN = (
    CASES if os.environ.get("TENSORC_TEST_ALL") == "1" else random.Random(0).sample(CASES, SLICE)
)


def declare(cases):
    """The inputs and outputs of one kernel that computes all the cases."""
    inputs, outputs = zip(*(case.declare() for case in cases), strict=True)
    return [x for own in inputs for x in own], outputs


@pytest.mark.parametrize("case", CHOSEN, ids=str)
def test_the_kernel_agrees_with_the_oracle(case):
    inputs, output = case.declare()
    case.check(tensorc.build(inputs, output)(*case.arrays))


@pytest.mark.parametrize("family", ["cpu", "gpu"])
@pytest.mark.parametrize("first", range(0, len(CHOSEN), BATCH))
def test_the_opencl_kernel_agrees_with_the_oracle(first, family):
    cases = CHOSEN[first : first + BATCH]
    kernel = tensorc.build(*declare(cases), tensorc.OpenCL(family=family))
    results = kernel(*(x for case in cases for x in case.arrays))
    for case, result in zip(cases, results, strict=True):
        try:
            case.check(result)
        except AssertionError as error:
            error.add_note(f"in {case}")
            raise
