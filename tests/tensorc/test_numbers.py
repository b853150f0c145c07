"""Numbers and names that compilers are known to get wrong."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tensorc
from tensorc import ops, te
from tests.extent import long


def f32(*values):
    return np.array(values, "float32")


def each(function):
    return lambda *tensors: te.elementwise(function, *tensors)


def variance(x):
    return ops.mean((x - ops.mean(x)) ** 2)


def wide_dot(a, b):
    return ops.sum(a.astype("int32") * b.astype("int32"))


EXACT = [
    (ops.relu, [f32(nan)], [nan]),
    (ops.maximum, [f32(nan, 1), f32(1, nan)], [nan, nan]),
    (ops.argmax, [f32(2, nan, 7)], 1),
    (ops.argmax, [f32(3, 7, 7)], 1),
    (ops.argmax, [np.resize(f32(3, 7, 7), 300_000)], 1),
    (ops.max, [f32(-inf, -inf)], -inf),
    (lambda x: 0 * x, [f32(inf)], [nan]),
    (each(te.round), [f32(0.5, 1.5, 2.5, -2.5)], [0, 2, 2, -2]),
    (lambda x: x * 1.23456789, [f32(1)], f32(1.23456789)),
    (lambda x: x * 1e-45 + 1e-40, [f32(2)], f32(2) * 1e-45 + 1e-40),
    (lambda x: x.astype("float16").astype("float32"), [f32(2049)], [2048]),
    (lambda a, b: (a + b) // 2, [np.uint8([200]), np.uint8([100])], [22]),
    (lambda x: x.astype("bool"), [f32(nan, 0.5, -0.0, 256)], [True, True, False, True]),
    (lambda x: (x > 0).astype("int32"), [np.resize(f32(1, -1), 64)], [1, 0] * 32),
    (lambda x: (x > 0).astype("uint8") + (x > 0), [np.resize(f32(1, -1), 64)], [2, 0] * 32),
    (ops.max, [f32(-3, -2, -1)], -1),
    (ops.softplus, [f32(100)], [100]),
    (wide_dot, [np.uint8([255, 255]), np.int8([127, 127])], 64770),
    (lambda a, b: a // b, [np.int32([-(2**31), 7]), np.int32([-1, 0])], [-(2**31), 0]),
    (ops.matmul, [np.zeros((2, 0), "float32"), np.zeros((0, 2), "float32")], np.zeros((2, 2))),
]
ROUNDED = [
    (ops.logsumexp, [f32(100, 100)], 100.693147),
    (variance, [f32(10000, 10001, 10002)], 2 / 3),
]


def run(cases, target, is_scalar):
    inputs = [[te.placeholder(x.shape, x.dtype) for x in arrays] for _, arrays, _ in cases]
    outputs = [case[0](*tensors) for case, tensors in zip(cases, inputs, strict=True)]
    schedule = tensorc.Schedule(outputs) if is_scalar else None
    kernel = tensorc.build([x for own in inputs for x in own], outputs, target, schedule=schedule)
    results = kernel(*(x for _, arrays, _ in cases for x in arrays))
    return zip(results, (expected for *_, expected in cases), strict=True)


@pytest.mark.parametrize("is_scalar", [False, True])
def test_known_values(target, is_scalar):
    for result, expected in run(EXACT, target, is_scalar):
        assert_array_equal(result, expected)
    for result, expected in run(ROUNDED, target, is_scalar):
        assert_allclose(result, expected, rtol=1e-6)
    assert (f32(1e-45) * f32(2)).view("int32") == 2  # the process still has its denormals


def test_the_evaluator_gives_the_known_values():
    for cases, tolerance in ((EXACT, 0), (ROUNDED, 1e-6)):
        for function, arrays, expected in cases:
            inputs = [te.placeholder(x.shape, x.dtype) for x in arrays]
            assert_allclose(te.evaluate(inputs, function(*inputs), *arrays), expected, tolerance)


def test_a_size_that_divides_an_index_may_be_zero(target):
    x = te.placeholder(te.var("n"))
    y = te.compute(3, lambda i: i * x.shape[0] // x.shape[0])
    for call in (tensorc.build([x], y, target), lambda array: te.evaluate([x], y, array)):
        assert [call(f32(*[1] * n)).tolist() for n in (0, 5)] == [[0, 0, 0], [0, 1, 2]]


def test_literals_do_not_depend_on_print_options():
    values = np.random.default_rng(0).integers(0, 2**62, 20).view("float64")
    x = te.placeholder(1, "float64")
    with np.printoptions(legacy="1.13", precision=2):
        kernel = tensorc.build([x], [x * float(value) for value in values])
    assert_array_equal(np.concatenate(kernel(np.ones(1))), values)


NAMES = [
    *("kernel", "local", "half", "int", "M_PI", "a/b:0", "*/", "größe", "名前", "", "1", "x", "x"),
    *("x_1", "t", "min", "NULL", "INT64_MIN", "size_t", "f32x8", "load_f32x8", "index_min", "run"),
    *("context", "begin", "scratch", "tc_run", "TC_INLINE", "__LINE__", "_Bool", "a\nb", "a\\"),
    *("{{ 1 / 0 }}", '"; abort(); "', "\ud800", "x" * 500, "compute_x", "compute_x_part"),
    *("float4", "dot", "select", "barrier", "status", "workspace", "get_group_id", "as_float"),
]


def test_any_name_works(target):
    inputs, outputs = [], []
    for name in NAMES:
        x = te.placeholder((te.var(name), te.var(name)), name=name)
        k = te.reduce_axis(x.shape[1], name=name)
        inputs.append(x)
        outputs.append(te.compute(x.shape[0], lambda i, x=x, k=k: te.sum(x[i, k], axis=k), name))
    schedule = tensorc.Schedule(outputs)
    for y in outputs:
        schedule[y].parallel(schedule[y].split(schedule[y].axes[0], 2)[0])
    arrays = [np.ones((3, n), "float32") for n in range(len(NAMES))]
    results = tensorc.build(inputs, outputs, target, schedule=schedule)(*arrays)
    assert [y.tolist() for y in results] == [[n] * 3 for n in range(len(NAMES))]


def test_a_16_mb_temporary_is_not_on_the_stack(target):
    n = 2**22
    x = te.placeholder(2)
    row = te.compute((2, n), lambda i, j: x[i] + j % 2)
    y = te.compute((2, n), lambda i, j: row[i, j] + row[i, n - 1 - j])
    schedule = tensorc.Schedule(y)
    schedule[y].parallel(schedule[y].axes[0])
    schedule[row].compute_at(schedule[y], schedule[y].axes[0])
    result = tensorc.build([x], y, target, schedule=schedule)(f32(1, 2))
    assert_array_equal(result, np.broadcast_to([[3], [5]], (2, n)))


@pytest.mark.parametrize(
    "target", ["c", "opencl-cpu", pytest.param("opencl-gpu", marks=long)], indirect=True
)
def test_a_concat_of_60_inputs_with_run_time_sizes_builds(target):
    inputs = [te.placeholder(te.var(f"n{number}")) for number in range(60)]
    starts = [sum(x.shape[0] for x in inputs[:number]) for number in range(61)]

    def element(i):
        value = inputs[-1][i - starts[-2]]
        for number in reversed(range(59)):
            value = te.if_then_else(
                i < starts[number + 1], inputs[number][i - starts[number]], value
            )
        return value

    kernel = tensorc.build(inputs, te.compute(starts[-1], element), target)
    arrays = [np.full(number * 7 % 23, number, "float32") for number in range(60)]
    assert_array_equal(kernel(*arrays), np.concatenate(arrays))


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_an_oversized_shift_is_right_beside_a_shift_by_a_constant(target, dtype):
    x, count = te.placeholder((), dtype), te.placeholder((), dtype)
    formulas = (lambda: x[()] << 1, lambda: x[()] >> 1)
    formulas += (lambda: x[()] << count[()], lambda: x[()] >> count[()])
    kernel = tensorc.build([x, count], [te.compute((), formula) for formula in formulas], target)
    assert list(kernel(np.array(20, dtype), np.array(65, dtype))) == [40, 10, 0, 0]
