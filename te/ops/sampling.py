"""Random numbers. Each is a function of the seed and its row-major position alone."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

import te
from te import dtypes
from te.body import Body
from te.declare import Shape, as_dims
from te.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Size, as_size
from te.index import product
from te.ops.common import check_float, clamp, widened
from te.ops.lines import Lines, index_type
from te.ops.options import check_choice, check_count, check_finite, check_non_negative
from te.ops.scans import cumsum
from te.ops.shapes import reshape
from te.ops.threefry import Words, threefry
from te.ops.views import scalar
from te.tensor import Tensor

__all__ = ["bernoulli", "dropout", "fill", "multinomial", "random_normal", "random_uniform"]

type Seed = int | Tensor

_WEIGHT_SCALE = 2.0**32  # the integer weight of the likeliest class


def random_uniform(
    shape: Shape, low: float = 0, high: float = 1, *, seed: Seed, dtype: Any = "float32"
) -> Tensor:
    """Floats or integers spread evenly from `low` up to, but never at, `high`.

    `seed` is a 64-bit integer, or a tensor of one integer that each call gives. Element `i`, in
    row-major order, comes from Threefry-2x32-20 with the seed as key and `i` as counter. So one
    seed gives the same numbers on every call, target and thread count, and operators that are to be
    independent need different seeds.
    """
    name, target = "random_uniform", dtypes.as_dtype(dtype)
    check_finite(name, low=low, high=high)
    if not dtypes.is_float(target):
        least, most = dtypes.limits(target)
        if not (least <= low < high <= most + 1 and low == int(low) and high == int(high)):
            raise DeclarationError(f"{name}: {low} to {high} is not a range of {target} values")
        start, count = te.const(int(low) % 2**64, UINT64), int(high) - int(low)

        def integer(words: Words) -> Any:
            bits = _joined(words)
            return (start + (bits % count if count < 2**64 else bits)).astype(target)

        return _generate(name, shape, seed, integer)
    first, last = _floats_between(name, low, high, target)

    def real(words: Words) -> Any:
        unit = _unit(words, dtypes.accumulator(target))
        fits = high - low <= float(np.finfo(unit.dtype).max)
        value = low + (high - low) * unit if fits else low * (1 - unit) + high * unit
        return clamp(value, first, last).astype(target)

    return _generate(name, shape, seed, real)


def random_normal(
    shape: Shape, mean: float = 0, deviation: float = 1, *, seed: Seed, dtype: Any = "float32"
) -> Tensor:
    """Normally distributed floats, by Box and Muller's transform. `seed` is as in `random_uniform`.

    Each comes from two 31-bit numbers, in float64 too. Targets agree up to the rounding of
    `log` and `cos`.
    """
    name, target = "random_normal", dtypes.as_dtype(dtype)
    check_finite(name, mean=mean, deviation=deviation)
    if not dtypes.is_float(target):
        raise DTypeError(f"{name} gives floats, and not {target}")
    check_non_negative(name, deviation=deviation)
    wide = dtypes.accumulator(target)

    def normal(words: Words) -> Any:
        # The middles of 2**31 equal steps: never 0, and fine enough near it for 6.6 deviations.
        size, turn = (((w >> 1).astype(INT32).astype(wide) + 0.5) * 2.0**-31 for w in words)
        standard = te.sqrt(-2 * te.log(size)) * te.cos(math.pi * turn)
        return (mean + deviation * standard).astype(target)

    return _generate(name, shape, seed, normal)


def bernoulli(p: Tensor, *, seed: Seed, dtype: Any = "bool") -> Tensor:
    """1 with the probability `p` of each element, and else 0: `random_uniform(p.shape) < p`."""
    check_float("bernoulli", p)
    unit = _generate("bernoulli", p.shape, seed, lambda w: _unit(w, dtypes.accumulator(p.dtype)))
    drawn: Tensor = (unit < p).astype(dtype)
    return drawn


def dropout(
    x: Tensor,
    rate: float | Tensor = 0.5,
    *,
    training: bool = False,
    seed: Seed | None = None,
    return_mask: bool = False,
) -> Any:
    """`x` itself, unless `training`: then 0 with probability `rate`, and else `x / (1 - rate)`.

    `rate` is a number or a tensor of one element, from 0 up to but not at 1. Training needs a
    `seed`, as in `random_uniform`. `return_mask` adds a second result, which says what was kept.
    """
    check_float("dropout", x)
    message = f"dropout: the rate must be at least 0 and less than 1, but is {rate!r}"
    if isinstance(rate, Tensor):
        given = scalar("dropout", "the rate", rate, dtypes.accumulator(x.dtype))
        share: Any = te.checked(given, (given >= 0) & (given < 1), message)
    elif isinstance(rate, Real) and 0 <= rate < 1:
        share = float(rate)
    else:
        raise DeclarationError(message)
    if not training:
        return (x, te.compute(x.shape, lambda *at: True, "dropout_mask")) if return_mask else x
    if seed is None:
        raise DeclarationError("dropout: training needs a seed")
    kept = _generate("dropout", x.shape, seed, lambda words: _unit(words, FLOAT32) >= share)
    y = te.compute(
        x.shape,
        lambda *at: te.if_then_else(kept[at], widened(x[at]) / (1 - share), 0).astype(x.dtype),
        name="dropout",
    )
    return (y, kept) if return_mask else y


def multinomial(logits: Tensor, num_samples: Size, *, seed: Seed, dtype: Any = "int64") -> Tensor:
    """Classes drawn with replacement, with the probabilities `softmax(logits)` along the last axis.

    `logits` is (..., classes) and the result (..., num_samples). A class whose logit is not finite
    is never drawn, nor is one less than 2⁻³³ as likely as the likeliest. A row with no finite logit
    raises `BoundsError`. `seed` is as in `random_uniform`.
    """
    name = "multinomial"
    check_float(name, logits)
    check_count(name, "num_samples", num_samples)
    lines = Lines.of(name, logits, -1)
    x, (rows, classes) = lines.matrix, lines.matrix.shape
    target = index_type(name, dtype, classes)
    if classes == 0:
        raise DeclarationError(f"{name}: {logits!r} has no classes")
    k = te.reduce_axis(classes, "k")
    peak = te.compute((rows,), lambda i: te.max(x[i, k], k, te.isfinite(x[i, k])), "peak")

    def weight(i: Expr, j: Expr) -> Expr:
        scaled = te.exp(widened(x[i, j]) - widened(peak[i])) * _WEIGHT_SCALE
        return te.if_then_else(te.isfinite(x[i, j]), te.round(scaled), 0)

    # Integer sums are exact, so a class of no weight can never gain any from rounding.
    running = cumsum(te.compute(x.shape, weight, "weight"), 1, INT64)
    draws = _generate(name, (rows, num_samples), seed, lambda words: _joined(words) >> 1)

    def search(p: Body, i: Expr, sample: Expr) -> Any:
        total = running[i, classes - 1]
        total = te.checked(total, total > 0, f"{name}: a row of {logits!r} has no finite logit")
        point = p.variable(draws[i, sample].astype(INT64) % total, INT64, name="point")
        first = p.variable(0, INT64, name="first")
        count = p.variable(classes, INT64, name="count")
        with p.loop_while(lambda: count.value > 1):
            half = count.value >> 1
            first.value += te.if_then_else(
                running[i, first.value + half - 1] <= point.value, half, 0
            )
            count.value -= half
        return first.value.astype(target)

    return lines.restore(te.program(draws.shape, search, name=name))


def fill(
    shape: Shape,
    method: str,
    p0: float = 0,
    p1: float = 1,
    *,
    seed: Seed | None = None,
    dtype: Any = "float32",
) -> Tensor:
    """A tensor made by the named `method`. For one constant, see `full`.

    - `"eye"`: 1 where the last two indices are equal, and else 0.
    - `"random_uniform"`: from `p0` up to `p1`, with a `seed`.
    - `"random_normal"`: with the mean `p0` and the deviation `p1`, with a `seed`.
    """
    generators = {"random_uniform": random_uniform, "random_normal": random_normal}
    check_choice("fill", "the method", method, ("eye", *generators))
    if method == "eye":
        if len(as_dims(shape, "fill")) < 2:
            raise DeclarationError(f"fill: 'eye' needs two axes or more, but the shape is {shape}")
        ones: Tensor = te.compute(shape, lambda *at: (at[-2] == at[-1]).astype(dtype), "fill")
        return ones
    if seed is None:
        raise DeclarationError(f"fill: the method {method!r} needs a seed")
    return generators[method](shape, p0, p1, seed=seed, dtype=dtype)


def _generate(name: str, shape: Shape, seed: Seed, formula: Callable[[Words], Any]) -> Tensor:
    """The tensor of `formula` of each position's random words."""
    if isinstance(seed, Tensor) and dtypes.is_integer(seed.dtype):
        key = scalar(name, "the seed", seed, UINT64)
    elif isinstance(seed, int | np.integer) and -(2**63) <= seed < 2**64:
        key = te.const(int(seed) % 2**64, UINT64)
    else:
        raise DTypeError(f"{name}: a seed is a 64-bit integer or a tensor of one, but got {seed!r}")
    count = product(as_dims(shape, name))

    def element(i: Expr) -> Any:
        counter = _halves(i) if count.hi > 2**32 else (i.astype(UINT32), te.const(0, UINT32))
        return formula(threefry(_halves(key), counter))

    return reshape(te.compute(as_size(count), element, name), shape)


def _halves(value: Expr) -> Words:
    return value.astype(UINT32), (value >> 32).astype(UINT32)


def _joined(words: Words) -> Expr:
    bits: Expr = (words[0].astype(UINT64) << 32) | words[1].astype(UINT64)
    return bits


def _unit(words: Words, dtype: DType) -> Expr:
    """A float from 0 up to 1, with every bit of its significand random."""
    if dtype == FLOAT64:
        unit: Expr = (_joined(words) >> 11).astype(INT64).astype(dtype) * 2.0**-53
    else:
        unit = (words[0] >> 8).astype(INT32).astype(dtype) * 2.0**-24
    return unit


def _floats_between(name: str, low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The first and the last value of `dtype` from `low` up to `high`."""
    with np.errstate(over="ignore"):
        first, last, up, down = np.array([low, high, np.inf, -np.inf]).astype(dtype)
    first = np.nextafter(first, up) if float(first) < low else first
    last = np.nextafter(last, down) if float(last) >= high else last
    if not first <= last:
        raise DeclarationError(f"{name}: no {dtype} value lies from {low} up to {high}")
    return float(first), float(last)
