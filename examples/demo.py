"""Compiles a few operators, checks them against NumPy and prints the speed of both."""

import time
from collections.abc import Callable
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
    kernel = tensorc.build(inputs, ours(*inputs))

    expected = numpy(*arrays)
    np.testing.assert_allclose(kernel(*arrays), expected, atol=2e-5 * np.abs(expected).max())

    our_time, numpy_time = milliseconds(kernel, *arrays), milliseconds(numpy, *arrays)
    print(f"{name:<26}{our_time:>9.2f} ms{numpy_time:>9.2f} ms{numpy_time / our_time:>9.1f}x")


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


def main() -> None:
    print(f"{'float32':<26}{'tensorc':>12}{'NumPy':>12}{'speed-up':>10}")
    for example in (matmul, convolution, softmax, layer_norm, elementwise_chain):
        example()
    print("Every result matches NumPy's.")


if __name__ == "__main__":
    main()
