"""Reduce axes and reducers."""

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from te import dtypes, node
from te.dtypes import BOOL, FLOAT32, INT32, INT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, Value, as_condition, as_expr, as_index, from_index, promote
from te.functions import if_then_else, isnan, maximum, minimum
from te.index import ZERO, Index, Var, row_major
from te.index import maximum as index_maximum
from te.node import Node, Op
from te.ranges import proves, span

Axes = Axis | Sequence[Axis]


@dataclass(frozen=True, eq=False)
class Reducer:
    """An associative and commutative way to merge two tuples of values, with its identity."""

    name: str
    left: tuple[Node, ...]
    right: tuple[Node, ...]
    merged: tuple[Node, ...]  # in terms of the variables `left` and `right`
    identity: tuple[Node, ...]
    # A quicker `merged`, for a right side whose last value is above that of the left.
    in_order: tuple[Node, ...] | None = None

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(value.dtype for value in self.identity)

    @property
    def is_float_sum(self) -> bool:
        """Whether rounding errors pile up in it as they do in a sum, whatever its name."""
        addition = self.merged[0].op is Op.ADD and set(self.merged[0].args) == {
            *self.left,
            *self.right,
        }
        return len(self.merged) == 1 and addition and dtypes.is_float(self.dtypes[0])

    def merge(self, left: Sequence[Node], right: Sequence[Node]) -> tuple[Node, ...]:
        right = [node.cast(x, dtype) for x, dtype in zip(right, self.dtypes, strict=True)]
        if self.is_float_sum and right[0].op is Op.MUL:
            return (node.make(Op.FMA, left[0].dtype, (*right[0].args, left[0])),)
        values = dict(zip(self.left + self.right, (*left, *right), strict=True))
        return tuple(node.replace(value, values) for value in self.merged)


class Reduction(NamedTuple):
    """What a REDUCE node does."""

    reducer: Reducer
    axes: tuple[Var, ...]
    dtypes: tuple[DType, ...]  # of the results, which may differ from the reducer's
    position: int = 0  # which result the node is

    def of(self, where: Node, *values: Node) -> Node:
        return node.make(Op.REDUCE, self.dtypes[self.position], (where, *values), self)


class ReduceAxis(Axis):
    """An axis to reduce over. `inside` narrows it when its bounds depend on other axes."""

    def __init__(self, var: Var, inside: Node = node.TRUE):
        super().__init__(var)
        self.inside = inside


def reduce_axis(extent: Size | tuple[Size, Size], name: str = "k") -> Axis:
    """An axis over `range(extent)` or `range(start, stop)`. The bounds may use other axes."""
    if as_index(name) is not None:
        raise DeclarationError(
            f"reduce_axis takes its bounds as one pair; write reduce_axis(({extent}, {name}))"
        )
    given = tuple(extent) if isinstance(extent, tuple | list) else (0, extent)
    bounds = [index for bound in given if (index := as_index(bound)) is not None]
    if len(given) != 2 or len(bounds) != 2 or (given[1] is extent and bounds[1].hi < 0):
        raise DeclarationError(
            f"reduce axis {name!r} needs an extent or (start, stop) made of integers, sizes and "
            f"axes, but got {extent!r}"
        )
    return ReduceAxis(*covering(str(name), *bounds))


def covering(name: str, start: Index, stop: Index) -> tuple[Var, Node]:
    """A variable that covers `start..stop` whatever the other axes are, and when it is inside."""
    axes = [var for var in start.vars | stop.vars if not var.is_size]
    first, last = span(start, axes)[0], builtins.sum(span(stop, axes), ZERO)
    var = Var(name, last if proves(last - first) else index_maximum(first, last), first)
    limits = [var.index - start, stop - 1 - var.index] if axes else []
    return var, node.all_of(node.nonneg(x) for x in limits if not proves(x))


