"""Shapes and offsets that each call gives as small tensors."""

from typing import Any

from te import node
from te.declare import as_dims
from te.dtypes import INT64
from te.errors import DeclarationError
from te.expr import Expr, Value
from te.functions import maximum, minimum
from te.index import Index
from te.node import Node, Op
from te.ops.common import check_integers
from te.ops.options import integer, integers, listed
from te.sizes import size
from te.tensor import Compute, Tensor


def entries(name: str, what: str, vector: Tensor) -> list[Expr]:
    """The elements as int64, written in those of inputs wherever plain formulas gave them."""
    check_integers(name, what, vector)
    if vector.ndim != 1 or vector.dims[0].terms:
        raise DeclarationError(f"{name}: {what} must have one fixed axis, but is {vector!r}")
    loads = (vector[k].astype(INT64).node for k in range(vector.dims[0].const))
    return [Expr(node.rewrite(load, _inlined)) for load in loads]


def _inlined(part: Node) -> Node:
    if part.op is not Op.LOAD or not isinstance(op := part.attr.op, Compute):
        return part
    guard, *indices = part.args
    is_fixed = guard is node.TRUE and all(index.op is Op.INDEX for index in indices)
    if not is_fixed or op.requirements or op.body.op is Op.REDUCE:
        return part
    place = {axis: index.attr for axis, index in zip(op.axes, indices, strict=True)}
    return node.rewrite(node.substitute(op.body, place), _inlined)


def given_size(name: str, value: Value, message: str, valid: Value = True) -> Index:
    return integer(name, "a size", size(value, f"{name}_size", valid=valid, message=message))


def counts(name: str, what: str, values: Any) -> list[Index]:
    """Numbers that cannot be negative: one, a sequence, or a tensor."""
    if not isinstance(values, Tensor):
        return list(as_dims(listed(values), name))
    message = f"{name}: {what} cannot be negative"
    return [given_size(name, entry, message) for entry in entries(name, what, values)]


def offsets(name: str, what: str, values: Any) -> list[Index]:
    """Like `counts`, but of either sign. Each is the difference of two sizes, of which one is 0."""
    if not isinstance(values, Tensor):
        return integers(name, what, values)
    message = f"{name}: {what} is too large"
    return [
        given_size(name, maximum(entry, 0), message) - given_size(name, -minimum(entry, 0), message)
        for entry in entries(name, what, values)
    ]
