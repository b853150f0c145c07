"""Declaring and building from several threads at once."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import tensorc
from te import node
from te.index import Var
from tensorc import ops, te

THREADS = 4


@pytest.fixture
def together():
    """Runs a function on all threads at once, while Python switches as often as it can."""
    interval, barrier = sys.getswitchinterval(), Barrier(THREADS)

    def run(function):
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda _: function(barrier.wait()), range(THREADS)))

    sys.setswitchinterval(1e-6)
    yield run
    sys.setswitchinterval(interval)


def test_equal_indices_and_nodes_are_one_object(together):
    i = Var("i", 10**6).index
    first, *others = together(lambda _: [node.index((i + n) // (n + 2)) for n in range(2000)])
    assert all(a is b for other in others for a, b in zip(first, other, strict=True))


def test_threads_build_at_once(together, target):
    x = te.placeholder((5, 23), "int32")
    a = np.arange(5 * 23, dtype="int32").reshape(5, 23)

    def run(number):
        return number // 2, tensorc.build([x], ops.sum(x + number // 2, 1), target)(a)

    for added, result in together(run):
        np.testing.assert_array_equal(result, (a + added).sum(1))