def comm_reducer(
    merge: Callable[[Any, Any], Any], identity: Any, name: str = "reduce"
) -> Callable[..., Any]:
    """A new reduction, called as `te.sum` is.

    `merge(a, b)` must be associative and commutative. `identity` is a value, or a function from
    the dtype to one. To reduce several values together, all of these are tuples, and the function
    takes one dtype for each.
    """

    def reduction(value: Any, axis: Axes, where: Value = True) -> Any:
        several = isinstance(value, tuple | list)
        values = [as_expr(x) for x in (value if several else (value,))]
        types = tuple(dtypes.accumulator(x.dtype) for x in values)
        results = _reduce(_reducer(name, merge, identity, types, several), values, axis, where)
        return results if several else results[0]

    return reduction


def sum(value: Value, axis: Axes, where: Value = True) -> Expr:
    """The sum over `axis`, in the type of `value`. Booleans are counted in int64."""
    return _reduce_with("sum", _counted(value), axis, where)


def prod(value: Value, axis: Axes, where: Value = True) -> Expr:
    """The product over `axis`, in the type of `value`."""
    return _reduce_with("prod", _counted(value), axis, where)


def max(value: Value, axis: Axes, where: Value = True) -> Expr:
    """The largest value over `axis`, or NaN if any is."""
    return _reduce_with("max", as_expr(value), axis, where)


def min(value: Value, axis: Axes, where: Value = True) -> Expr:
    """The smallest value over `axis`, or NaN if any is."""
    return _reduce_with("min", as_expr(value), axis, where)


def argmax(value: Value, axis: Axes) -> Expr:
    """The first position of the largest value or of a NaN, row-major over several axes."""
    return position(as_expr(value), axis)


def argmin(value: Value, axis: Axes) -> Expr:
    """The first position of the smallest value or of a NaN, row-major over several axes."""
    return position(as_expr(value), axis, largest=False)


def position(value: Expr, axis: Axes, *, largest: bool = True, last: bool = False) -> Expr:
    """The first or `last` position of the `largest` or smallest value, or of a NaN."""
    name = "argmax" if largest else "argmin"
    axes = _as_axes(name, axis)
    place: Index = row_major((a.var.index for a in axes), (a.var.extent for a in axes))
    # Values and places of one width share their masks, and narrow ones fill twice the lanes.
    if value.dtype.itemsize < INT32.itemsize:
        value = value.astype(FLOAT32 if dtypes.is_float(value.dtype) else INT32)
    is_narrow = value.dtype.itemsize == 4 and builtins.max(-place.lo, place.hi) < 2**31 - 1
    signed = from_index(-place if last else place).astype(INT32 if is_narrow else INT64)
    from_zero = not last and all(a.inside is node.TRUE and a.var.start is ZERO for a in axes)
    reducer = _first_best(name, value.dtype, signed.dtype, from_zero)
    found = _reduce(reducer, [value, signed], axis, True, (value.dtype, INT64))[1]
    return -found if last else found


@cache
def builtin_reducer(name: str, dtype: DType) -> Reducer:
    low, high = dtypes.limits(dtype)
    table: dict[str, tuple[Callable[[Any, Any], Any], float]] = {
        "sum": (lambda a, b: a + b, 0),
        "prod": (lambda a, b: a * b, 1),
        # Only their first operand is tested for NaN, and a term's test need not wait for the total.
        "max": (lambda a, b: maximum(b, a), low),
        "min": (lambda a, b: minimum(b, a), high),
    }
    return _reducer(name, *table[name], (dtype,), several=False)


