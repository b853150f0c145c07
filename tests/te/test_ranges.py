"""Range reasoning is sound, by brute force, and strong enough for the usual loops."""

from hypothesis import given
from hypothesis import strategies as st

from te.index import Var, minimum
from te.ranges import proves, simplify, solve, span
from tests.fuzz.indices import nests

fact_counts = st.integers(0, 2)


def assume_facts(nest, count):
    """Random facts, with the nest narrowed to the points where they hold."""
    facts = []
    for _ in range(count):
        index, values = nest.sample(2)
        least = nest.random.choice(values)
        facts.append(index - least)
        nest.points = [p for p, value in zip(nest.points, values, strict=True) if value >= least]
    return facts


@given(nests, fact_counts)
def test_a_goal_that_just_fails_is_never_proven(nest, count):
    facts = assume_facts(nest, count)
    index = nest.sample(nest.random.randint(1, 3)).index
    index += sum(fact * nest.random.randint(-1, 2) for fact in facts)
    values = nest.values(index)
    assert not proves(index - min(values) - 1, facts)
    assert not proves(max(values) - 1 - index, facts)


@given(nests, fact_counts)
def test_simplify_keeps_the_value(nest, count):
    facts = assume_facts(nest, count)
    index = nest.sample().index + sum(minimum(fact, nest.random.randint(0, 1)) for fact in facts)
    assert nest.values(simplify(index, facts)) == nest.values(index)


@given(nests, st.integers(0, 2))
def test_span_holds_every_value(nest, fixed):
    (index, values), free = nest.sample(), nest.loops[fixed:]
    base, width = span(index, free)
    assert base.vars.isdisjoint(free) and width.is_size
    for low, reach, value in zip(nest.values(base), nest.values(width), values, strict=True):
        assert low <= value <= low + reach


@given(nests, st.integers(-4, 4))
def test_solve_is_exact(nest, slope):
    loop = nest.loops[-1]
    fact = nest.sample(2).index + loop.index * slope
    start, stop = solve(fact, loop)
    for point in nest.points:
        if start is not None:
            assert (point[loop] >= start.evaluate(point)) == (fact.evaluate(point) >= 0)
        if stop is not None:
            assert (point[loop] < stop.evaluate(point)) == (fact.evaluate(point) >= 0)


def test_a_split_loop_is_proven_inside_its_extent():
    n = Var("n").index
    outer = Var("outer", n.ceildiv(8)).index
    inner = Var("inner", minimum(8, n - outer * 8)).index
    assert proves(n - 1 - outer * 8 - inner)


def test_facts_decide_goals_and_minima():
    n, i = Var("n").index, Var("i", 100).index
    assert not proves(n - i)
    assert proves(n - i, [n - i - 8])
    assert simplify(minimum(8, n - i), [n - i - 8]).value == 8
