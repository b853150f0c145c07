"""Fourier transforms. A complex tensor has a last axis of 2: the real and the imaginary part."""

from typing import Any

from te import dtypes
from te.declare import compute
from te.dtypes import DType
from te.errors import DeclarationError
from te.expr import Expr, as_size, from_index
from te.functions import if_then_else, maximum
from te.index import Index, product, row_major, unravel
from te.ops.butterflies import Passes, Read
from te.ops.common import check_axis, check_float, check_shape, widened
from te.tensor import Tensor

__all__ = ["fft", "ifft", "irfft", "rfft", "stft"]


def fft(x: Tensor, n: int | None = None, axis: int = -1) -> Tensor:
    """The discrete Fourier transform along `axis`, of the signal cut or zero-padded to length `n`.

    `x` is complex, with a last axis of 2 for the real and imaginary parts (or of 1, if it is real),
    and `axis` does not count that one. The result is complex. The length must be fixed, and any
    length takes O(n log n) steps.
    """
    signals = _Signals("fft", x, axis, has_parts=True)
    n = signals.length(n)
    return signals.result(signals.transform(n, -1), n, 2)


def ifft(x: Tensor, n: int | None = None, axis: int = -1) -> Tensor:
    """The inverse of `fft`, which divides by `n`."""
    signals = _Signals("ifft", x, axis, has_parts=True)
    n = signals.length(n)
    signal = signals.transform(n, 1)
    return signals.result(lambda *at: signal(*at) / n, n, 2)


def rfft(x: Tensor, n: int | None = None, axis: int = -1) -> Tensor:
    """The first `n // 2 + 1` frequencies of the `fft` of a real `x`, with a new last axis of 2."""
    signals = _Signals("rfft", x, axis, has_parts=False)
    n = signals.length(n)
    return signals.result(signals.passes.of_real(signals.padded, n), n // 2 + 1, 2)


def irfft(x: Tensor, n: int | None = None, axis: int = -1) -> Tensor:
    """The real signal of length `n` whose `rfft` is `x`.

    For `m` frequencies, `n` is `2 * (m - 1)` by default.
    """
    signals = _Signals("irfft", x, axis, has_parts=True)
    length = signals.length(2 * signals.length(None) - 2 if n is None else n)

    signal = signals.passes.to_real(signals.padded, length)
    return signals.result(lambda *at: signal(*at) / length, length, None)


def stft(
    x: Tensor,
    frame_length: int,
    frame_step: int,
    window: Tensor | None = None,
    *,
    onesided: bool = True,
) -> Tensor:
    """The `fft` of each whole frame of `x`, after multiplying it by `window`.

    `x` is `(..., samples, 1)` if real, or `(..., samples, 2)`, and `window` is `(frame_length,)`.
    The result is `(..., frames, frequencies, 2)`, with `frame_length // 2 + 1` frequencies if
    `onesided`. Nothing is padded.
    """
    check_float("stft", x)
    steps = (frame_length, frame_step)
    if x.ndim < 2 or min(steps) < 1:
        raise DeclarationError(f"stft: {x!r} needs 2 axes, and {steps} must be positive integers")
    if window is not None:
        check_shape("stft", window, frame_length)

    def sample(*at: Any) -> Any:
        *batch, frame, t, part = at
        value = widened(x[*batch, frame * frame_step + t, part])
        return value if window is None else value * window[t].astype(value.dtype)

    count = maximum((x.shape[-2] - frame_length) // frame_step + 1, 0)
    frames = compute((*x.shape[:-2], count, frame_length, x.shape[-1]), sample, "frames")
    signals = _Signals("stft", frames, -1, has_parts=True)
    if onesided and signals.parts == 1:
        spectra = signals.passes.of_real(signals.padded, frame_length)
    else:
        spectra = signals.transform(frame_length, -1)
    kept = frame_length // 2 + 1 if onesided else frame_length
    return signals.result(spectra, kept, 2, x.dtype)


class _Signals:
    """A tensor as a flat batch of signals along one axis."""

    def __init__(self, name: str, x: Tensor, axis: int, *, has_parts: bool):
        check_float(name, x)
        if has_parts and x.shape[-1:] not in ((1,), (2,)):
            raise DeclarationError(f"{name}: {x!r} needs a last axis of 2, or of 1 if it is real")
        self.name, self.x, self.has_parts = name, x, has_parts
        self.parts = x.dims[-1].const if has_parts else 1
        self.others = list(x.dims[:-1] if has_parts else x.dims)
        self.axis = check_axis(name, axis, len(self.others))
        self.extent = as_size(self.others.pop(self.axis))
        self.passes = Passes(as_size(product(self.others)), dtypes.accumulator(x.dtype))

    def length(self, n: Any) -> int:
        n = self.extent if n is None else n
        if not isinstance(n, int) or n < 1:
            raise DeclarationError(f"{self.name}: the length must be fixed and positive, not {n!r}")
        return int(n)

    def padded(self, t: Any, part: Any, b: Any) -> Expr:
        place = [*map(from_index, unravel(_index(b), self.others))]
        place.insert(self.axis, t)
        value = widened(self.x[*place, part] if self.has_parts else self.x[*place])
        return if_then_else((t < self.extent) & (part < self.parts), value, 0)

    def transform(self, n: int, sign: int) -> Read:
        return self.passes.transform(self.padded, self.parts, n, sign)

    def result(self, read: Read, n: int, parts: int | None, dtype: DType | None = None) -> Tensor:
        def value(*at: Any) -> Any:
            place = list(at)
            part = place.pop() if parts else 0
            k = place.pop(self.axis)
            b = from_index(row_major(map(_index, place), self.others))
            return read(k, part, b).astype(dtype or self.x.dtype)

        shape = [*map(as_size, self.others), *([parts] if parts else [])]
        shape.insert(self.axis, n)
        y: Tensor = compute(shape, value, self.name)
        return y


def _index(value: Any) -> Index:
    index: Index = value.node.attr
    return index
