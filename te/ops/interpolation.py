"""Reading an image between its pixels."""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from te import dtypes, functions
from te.dtypes import FLOAT32, INT32, DType
from te.expr import Expr, Size
from te.functions import if_then_else, maximum, minimum
from te.ops.common import clamp

# How many pixels on each side of a point have a share in it.
RADII = {"nearest": 0, "linear": 1, "cubic": 2}


class Tap(NamedTuple):
    """A pixel along one axis, and its share in a point."""

    pixel: Expr
    weight: Expr


def weight_at(distance: Expr, method: str, coefficient: float = -0.75) -> Expr:
    """The share of a pixel at `distance`: a triangle, or Keys's cubic with this coefficient."""
    t = functions.abs(distance)
    if method == "linear":
        return maximum(1 - t, 0)
    # In factors, so that the weight is exactly 0 at a distance of 1.
    near = (t - 1) * (((coefficient + 2) * t - 1) * t - 1)
    far = coefficient * (t - 1) * (t - 2) * (t - 2)
    return if_then_else(t >= 2, 0, if_then_else(t > 1, far, near))


def taps_around(whole: Expr, fraction: Expr, method: str) -> list[Tap]:
    """The pixels that share the point `whole + fraction`. Some may lie outside the image."""
    if method == "linear":
        return [Tap(whole, 1 - fraction), Tap(whole + 1, fraction)]
    return [Tap(whole + step, weight_at(step - fraction, method)) for step in range(-1, 3)]


def linear_taps(point: Expr, extent: Size) -> list[Tap]:
    """The two pixels that share `point`, once it is moved into the image."""
    point = clamp(point, 0, extent - 1)
    whole = functions.floor(point)
    return taps_around(as_pixel(whole), point - whole, "linear")


def as_pixel(whole: Expr) -> Expr:
    """A whole float as an integer of the same width, with room to step past it."""
    limit = 2 ** (8 * whole.dtype.itemsize - 2)
    integer = dtypes.integer(whole.dtype.itemsize, signed=True)
    pixel: Expr = clamp(whole, -limit, limit).astype(integer)
    return pixel


def weighed(weight: Expr, value: Expr) -> tuple[Expr, Expr]:
    """The factors of a pixel's share. A NaN or an infinity of no weight must not spread."""
    return weight, if_then_else(weight != 0, value.astype(weight.dtype), 0)


def shares(taps: Sequence[Sequence[Tap]], read: Callable[..., Expr]) -> list[tuple[Expr, Expr]]:
    """Each `read(*pixels)` with its weight, given the taps along each axis."""
    corners = (zip(*corner, strict=True) for corner in itertools.product(*taps))
    return [weighed(reduce(operator.mul, weights), read(*pixels)) for pixels, weights in corners]


def blend(taps: Sequence[Sequence[Tap]], read: Callable[..., Expr]) -> Expr:
    """The sum of the `shares`."""
    (weight, value), *others = shares(taps, read)
    total: Expr = weight * value
    for weight, value in others:
        total = functions.fma(weight, value, total)
    return total


def nearest_inside(pixel: Expr, extent: Size) -> Expr:
    """The nearest index that an axis has. A read at it needs no check."""
    last = extent - 1
    if pixel.dtype == INT32:  # staying in 32 bits doubles the lanes of a vector
        last = minimum(last, 2**31 - 1).astype(INT32)
    return clamp(pixel, 0, last)


def working_type(*types: DType) -> DType:
    """The float type in which values of these types are interpolated."""
    dtype: DType = np.result_type(FLOAT32, *map(dtypes.accumulator, types))
    return dtype


def rounded_to(value: Expr, dtype: DType) -> Expr:
    """An interpolated value as a pixel: an integer is the nearest one, and saturates."""
    pixel: Expr = (value if dtypes.is_float(dtype) else functions.round(value)).astype(dtype)
    return pixel
