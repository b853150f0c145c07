"""The arguments of launches: how many there may be, and how often they are set."""

import numpy as np
import pyopencl as cl
import pytest

import tensorc
from targets.opencl import compiler
from tensorc import Schedule, te
from tests.codegen.test_sharing import VALUES, N, functions, stack


def test_a_kernel_may_use_more_arrays_than_it_has_parameters():
    xs = [te.placeholder(N, "int32", name="x") for _ in range(140)]
    k = te.reduce_axis(1)
    many = te.comm_reducer(
        lambda a, b: tuple(p + q for p, q in zip(a, b, strict=True)),
        lambda *types: tuple(te.const(0, t) for t in types),
    )
    ys = te.compute(N, lambda i: many(tuple(x[i] * 2 for x in xs[:70]), axis=k))
    total = te.compute(N, lambda i: sum(x[i] * scale for scale, x in enumerate(xs)))
    outputs = [total, *ys]
    kernel = tensorc.build(xs, outputs, "opencl", schedule=Schedule(outputs))
    for n in (3, 0, 50):
        data = np.arange(140 * n, dtype="int32").reshape(140, n)
        np.testing.assert_array_equal(kernel(*data), [np.arange(140) @ data, *data[:70] * 2])


def test_wide_layers_are_not_shared_when_that_would_take_too_many_parameters():
    x = te.placeholder(4, "int32")
    y = x
    for _ in range(2):
        parts = [te.compute(4, lambda i, y=y: y[3 - i] + 1) for _ in range(70)]
        y = te.compute(4, lambda i, parts=parts: sum(part[i] for part in parts))
    kernel = tensorc.build([x], y, "opencl", schedule=Schedule(y))
    assert functions(kernel) == 3
    np.testing.assert_array_equal(kernel(VALUES[0, :4]), 70 * (70 * (VALUES[0, :4] + 1) + 1))


def test_a_device_that_allows_fewer_parameters_refuses_clearly(monkeypatch):
    target, x = tensorc.OpenCL(), te.placeholder(4)
    monkeypatch.setattr(compiler, "_PARAMETER_BYTES", target.queue.device.max_parameter_size)
    with pytest.raises(tensorc.DeviceError, match=r"takes 2 arrays and sizes.* allows"):
        tensorc.build([x], x + 1, target)


def test_only_a_calls_own_arrays_are_set_again(monkeypatch):
    x, y, expected = stack(N, 6)
    kernel = tensorc.build([x], y, "opencl", schedule=Schedule(y))
    large = np.tile(VALUES, (100, 1))  # for which the workspace has to grow
    for data in (VALUES, large, VALUES):
        np.testing.assert_array_equal(kernel(data)[:5], expected)
    calls, set_arg = [], cl.Kernel.set_arg
    monkeypatch.setattr(cl.Kernel, "set_arg", lambda *given: calls.append(set_arg(*given)))
    np.testing.assert_array_equal(kernel(VALUES), expected)
    assert len(calls) == 2
