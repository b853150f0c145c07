"""Scans, scatters, programs and sizes from values, on the evaluator and on every target."""

import numpy as np
import pytest

import tensorc
from tensorc import ops, te

random = np.random.default_rng(0)


@pytest.fixture(params=["evaluator", "c", "cpu", "gpu"])
def build(request):
    if request.param == "evaluator":
        return lambda inputs, outputs: lambda *arrays: te.evaluate(inputs, outputs, *arrays)
    target = "c" if request.param == "c" else tensorc.OpenCL(family=request.param)
    return lambda inputs, outputs: tensorc.build(inputs, outputs, target)


def integers(*shape, high=9):
    return random.integers(0, high, shape).astype("int32")


def running_sum(x, axis, **options):
    zero = te.const(0, x.dtype)
    return te.scan(x.shape, lambda total, i, j: total + x[i, j], zero, axis=axis, **options)


@pytest.mark.parametrize("shape", [(7, 19), (te.var("n"), te.var("m"))], ids=["fixed", "sizes"])
def test_scans_run_along_either_axis_in_either_direction(build, shape):
    x, a = te.placeholder(shape, "int32"), integers(7, 19)
    scans = [running_sum(x, 0), running_sum(x, -1), running_sum(x, 1, reverse=True, exclusive=True)]
    down, across, back = build([x], scans)(a)
    assert (down == a.cumsum(0)).all()
    assert (across == a.cumsum(1)).all()
    assert (back == a[:, ::-1].cumsum(1)[:, ::-1] - a).all()


def test_a_state_of_several_values_changes_all_at_once(build):
    first = te.placeholder((3,), "int64")
    y = te.scan(
        (3, 8),
        lambda pair, i, t: (pair[1], pair[0] + pair[1]),
        lambda i: (first[i], 1),
        axis=1,
        result=lambda pair, i, t: pair[0] * 0.5,
    )
    assert (build([first], y)(np.array([0, 2, 1]))[0] * 2).tolist() == [1, 1, 2, 3, 5, 8, 13, 21]


def test_a_number_as_the_first_state_takes_the_type_of_the_steps(build):
    x, k = te.placeholder((5, 3)), te.reduce_axis(3)
    y = te.scan((5,), lambda total, t: total + te.sum(x[t, k], k), 0)
    result = build([x], y)(np.ones((5, 3), "float32"))
    assert (result.dtype, result.tolist()) == ("float32", [3, 6, 9, 12, 15])


def segment_sums(ids, x, count, where=lambda i: True):
    zeros = te.compute((count, x.shape[1]), lambda i, j: te.const(0, x.dtype))
    update = lambda i, j: ((ids[i], j), x[i, j], where(i))  # noqa: E731
    return te.scatter(zeros, x.shape, update, lambda old, new: old + new)


@pytest.mark.parametrize("width", [1, 3, 37])
def test_a_scatter_combines_duplicates_and_skips_what_is_excluded(build, width):
    ids, x = te.placeholder((20,), "int32"), te.placeholder((20, width), "int32")
    y = segment_sums(ids, x, 5, lambda i: (ids[i] >= 0) & (ids[i] < 5))
    a, b = integers(20) - 2, integers(20, width)
    assert (build([ids, x], y + 1)(a, b) - 1 == [b[a == s].sum(0) for s in range(5)]).all()


def test_the_last_duplicate_wins_and_a_bad_index_is_an_error(build):
    base, ids = te.placeholder((te.var("n"),), "int32"), te.placeholder((te.var("m"),), "int32")
    kernel = build([base, ids], te.scatter(base, ids.shape, lambda i: (ids[i], i)))
    start = np.full(4, -1, "int32")
    assert kernel(start, np.array([2, 0, 2], "int32")).tolist() == [1, -1, 2, -1]
    assert kernel(start, np.array([], "int32")).tolist() == start.tolist() == [-1] * 4
    for bad in (4, -1):
        with pytest.raises(tensorc.BoundsError, match="outside"):
            kernel(start, np.array([0, bad], "int32"))


