"""Where a call's data goes: shared or copied for NumPy's arrays, and nowhere for PyOpenCL's."""

import gc
import threading

import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal
from pyopencl.array import Array, to_device

import tensorc
from targets.opencl import devices
from targets.opencl.queue import Queue
from tensorc import OpenCL, ops, te

OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


def floats(count):
    return np.arange(1, count + 1, dtype="float32")


def build(target="opencl"):
    """`a[::-1] * 2 + b + 1`, in two launches with a workspace between them, and a constant."""
    n = te.var("n")
    a, b, one = te.placeholder(n, name="a"), te.placeholder(n, name="b"), te.constant(floats(2))
    doubled = a * 2
    y = te.compute(n, lambda i: doubled[n - 1 - i] + b[i] + one[0], name="y")
    return tensorc.build([a, b], y, target, schedule=tensorc.Schedule(y))


def expected(a, b):
    return a[::-1] * 2 + b + 1


@pytest.fixture(params=[0, OUT_OF_ORDER], ids=["in order", "out of order"])
def kernel(request):
    return build(OpenCL(cl.CommandQueue(OpenCL().queue.context, properties=request.param)))


@pytest.fixture
def traffic(monkeypatch):
    """The names of the queue's methods that have moved or allocated any bytes."""
    seen = []

    def recorded(method):
        def record(queue, subject, *others):
            if subject is not None:
                seen.append(method.__name__)
            return method(queue, subject, *others)

        return record

    for name in ("allocate", "upload", "write", "read"):
        monkeypatch.setattr(Queue, name, recorded(getattr(Queue, name)))
    return seen


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_later_call_allocates_nothing_and_copies_only_what_it_must(
    is_shared, traffic, monkeypatch
):
    monkeypatch.setattr(devices, "shares_memory", lambda _: is_shared)
    kernel = build()
    kernel(floats(100), floats(100))
    for count in (100, 7, 100):
        a, b = floats(count), -floats(count)
        traffic.clear()
        assert_array_equal(kernel(a, b), expected(a, b))
        assert traffic == (["read"] if is_shared else ["write", "write", "read"])
    for count in (0, 5000, 3):
        a = floats(count)
        assert_array_equal(kernel(a, a), expected(a, a))
        assert_array_equal(kernel(a, a, out=a), expected(floats(count), floats(count)))


def test_device_arrays_stay_on_the_device(kernel, traffic):
    a = to_device(kernel.queue, floats(9))
    result = kernel(kernel(a, a), a)
    assert isinstance(result, Array)
    assert set(traffic) == {"allocate"}
    assert_array_equal(result.get(), expected(expected(floats(9), floats(9)), floats(9)))
    traffic.clear()
    assert kernel(a, a, out=result) is result
    assert traffic == []
    assert_array_equal(result.get(), expected(floats(9), floats(9)))


VIEWS = [np.s_[:4], np.s_[1:5], np.s_[8:], np.s_[1::3], np.s_[5:1:-1]]


@pytest.mark.parametrize("source", VIEWS, ids=str)
def test_views_that_may_overlap(kernel, source):
    for target in VIEWS:
        host = floats(12)
        memory = to_device(kernel.queue, host)
        kernel(memory[source], memory[:4], out=memory[target])
        host[target] = expected(host[source], host[:4])
        assert_array_equal(memory.get(), host)


def test_an_output_in_a_sub_buffer_of_an_input():
    x = te.placeholder(64)
    y = te.compute(64, lambda i: x[63 - i])
    kernel = tensorc.build([x], y, "opencl", schedule=tensorc.Schedule(y))
    a = to_device(kernel.queue, floats(64))
    kernel(a, out=Array(kernel.queue, 64, "float32", data=a.base_data.get_sub_region(0, 256)))
    assert_array_equal(a.get(), floats(64)[::-1])


def test_numpy_and_device_arrays_mix(kernel):
    a, b = floats(6), floats(12)[::-2]
    on_device, out = to_device(kernel.queue, a), np.zeros(12, "float32")[::2]
    assert_array_equal(kernel(on_device, b).get(), expected(a, b))
    assert kernel(on_device, b, out=out) is out
    assert_array_equal(out, expected(a, b))
    assert_array_equal(kernel(b, a, out=on_device).get(), expected(b, a))


def test_transposed_swapped_empty_and_0_d_device_arrays():
    x, scale = te.placeholder((te.var("n"), 3)), te.placeholder(())
    kernel = tensorc.build([x, scale], [x * scale, ops.sum(x)], "opencl")
    a, two = floats(6).reshape(3, 2), to_device(kernel.queue, np.array(2, "float32"))
    for host in (a.T, a.reshape(2, 3).astype(">f4"), a.reshape(2, 3)[:0]):
        scaled, total = kernel(to_device(kernel.queue, host), two)
        assert_array_equal(scaled.get(), host * 2)
        assert total.get() == host.sum()


