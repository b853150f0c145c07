"""The rules go by the structure of a formula, and take time in proportion to the graph."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import tensorc
from schedules.machine import INSTRUCTION_SETS
from schedules.rules import apply_defaults
from schedules.schedule import Schedule
from tensorc import ops, te
from tests.schedules.devices import gpu

MACHINE = replace(INSTRUCTION_SETS["avx2"], cores=4)
OPENCL_CPU = replace(MACHINE, isa="opencl", groups=replace(gpu().groups, is_gpu=False))

each_machine = pytest.mark.parametrize(
    "machine", [MACHINE, OPENCL_CPU, gpu()], ids=["c", "opencl-cpu", "opencl-gpu"]
)


def scheduled(outputs, machine):
    return apply_defaults(Schedule(outputs), machine)


def tiling(outputs, machine=MACHINE):
    """The loops of every stage, without their names."""
    return [
        [(str(x.extent), stage.kinds.get(x)) for x in stage.loop_vars]
        for stage in scheduled(outputs, machine).stages
    ]


def stored_whole(outputs, machine):
    return [x for x in scheduled(outputs, machine).stages if x.place is None and not x.is_constant]


def weights(*shape):
    return te.constant(np.ones(shape, "float32"))


@pytest.mark.parametrize(("m", "k", "n"), [(512, 512, 512), (67, 71, 73), (1, 1024, 1024)])
@each_machine
def test_a_matmul_by_hand_is_tiled_like_the_librarys(m, k, n, machine):
    a, b, r = te.placeholder((m, k)), te.placeholder((k, n)), te.reduce_axis(k)
    by_hand = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], r))
    assert tiling(by_hand, machine) == tiling(ops.matmul(a, b), machine)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1)])
@each_machine
def test_a_convolution_by_hand_is_tiled_like_the_librarys(taps, stride, machine):
    x, w = te.placeholder((1, 32, 30, 30)), weights(64, 32, taps, taps)
    library = ops.conv(x, w, stride=stride)
    c, ky, kx = te.reduce_axis(32), te.reduce_axis(taps), te.reduce_axis(taps)

    def element(n, o, i, j):
        return te.sum(x[n, c, i * stride + ky, j * stride + kx] * w[o, c, ky, kx], [c, ky, kx])

    assert tiling(te.compute(library.shape, element), machine) == tiling(library, machine)


def test_a_chain_is_one_loop():
    x = te.placeholder((4, 5, 6))
    y = ops.relu(x)
    assert tiling(ops.add(ops.multiply(y, 2), ops.negative(y))) == [[("120", "vectorized")]]


@pytest.mark.parametrize(
    "anchor",
    [
        lambda x: ops.matmul(x, weights(28, 64)),
        lambda x: ops.conv(x, weights(64, 32, 1, 1)),
        lambda x: ops.conv(x, weights(64, 32, 3, 3)),
        lambda x: ops.max_pool(x, 3, padding=1),
        lambda x: ops.sum(x, 3),
    ],
)
@each_machine
def test_an_epilogue_is_fused(anchor, machine):
    y = ops.relu(ops.add(anchor(te.placeholder((1, 32, 28, 28))), 1))
    stored = [stage.tensor for stage in stored_whole(y, machine)]
    if machine.is_gpu:  # whose groups share the terms when there are so few results
        stored = [tensor for tensor in stored if tensor.name != "conv_partial"]
    assert stored == [y]


def test_a_formula_of_many_loads_takes_one_vector_at_a_time():
    x = te.placeholder((40, 200))
    y = te.compute((200,), lambda i: sum(x[row, i] for row in range(40)))
    assert tiling(y)[0][-1] == ("8", "vectorized")


def test_a_window_of_run_time_size_keeps_its_taps_rolled():
    x = te.placeholder((1, 8, te.var("h"), te.var("w")))
    assert sum(loops.count(("3", None)) for loops in tiling(ops.max_pool(x, 3))) == 2


def test_bytes_are_transposed_in_small_tiles():
    y = ops.transpose(te.placeholder((512, 512), "uint8"))
    assert tiling(y)[0][-2:] == [("16", "unrolled"), ("16", "vectorized")]


def chain(count):
    x = te.placeholder((64, 64))
    for step in range(count):
        x = ops.add(x, step) if step % 2 else ops.tanh(x)
    return x


def diamonds(count):
    x = te.placeholder((64, 64))
    for _ in range(count):
        x = ops.add(ops.tanh(x), x)
    return x


def fan(count):
    x = y = ops.exp(te.placeholder((64, 64)))
    for _ in range(count):
        y = ops.add(ops.matmul(y, y), x)
    return y


def layers(count):
    x, w = te.placeholder((1, 8, 8, 8)), weights(8, 8, 3, 3)
    for step in range(count):
        x = ops.softmax(x) if step % 3 == 2 else ops.relu(ops.add(ops.conv(x, w, padding=1), x))
    return x


def calls_to_schedule(outputs, machine):
    """A measure of time that does not depend on what else the computer is doing."""
    count = 0

    def tally(*_):
        nonlocal count
        count += 1

    previous = sys.getprofile()
    sys.setprofile(tally)
    try:
        scheduled(outputs, machine)
    finally:
        sys.setprofile(previous)
    return count


@pytest.mark.parametrize(
    ("graph", "count"), [(chain, 300), (diamonds, 300), (fan, 60), (layers, 30)]
)
@pytest.mark.parametrize("machine", [MACHINE, gpu()], ids=["cpu", "gpu"])
def test_time_is_nearly_linear(graph, count, machine):
    whole, half = (calls_to_schedule(graph(n), machine) for n in (count, count // 2))
    assert whole < 2.3 * half


def test_an_outer_product_is_vectorized_along_the_rows_of_its_result():
    c = ops.matmul(te.placeholder((3000, 1)), te.placeholder((1, 2000)))
    assert re.search(r"for j\w* in range\(\d+\):  # vectorized", str(scheduled(c, MACHINE)))


@pytest.mark.parametrize("rows", [8, 16, 24, 48])
def test_large_weights_are_packed_and_prefetched_whichever_way_round_they_run(rows):
    c = ops.matmul(te.placeholder((rows, 4096)), weights(4096, 1024))
    stage = next(x for x in scheduled(c, MACHINE).stages if x.is_reduction)
    (prefetch,) = (x for x in stage.prefetches if x.tensor is not c)
    assert stage.schedule[prefetch.tensor].is_constant


def test_a_reshape_that_cannot_be_inlined_shares_its_sources_memory(target):
    x, ids = te.placeholder((4, 6), "int32"), te.placeholder((3,), "int32")
    sums = ops.cumsum(x, 1, "int32")
    flat = ops.reshape(x, 24)
    outputs = [ops.reshape(sums, 24), ops.reshape(sums, (2, 12)), ops.take(flat, ids), flat + 0]
    outputs += [ops.reshape(x, (3, 8))]
    schedule = tensorc.default_schedule(outputs, target)
    assert schedule[flat].view_of is x
    assert sum(schedule[y].view_of is not None for y in outputs) == 1
    a, b = np.arange(24, dtype="int32").reshape(4, 6), np.array([23, 0, 7], "int32")
    results = tensorc.build([x, ids], outputs, target)(a, b)
    for result, expected in zip(results, (a.cumsum(1), a.cumsum(1), b, a, a), strict=True):
        assert result.ravel().tolist() == expected.ravel().tolist()


def test_what_is_declared_twice_is_computed_once():
    a, b = te.placeholder((9, 7), "int32"), te.placeholder((7, 7), "int32")
    y = ops.abs(a @ b) @ b - ops.abs(a @ b) @ b.T + (a @ b.T)
    schedule = tensorc.default_schedule(y)
    assert sum(stage.is_reduction for stage in schedule.stages) == 4
    p, q = (np.random.default_rng(0).integers(-9, 9, x.shape, "int32") for x in (a, b))
    expected = abs(p @ q) @ q - abs(p @ q) @ q.T + p @ q.T
    assert np.array_equal(tensorc.build([a, b], y, schedule=schedule)(p, q), expected)


@pytest.mark.parametrize(("columns", "is_along_terms"), [(9, True), (8, False), (16, False)])
def test_a_narrow_product_runs_along_its_terms_if_its_columns_would_waste_lanes(
    columns, is_along_terms
):
    c = te.placeholder((1000, 700)) @ te.placeholder((700, columns))
    stage = scheduled(c, MACHINE)[c]
    assert (stage.loops[-1].var in stage.reducing) == is_along_terms
