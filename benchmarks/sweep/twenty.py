"""The twenty float32 kernels that the headline figure is the mean of."""

from functools import partial
from random import Random

from benchmarks.operators import pooling, reductions, scans
from benchmarks.random_cases import size_between
from benchmarks.sweep import problems
from benchmarks.sweep.problems import Problem, conv, matmul, problem


def draw(random: Random) -> dict[str, Problem]:
    """The ranges keep the faster peer between about 0.02 and 20 ms on two cores."""
    size = partial(size_between, random)

    def channels(low: int, high: int) -> int:
        return 16 * size(low // 16, high // 16)

    def square(low: int, high: int) -> tuple[int, int]:
        return (size(low, high),) * 2

    def matrix() -> tuple[int, int]:
        return size(256, 2048), size(256, 2048)

    def images(low: int, high: int) -> tuple[int, ...]:
        return 1, channels(32, 96), *square(low, high)

    depth, tokens = channels(32, 256), size(64, 384)
    return {
        "large matmul": matmul(*(32 * size(22, 32) for _ in range(3))),
        "odd matmul": matmul(*(size(150, 600) | 1 for _ in range(3))),
        "tiny matmul": matmul(*(size(96, 144) for _ in range(3))),
        "dense + GELU": problems.dense_gelu(size(32, 256), channels(256, 768), channels(512, 3072)),
        "3x3 convolution, early": conv(3, channels(32, 96), channels(32, 96), square(40, 80)),
        "3x3 convolution, late": conv(3, channels(128, 320), channels(128, 320), square(12, 28)),
        "strided convolution": conv(
            3, channels(32, 128), channels(64, 256), square(28, 64), stride=2
        ),
        "1x1 convolution": conv(1, channels(64, 512), channels(64, 512), square(14, 56)),
        "depthwise convolution": conv(3, depth, depth, square(28, 112), groups=depth),
        "attention": problems.attention(1, size(4, 16), tokens, tokens, random.choice([32, 64])),
        "softmax": problem("softmax(x)", x=(size(256, 4096), size(128, 1024))),
        "layer norm": problems.layer_norm(size(256, 4096), channels(256, 1024)),
        "elementwise chain": problems.chain(size(2**16, 2**22)),
        "column sum": problem(reductions.along("sum", 0), x=matrix()),
        "argmax": problem(reductions.along("argmax", 1), x=matrix()),
        "transpose": problems.transpose(matrix(), (1, 0)),
        "max pool": problem(
            pooling.pool("max_pool", "MaxPool", 3, stride=2, padding=1), x=images(56, 160)
        ),
        "linear resize": problem(
            problems.resize(random.choice([1.5, 2, 2]), "linear"), x=images(32, 112)
        ),
        "cumsum": problem(scans.cumsum(random.choice([0, 1])), x=matrix()),
        "top-k": problem(scans.top_k(size(3, 50)), x=(size(16, 512), size(1000, 10_000))),
    }
