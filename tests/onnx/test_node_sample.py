"""A seeded sample of ONNX's own node tests. `python -m tests.onnx.node_tests` runs them all."""

import random

import pytest

from tests.onnx.node_cases import node_cases
from tests.onnx.node_tests import run_case

PARTS = 4


def check_sample(count, part, target):
    cases = [case for case in node_cases() if case.counts]
    sample = random.Random(str(target)).sample(cases, count)[part::PARTS]
    outcomes = {case.name: run_case(case, target) for case in sample}
    assert {name: x for name, x in outcomes.items() if x[0] in ("wrong", "crashed")} == {}
    assert sum(x[0] == "passed" for x in outcomes.values()) >= 0.8 * len(sample), outcomes


@pytest.mark.parametrize("part", range(PARTS))
def test_evaluated(part):
    check_sample(400, part, "evaluator")


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("name", ["c", "opencl-cpu", "opencl-gpu"])
def test_compiled(part, name):
    check_sample(40 if name == "c" else 12, part, name)
