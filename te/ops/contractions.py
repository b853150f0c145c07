"""Sums of products: of two elements, and of any tensors whose axes carry labels."""

import functools
import itertools
import math
import operator
import re
from collections.abc import Collection, Hashable, Sequence

from te import dtypes, functions, reduction
from te.declare import broadcast_dims
from te.dtypes import DType
from te.errors import DeclarationError
from te.expr import Axis, Expr, as_size
from te.index import ONE, Index, Var
from te.ops.common import add_up, check_shape, result, widened
from te.tensor import Tensor

type Labels = Sequence[Hashable]
type Operand = tuple[Tensor, Labels]

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_TYPICAL_SIZE = 512  # what a run-time size is taken to be, in choosing an order


def dot(a: Expr, b: Expr, axes: Sequence[Axis], offset: Expr | None = None) -> Expr:
    """The sum of `a * b` over `axes`, plus `offset`. 16-bit floats are rounded only at the end."""
    return rounded(wide_dot(a, b, axes), a * b, offset)


def wide_dot(a: Expr, b: Expr, axes: Sequence[Axis]) -> Expr:
    """The sum of `a * b` over `axes`, in the type that it is accumulated in."""
    dtype = (a * b).dtype
    return add_up(widened(a.astype(dtype)) * widened(b.astype(dtype)), axes)


def rounded(total: Expr, term: Expr, offset: Expr | None) -> Expr:
    """`total + offset`, in the type that it would have if `total` were one `term`."""
    if offset is not None:
        total, term = total + offset, term + offset
    return total.astype(term.dtype) if dtypes.is_half(term.dtype) else total


def bias_at(name: str, bias: Tensor | None, channel: Var) -> Expr | None:
    """The `offset` of a `dot`, from a vector with a value for each `channel`."""
    if bias is None:
        return None
    check_shape(name, bias, channel.extent)
    return bias[Axis(channel)]


def parse(subscripts: str, operands: Sequence[Tensor]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result. The axes under `...` count back from -1."""
    inputs, arrow, output = str(subscripts).replace(" ", "").partition("->")
    terms = inputs.split(",")

    def refuse(reason: str) -> DeclarationError:
        return DeclarationError(f"einsum: {subscripts!r} {reason}")

    def labels(term: str, hidden: int) -> list[Hashable]:
        if not (match := _TERM.fullmatch(term)):
            raise refuse(f"must be made of letters and at most one ... a term, but has {term!r}")
        return [*match[1], *(range(-hidden, 0) if match[2] else ()), *match[3]]

    if len(terms) != len(operands):
        raise refuse(f"has {len(terms)} operand(s), but {len(operands)} were given")
    hidden = [x.ndim - len(labels(term, 0)) for term, x in zip(terms, operands, strict=True)]
    for term, x, count in zip(terms, operands, hidden, strict=True):
        if count < 0 or (count and "..." not in term):
            raise refuse(f"gives the axes {term!r} to {x!r}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    given, kept = list(map(labels, terms, hidden, strict=False)), labels(output, max(hidden))
    if len(set(kept)) < len(kept) or not set(kept) <= set(itertools.chain(*given)):
        raise refuse("must give its result letters of the operands, each at most once")
    if max(hidden) and "..." not in output:
        raise refuse("needs ... in its result")
    return list(given), kept


def contract(name: str, operands: Sequence[Operand], output: Labels) -> Tensor:
    """The product of `operands`, summed over every label that is not in `output`."""
    extents = _extents(name, operands)
    dtype = functools.reduce(operator.mul, (functions.const(0, x.dtype) for x, _ in operands)).dtype
    # An axis that broadcasts has no say in the sum, so it loses its label.
    pending: list[Operand] = [
        (
            x,
            [
                label if dim is extents[label] else None
                for label, dim in zip(own, x.dims, strict=True)
            ],
        )
        for x, own in operands
    ]

    def size(labels: Collection[Hashable]) -> int:
        dims = (extents[label] for label in set(labels) - {None})
        return math.prod(d.evaluate(dict.fromkeys(d.vars, _TYPICAL_SIZE)) for d in dims)

    def kept(chosen: Sequence[int]) -> list[Hashable]:
        """The labels of the product of these operands: the shared ones, and then each one's own."""
        others = (own for at, (_, own) in enumerate(pending) if at not in chosen)
        needed = {*output, *itertools.chain(*others)} - {None}
        given = [pending[at][1] for at in chosen]
        labels = dict.fromkeys(label for own in given for label in own if label in needed)
        return sorted(labels, key=lambda label: not all(label in own for own in given))

    def cost(pair: Sequence[int]) -> tuple[bool, int, int]:
        a, b = ({*pending[at][1]} - {None} for at in pair)
        return not a & b, size(kept(pair)) - size(a) - size(b), size(a | b)

    def product(chosen: Sequence[int]) -> Operand:
        labels, factors = kept(chosen), [pending[at] for at in chosen]
        axes, value = _product(factors, labels, extents, dtype)
        return result(f"{name}_part", axes, value), labels

    if len(pending) > 1:  # what one operand alone sums over is summed before any product
        for at, (_, own) in enumerate(pending):
            if {*own} - {None, *kept([at])}:
                pending[at] = product([at])
    while len(pending) > 2:
        first, second = min(itertools.combinations(range(len(pending)), 2), key=cost)
        pending[first] = product([first, second])
        del pending[second]
    axes, value = _product(pending, output, extents, dtype)
    return result(name, axes, value.astype(dtype))


def _extents(name: str, operands: Sequence[Operand]) -> dict[Hashable, Index]:
    extents: dict[Hashable, Index] = {}
    for x, labels in operands:
        own = dict(zip(labels, x.dims, strict=True))
        if tuple(own[label] for label in labels) != x.dims:
            raise DeclarationError(f"{name}: a diagonal of {x!r} needs axes of equal extents")
        for label, dim in own.items():
            what = f"{name}, on axis {label!r} of {x!r}"
            (extents[label],) = broadcast_dims(what, [(extents.get(label, ONE),), (dim,)])
    return extents


def _product(
    factors: Sequence[Operand], kept: Labels, extents: dict[Hashable, Index], dtype: DType
) -> tuple[list[Var], Expr]:
    """The axes for `kept`, and the unrounded sum over all the other labels."""
    axes = {label: Var(_axis_name(label), extents[label]) for label in kept}
    summed = {
        label: reduction.reduce_axis(as_size(extents[label]), _axis_name(label))
        for _, own in factors
        for label in own
        if label is not None and label not in axes
    }
    at = {None: 0, **summed, **{label: Axis(var) for label, var in axes.items()}}
    elements = (x[*(at[label] for label in own)] for x, own in factors)
    term = functools.reduce(operator.mul, (x.astype(dtypes.accumulator(dtype)) for x in elements))
    return list(axes.values()), add_up(term, list(summed.values())) if summed else term


def _axis_name(label: Hashable) -> str:
    return f"i{abs(label)}" if isinstance(label, int) else str(label)