def test_a_scatter_of_constants_and_of_tuples(build):
    ids, zeros = te.constant(np.array([1, 1, 0])), te.constant(np.zeros(2, "int32"))
    merge = lambda old, new: (old[0] + new[0], te.maximum(old[1], new[1]))  # noqa: E731
    count, last = te.scatter((zeros, zeros), (3,), lambda i: (ids[i], (1, i)), merge)
    x = te.placeholder((2,), "int32")
    assert build([x], x + count * 10 + last)(np.zeros(2, "int32")).tolist() == [12, 21]


def insertion_sort(x):
    def body(p, row):
        items = p.array(x.shape[1:], x.dtype)
        with p.range(x.shape[1]) as i:
            items[i] = x[row, i]
        with p.range(1, x.shape[1]) as i:
            key, j = items[i], p.variable(i)
            with p.loop_while(lambda: (j.value > 0) & (items[j.value - 1] > key)):
                items[j.value] = items[j.value - 1]
                j.value -= 1
            items[j.value] = key
        return items

    return te.program(x.shape[:1], body)


def test_a_read_keeps_the_value_of_its_own_line(build):
    x = te.placeholder((te.var("n"), te.var("m")), "int32")
    kernel = build([x], insertion_sort(x))
    for shape in ((5, 13), (2, 1), (3, 0), (0, 3)):
        a = integers(*shape)
        assert np.array_equal(kernel(a), np.sort(a))


def test_swaps_branches_and_ranges_from_data(build):
    x, stops = te.placeholder((3, 6), "int32"), te.placeholder((3,), "int32")

    def body(p, row):
        pair, odd = p.array((2,), "int32", fill=row), p.variable(False)
        with p.range(1, stops[row]) as i:
            with p.when(x[row, i] % 2 == 1):
                pair[0], pair[1] = pair[1], pair[0]
                odd.value = ~odd.value
            with p.otherwise():
                pair[0] += x[row, i]
        return pair, odd, pair[0] * 2

    a, b = integers(3, 6), np.array([6, 0, 4], "int32")
    pairs, odds, doubles = build([x, stops], te.program((3,), body))(a, b)
    for row in range(3):
        pair = [row, row]
        for value in a[row, 1 : b[row]]:
            pair = pair[::-1] if value % 2 else [pair[0] + value, pair[1]]
        assert (pairs[row].tolist(), doubles[row]) == (pair, pair[0] * 2)
        assert odds[row] == (a[row, 1 : b[row]] % 2).sum() % 2


def test_loops_whose_bounds_are_other_loops(build):
    x = te.placeholder((19,), "int32")

    def body(p):
        later = p.array((19,), "int32")
        with p.range(19) as i:
            with p.range(i + 1, 19) as j:
                later[i] += x[j]
            with p.range(i) as j:
                later[j] += x[i]
        return later

    a = integers(19)
    assert (build([x], te.program((), body))(a) == 2 * (a[::-1].cumsum()[::-1] - a)).all()


def test_a_loop_after_a_condition_on_the_last_turn(build):
    x = te.placeholder((19,), "int32")

    def body(p):
        sums = p.array((19,), "int32")
        with p.range(19) as i:
            with p.when(i < 18):
                sums[i] += x[i + 1]
            with p.range(i) as j:
                sums[j] += x[i]
        return sums

    a = integers(19)
    expected = np.array([*a[1:], 0]) + a[::-1].cumsum()[::-1] - a
    assert (build([x], te.program((), body))(a) == expected).all()


def test_a_search_that_runs_off_the_end_is_an_error_and_not_a_hang(build):
    x = te.placeholder((4,), "int32")

    def body(p):
        i = p.variable(0)
        with p.loop_while(lambda: x[i.value] != 7):
            i.value += 1
        return i

    kernel = build([x], te.program((), body))
    assert kernel(np.array([1, 2, 7, 3], "int32")) == 2
    with pytest.raises(tensorc.BoundsError):
        kernel(np.zeros(4, "int32"))


