"""Every operator as a compiled kernel. TENSORC_TEST_ALL=1 runs the whole table, not a slice."""

import os
import random

import pytest

import tensorc
from tests.te.operator_cases import CASES

SLICE = 40
CHOSEN = (
    CASES if os.environ.get("TENSORC_TEST_ALL") == "1" else random.Random(0).sample(CASES, SLICE)
)


@pytest.mark.parametrize("case", CHOSEN, ids=str)
def test_the_kernel_agrees_with_the_oracle(case):
    inputs, output = case.declare()
    case.check(tensorc.build(inputs, output)(*case.arrays))
