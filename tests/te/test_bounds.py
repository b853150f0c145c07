"""Each outcome of the bounds proof."""

import numpy as np
import pytest
from hypothesis import given

import te
from te import node
from te.bounds import prove
from te.errors import BoundsError, ShapeError
from te.expr import from_index
from te.node import Op
from tests.fuzz.indices import nests

X = np.array([10, 20, 30, 40], "float32")


def has_check(tensor):
    return any(part.op is Op.CHECK for part in node.walk(prove(tensor.op).body))


@pytest.mark.parametrize("n", [4, te.var("n")])
def test_a_read_in_range_is_left_alone(n):
    x = te.placeholder(n)
    y = te.compute(n, lambda i: x[n - 1 - i] + x[i // 2] + x[te.minimum(i + 1, n - 1)])
    assert prove(y.op) == (y.op.body, [])


@pytest.mark.parametrize("n", [4, te.var("n")])
def test_padding_gets_a_guard(n):
    x = te.placeholder(n)
    y = te.compute(n + 2, lambda i: te.if_then_else((i >= 1) & (i <= n), x[i - 1], -1))
    (load,) = node.loads(prove(y.op).body)
    assert load.args[0] is not node.TRUE and not has_check(y)
    assert te.evaluate(x, y, X).tolist() == [-1, 10, 20, 30, 40, -1]


def test_the_left_of_a_conjunction_guards_its_right():
    x = te.placeholder(4)
    y = te.compute(4, lambda i: (i > 0) & (x[i - 1] > 15))
    assert te.evaluate(x, y, X).tolist() == [False, False, True, True]


def test_sizes_are_checked_at_entry():
    x = te.placeholder(te.var("n"), name="x")
    y = te.compute(2, lambda i: x[i * 3])
    assert not has_check(y)
    assert te.evaluate(x, y, X).tolist() == [10, 40]
    with pytest.raises(ShapeError, match=r"outside 'x'.*n = 3"):
        te.evaluate(x, y, X[:3])


def test_a_broken_limit_is_refused_with_its_point():
    x = te.placeholder(4, name="x")
    with pytest.raises(BoundsError, match=r"x\[i \+ 1\].*at i = 3"):
        prove(te.compute(4, lambda i: x[i + 1]).op)


def test_a_use_outside_the_condition_is_not_excused():
    x = te.placeholder(4)
    with pytest.raises(BoundsError, match="at i = 0"):
        prove(te.compute(4, lambda i: te.if_then_else(i > 0, x[i - 1], 0) + x[i - 1]).op)


@pytest.mark.parametrize("bad", [-1, 4, 2**40])
def test_an_index_from_data_is_checked_as_it_is_read(bad):
    x, at = te.placeholder(4), te.placeholder(2, "int64")
    y = te.compute(2, lambda i: x[at[i]])
    filled = te.compute(2, lambda i: te.if_then_else((at[i] >= 0) & (at[i] < 4), x[at[i]], -1))
    assert te.evaluate([x, at], y, X, np.array([3, 0])).tolist() == [40, 10]
    assert te.evaluate([x, at], filled, X, np.array([3, bad])).tolist() == [40, -1]
    with pytest.raises(BoundsError, match="met an index outside"):
        te.evaluate([x, at], y, X, np.array([3, bad]))


def test_a_divisor_must_be_positive():
    n = te.var("n")
    x = te.placeholder(n)
    with pytest.raises(ShapeError, match="must be positive"):
        te.evaluate(x, te.compute(3, lambda i: x[i % n]), X[:0])


@given(nests)
def test_a_random_read_gives_its_element_or_an_error(nest):
    n, m = (from_index(size.index) for size in nest.sizes)
    (place,) = nest.loops = nest.loops[:1]
    position, test = nest.sample(2).index, nest.sample(2).index
    x, other = te.placeholder(n + 2, "int64"), te.placeholder(m)

    def read(i):
        at = {place: i.var.index + place.start}
        chosen = from_index(test.substitute(at)) >= 0
        return te.if_then_else(chosen, x[from_index(position.substitute(at))], -1)

    y = te.compute(from_index(place.extent), read)
    sizes = {size: nest.points[0][size] for size in nest.sizes}
    arrays = np.arange(sizes[nest.sizes[0]] + 2), np.zeros(sizes[nest.sizes[1]], "float32")
    values = range(place.start.evaluate(sizes), place.stop.evaluate(sizes))
    points = [{**sizes, place: value} for value in values]
    reads = [position.evaluate(p) if test.evaluate(p) >= 0 else None for p in points]
    if all(at is None or 0 <= at < len(arrays[0]) for at in reads):
        expected = [-1 if at is None else at for at in reads]
        assert te.evaluate([x, other], y, *arrays).tolist() == expected
    else:
        with pytest.raises((BoundsError, ShapeError)):
            te.evaluate([x, other], y, *arrays)
