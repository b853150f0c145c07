"""Shapes that nobody tuned for, drawn from the range that each group's fixed shapes span."""

import math
from random import Random

from benchmarks import cases
from benchmarks.model import Case


def size_between(random: Random, low: int, high: int) -> int:
    """A size that is as likely to fall in one octave as in any other."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def matmul(random: Random) -> Case:
    sizes = [size_between(random, 64, 2048) for _ in range(3)]
    if random.random() < 0.5:
        sizes[random.choice([0, 2])] = size_between(random, 1, 32)
    return cases.matmul(*sizes)


def conv3x3(random: Random) -> Case:
    return cases.conv(
        3,
        size_between(random, 64, 256),
        size_between(random, 64, 256),
        size_between(random, 14, 56),
    )


def conv(random: Random) -> Case:
    channels, filters, size = (
        size_between(random, 16, 512),
        size_between(random, 16, 512),
        size_between(random, 7, 56),
    )
    stride = random.choice([1, 2])
    return random.choice(
        [
            cases.conv(1, channels, filters, size, stride=stride),
            cases.conv(3, channels, filters, size, stride=2),
            cases.conv(
                random.choice([3, 5, 7]), 3, size_between(random, 16, 64), 4 * size, stride=2
            ),
            cases.depthwise(random.choice([3, 5]), channels, size, stride=stride),
        ]
    )


def softmax(random: Random) -> Case:
    return cases.softmax(size_between(random, 64, 4096), size_between(random, 64, 1024))


def layer_norm(random: Random) -> Case:
    return cases.layer_norm(size_between(random, 64, 4096), size_between(random, 64, 1024))


def chain(random: Random) -> Case:
    return random.choice([cases.tanh_chain, cases.arithmetic_chain])(
        size_between(random, 2**14, 2**22)
    )


def other(random: Random) -> Case:
    channels, size = size_between(random, 16, 256), size_between(random, 14, 112)
    rows, columns = size_between(random, 256, 2048), size_between(random, 256, 2048)
    return random.choice(
        [
            cases.max_pool(3, channels, size, stride=2),
            cases.avg_pool(2, channels, size),
            cases.sum_along(random.choice([0, 1]), rows, columns),
            cases.transpose(rows, columns),
        ]
    )


def matmul_as_formula(random: Random) -> Case:
    return cases.matmul_as_formula(*(size_between(random, 512, 1024) for _ in range(3)))


def any_operator(random: Random) -> Case:
    return random.choice([matmul, conv3x3, softmax, layer_norm])(random)