def test_a_size_from_a_value_needs_no_new_kernel(build):
    x, count = te.placeholder((te.var("n"),), "int32"), te.placeholder((1,), "int64", "count")
    m = te.size(count[0] * 2, valid=count[0] != 3, message="three is refused")
    kernel = build([x, count], te.compute((m,), lambda i: x[i] + 1))
    a = integers(9)
    for number in (2, 0, 4, 2):
        assert np.array_equal(kernel(a, np.array([number])), a[: 2 * number] + 1)
    for number, message in (
        (3, r"three is refused, with count = \[3\]"),
        (-1, "three"),
        (5, "outside"),
    ):
        with pytest.raises(tensorc.ShapeError, match=message):
            kernel(a, np.array([number]))


def test_a_check_counts_only_on_the_chosen_side(build):
    x = te.placeholder((3,), "int32")
    y = te.compute((3,), lambda i: te.if_then_else(i > 0, te.checked(x[i], x[i] > 0, "bad"), 0))
    kernel = build([x], ops.negative(y))
    assert kernel(np.array([0, 1, 2], "int32")).tolist() == [0, -1, -2]
    with pytest.raises(tensorc.BoundsError, match="bad"):
        kernel(np.array([1, 1, 0], "int32"))


@pytest.mark.parametrize(
    ("index", "is_checked"),
    [
        (lambda v: te.minimum(te.maximum(v, 0), 15), False),
        (lambda v: v & 15, False),
        (lambda v: v % 16, False),
        (lambda v: v.astype("uint8") >> 4, False),
        (lambda v: te.if_then_else((v >= 0) & (v < 16), v, 0), False),
        (lambda v: te.minimum(te.maximum(v, 0), 16), True),
        (lambda v: te.minimum(te.maximum(v, 0) + 1, 15), True),  # the sum may wrap
        (lambda v: te.minimum(te.abs(v), 15), True),
        (lambda v: te.if_then_else(v < 16, v, 0), True),
    ],
)
def test_an_index_that_cannot_leave_its_tensor_is_not_checked(index, is_checked):
    x, ids = te.placeholder((16,)), te.placeholder((8,), "int32")
    table = te.compute((8,), lambda i: index(ids[i]))
    source = tensorc.build([x, ids], te.compute((8,), lambda i: x[table[i]])).source
    assert ("tc_report" in source) == is_checked


def leaks(p):
    with p.range(3) as i:
        pass
    return i


def reads_in_a_block_that_has_ended(p):
    a = p.variable(1)
    with p.when(a.value > 0):
        value = a.value
    return value + 1


def has_a_lone_otherwise(p):
    with p.otherwise():
        return 1


def reduces_its_own_array(p):
    a, k = p.array((3,)), te.reduce_axis(3)
    return te.sum(a[k], k)


def writes_past_the_end(p):
    a = p.array((3,))
    with p.range(3) as i:
        a[i + 1] = 1
    return a


def loops_on_a_stale_value(p):
    with p.loop_while(p.variable(1).value > 0):
        return 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (leaks, "outside the block"),
        (reads_in_a_block_that_has_ended, "outside the block"),
        (has_a_lone_otherwise, "right after"),
        (reduces_its_own_array, "outside the block|loop of te.program"),
        (writes_past_the_end, "at i = 2"),
        (loops_on_a_stale_value, "takes a function"),
        (lambda p: None, "must return"),
        (lambda: 1, "first is not an index"),
    ],
)
def test_mistakes_in_a_program_are_explained(function, message):
    with pytest.raises(tensorc.Error, match=message):
        te.program((), function)


def test_a_bad_index_in_the_body_of_a_loop_ends_it(build):
    successors = te.placeholder((3,), "int32")

    def body(p):
        at = p.variable(0)
        with p.loop_while(lambda: at.value != -1):
            at.value = successors[at.value]
        return at

    kernel = build([successors], te.program((), body))
    assert kernel(np.array([2, 9, -1], "int32")) == -1
    with pytest.raises(tensorc.BoundsError):
        kernel(np.array([1, 9, -1], "int32"))