def test_device_arrays_are_checked(kernel):
    a = to_device(kernel.queue, floats(4))
    elsewhere = to_device(cl.CommandQueue(cl.Context([kernel.queue.device])), floats(4))
    with pytest.raises(tensorc.DTypeError, match="'b' must be float32"):
        kernel(a, a.view("int32"))
    with pytest.raises(tensorc.ShapeError, match="'y'"):
        kernel(a, a, out=a[:3])
    with pytest.raises(tensorc.ArgumentError, match="expected the inputs"):
        kernel(a)
    with pytest.raises(tensorc.ArgumentError, match="same context"):
        kernel(a, elsewhere)
    result = kernel(elsewhere, elsewhere)
    assert result.context == elsewhere.context
    assert_array_equal(result.get(), expected(floats(4), floats(4)))


@pytest.mark.system_tools
def test_arrays_on_another_device_are_refused():
    a = to_device(OpenCL(1).queue, floats(4))
    with pytest.raises(tensorc.ArgumentError, match="another device"):
        build(OpenCL(0))(a, a)


def test_an_index_out_of_range_is_reported_for_device_arrays():
    x, at = te.placeholder(4, name="table"), te.placeholder(2, "int32")
    kernel = tensorc.build([x, at], te.compute(2, lambda i: x[at[i]]), "opencl")
    table = to_device(kernel.queue, floats(4))
    with pytest.raises(tensorc.BoundsError, match="table"):
        kernel(table, np.int32([0, 4]))
    assert_array_equal(kernel(table, np.int32([3, 0])).get(), [4, 1])


@pytest.mark.parametrize("is_recorded", [True, False], ids=["event", "queue order"])
def test_a_call_waits_for_the_work_on_its_arrays(kernel, is_recorded):
    context = kernel.queue.context
    own, other, gate = cl.CommandQueue(context), cl.CommandQueue(context), cl.UserEvent(context)
    a, later = to_device(own, floats(4) * 0), to_device(own, floats(4))
    kernel(a, a).get()  # so that no time goes to compiling
    copied = cl.enqueue_copy(other if is_recorded else own, a.data, later.data, wait_for=[gate])
    if is_recorded:
        a.add_event(copied)
    threading.Timer(0.2, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    assert_array_equal(kernel(a, a).get(), expected(floats(4), floats(4)))


def test_a_result_outlives_its_kernel():
    x, weights = te.placeholder(2**20), te.constant(floats(2**20))
    kernel = tensorc.build([x], x + weights * 2, "opencl")
    a, gate = to_device(kernel.queue, floats(2**20)), cl.UserEvent(kernel.queue.context)
    a.add_event(gate)
    result = kernel(a)
    del kernel
    gc.collect()
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert_array_equal(result.get(), floats(2**20) * 3)


@pytest.mark.parametrize("is_resident", [False, True])
def test_a_buffer_past_the_limit_of_the_device_is_refused(is_resident):
    x = te.placeholder(te.var("n"))
    kernel = tensorc.build([x], te.compute(x.shape * 2, lambda i, j: x[i] * x[j]), "opencl")
    kernel._library.queue._max_bytes = 4000
    place = (lambda a: to_device(kernel.queue, a)) if is_resident else np.asarray
    with pytest.raises(tensorc.AllocationError, match="buffers of 4,000 bytes, not 40,000"):
        kernel(place(floats(100)))
    assert kernel(place(floats(2))).shape == (2, 2)


def test_a_call_like_the_last_is_checked_as_well():
    kernel = build()
    a, b, out = (to_device(kernel.queue, floats(4) * n) for n in (1, 2, 0))
    for _ in range(20):
        assert kernel(a, b, out=out) is out
    assert len(out.events) == 1  # PyOpenCL waits when there are many
    assert_array_equal(out.get(), expected(floats(4), floats(4) * 2))
    with pytest.raises(tensorc.DTypeError):
        kernel(a, b, out=out.view("int32"))
    assert_array_equal(kernel(a[:3], b[:3]).get(), expected(floats(3), floats(3) * 2))
    assert_array_equal(kernel(a[1:], b[:3]).get(), expected(floats(4)[1:], floats(3) * 2))
    assert_array_equal(kernel(a[::-1][:3], b[:3]).get(), expected(floats(4)[:0:-1], floats(3) * 2))
