"""What the tests of schedules and loops share."""

import ctypes
import mmap

import numpy as np

import tensorc
from tensorc import te

_LIBC = ctypes.CDLL(None)
_PROT_NONE = 0


def fenced(array, at_end=True):
    """A copy that ends, or starts, right at a page whose every use stops the process."""
    array, page = np.asarray(array), mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert _LIBC.mprotect(address, ctypes.c_size_t(page), _PROT_NONE) == 0
    start = page + room - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def state(schedule):
    """Everything about a schedule that a step can change."""
    return schedule.to_json(), [(stage, dict(vars(stage))) for stage in schedule.stages]


def matmul(rows=10, columns=20, depth=6, dtype="int32"):
    a = te.placeholder((rows, depth), dtype, name="a")
    b = te.placeholder((depth, columns), dtype, name="b")
    k = te.reduce_axis(depth, name="k")
    return a, b, te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="c")


def blur(size=12):
    """Two stages, of which the second reads a window of the first."""
    a = te.placeholder((size + 2,), "int32", name="a")
    p = te.compute((size + 2,), lambda x: a[x] * 2, name="p")
    return a, p, te.compute((size,), lambda i: p[i] + p[i + 2], name="c")


def run(inputs, schedule, *arrays, target="c"):
    """The one result of a schedule's kernel, with each input's end fenced."""
    (output,) = schedule.outputs
    return tensorc.build(inputs, output, target, schedule=schedule)(*map(fenced, arrays))


def assert_keeps_meaning(inputs, schedule, **sizes):
    random = np.random.default_rng(0)
    shapes = ([sizes.get(str(extent), extent) for extent in x.shape] for x in inputs)
    arrays = [
        random.integers(-9, 9, s).astype(x.dtype) for x, s in zip(inputs, shapes, strict=True)
    ]
    (expected,) = te.evaluate(inputs, schedule.outputs, *arrays)
    np.testing.assert_array_equal(run(inputs, schedule, *arrays), expected)
