"""Reductions against plain loops, with fixed and with run-time extents."""

import math

import numpy as np
import pytest

import te
from te.errors import DeclarationError, DTypeError

N = 7
X = np.random.default_rng(0).standard_normal((N, N))


@pytest.fixture(params=["fixed", "run-time"])
def n(request):
    return N if request.param == "fixed" else te.var("n")


@pytest.fixture
def x(n):
    return te.placeholder((n, n), "float64", "x")


def check(x, declared, plain):
    actual = te.evaluate(x, te.compute(x.shape[0], declared), X)
    np.testing.assert_allclose(actual, [plain(i) for i in range(N)], rtol=1e-12, atol=1e-12)


def test_several_axes_with_where(x, n):
    j, k = te.reduce_axis(n), te.reduce_axis(n)
    check(
        x,
        lambda i: te.sum(x[j, k], [j, k], where=(j + k <= i) & (x[j, k] > 0)),
        lambda i: sum(max(X[j, k], 0) for j, k in np.ndindex(N, N) if j + k <= i),
    )


def test_start_and_stop(x, n):
    k = te.reduce_axis((-1, n - 2))
    check(x, lambda i: te.prod(x[i, k + 1], k), lambda i: math.prod(X[i, :-1]))


def test_a_backward_range_is_empty(x):
    k = te.reduce_axis((5, 2))
    check(x, lambda i: te.max(x[i, k], k), lambda i: -np.inf)


def test_bounds_that_depend_on_an_axis(x, n):
    def window(i):
        k = te.reduce_axis((te.maximum(i - 1, 0), te.minimum(i + 2, n)))
        return te.min(x[i, k], k)

    check(x, window, lambda i: X[i, max(i - 1, 0) : i + 2].min())


def test_where_reads_only_within_dependent_bounds(x):
    def positive_prefix(i):
        k = te.reduce_axis(i + 1)
        return te.sum(x[0, i - k], k, where=x[0, i - k] > 0)

    check(x, positive_prefix, lambda i: X[0, : i + 1].clip(0).sum())


def test_nested_with_dependent_bounds(x, n):
    def triangle(i):
        j = te.reduce_axis((1, n))
        k = te.reduce_axis(j)
        return te.max(te.sum(x[j, k], k) * x[i, j], j)

    check(x, triangle, lambda i: max(X[j, :j].sum() * X[i, j] for j in range(1, N)))


def test_inside_a_larger_expression(x, n):
    k = te.reduce_axis(n)
    check(
        x,
        lambda i: x[i, i] - te.max(x[i, k], k) / te.sum(x[k, k], k),
        lambda i: X[i, i] - X[i].max() / X.trace(),
    )


def test_a_condition_above_keeps_reads_in_range(x, n):
    k = te.reduce_axis(n)
    check(
        x,
        lambda i: te.if_then_else(i > 0, te.sum(x[i - 1, k], k), -1),
        lambda i: X[i - 1].sum() if i else -1,
    )


def test_a_condition_above_may_itself_be_guarded(x, n):
    k = te.reduce_axis(n)
    check(
        x,
        lambda i: te.if_then_else(
            i > 0, te.if_then_else(x[i - 1, 0] > 0, te.sum(x[i - 1, k], k), -2), -1
        ),
        lambda i: (X[i - 1].sum() if X[i - 1, 0] > 0 else -2) if i else -1,
    )


def test_an_inner_reduction_over_the_same_axis_ignores_the_outer_where(x):
    k = te.reduce_axis(N)
    check(
        x,
        lambda i: te.sum(x[i, k] * te.sum(x[i, k], k), k, where=k > 2),
        lambda i: X[i, 3:].sum() * X[i].sum(),
    )


def test_argmax_is_row_major_over_several_axes(x, n):
    j, k = te.reduce_axis(n), te.reduce_axis(n)
    check(x, lambda i: te.argmax(x[j, k] * x[i, k], [j, k]), lambda i: (X * X[i]).argmax())


def test_custom_reducer(x, n):
    hypot, k = te.comm_reducer(lambda a, b: te.sqrt(a * a + b * b), 0), te.reduce_axis(n)
    check(x, lambda i: hypot(x[i, k], k), lambda i: math.hypot(*X[i]))


def test_tuple_reducer_is_one_stage(x, n):
    extremes = te.comm_reducer(
        lambda a, b: (te.minimum(a[0], b[0]), te.maximum(a[1], b[1])), (np.inf, -np.inf)
    )
    k = te.reduce_axis(n)
    low, high = te.compute(n, lambda i: extremes((x[i, k], x[i, k]), k))
    assert low.op is high.op
    np.testing.assert_array_equal(te.evaluate(x, [low, high], X), [X.min(1), X.max(1)])


def test_mistakes_are_explained(x, n):
    k = te.reduce_axis(n)
    with pytest.raises(DeclarationError, match="inside a reduction"):
        te.compute(n, lambda i: x[i, k])
    with pytest.raises(DeclarationError, match=r"te\.maximum"):
        te.compute(n, lambda i: te.max(x[i, i], 0))
    with pytest.raises(DeclarationError, match="same axis twice"):
        te.sum(x[k, k], [k, k])
    with pytest.raises(DeclarationError, match="needs an extent"):
        te.reduce_axis(-1)
    with pytest.raises(DeclarationError, match="only its two arguments"):
        te.comm_reducer(lambda a, b: a + b + x[0, 0], 0)(x[k, k], k)
    with pytest.raises(DTypeError, match="turns int64 into float64"):
        te.comm_reducer(lambda a, b: a / b, 1)(k, k)


def test_a_long_reduction_over_two_axes_reads_each_element_once():
    values = np.random.default_rng(0).integers(0, 1000, (2, 13, 4096))
    x = te.placeholder(values.shape, "int64")
    j, k = te.reduce_axis(13), te.reduce_axis(4096)
    y = te.compute(2, lambda i: te.sum(x[i, j, k], axis=[j, k]))
    np.testing.assert_array_equal(te.evaluate([x], y, values), values.sum(axis=(1, 2)))
