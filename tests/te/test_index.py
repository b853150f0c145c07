"""The index algebra against Python's integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from te.index import Index, Var, maximum, product, row_major, unravel
from tests.fuzz.indices import nests


@given(nests)
def test_value_and_bounds(nest):
    index, values = nest.sample(4)
    assert nest.values(index) == values
    assert index.lo <= min(values) and max(values) <= index.hi


@given(nests)
def test_text_is_python(nest):
    index, values = nest.sample()
    code = compile(repr(index), "index", "eval")
    assert [eval(code, {v.name: x for v, x in point.items()}) for point in nest.points] == values


@given(nests)
def test_substitute(nest):
    index, loop = nest.sample().index, nest.loops[-1]
    offset = nest.sample(2).index % maximum(loop.extent, 1)
    replacement = loop.start + offset
    moved = [{**point, loop: replacement.evaluate(point)} for point in nest.points]
    assert nest.values(index.substitute({loop: replacement})) == list(map(index.evaluate, moved))


@given(nests)
def test_slope_is_the_step_between_neighbours(nest):
    index, loop = nest.sample(2).index, nest.loops[-1]
    if (slope := index.slope(loop)) is not None:
        assert loop not in slope.vars
        for point in nest.points:
            step = index.evaluate({**point, loop: point[loop] + 1}) - index.evaluate(point)
            assert step == slope.evaluate(point)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_unravel_is_numpys(shape):
    flat = Var("flat", int(np.prod(shape)))
    offsets = np.arange(np.prod(shape))
    position = unravel(flat.index, map(Index.of, shape))
    for index, expected in zip(position, np.unravel_index(offsets, shape), strict=True):
        assert np.all(index.evaluate({flat: offsets}) == expected)


extents = st.integers(1, 8).map(Index.of) | st.sampled_from([Var("n").index, Var("m").index])


@given(st.lists(extents, min_size=1, max_size=4))
def test_row_major_of_unravel_collapses(shape):
    flat = Var("flat", product(shape)).index
    assert row_major(unravel(flat, shape), shape) is flat


@given(st.lists(extents, min_size=1, max_size=4))
def test_unravel_of_row_major_collapses(shape):
    position = [Var("i", extent).index for extent in shape]
    assert unravel(row_major(position, shape), shape) == position


@pytest.mark.parametrize(
    ("formula", "at", "expected"),
    [
        (lambda i: (i - 1) % 4, 0, 3),
        (lambda i: (2 * (i % 3)) % 3, 2, 1),
        (lambda i: -2 * (i % 3), 5, -4),
        (lambda i: (18 + i) % 20, 2, 0),
    ],
)
def test_modulus_floors(formula, at, expected):
    i = Var("i", 8)
    assert formula(i.index).evaluate({i: at}) == expected


def test_printing_nested_atoms_takes_linear_time():
    index = Var("i", 1000).index
    for _ in range(40):
        index = (index * 5 + 1) % 997
    assert repr(index).count("%") == 40


def test_a_loop_fused_from_run_time_axes_walks_in_a_line():
    shape = [Var(name).index for name in "abcd"]
    axes, fused = [Var("i", extent) for extent in shape], Var("fused", product(shape))
    offset = row_major((axis.index for axis in axes), shape)
    position = dict(zip(axes, unravel(fused.index, shape), strict=True))
    assert offset.substitute(position) is fused.index
