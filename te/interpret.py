"""The value of an expression at many points at once, computed with NumPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from te import dtypes, node
from te.dtypes import FLOAT64, INT64, Array
from te.errors import BoundsError
from te.index import Var
from te.node import Node, Op


def grid(ranges: Mapping[Var, Array]) -> dict[Var, Array]:
    """Each variable's values along an axis of its own, so that together they broadcast."""
    return dict(zip(ranges, np.ix_(*ranges.values()), strict=True))


def interpret(
    roots: Sequence[Node], points: Mapping[Var, Any], arrays: Mapping[Any, Array]
) -> list[Array]:
    """`arrays` holds the contents of each tensor, and the value of each VARIABLE node."""
    with np.errstate(all="ignore"):
        return interpreter(roots, points, arrays)()


def interpreter(
    roots: Sequence[Node], points: Mapping[Var, Any], arrays: Mapping[Any, Array]
) -> Callable[[], list[Array]]:
    """`interpret` for many calls, between which the mappings may change. NumPy may warn."""
    steps = [(part, _meaning(part, points, arrays)) for part in node.walk(*roots)]

    def run() -> list[Array]:
        values: dict[Node, Array] = {}
        for part, meaning in steps:
            result = meaning(*map(values.__getitem__, part.args))
            values[part] = np.asarray(result).astype(part.dtype, copy=False)
        return [values[root] for root in roots]

    return run


def _meaning(
    part: Node, points: Mapping[Var, Any], arrays: Mapping[Any, Array]
) -> Callable[..., Any]:
    """The function from the values of a node's operands to its own."""
    match part.op:
        case Op.CONST:
            value = np.asarray(part.value)
            return lambda: value
        case Op.INDEX:
            return lambda: np.asarray(part.attr.evaluate(points), INT64)
        case Op.NONNEG:
            return lambda: part.attr.evaluate(points) >= 0
        case Op.VARIABLE:
            return lambda: arrays[part]
        case Op.LOAD:
            return lambda guard, *indices: _load(arrays[part.attr], guard, indices)
        case Op.CHECK:
            return lambda value, failed: _checked(value, failed, part.attr)
        case Op.CAST:
            return lambda x: dtypes.convert(x, part.dtype)
        case Op.BITCAST:
            return lambda x: x.view(part.dtype)
        case Op.SELECT:
            return np.where
        case Op.FMA:
            return lambda a, b, c: a.astype(FLOAT64) * b + c
        case Op.CALL if dtypes.is_integer(part.dtype):
            return _INTEGER_FUNCTIONS[part.attr]
        case Op.CALL:
            function = _FUNCTIONS.get(part.attr) or getattr(np, part.attr)
            return lambda *args: function(*(arg.astype(FLOAT64) for arg in args))
    ufunc: Callable[..., Any] = getattr(np, part.op)
    return ufunc


def _checked(value: Array, failed: Array, message: str) -> Array:
    if np.count_nonzero(failed):
        raise BoundsError(message)
    return value


def _load(array: Array, guard: Array, indices: tuple[Array, ...]) -> Any:
    if array.size == 0:
        return np.zeros((), array.dtype)
    if np.count_nonzero(guard) == guard.size:  # far quicker than `all` for a single value
        return array[indices]
    read = array[tuple(np.where(guard, index, 0) for index in indices)]
    return np.where(guard, read, np.zeros((), array.dtype))


def _integer_power(base: Array, exponent: Array) -> Array:
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (base != 1) & (base != -1), 0, result)


def _dot(first: Any, second: Any, a: Array, b: Array) -> Any:
    """The dot product of the values of two narrow types that `a` and `b` are made of."""
    shifts = range(0, 32, 8 * np.dtype(first).itemsize)
    return sum((a >> n).astype(first).astype(a.dtype) * (b >> n).astype(second) for n in shifts)


_INTEGER_FUNCTIONS: dict[str, Callable[[Array, Array], Any]] = {
    "power": _integer_power,
    "dot_pairs": partial(_dot, np.int16, np.int16),
    "dot_mixed_bytes": partial(_dot, np.uint8, np.int8),
    "dot_small_bytes": partial(_dot, np.uint8, np.int8),
    "dot_signed_bytes": partial(_dot, np.int8, np.int8),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erfc": np.vectorize(math.erfc, otypes=[FLOAT64]),
    "erf": np.vectorize(math.erf, otypes=[FLOAT64]),
    "exp_nonpositive": np.exp,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
}
