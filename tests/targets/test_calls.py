"""Calling a kernel: what it accepts, what it refuses, and from how many threads."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorc
from tensorc import ops, te


def floats(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="float32").reshape(shape)


@pytest.fixture(params=["first call", "later call"])
def reverse(request, target):
    """A later call with the same shapes takes the fast path, which has checks of its own."""
    n = te.var("n")
    x = te.placeholder(n, name="x")
    kernel = tensorc.build([x], te.compute(n, lambda i: x[n - 1 - i], name="y"), target)
    if request.param == "later call":
        kernel(floats(4))
    return kernel


class DLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def misaligned(x):
    view = np.zeros(x.nbytes + 1, "uint8")[1:].view(x.dtype)
    view[:] = x
    return view


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "strided": lambda x: np.repeat(x, 2)[::2],
    "backwards": lambda x: x[::-1].copy()[::-1],
    "offset": lambda x: np.concatenate([x[:1], x])[1:],
    "misaligned": misaligned,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_works(reverse, layout):
    out = layout(np.zeros(4, "float32"))
    assert_array_equal(reverse(layout(floats(4))), [4, 3, 2, 1])
    assert reverse(floats(4), out=out) is out
    assert_array_equal(out, [4, 3, 2, 1])


def test_read_only_broadcast_and_empty_inputs(reverse):
    assert_array_equal(reverse(read_only(floats(4))), [4, 3, 2, 1])
    assert_array_equal(reverse(np.broadcast_to(np.float32(2), 4)), [2, 2, 2, 2])
    assert reverse(floats(0)).shape == (0,)


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_an_output_may_overlap_an_input(reverse, shift):
    memory = floats(8)
    reverse(memory[:4], out=memory[shift : shift + 4])
    assert_array_equal(memory[shift : shift + 4], [4, 3, 2, 1])


def test_dlpack_objects(reverse):
    out = np.zeros(4, "float32")
    wrapped = DLPack(out)
    assert reverse(DLPack(floats(4)), out=wrapped) is wrapped
    assert_array_equal(out, [4, 3, 2, 1])


@pytest.mark.parametrize(
    ("arguments", "out", "error", "message"),
    [
        ((), None, TypeError, "expected the inputs"),
        ((), floats(4), TypeError, "expected the inputs"),
        ((floats(4), floats(4)), None, TypeError, "got 2"),
        ((floats(4).astype("int32"),), None, TypeError, "'x' must be float32"),
        ((floats(4).astype("float64"),), None, TypeError, "'x' must be float32"),
        ((floats(4, 1),), None, ValueError, "'x' must have shape"),
        ((np.float32(1),), None, ValueError, "'x' must have shape"),
        (([1.0, 2.0, 3.0, 4.0],), None, TypeError, "is a list"),
        ((None,), None, TypeError, "is None"),
        ((floats(4),), floats(5), ValueError, "'y' must have shape"),
        ((floats(4),), floats(4).astype("uint32"), TypeError, "'y' must be float32"),
        ((floats(4),), read_only(floats(4)), TypeError, "read-only"),
        ((floats(4),), bytearray(16), TypeError, "is a bytearray"),
    ],
)
def test_a_refused_call_leaves_the_kernel_usable(reverse, arguments, out, error, message):
    with pytest.raises(error, match=message) as raised:
        reverse(*arguments, out=out)
    assert isinstance(raised.value, tensorc.Error)
    assert_array_equal(reverse(floats(4)), [4, 3, 2, 1])


def test_sizes_change_between_calls(reverse):
    for n in [*range(300), 4, 100_003, 4]:
        assert_array_equal(reverse(floats(n)), floats(n)[::-1])


def test_bad_sizes_are_reported_before_bad_indices(target):
    x, at = te.placeholder(te.var("n")), te.placeholder(1, "int64")
    taken = te.compute(1, lambda i: x[at[i]])
    y = te.compute(1, lambda i: taken[i] + x[2])
    for call in (tensorc.build([x, at], y, target), lambda *a: te.evaluate([x, at], y, *a)):
        with pytest.raises(tensorc.ShapeError):
            call(floats(2), np.int64([5]))


def test_sizes_must_agree_and_keep_reads_in_range(target):
    n, m = te.var("n"), te.var("m")
    x, y, z = te.placeholder(n), te.placeholder(m, name="y"), te.placeholder(2 * n + 1, name="z")
    kernel = tensorc.build([x, y, z], te.compute(n, lambda i: x[i] + y[i] + z[2 * i]), target)
    with pytest.raises(tensorc.ShapeError, match="'z'"):
        kernel(floats(2), floats(2), floats(4))
    with pytest.raises(tensorc.ShapeError, match="n = 2, m = 1"):
        kernel(floats(2), floats(1), floats(5))
    assert_array_equal(kernel(floats(2), floats(3), floats(5)), [3, 7])


@pytest.mark.parametrize("n", [2**14, 2**22], ids=["too much memory", "overflow"])
@pytest.mark.parametrize("is_output", [True, False])
def test_sizes_that_are_too_large_fail_cleanly(n, is_output, target):
    x = te.placeholder(te.var("n"), "float64")
    cube = te.compute(x.shape * 3, lambda i, j, k: x[i] * x[j] * x[k])
    y = cube if is_output else te.compute(x.shape, lambda i: cube[i, i, i])
    kernel = tensorc.build([x], y, target, schedule=tensorc.Schedule(y))
    with pytest.raises(tensorc.AllocationError):
        kernel(np.zeros(n))
    assert kernel(np.full(1, 2.0)).item() == 8


def test_outputs_may_be_repeated_or_be_inputs_or_constants(target):
    x, c = te.placeholder(3), te.constant(floats(2))
    y = x + 1
    kernel = tensorc.build([x], [y, y, x, c, c * 2], target)
    expected = [[2, 3, 4], [2, 3, 4], [1, 2, 3], [1, 2], [2, 4]]
    given = floats(3)
    out = tuple(np.zeros(len(values), "float32") for values in expected)
    for arguments in ({}, {}, {"out": out}, {"out": list(out)}):
        results = kernel(given, **arguments)
        assert isinstance(results, tuple)
        assert [result.tolist() for result in results] == expected
        for result in results:
            result[...] = 0  # no result is a view of the input or of a constant
    with pytest.raises(tensorc.ArgumentError, match="tuple of 5"):
        kernel(given, out=out[:4])


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float64"])
def test_zero_dimensional_arrays(dtype, target):
    x = te.placeholder((), dtype)
    kernel, one = tensorc.build([x], x * x, target), np.ones((), x.dtype)
    for value in (one, one, one[()]):
        result = kernel(value)
        assert (result.shape, result.dtype, float(result)) == ((), x.dtype, 1)
    with pytest.raises(tensorc.ArgumentError, match="read-only"):
        kernel(one, out=one[()])


def test_every_nonzero_byte_of_a_bool_is_true(target):
    x = te.placeholder(3, "bool")
    kernel = tensorc.build([x], [x.astype("int32"), ~x], target)
    numbers, inverted = kernel(np.array([0, 2, 255], "uint8").view(bool))
    assert (numbers.tolist(), inverted.tolist()) == ([0, 1, 1], [True, False, False])


def test_eight_threads_call_one_kernel(target):
    x = te.placeholder((te.var("n"), 64))
    kernel = tensorc.build([x], ops.softmax(x @ te.constant(floats(64, 64) / 4096)), target)
    arrays = [np.random.default_rng(n).random((50 + n % 3 * 99, 64), "float32") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda a: {kernel(a).tobytes() for _ in range(50)}, arrays))
    assert seen == [{kernel(a).tobytes()} for a in arrays]


def test_python_runs_while_a_kernel_does():
    x = te.placeholder(1)
    y = te.compute(2_000_000, lambda i: te.sin(x[0] + i % 7))
    kernel = tensorc.build([x], y, schedule=tensorc.Schedule(y))
    out = np.zeros(y.shape, "float32")
    for _ in range(50):  # a busy machine may not switch threads in time
        out[:] = 0
        worker = threading.Thread(target=kernel, args=[floats(1)], kwargs={"out": out})
        worker.start()
        while not out[0]:
            time.sleep(0)
        was_unfinished = not out[-1]
        worker.join()
        if was_unfinished:
            break
    assert was_unfinished


PARALLEL = """
import hashlib, os, numpy as np, tensorc
from tensorc import ops, te
x = te.placeholder((300, 700))
kernel = tensorc.build([x], [ops.sum(x), ops.softmax(x @ ops.transpose(x)), ops.argmax(x > 1)])
a = np.random.default_rng(0).standard_normal(x.shape, "float32")
def bits():
    return hashlib.sha256(b"".join(y.tobytes() for y in kernel(a))).hexdigest()
first = bits()
if not os.fork():
    os._exit(bits() != first)
assert os.wait()[1] == 0 and bits() == first
print(tensorc.num_threads(), first)
"""


def test_any_number_of_threads_and_a_forked_child_give_the_same_bits():
    def run(threads):
        environment = os.environ | {"TENSORC_NUM_THREADS": threads}
        command = [sys.executable, "-c", PARALLEL]
        return subprocess.check_output(command, env=environment, text=True, timeout=120).split()

    counts, digests = zip(*map(run, ("1", "2", "7")), strict=True)
    assert counts == ("1", "2", "7")
    assert len(set(digests)) == 1


def test_the_memory_of_a_large_output_is_used_again_only_after_its_last_view_dies():
    x = te.placeholder((), "float32")
    kernel = tensorc.build([x], te.compute(2**21, lambda i: x[()]))
    first = kernel(np.float32(1))
    address, view = first.ctypes.data, first[-3:]
    del first
    second = kernel(np.float32(2))
    assert view.tolist() == [1, 1, 1] and not np.shares_memory(view, second)
    del view
    third = kernel(np.float32(3))
    assert third.ctypes.data == address and (second == 2).all() and (third == 3).all()
