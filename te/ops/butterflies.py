"""The passes of a fast Fourier transform, as products with small matrices."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from te.declare import compute, constant
from te.dtypes import Array, DType
from te.expr import Expr, Size
from te.functions import if_then_else
from te.reduction import reduce_axis
from te.reduction import sum as total
from te.tensor import Tensor

_USUAL_RADIX, _LARGEST_RADIX = 16, 127  # a larger prime is turned into a convolution

# Gives a signal's value from its position, its part (0 for real) and its number in the batch.
Read = Callable[[Any, Any, Any], Expr]


class Passes:
    """Transforms of a batch of signals."""

    def __init__(self, batch: Size, dtype: DType):
        self.batch, self.dtype = batch, dtype

    def transform(self, read: Read, parts: int, n: int, sign: int) -> Read:
        radices = _radices(n)
        if max(radices) > _LARGEST_RADIX:
            return self._by_convolution(read, parts, n, sign)
        state = self._stored(read, parts, n)
        for radix in radices:
            state = self._pass(state, radix, sign)
        return lambda k, part, b: state[b, k, 0, part]

    def of_real(self, read: Read, n: int) -> Read:
        """The first `n // 2 + 1` frequencies. Pairs of samples make a signal of half the length."""
        half = n // 2
        if n % 2:
            return self.transform(read, 1, n, -1)
        paired = self.transform(lambda t, part, b: read(2 * t + part, 0, b), 2, half, -1)
        turns = 1j * _roots(-np.arange(half + 1), n)
        return self._mirrored(
            lambda k, *at: paired(k % half, *at), half, (1 - turns) / 2, (1 + turns) / 2
        )

    def to_real(self, read: Read, n: int) -> Read:
        """The inverse of `of_real`, times `n`."""
        half = n // 2

        def known(k: Any, part: Any, b: Any) -> Expr:  # the two ends of the spectrum are real
            return if_then_else((part == 0) | ((k > 0) & (2 * k < n)), read(k, part, b), 0)

        if n % 2:
            doubled = self._times(known, 2, np.where(np.arange(n), 2.0, 1.0))
            return self.transform(
                lambda k, *at: if_then_else(k <= half, doubled(k, *at), 0), 2, n, 1
            )
        turns = 1j * _roots(np.arange(half), n)
        spectrum = self._stored(known, 2, half + 1)
        mixed = self._mirrored(
            lambda k, part, b: spectrum[b, 0, k, part], half, 1 + turns, 1 - turns
        )
        paired = self.transform(mixed, 2, half, 1)
        return lambda t, _, b: paired(t // 2, t % 2, b)

    def _mirrored(self, read: Read, half: int, own: Array, other: Array) -> Read:
        """`own[k] * z[k] + other[k] * conj(z[half - k])`."""
        direct = self._times(read, 2, own)
        mirror = self._times(lambda k, part, b: read(half - k, part, b) * (1 - 2 * part), 2, other)
        mixed = self._stored(lambda *at: direct(*at) + mirror(*at), 2, len(own))
        return lambda k, part, b: mixed[b, 0, k, part]

    def _stored(self, read: Read, parts: int, n: int) -> Tensor:
        y: Tensor = compute((self.batch, 1, n, parts), lambda b, _, t, c: read(t, c, b), "signal")
        return y

    def _pass(self, state: Tensor, radix: int, sign: int) -> Tensor:
        """Merges `radix` interleaved transforms into one, as Stockham's algorithm does.

        The state's axes are the batch, the frequencies so far, the signals left, and the part.
        """
        done, left, parts = (extent.const for extent in state.dims[1:])
        left //= radix
        frequencies = np.arange(done * radix).reshape(radix, done).T
        roots = _roots(sign * frequencies[:, :, None] * np.arange(radix), done * radix)
        table = self._table(_as_matrices(roots)[..., :parts])
        j, p = reduce_axis(radix, "j"), reduce_axis(parts, "part")

        def butterfly(b: Any, k: Any, m: Any, q: Any, c: Any) -> Expr:
            return total(state[b, k, j * left + m, p] * table[k, q, j, c, p], [j, p])

        merged = compute((self.batch, done, left, radix, 2), butterfly, "butterflies")
        shape = (self.batch, done * radix, left, 2)
        y: Tensor = compute(
            shape, lambda b, k, m, c: merged[b, k % done, m, k // done, c], "spectrum"
        )
        return y

    def _by_convolution(self, read: Read, parts: int, n: int, sign: int) -> Read:
        """Bluestein's algorithm: a convolution with a chirp, at a length that is a power of two."""
        size = 1 << (2 * n - 2).bit_length()
        chirp = np.zeros(size, complex)
        chirp[:n] = _roots(sign * np.arange(n) ** 2, 2 * n)
        response = np.fft.fft((chirp + np.roll(chirp[::-1], 1) - np.eye(1, size)[0]).conj()) / size
        weighted = self._times(read, parts, chirp)
        spectrum = self.transform(
            lambda t, *at: if_then_else(t < n, weighted(t, *at), 0), 2, size, -1
        )
        return self._times(self.transform(self._times(spectrum, 2, response), 2, size, 1), 2, chirp)

    def _times(self, read: Read, parts: int, factors: Array) -> Read:
        table = self._table(_as_matrices(factors))
        return lambda t, c, b: reduce(add, (table[t, c, p] * read(t, p, b) for p in range(parts)))

    def _table(self, values: Array) -> Tensor:
        return constant(values, self.dtype, "twiddles")


def _radices(n: int) -> list[int]:
    """Factors of `n`, in as few passes as the usual radix allows, and of about equal size."""
    primes, factor = [], 2
    while factor * factor <= n:
        if n % factor:
            factor += 1
        else:
            primes.append(factor)
            n //= factor
    radices = [n]
    for count in range(1, len(primes) + 2):
        radices = [1] * count
        for prime in (n, *reversed(primes)):
            radices[radices.index(min(radices))] *= prime
        if all(radix <= _USUAL_RADIX or radix in (n, *primes) for radix in radices):
            break
    return radices


def _roots(powers: Array, n: int) -> Array:
    """Powers of the `n`th root of unity, with exact zeros."""
    powers = powers % n
    angles = powers * (2 * np.pi / n)
    real = np.where(4 * powers % (2 * n) == n, 0, np.cos(angles))
    return np.asarray(real + 1j * np.where(2 * powers % n == 0, 0, np.sin(angles)))


def _as_matrices(z: Array) -> Array:
    """Multiplication by each complex number, as a 2×2 matrix on two new last axes."""
    return np.stack([np.stack([z.real, -z.imag], -1), np.stack([z.imag, z.real], -1)], -2)
