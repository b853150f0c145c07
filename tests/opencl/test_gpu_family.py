"""How the GPU family's kernels go through memory, and schedules with bindings written by hand."""

from dataclasses import replace

import numpy as np
import pytest

import tensorc
from codegen import ir
from schedules.rules import apply_defaults
from te.interpret import interpret
from te.node import Op
from tensorc import ops, te
from tests.opencl import hand_schedules
from tests.schedules.devices import assert_barriers_are_uniform, gpu, lowered
from tests.schedules.support import matmul

WAVE = 32  # work-items whose accesses a GPU serves together
BANKS = 32  # of local memory, each 4 bytes wide
SECTOR = 32  # bytes, the least that it fetches


def accesses(inputs, schedule):
    """Each access's buffer, whether that is global, and the bytes that one wave starts at.

    The addresses are the real ones, in the first iteration of each loop.
    """
    for kernel in lowered(inputs, schedule, gpu()).kernels:
        grid, statements = kernel.grid, list(ir.statements(kernel.body))
        wave = np.arange(min(WAVE, grid.size))
        points = dict(zip(grid.items, np.unravel_index(wave, grid.shape, order="F"), strict=True))
        points |= {group: group.extent.const // 2 for group in grid.groups}  # away from the edges
        points |= {var: value.evaluate(points) for var, value in grid.ids.items()}
        for loop in (s for s in statements if isinstance(s, ir.For)):
            points[loop.var] = loop.start.evaluate(points)
        on_chip = {s.buffer for s in statements if isinstance(s, ir.Allocate)}
        for load in (part for part in ir.nodes(kernel.body) if part.op is Op.LOAD):
            access = ir.Access.of(load)
            (is_made,) = interpret([access.guard], points, {})
            _, offsets, is_made = np.broadcast_arrays(wave, access.offset.evaluate(points), is_made)
            addresses = np.unique(offsets[is_made]) * load.dtype.itemsize
            if len(addresses) > 1:  # one address is read once for the whole wave
                yield access.buffer, access.buffer not in on_chip, addresses


def fetched_per_byte_used(inputs, schedule):
    """For each tensor in global memory, at its worst access."""
    worst = {}
    for buffer, is_global, addresses in accesses(inputs, schedule):
        if is_global:
            fetched = len(np.unique(addresses // SECTOR)) * SECTOR
            ratio = fetched / (len(addresses) * buffer.dtype.itemsize)
            worst[buffer.name] = max(worst.get(buffer.name, 0), ratio)
    return worst


def weights(*shape):
    return te.constant(np.ones(shape, "float32"))


@pytest.mark.parametrize(
    ("operator", "shapes"),
    [
        pytest.param(lambda a, b: ops.relu(a + b), [(300, 200), (200,)], id="elementwise"),
        pytest.param(ops.transpose, [(300, 200)], id="transpose"),
        pytest.param(lambda a: ops.transpose(a, (0, 2, 3, 1)), [(2, 64, 32, 32)], id="to NHWC"),
        pytest.param(lambda a: ops.sum(a, 1), [(256, 1024)], id="row sums"),
        pytest.param(lambda a: ops.sum(a, 0), [(2048, 512)], id="column sums"),
        pytest.param(ops.sum, [(1024, 1024)], id="full sum"),
        pytest.param(ops.softmax, [(128, 768)], id="softmax"),
        pytest.param(lambda a: ops.softmax(a, 0), [(128, 768)], id="softmax of columns"),
        pytest.param(ops.matmul, [(512, 256), (256, 384)], id="matmul"),
        pytest.param(lambda a, b: ops.transpose(a) @ b, [(256, 512), (256, 384)], id="a.T @ b"),
        pytest.param(lambda a, b: a @ ops.transpose(b), [(512, 256), (384, 256)], id="a @ b.T"),
        pytest.param(ops.matmul, [(512, 1024), (1024,)], id="matrix by vector"),
        pytest.param(ops.matmul, [(1024,), (1024, 512)], id="vector by matrix"),
        pytest.param(
            lambda a, w: ops.conv(a, w, padding=1), [(1, 64, 56, 56), (64, 64, 3, 3)], id="conv"
        ),
        pytest.param(
            lambda a: ops.conv(a, weights(64, 64, 1, 1)), [(1, 64, 56, 56)], id="pointwise conv"
        ),
        pytest.param(
            lambda a: ops.conv(a, weights(64, 1, 3, 3), padding=1, groups=64),
            [(1, 64, 56, 56)],
            id="depthwise conv",
        ),
    ],
)
def test_neighbouring_work_items_touch_neighbouring_addresses(operator, shapes):
    inputs = [te.placeholder(shape, name=name) for shape, name in zip(shapes, "ab", strict=False)]
    schedule = apply_defaults(tensorc.Schedule(operator(*inputs)), gpu())
    ratios = fetched_per_byte_used(inputs, schedule)
    assert ratios
    assert max(ratios.values()) <= 1.5, ratios  # a run may start and end inside a sector


@pytest.mark.parametrize("operator", [ops.transpose, lambda a: ops.sum(a, 1)])
def test_one_work_item_for_each_result_does_not(operator):
    a = te.placeholder((256, 256), name="a")
    assert fetched_per_byte_used([a], hand_schedules.plain(operator(a)))["a"] == SECTOR / 4


@pytest.mark.parametrize("operator", [ops.transpose, lambda a: a @ ops.relu(a + 1)])
def test_a_wave_is_spread_over_the_banks_of_local_memory(operator):
    a = te.placeholder((512, 512))
    made = accesses([a], apply_defaults(tensorc.Schedule(operator(a)), gpu()))
    patterns = [at // 4 for buffer, _, at in made if buffer.is_local]
    assert patterns
    for words in patterns:
        run = np.gcd.reduce([4, *np.diff(words)])  # so many neighbours are moved as one vector
        assert np.bincount(words % BANKS).max() <= max(run, 2)


def test_the_next_slice_is_fetched_before_this_one_is_used():
    a, b = te.placeholder((64, 96), name="a"), te.placeholder((96, 64), name="b")
    (kernel,) = lowered([a, b], apply_defaults(tensorc.Schedule(a @ b), gpu()), gpu()).kernels
    (loop,) = (
        x for x in ir.statements(kernel.body) if isinstance(x, ir.For) and ir.barriers(x.body)
    )
    first = next(n for n, statement in enumerate(loop.body) if isinstance(statement, ir.Barrier))
    before, after = (
        {part.attr.name for part in ir.nodes(block) if part.op is Op.LOAD} & {"a", "b"}
        for block in (loop.body[:first], loop.body[first:])
    )
    assert (before, after) == (set(), {"a", "b"})


@pytest.mark.parametrize(("size", "kernels"), [(64, 2), (2048, 1)])
def test_groups_share_the_terms_of_a_product_with_few_results(size, kernels):
    a, b = te.placeholder((size, 1024)), te.placeholder((1024, size))
    schedule = apply_defaults(tensorc.Schedule(ops.relu(a @ b)), gpu())
    assert len(lowered([a, b], schedule, gpu()).kernels) == kernels


@pytest.mark.parametrize("own_columns", [False, True])
def test_the_largest_tiles_are_exact(own_columns):
    target = tensorc.OpenCL(family="gpu")
    target.machine = replace(gpu(cores=1), registers=64)
    random = np.random.default_rng(0)
    x, w = (random.integers(-4, 5, s).astype("float32") for s in [(2, 16, 9, 14), (61, 16, 3, 3)])
    image = te.placeholder(x.shape)
    y = ops.conv(image, te.constant(w), padding=1)
    knobs = tensorc.Knobs({"own_columns": own_columns})
    schedule = apply_defaults(tensorc.Schedule(y), target.machine, knobs_for=lambda _: knobs)
    assert knobs.asked["tile_rows"].value == knobs.asked["tile_columns"].value == 8
    kernel = tensorc.build([image], y, target, schedule=schedule)
    np.testing.assert_array_equal(kernel(x), te.evaluate([image], y, x))


@pytest.mark.parametrize(("rows", "items"), [(100, 1), (4096, 8), (2**20, 256)])
def test_a_program_with_branches_gets_the_smallest_groups_that_fill_the_device(rows, items):
    x = te.placeholder(rows, "int32")

    def halve_until_small(p, row):
        rest = p.variable(x[row], "int32")
        with p.loop_while(lambda: rest.value > 9):
            rest.value //= 2
        return rest.value

    schedule = apply_defaults(tensorc.Schedule(te.program((rows,), halve_until_small)), gpu())
    assert [kernel.grid.size for kernel in lowered([x], schedule, gpu()).kernels] == [items]


@pytest.mark.parametrize("items", [2, 3, 8, 9, 24, 64, 100, 256])
def test_a_tree_merges_any_number_of_work_items(items):
    x, k = te.placeholder((3, 300), "int32"), te.reduce_axis(300)
    y = te.compute(3, lambda i: te.sum(x[i, k], k))
    schedule = tensorc.Schedule(y)
    schedule[y].bind(schedule[y].axes[0], "group.x")
    schedule[y].bind(schedule[y].split(k, items)[1], "item.x")
    values = np.random.default_rng(0).integers(1, 2**20, (3, 300), "int32")
    kernel = tensorc.build([x], y, "opencl", schedule=schedule)
    np.testing.assert_array_equal(kernel(values), values.sum(1))


def test_the_names_of_loops_stay_short():
    x = te.placeholder((2, 64, 56, 56))
    schedule = apply_defaults(tensorc.Schedule(ops.conv(x, weights(64, 64, 3, 3))), gpu())
    assert max(len(loop.name) for stage in schedule.stages for loop in stage.loop_vars) <= 32


@pytest.mark.parametrize("target", ["c", "opencl"])
@pytest.mark.parametrize("example", hand_schedules.EXAMPLES, ids=lambda example: example.__name__)
def test_a_hand_schedule_is_exact(example, target):
    hand_schedules.check(example, target)


@pytest.mark.parametrize("example", hand_schedules.EXAMPLES, ids=lambda example: example.__name__)
def test_every_work_item_reaches_every_barrier(example):
    inputs, schedule, _ = example()
    program = lowered(inputs, schedule, gpu())
    assert_barriers_are_uniform(program)
    has_barrier = any(ir.barriers(kernel.body) for kernel in program.kernels)
    assert has_barrier == (example is not hand_schedules.no_bindings)


def test_groups_may_not_share_a_reduction():
    *_, c = matmul()
    stage = tensorc.Schedule(c)[c]
    with pytest.raises(tensorc.ScheduleError, match="groups would race"):
        stage.bind(stage.reduce_axes[0], "group.x")


def test_two_loops_may_not_take_the_same_ids():
    *_, c = matmul()
    stage = tensorc.Schedule(c)[c]
    stage.bind(stage.axes[0], "item.y")
    with pytest.raises(tensorc.ScheduleError, match=r"bound to item\.y already"):
        stage.bind(stage.axes[1], "item")


@pytest.mark.parametrize(
    ("scope", "binding", "reason"),
    [("shared", "group.y", "other groups would read"), ("private", "item.x", "just a part of it")],
)
def test_an_inner_stage_may_not_be_read_before_it_is_whole(scope, binding, reason):
    a, _, c = matmul()
    schedule = tensorc.Schedule(c)
    copy = schedule[schedule.cache_read(a, scope)]
    copy.compute_at(schedule[c], schedule[c].axes[0])
    with pytest.raises(tensorc.ScheduleError, match=reason):
        copy.bind(copy.axes[1], binding)


@pytest.mark.parametrize(
    ("length", "reason"), [(2**20, "the device allows"), (te.var("n"), "length is not fixed")]
)
def test_a_group_must_fit_the_device(length, reason):
    x = te.placeholder((length,))
    y = x + 1
    schedule = tensorc.Schedule(y)
    schedule[y].bind(schedule[y].axes[0], "item.x")
    with pytest.raises(tensorc.ScheduleError, match=reason):
        tensorc.build([x], y, "opencl", schedule=schedule)


@pytest.mark.parametrize(
    ("depth", "reason"), [(2**26, "but the device has"), (te.var("n"), "not fixed")]
)
def test_a_shared_stage_must_fit_local_memory(depth, reason):
    a, b, c = matmul(depth=depth)
    schedule = tensorc.Schedule(c)
    i, j = schedule[c].axes
    schedule[c].bind(j, "item.x")
    schedule[schedule.cache_read(a, "shared")].compute_at(schedule[c], i)
    with pytest.raises(tensorc.ScheduleError, match=reason):
        tensorc.build([a, b], c, "opencl", schedule=schedule)


def test_loops_around_a_barrier_must_be_as_long_as_the_group():
    a, b, c = matmul(columns=4, depth=6)
    schedule = tensorc.Schedule(c)
    j = schedule[c].axes[1]
    schedule[c].bind(j, "item.x")
    copy = schedule[schedule.cache_read(a, "shared")]
    copy.compute_at(schedule[c], j)
    copy.bind(copy.axes[1], "item.x")
    with pytest.raises(tensorc.ScheduleError, match="all 6 work-items must reach the barriers"):
        tensorc.build([a, b], c, "opencl", schedule=schedule)


def test_unrolling_does_not_multiply_barriers():
    def kernel(is_unrolled):
        a, b, c = matmul(rows=64, columns=4, depth=4)
        schedule = tensorc.Schedule(c)
        i, j = schedule[c].axes
        schedule[c].bind(j, "item.x")
        schedule[schedule.cache_read(a, "shared")].compute_at(schedule[c], i)
        if is_unrolled:
            schedule[c].unroll(i)
        return tensorc.build([a, b], c, "opencl", schedule=schedule)

    unrolled = kernel(True)
    assert unrolled.source.count("barrier(") == kernel(False).source.count("barrier(") > 0
    x = np.arange(256, dtype="int32").reshape(64, 4)
    np.testing.assert_array_equal(unrolled(x, x[:4]), x @ x[:4])


def test_only_rows_that_the_caller_never_sees_may_be_padded():
    a, b, c = matmul()
    schedule = tensorc.Schedule(c)
    with pytest.raises(tensorc.ScheduleError, match="it is an output"):
        schedule[c].pad_rows()
    with pytest.raises(tensorc.ScheduleError, match="an integer from 0"):
        schedule[schedule.cache_read(a, "shared")].pad_rows(-1)
    with pytest.raises(tensorc.ScheduleError, match="not one of its axes"):
        schedule[schedule.cache_read(b, "shared")].pad_rows(axis=schedule[c].axes[0])
