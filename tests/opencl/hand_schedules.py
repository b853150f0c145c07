"""Schedules with bindings. Each example gives its inputs, its schedule and NumPy's function."""

import numpy as np

import tensorc
from tensorc import te
from tests.schedules.support import matmul


def plain(output):
    """One work-item for each element, and nothing in local memory."""
    schedule = tensorc.Schedule(output)
    stage = schedule[output]
    for other in schedule.stages[:-1]:
        other.compute_inline()
    groups, items = stage.split(stage.fuse(*stage.axes), 64)
    stage.bind(groups, "group.x")
    stage.bind(items, "item.x")
    return schedule


def tiled_matmul_as_in_tvm():
    a, b, c = matmul(37, 45, 21, "float32")
    s = tensorc.Schedule(c)
    c_local = s.cache_write(c, "local")
    a_shared, b_shared = (s.cache_read(x, "shared", [c_local]) for x in (a, b))
    by, bx, y, x = s[c].tile(*s[c].op.axis, 16, 16)
    ty, tx, _, _ = s[c].tile(y, x, 4, 4)
    s[c].bind(by, te.thread_axis("blockIdx.y"))
    s[c].bind(bx, te.thread_axis("blockIdx.x"))
    s[c].bind(ty, te.thread_axis("threadIdx.y"))
    s[c].bind(tx, te.thread_axis("threadIdx.x"))
    s[c_local].compute_at(s[c], tx)
    ko, ki = s[c_local].split(s[c_local].op.reduce_axis[0], factor=8)
    s[c_local].reorder(ko, ki, *s[c_local].op.axis)
    for load in (s[a_shared], s[b_shared]):
        load.compute_at(s[c_local], ko)
        rows, columns = load.op.axis
        load.bind(load.split(rows, nparts=4)[0], te.thread_axis("threadIdx.y"))
        load.bind(load.split(columns, nparts=4)[0], te.thread_axis("threadIdx.x"))
    return [a, b], s, np.matmul


def shared_stage_left_unbound():
    x = te.placeholder((102,), "int32")
    y = te.compute((100,), lambda i: x[i] + x[i + 2])
    schedule = plain(y)
    schedule[schedule.cache_read(x, "shared")].compute_at(schedule[y], schedule[y].loops[0])
    return [x], schedule, lambda x: x[:-2] + x[2:]


def reduction_across_a_group():
    x, k = te.placeholder((7, 100), "int32"), te.reduce_axis(100)
    y = te.compute((7,), lambda i: te.sum(x[i, k], k))
    schedule = tensorc.Schedule(y)
    stage = schedule[y]
    groups, rows = stage.split(stage.axes[0], 3)
    stage.bind(groups, "group.x")
    stage.bind(rows, "item.y")
    stage.bind(stage.split(k, 12)[1], "item.x")
    return [x], schedule, lambda x: x.sum(1)


def no_bindings():
    a, b, c = matmul()
    return [a, b], tensorc.Schedule(c), np.matmul


def reversing_48_values_with_64_work_items():
    x = te.placeholder((48,), "int32")
    y = te.compute((48,), lambda i: x[47 - i])
    schedule = tensorc.Schedule(y)
    stage, copy = schedule[y], schedule[schedule.cache_read(x, "shared")]
    items, _ = stage.split(stage.axes[0], nparts=64)
    stage.bind(items, "item.x")
    copy.compute_at(stage, items)
    copy.bind(copy.axes[0], "item.x")
    return [x], schedule, lambda x: x[::-1]


def much_private_memory_at_a_barrier():
    """16 KB for each of 1,024 work-items is more than the stack that PoCL runs a group on."""
    x, w = te.placeholder((4096,), "int32"), te.placeholder((1024,), "int32")
    row = te.compute((1024, 4096), lambda i, j: x[j] + i.astype("int32"))
    y = te.compute((1024,), lambda i: row[i, w[1023 - i] % 4096])
    schedule = tensorc.Schedule(y)
    stage = schedule[y]
    stage.bind(stage.axes[0], "item.x")
    schedule[row].compute_at(stage, stage.axes[0])
    schedule[schedule.cache_read(w, "shared")].compute_at(stage, stage.axes[0])
    return [x, w], schedule, lambda x, w: x[w[::-1]] + np.arange(1024)


SMALL_EXAMPLES = (
    tiled_matmul_as_in_tvm,
    shared_stage_left_unbound,
    reduction_across_a_group,
    no_bindings,
    reversing_48_values_with_64_work_items,
)
EXAMPLES = (*SMALL_EXAMPLES, much_private_memory_at_a_barrier)


def check(example, target):
    inputs, schedule, function = example()
    random = np.random.default_rng(0)
    arrays = [random.integers(-99, 99, x.shape).astype(x.dtype) for x in inputs]
    kernel = tensorc.build(inputs, schedule.outputs[0], target, schedule=schedule)
    np.testing.assert_array_equal(kernel(*arrays), function(*arrays))
