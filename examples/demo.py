"""The whole job: declare, compile, check and time on C and OpenCL, then export and run from C."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import tensorc
from tensorc import ops, te

Array = NDArray[np.float32]
random = np.random.default_rng(0)


def matmul() -> None:
    """A formula of your own gets the same fast schedule as the library's operators."""

    def ours(a: te.Tensor, b: te.Tensor) -> Any:
        k = te.reduce_axis(512, name="k")
        return te.compute((512, 512), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")

    compare("matmul 512x512x512", ours, np.matmul, normal(512, 512), normal(512, 512))


def convolution() -> None:
    """Constant weights are transformed and packed once, at build time."""
    weights = normal(64, 64, 3, 3)

    def ours(x: te.Tensor) -> te.Tensor:
        return ops.relu(ops.conv(x, te.constant(weights, name="weights"), padding=1))

    def numpy(x: Array) -> Any:
        padded = np.pad(x[0], [(0, 0), (1, 1), (1, 1)])
        shifted = sliding_window_view(padded, x.shape[1:])[0]  # One view of x for each tap.
        return np.maximum(np.tensordot(weights, shifted, ([1, 2, 3], [2, 0, 1])), 0)[None]

    compare("conv 3x3 + relu 64x56x56", ours, numpy, normal(1, 64, 56, 56))


def softmax() -> None:
    def numpy(x: Array) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    compare("softmax 1024x1024", ops.softmax, numpy, normal(1024, 1024))


def layer_norm() -> None:
    def numpy(x: Array) -> Any:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    compare("layer_norm 1024x1024", ops.layer_norm, numpy, normal(1024, 1024))


def elementwise_chain() -> None:
    """Five operators become one loop, with no arrays in between."""
    compare(
        "tanh(relu(a*b + c)) * a",
        lambda a, b, c: ops.tanh(ops.relu(a * b + c)) * a,
        lambda a, b, c: np.tanh(np.maximum(a * b + c, 0)) * a,
        *normal(3, 1024, 1024),
    )


def compare(
    name: str, ours: Callable[..., te.Tensor], numpy: Callable[..., Array], *arrays: Array
) -> None:
    inputs = [te.placeholder(x.shape, "float32", name=f"x{i}") for i, x in enumerate(arrays)]
    targets = ["c", "opencl"] if tensorc.opencl_devices() else ["c"]
    kernels = [tensorc.build(inputs, ours(*inputs), target) for target in targets]
    for kernel in kernels:
        check(kernel(*arrays), numpy(*arrays))

    times = [milliseconds(function, *arrays) for function in (numpy, *kernels)]
    speeds = (f"{own:>9.2f} ms{times[0] / own:>6.1f}x" for own in times[1:])
    print(f"{name:<26}{times[0]:>9.2f} ms{''.join(speeds)}")


def check(actual: Array, expected: Array) -> None:
    np.testing.assert_allclose(actual, expected, atol=2e-5 * np.abs(expected).max())


def export(folder: Path) -> None:
    """A classifier for any batch becomes a C library, which a C program calls with no Python."""
    hidden, last = normal(256, 784) / 28, normal(10, 256) / 16
    images = te.placeholder((te.var("batch"), 784), name="images")
    features = ops.relu(ops.dense(images, te.constant(hidden, name="hidden")))
    scores = ops.softmax(ops.dense(features, te.constant(last, name="last")))
    tensorc.export([images], scores, folder, name="digits")
    print(f"\nExported to {folder}: {' '.join(sorted(x.name for x in folder.glob('*.[ch]')))}")

    data = normal(32, 784)
    data.tofile(folder / "images.bin")
    for command in (["make", "--silent"], ["./digits_example", "32", "images.bin", "scores.bin"]):
        print("$", *command, flush=True)
        subprocess.run(command, cwd=folder, check=True)
    powers = np.exp(np.maximum(data @ hidden.T, 0) @ last.T)
    from_c = np.fromfile(folder / "scores.bin", np.float32).reshape(32, 10)
    check(from_c, powers / powers.sum(-1, keepdims=True))


def milliseconds(function: Callable[..., object], *arrays: Array) -> float:
    time.sleep(0.15)  # The other library's idle threads keep spinning for a while.
    samples = []
    for _ in range(30):
        start = time.perf_counter()
        function(*arrays)
        samples.append(time.perf_counter() - start)
    return median(samples) * 1e3


def normal(*shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def main(folder: Path | None = None) -> None:
    devices = tensorc.opencl_devices()
    print(f"OpenCL: {tensorc.OpenCL().identity if devices else 'no device was found'}\n")
    print(f"{'float32':<26}{'NumPy':>12}{'tensorc, C':>19}{'tensorc, OpenCL' * bool(devices):>19}")
    for example in (matmul, convolution, softmax, layer_norm, elementwise_chain):
        example()
    with tempfile.TemporaryDirectory() as scratch:
        export(folder or Path(scratch))
    print("Every result matches NumPy's.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/demo"))