@cache
def _first_best(name: str, dtype: DType, places: DType, from_zero: bool) -> Reducer:
    """The best value and its lowest place. `from_zero` says that the lowest place of all is 0."""
    largest = name == "argmax"

    def holds(a: Expr, b: Expr) -> Any:
        """Whether `a` is as good as `b`."""
        return (b <= a if largest else a <= b) | isnan(a)

    def merge(a: tuple[Expr, Expr], b: tuple[Expr, Expr], is_later: bool = False) -> Any:
        keep = holds(a[0], b[0])
        if not is_later:
            keep &= (a[1] < b[1]) | ~holds(b[0], a[0])
        return (maximum if largest else minimum)(b[0], a[0]), if_then_else(keep, a[1], b[1])

    # If nothing beats the worst value then all are equal, so place 0 is the answer.
    identity = (dtypes.limits(dtype)[not largest], 0 if from_zero else dtypes.limits(places)[1])
    reducer = _reducer(name, merge, identity, (dtype, places), several=True)
    total, term = ((Expr(x), Expr(place)) for x, place in (reducer.left, reducer.right))
    quick = merge(total, term, is_later=True)
    return replace(reducer, in_order=tuple(x.node for x in quick)) if from_zero else reducer


def _counted(value: Value) -> Expr:
    x = as_expr(value)
    return x.astype(INT64) if x.dtype == BOOL else x


def _reduce_with(name: str, value: Expr, axis: Axes, where: Value) -> Expr:
    return _reduce(builtin_reducer(name, dtypes.accumulator(value.dtype)), [value], axis, where)[0]


def _as_axes(name: str, axis: Any) -> list[ReduceAxis]:
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    if not all(isinstance(a, ReduceAxis) for a in axes):
        hint = f"; for the {name} of two values use te.{name}imum" if name in ("max", "min") else ""
        raise DeclarationError(f"{name} needs axes from te.reduce_axis, but got {axis!r}{hint}")
    if len({a.var for a in axes}) < len(axes):
        raise DeclarationError(f"{name} was given the same axis twice: {axes}")
    return axes


def _reduce(
    reducer: Reducer, values: list[Expr], axis: Axes, where: Value, results: Sequence[DType] = ()
) -> tuple[Expr, ...]:
    axes = _as_axes(reducer.name, axis)
    condition = node.all_of([*(a.inside for a in axes), as_condition(where)])
    args = [node.cast(x.node, dtype) for x, dtype in zip(values, reducer.dtypes, strict=True)]
    over, types = tuple(a.var for a in axes), tuple(results or (x.dtype for x in values))
    return tuple(
        Expr(Reduction(reducer, over, types, position).of(condition, *args))
        for position in range(len(values))
    )


def _reducer(
    name: str,
    merge: Callable[[Any, Any], Any],
    identity: Any,
    types: Sequence[DType],
    several: bool,
) -> Reducer:
    left, right = (tuple(node.variable(side, dtype) for dtype in types) for side in "ab")
    operands = [tuple(map(Expr, side)) if several else Expr(side[0]) for side in (left, right)]

    def checked(what: str, result: Any, convert: Callable[[Any, Node], Node]) -> tuple[Node, ...]:
        parts = tuple(result) if isinstance(result, tuple | list) else (result,)
        if len(parts) != len(types):
            raise DeclarationError(
                f"reducer {name!r} has {len(types)} values but its {what} has {len(parts)}"
            )
        return tuple(map(convert, parts, left, strict=False))

    def as_merged(value: Any, like: Node) -> Node:
        result = promote("maximum", (value, Expr(like)))[0]
        if result.dtype != like.dtype:
            raise DTypeError(
                f"reducer {name!r} turns {like.dtype} into {result.dtype}; use .astype"
            )
        return result

    def as_identity(value: Any, like: Node) -> Node:
        return node.cast(as_expr(value).node, like.dtype)

    merged = checked("merge", merge(*operands), as_merged)
    start = checked("identity", identity(*types) if callable(identity) else identity, as_identity)
    if any(x.op is Op.LOAD or x.vars for x in node.walk(*merged, *start)):
        raise DeclarationError(f"reducer {name!r} may use only its two arguments and numbers")
    return Reducer(name, left, right, merged, start)
