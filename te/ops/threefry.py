"""Threefry-2x32 with 20 rounds, the counter-based generator of Salmon and others (SC 2011).

It needs only 32-bit additions, rotations and exclusive ors, which every vector unit has.
"""

from te.expr import Expr

type Words = tuple[Expr, Expr]  # two uint32, the low one first

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_GROUPS = 5  # of four rounds, with the key added after each


def threefry(key: Words, counter: Words) -> Words:
    keys = (*key, key[0] ^ key[1] ^ _PARITY)
    a, b = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, _GROUPS + 1):
        for bits in _ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return a, b
