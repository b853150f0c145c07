"""What `test_oclgrind` runs under Oclgrind: `python -m tests.opencl.simulated JOB [ARGUMENT]`."""

import sys

import numpy as np

import tensorc
from tensorc import ops, te
from tests.opencl import hand_schedules

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, "float32")


def weights(*shape):
    return te.constant(normal(*shape))


def residual_network(x):
    x = ops.relu(ops.conv(x, weights(8, 3, 3, 3), weights(8), padding=1))
    y = ops.relu(ops.conv(x, weights(8, 8, 3, 3), padding=1))
    x = ops.relu(ops.conv(y, weights(8, 8, 1, 1)) + x)
    x = ops.flatten(ops.global_avg_pool(ops.max_pool(x, 2)))
    return ops.softmax(x @ weights(8, 10))


def conv(x, w):
    return ops.conv(x, w, padding=1)


# An operator, and the shapes of its inputs. Sizes that are named are known only at run time.
SIZES = {"m": 19, "k": 37, "n": 21}
CASES = {
    "matmul": (ops.matmul, (37, 21), (21, 70)),
    "matmul of many terms": (ops.matmul, (6, 333), (333, 7)),
    "matrix by vector": (ops.matmul, (9, 70), (70,)),
    "padded conv": (conv, (2, 3, 9, 7), (10, 3, 3, 3)),
    "strided conv": (
        lambda x: ops.conv(x, weights(9, 3, 3, 3), stride=2, padding=1),
        (1, 3, 11, 9),
    ),
    "grouped conv": (lambda x: ops.conv(x, weights(12, 2, 3, 3), groups=2), (1, 4, 7, 8)),
    "depthwise conv": (lambda x: ops.conv(x, weights(4, 1, 3, 3), groups=4), (1, 4, 7, 8)),
    "transpose": (ops.transpose, (45, 37)),
    "batched transpose": (lambda x: ops.transpose(x, (0, 2, 1)), (2, 9, 33)),
    "row sums": (lambda x: ops.sum(x, 1), (3, 333)),
    "column sums": (lambda x: ops.sum(x, 0), (333, 5)),
    "full sum": (ops.sum, (257, 257)),
    "argmax": (lambda x: ops.argmax(x, 1), (3, 333)),
    "softmax": (ops.softmax, (3, 150)),
    "layer_norm": (ops.layer_norm, (3, 150)),
    "max_pool": (lambda x: ops.max_pool(x, 3, stride=2, padding=1), (1, 3, 9, 11)),
    "avg_pool": (lambda x: ops.avg_pool(x, 3, padding=1), (1, 3, 9, 11)),
    "residual network": (residual_network, (1, 3, 6, 6)),
    "cumsum": (lambda x: ops.cumsum(x, 1), (9, 150)),
    "top_k": (lambda x: ops.top_k(x, 3)[0], (5, 150)),
    "run-time matmul": (ops.matmul, ("m", "k"), ("k", "n")),
    "run-time conv": (lambda x: ops.conv(x, weights(6, 2, 3, 3)), (2, 2, "m", "n")),
    "run-time transpose": (ops.transpose, ("k", "n")),
    "run-time softmax": (ops.softmax, (2, "k")),
    "run-time sums of sums": (lambda x: ops.softmax(ops.sum(x, 2)), (2, "m", 33)),
}
COUNTED = {
    "matmul": (ops.matmul, (64, 64), (64, 64)),
    "conv": (conv, (1, 8, 16, 16), (32, 8, 3, 3)),
}


def check(operator, *shapes, make_schedule=lambda output: None):
    sizes = {name: te.var(name) for name in SIZES}
    inputs = [te.placeholder([sizes.get(extent, extent) for extent in shape]) for shape in shapes]
    arrays = [normal(*(SIZES.get(extent, extent) for extent in shape)) for shape in shapes]
    output = operator(*inputs)
    target = tensorc.OpenCL(family="gpu")
    kernel = tensorc.build(inputs, output, target, schedule=make_schedule(output))
    expected = te.evaluate(inputs, output, *arrays)
    np.testing.assert_allclose(kernel(*arrays), expected, rtol=1e-4, atol=1e-4)


def defaults():
    for name, case in CASES.items():
        print(name, flush=True)
        check(*case)


def by_hand():
    for example in hand_schedules.SMALL_EXAMPLES:
        print(example.__name__, flush=True)
        hand_schedules.check(example, "opencl")


def tiled(name):
    check(*COUNTED[name])


def plain(name):
    check(*COUNTED[name], make_schedule=hand_schedules.plain)


def racy():
    import pyopencl as cl

    source = """kernel void reverse(global int *out) {
        local int values[8];
        values[get_local_id(0)] = get_local_id(0);
        out[get_local_id(0)] = values[7 - get_local_id(0)];
    }"""
    queue = tensorc.OpenCL().queue
    out = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 32)
    cl.Program(queue.context, source).build().reverse(queue, (8,), (8,), out).wait()


if __name__ == "__main__":
    assert "Oclgrind" in tensorc.OpenCL().identity
    globals()[sys.argv[1]](*sys.argv[2:])
