"""Building whole networks: what is shared, what is kept, and how the work grows."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tensorc
from te.signature import Signature
from tensorc import Schedule, ops, te
from tensorc.generation import Programs
from tests.codegen.test_sharing import functions
from tests.tensorc.networks import resnet, transformer


def small_resnet(depth):
    return resnet((depth, depth), width=8, size=32)


def small_transformer(depth):
    return transformer(depth, length=te.var("n"), width=32, heads=2)


@pytest.mark.parametrize("declare", [small_resnet, small_transformer])
def test_a_deep_network_is_right_and_shares_code_between_its_layers(declare):
    (x,), y = declare(3)
    kernel = tensorc.build([x], y)
    shape = [n if isinstance(n, int) else 19 for n in x.shape]
    data = np.random.default_rng(0).standard_normal(shape, "float32")
    expected = te.evaluate([x], y, data)
    np.testing.assert_allclose(kernel(data), expected, atol=1e-4 * abs(expected).max())
    assert functions(kernel) < len(kernel.profile(data, runs=1)) * 0.8


@pytest.mark.parametrize("rows", [8, te.var("rows")], ids=str)
def test_a_kernel_does_not_keep_weights_that_it_has_packed(rows, target):
    x, weight = te.placeholder((rows, 64)), te.constant(np.ones((64, 64), "float32"))
    kernel = tensorc.build([x], ops.dense(x, weight * 2), target)
    given = weakref.ref(weight.op.array)
    del weight
    gc.collect()
    assert given() is None
    assert (kernel(np.ones((8, 64), "float32")) == 128).all()


def test_a_chain_may_be_deeper_than_python_recurses():
    x = y = te.placeholder(3, "int32")
    for _ in range(sys.getrecursionlimit() + 1):
        y = te.compute(3, lambda i, y=y: y[2 - i] + 1)
    threshold = gc.get_threshold()
    kernel = tensorc.build([x], y, schedule=Schedule(y))
    assert kernel(np.arange(3, dtype="int32")).min() == sys.getrecursionlimit() + 1
    assert len(kernel.profile(np.arange(3, dtype="int32"), runs=1)) == sys.getrecursionlimit() + 1
    assert gc.get_threshold() == threshold


def test_the_work_of_generating_code_grows_linearly():
    def calls(depth):
        """Counted, since a clock would make the test depend on the machine."""
        count = 0

        def note(*_):
            nonlocal count
            count += 1

        x = y = te.placeholder((8, 8))
        for _ in range(depth):
            y = ops.relu(y @ te.constant(np.ones((8, 8), "float32"))) + x
        sys.setprofile(note)
        try:
            Programs(Signature([x], y), tensorc.default_schedule(y), tensorc.machine()).main()
        finally:
            sys.setprofile(None)
        return count

    _, few, more, many = map(calls, (1, 4, 8, 44))
    assert many - few <= 11 * (more - few)


SOURCE = """
import tensorc
from tests.tensorc.test_networks import Programs, Signature, small_transformer
inputs, y = small_transformer(1)
print(Programs(Signature(inputs, y), tensorc.default_schedule(y), tensorc.machine()).main().text)
"""


def test_every_process_generates_the_same_bytes(monkeypatch):
    def source(seed):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        command = [sys.executable, "-c", SOURCE]
        return subprocess.check_output(command, cwd=tensorc.packages.ROOT, text=True)

    assert source("1") == source("2")
