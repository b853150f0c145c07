"""Times tensorc's OpenCL kernels beside PyTorch's, on one NVIDIA GPU.

It needs torch and torchvision. Both sides work in strict float32 on arrays that stay on the device,
and are checked against PyTorch in float64. A time is that of one call in a queue of several, so
it is the longer of the device's work and the host's.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

import numpy as np
import torch
from pyopencl.array import to_device

import tensorc
from benchmarks import timing
from benchmarks.gpu.rows import KERNELS, NETWORKS, Row
from benchmarks.model import Array, Call, Result
from tensorc import te

QUEUED = 20  # calls before each wait
TOLERANCE = 1e-4  # as a share of the largest result


def measure(row: Row, target: tensorc.OpenCL, rounds: int) -> Result:
    random = np.random.default_rng(0)
    arrays, constants = (
        [random.standard_normal(shape, np.float32) for shape in shapes]
        for shapes in (row.inputs, row.constants)
    )
    inputs = [te.placeholder(shape) for shape in row.inputs]
    outputs = row.ours(*inputs, *map(te.constant, constants))
    kernel = tensorc.build(inputs, outputs if isinstance(outputs, tuple) else [outputs], target)
    ours = partial(kernel, *(to_device(target.queue, x) for x in arrays))
    ours = partial(ours, out=ours())
    operands = [torch.from_numpy(x).cuda() for x in (*arrays, *constants)]
    theirs = partial(row.theirs, *operands)
    theirs()  # cuDNN searches for its best algorithm

    sides = {
        "tensorc": _queued(ours, target.queue.finish),
        "PyTorch": _queued(theirs, torch.cuda.synchronize),
    }
    turns = timing.take_turns(sides, rounds)
    seconds = {side: time / QUEUED for side, time in timing.medians(turns).items()}

    expected = row.theirs(*(x.double() for x in operands)).cpu().numpy()
    ours()[0].set(np.full(expected.shape, -7, ours()[0].dtype))  # so that all must be written
    results = {"tensorc": ours()[0].get(), "PyTorch": theirs().cpu().numpy()}
    errors = {side: _error(result, expected) for side, result in results.items()}
    return Result(
        seconds,
        ratio=seconds["PyTorch"] / seconds["tensorc"],
        steady=timing.are_steady(turns),
        errors=errors,
        failures=[f"{side} is off by {e:.1e}" for side, e in errors.items() if not e <= TOLERANCE],
    )


def _queued(call: Call, wait: Callable[[], object]) -> Call:
    def run() -> None:
        for _ in range(QUEUED):
            call()
        wait()

    return run


def _error(result: Array, expected: Array) -> float:
    return float(np.abs(result - expected).max() / np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    target = tensorc.OpenCL(torch.cuda.get_device_name())

    print(f"{target.identity}, PyTorch {torch.__version__}\n")
    print("| Kernel | Shapes | tensorc, µs | PyTorch, µs | Speed-up |\n|---|---|--:|--:|--:|")
    results = {}
    for name, row in (KERNELS | NETWORKS).items():
        if not options.names or any(part in name for part in options.names):
            result = results[name] = measure(row, target, options.rounds)
            times = (f"{seconds * 1e6:,.1f}" for seconds in result.seconds.values())
            notes = "".join(f" ({x})" for x in result.failures + ["unsteady"] * (not result.steady))
            print(f"| {name} | {row.sizes}", *times, f"{result.ratio:.2f}x{notes} |", sep=" | ")
    if ratios := [result.ratio for name, result in results.items() if name in KERNELS]:
        print(f"\nThe kernels' geometric mean is {geometric_mean(ratios):.2f}x.")
    return int(any(result.failures for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
