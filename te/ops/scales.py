"""Scales and zero points: which one an element has, and rounding to integers with them."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from te import dtypes, functions
from te.declare import axes_for, broadcast_read
from te.dtypes import INT64, UINT8, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_expr, from_index
from te.index import ONE, Index
from te.ops.common import check_axis, check_float, check_shape, check_tensors, clamp, widened
from te.ops.options import at_least, refusal
from te.ops.pointwise import Operand
from te.ops.views import replaced
from te.tensor import Tensor
from te.text import show_shape


class Granularity:
    """Reads the parameters of the element at `axes`, which run over a tensor of `dims`."""

    def __init__(self, name: str, dims: Sequence[Index], axis: int | None, block_size: int | None):
        self.name, self.dims, self.axes = name, tuple(dims), axes_for(dims)
        self.axis = None if axis is None else check_axis(name, axis, len(dims))
        self.block_size = (
            None if block_size is None else at_least(1, name, "block_size", block_size)
        )
        if block_size and axis is None:
            raise DeclarationError(f"{name}: block_size={block_size} needs an axis")

    def along(self, axis: int | None) -> Granularity:
        """The same for parameters that follow another axis."""
        other = Granularity(self.name, self.dims, axis, None)
        other.axes = self.axes
        return other

    def element(self, x: Tensor) -> Expr:
        return x[*map(Axis, self.axes)]

    def read(self, parameter: Operand) -> Expr:
        if isinstance(parameter, Real | np.generic):
            return as_expr(parameter)
        check_tensors(self.name, parameter)
        assert isinstance(parameter, Tensor)
        if all(dim is ONE for dim in parameter.dims):
            return parameter[(0,) * parameter.ndim]
        if self.axis is None:
            pairs = zip(parameter.dims[::-1], self.dims[::-1], strict=False)
            if parameter.ndim <= len(self.dims) and all(own in (ONE, dim) for own, dim in pairs):
                return broadcast_read(parameter, self.axes)
            raise DeclarationError(
                f"{self.name}: {parameter!r} does not broadcast to {show_shape(self.dims)}"
            )
        along = self.axes[self.axis]
        dims, place = [along.extent], [along.index]
        if self.block_size:
            dims = replaced(self.dims, self.axis, along.extent.ceildiv(self.block_size))
            place = replaced(
                [a.index for a in self.axes], self.axis, along.index // self.block_size
            )
        check_shape(self.name, parameter, *dims)
        return parameter[*map(from_index, place)]

    def scale(self, scale: Operand) -> Expr:
        """A scale, in at least float32. A number takes the type of the floats that it meets."""
        value = self.read(scale)
        if isinstance(scale, Tensor):
            check_float(self.name, scale)
        elif not (0 < abs(value.node.value or 0) < math.inf):
            raise refusal(self.name, "a scale", "finite and nonzero", scale)
        return value if value.weak else widened(value)


def check_zero_point(name: str, zero_point: Operand, dtype: Any) -> DType:
    """The type of the integers: `dtype`, or else the zero point's, or else uint8."""
    given = zero_point.dtype if isinstance(zero_point, Tensor | np.generic) else None
    target = dtypes.as_dtype(next(t for t in (dtype, given, UINT8) if t is not None))
    if not dtypes.is_integer(target) or target.itemsize > 4:
        raise DTypeError(f"{name} works on integers of up to 32 bits, and not on {target}")
    low, high = dtypes.limits(target)
    is_in_range = type(zero_point) is int and low <= zero_point <= high
    if not (is_in_range or (given is not None and given == target)):
        raise DTypeError(f"{name}: the zero point must be a value of {target}, not {zero_point!r}")
    return target


def to_integer(steps: Expr, zero_point: Expr, dtype: DType) -> Expr:
    """`round(steps) + zero_point`, saturated to `dtype`. NaN counts as 0."""
    whole = functions.round(steps)
    if dtype.itemsize < 4:  # a float holds every sum that does not saturate
        total = functions.if_then_else(functions.isnan(whole), 0, whole)
        total += zero_point.astype(whole.dtype)
    else:
        total = clamp(whole, -(2.0**33), 2.0**33).astype(INT64) + zero_point.astype(INT64)
        total = clamp(total, *dtypes.limits(dtype))
    saturated: Expr = total.astype(dtype)
    return saturated
