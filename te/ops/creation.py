"""Tensors made from a shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes, node
from te.declare import Shape, as_dims, constant, placeholder
from te.dtypes import FLOAT32, INT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Size, as_expr, as_index, as_size, from_index
from te.functions import const, if_then_else
from te.index import Index, maximum, product
from te.ops.call_time import counts
from te.ops.common import check_tensors
from te.ops.options import integer
from te.ops.views import declare, equal, read, require, scalar
from te.tensor import Requirement, Tensor

__all__ = [
    "arange", "eye", "full", "full_like", "ones", "ones_like", "placeholder", "shape", "size",
    "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def full(shape: Shape | Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value` everywhere: a number, a size or a 0-d tensor.

    The dtype is by default the value's own, which is float32 for a Python float. `shape` may be
    an integer tensor, which each call reads.
    """
    return _filled("full", shape, fill_value, _dtype_of(fill_value) if dtype is None else dtype)


def zeros(shape: Shape, dtype: Any = "float32") -> Tensor:
    """0 everywhere."""
    return _filled("zeros", shape, 0, dtype)


def ones(shape: Shape, dtype: Any = "float32") -> Tensor:
    """1 everywhere."""
    return _filled("ones", shape, 1, dtype)


def full_like(x: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    """`fill_value` in the shape of `x`, and by default in its dtype."""
    return _like("full_like", x, fill_value, dtype)


def zeros_like(x: Tensor, dtype: Any = None) -> Tensor:
    """0 in the shape of `x`, and by default in its dtype."""
    return _like("zeros_like", x, 0, dtype)


def ones_like(x: Tensor, dtype: Any = None) -> Tensor:
    """1 in the shape of `x`, and by default in its dtype."""
    return _like("ones_like", x, 1, dtype)


def _like(name: str, x: Tensor, value: Any, dtype: Any) -> Tensor:
    check_tensors(name, x)
    return _filled(name, x.shape, value, x.dtype if dtype is None else dtype)


def _filled(name: str, shape: Shape | Tensor, value: Any, dtype: Any) -> Tensor:
    element = scalar(name, "fill_value", value, dtypes.as_dtype(dtype))
    return declare(name, counts(name, "shape", shape), lambda _: element)


def _dtype_of(value: Any) -> DType:
    if isinstance(value, Tensor):
        return value.dtype
    return FLOAT32 if type(value) is float else as_expr(value).dtype


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    """`start + i * step` for each `i` from 0 that stays short of `stop`. One argument is `stop`.

    The bounds may be run-time sizes. The dtype is by default int64, or float32 if there is a float.
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = map(as_index, given)
    is_whole = first is not None and last is not None and stride is not None
    target = dtypes.as_dtype((INT64 if is_whole else FLOAT32) if dtype is None else dtype)
    if first is not None and last is not None and stride is not None:
        if not stride.value:
            raise DeclarationError(f"arange: the step must be a nonzero number, but is {step!r}")
        count = (last - first if stride.const > 0 else first - last).ceildiv(abs(stride.const))
    else:
        count = Index.of(_steps_between(*given))
    wide = INT64 if is_whole else dtypes.accumulator(target) if dtypes.is_float(target) else FLOAT32

    def element(place: list[Index]) -> Expr:
        origin, gap = (scalar("arange", "a bound", value, wide) for value in given[::2])
        value: Expr = (origin + from_index(place[0]).astype(wide) * gap).astype(target)
        return value

    return declare("arange", [maximum(count, 0)], element)


def _steps_between(start: Any, stop: Any, step: Any) -> int:
    given = (start, stop, step)
    are_numbers = all(isinstance(value, int | float | np.number) for value in given)
    if not (are_numbers and all(map(math.isfinite, given)) and step):
        raise DeclarationError(f"arange needs finite numbers and a nonzero step, but got {given}")
    return math.ceil((float(stop) - float(start)) / float(step))


def eye(n: Size, m: Size | None = None, k: Size = 0, dtype: Any = "float32") -> Tensor:
    """An `n` by `m` matrix, square by default, with ones on the diagonal `k` above the main one."""
    dims, offset = as_dims((n, n if m is None else m), "eye"), integer("eye", "k", k)

    def element(place: list[Index]) -> Expr:
        is_on = Expr(equal(place[1] - place[0], offset))
        return if_then_else(is_on, const(1, dtype), const(0, dtype))

    return declare("eye", dims, element)


def tril(x: Tensor, k: Size | Tensor = 0) -> Tensor:
    """`x` with zeros above the diagonal `k` of its last two axes. `k` may be a 0-d tensor."""
    return _triangle("tril", x, k)


def triu(x: Tensor, k: Size | Tensor = 0) -> Tensor:
    """`x` with zeros below the diagonal `k` of its last two axes. `k` may be a 0-d tensor."""
    return _triangle("triu", x, k)


def _triangle(name: str, x: Tensor, k: Size | Tensor) -> Tensor:
    check_tensors(name, x)
    if x.ndim < 2:
        raise DeclarationError(f"{name} needs at least 2 axes, but got {x!r}")
    if isinstance(k, Tensor) and not dtypes.is_integer(k.dtype):
        raise DTypeError(f"{name}: k must be an integer, but is {k!r}")
    is_data = isinstance(k, Tensor)
    offset = scalar(name, "k", k, INT64) if is_data else from_index(integer(name, "k", k))

    def element(place: list[Index]) -> Expr:
        diagonal = from_index(place[-1] - place[-2])
        is_kept = diagonal <= offset if name == "tril" else diagonal >= offset
        return if_then_else(is_kept, read(x, place), const(0, x.dtype))

    return declare(name, x.dims, element)


def shape(x: Tensor, dtype: Any = "int64") -> Tensor:
    """The extents of `x` as a vector of integers. Its elements are never read."""
    check_tensors("shape", x)
    fits = _fitting("shape", x.dims, dtype)
    if not any(extent.terms for extent in x.dims):
        return constant(np.array(x.shape, INT64), dtype, "shape")

    def element(place: list[Index]) -> Expr:
        value = from_index(x.dims[-1])
        for axis in reversed(range(x.ndim - 1)):
            value = if_then_else(from_index(place[0]) <= axis, as_size(x.dims[axis]), value)
        return Expr(node.cast(value.node, dtypes.as_dtype(dtype)))

    return declare("shape", [Index.of(x.ndim)], element, [fits])


def size(x: Tensor, dtype: Any = "int64") -> Tensor:
    """The number of elements of `x`, as a 0-d tensor of integers."""
    check_tensors("size", x)
    count = product(x.dims)
    fits = _fitting("size", [count], dtype)
    return declare("size", [], lambda _: from_index(count).astype(dtype), [fits])


def _fitting(name: str, values: Sequence[Index], dtype: Any) -> Requirement:
    target = dtypes.as_dtype(dtype)
    if not dtypes.is_integer(target):
        raise DTypeError(f"{name}: the dtype must be an integer type, but is {target}")
    highest = int(dtypes.limits(target)[1])
    limits = (node.nonneg(highest - value) for value in values if target.itemsize < 8)
    return require(f"{name}: {list(values)} does not fit {target}", *limits)
