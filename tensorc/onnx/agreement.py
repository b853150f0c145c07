"""Extents that a node needs to be equal, but that are written differently.

A model may add tensors of the lengths `n` and `min(n, 512)`, or give one dimension two names.
Such operands take one of the extents, and each call checks that they are equal.
"""

from dataclasses import replace

from te import node as nodes
from te.declare import axes_for
from te.expr import Axis
from te.index import ONE, Index
from te.ops.common import result
from te.tensor import Requirement, Tensor
from tensorc.onnx.converters import Node

_BROADCASTING = frozenset((
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or", "PRelu",
    "Pow", "Sub", "Sum", "Where", "Xor",
))  # fmt: skip

Group = list[tuple[int, int]]  # inputs and their axes


def agreed(node: Node) -> Node:
    """The node, with inputs whose extents are written alike wherever they must be equal."""
    dims = [list(x.dims) for x in node.inputs]
    for group in _groups(node, dims):
        extents = [dims[position][axis] for position, axis in group]
        if len({extent for extent in extents if not extent.terms}) <= 1:
            simplest = min(extents, key=lambda extent: len(list(extent.atoms())), default=ONE)
            for position, axis in group:
                dims[position][axis] = simplest
    if all(x.dims == tuple(own) for x, own in zip(node.inputs, dims, strict=True)):
        return node
    return replace(
        node, slots=[_viewed(node, *pair) for pair in zip(node.inputs, dims, strict=True)]
    )


def _groups(node: Node, dims: list[list[Index]]) -> list[Group]:
    ranks = list(map(len, dims))

    def broadcast(first: int) -> list[Group]:
        return [
            [(k, -back) for k, own in enumerate(dims) if len(own) >= back and own[-back] is not ONE]
            for back in range(first, max(ranks) + 1)
        ]

    if node.operator in _BROADCASTING:
        return broadcast(1)
    if node.operator == "MatMul" and min(ranks) > 0:
        return [[(0, -1), (1, -min(ranks[1], 2))], *broadcast(3)]
    if node.operator == "Concat" and min(ranks) == max(ranks):
        kept = (axis for axis in range(ranks[0]) if axis != node["axis"] % ranks[0])
        return [[(k, axis) for k in range(len(dims))] for axis in kept]
    return []


def _viewed(node: Node, x: Tensor, dims: list[Index]) -> Tensor:
    equal = [
        Requirement(
            nodes.all_of((nodes.nonneg(new - old), nodes.nonneg(old - new))),
            f"the {node.operator} that gives {node.outputs[0]!r} needs {old} to equal {new}",
        )
        for old, new in zip(x.dims, dims, strict=True)
        if old is not new
    ]
    axes = axes_for(dims)
    return result(x.name, axes, x[*map(Axis, axes)], equal) if equal else x
