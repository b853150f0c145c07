"""Making, rearranging, slicing and joining tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes, ops
from te.expr import Size, as_index, as_size
from te.index import Index, minimum
from te.node import Op
from te.ops.common import check_axes
from te.sizes import GivenSize
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError, UnsupportedError
from tensorc.onnx.folding import as_size_index


@converter("ConstantOfShape")
def _constant_of_shape(node: Node) -> Tensor:
    value = node.get("value", np.zeros((), np.float32))
    return ops.full(node.sizes(0), value, value.dtype)


@converter("EyeLike")
def _eye_like(node: Node) -> Tensor:
    x = node.input(0)
    if x.ndim != 2:
        raise ModelError(f"it needs a matrix, but got {x!r}")
    return ops.eye(x.shape[0], x.shape[1], node["k"], node.dtype("dtype", x.dtype))


@converter("Range")
def _range(node: Node) -> Tensor:
    dtype = node.input(0).dtype
    start, limit = (_bound(node, k) for k in range(2))
    delta = node.number(2)
    if not all(isinstance(bound, int | float) for bound in (start, limit)):
        # A range up to a run-time size counts in integers. For any other, that size must be fixed.
        given = start, limit, delta
        if any(isinstance(x, float) and not x.is_integer() for x in given):
            start, limit = node.number(0), node.number(1)
        else:
            start, limit, delta = (int(x) if isinstance(x, float) else x for x in given)
    if dtypes.is_half(dtype) and node.dtype("stash_type", "float32") == dtypes.FLOAT64:
        narrowed: Tensor = ops.arange(start, limit, delta, "float64").astype(dtype)
        return narrowed
    return ops.arange(start, limit, delta, dtype)


def _bound(node: Node, position: int) -> Any:
    """A number, or a run-time size, which may have been converted to a float that holds it."""
    x = node.input(position)
    if dtypes.is_integer(x.dtype) and len(sizes := node.sizes(position)) == 1:
        return sizes[0]
    match node.folder.elements(x):
        case [element] if element.op is Op.CAST and not dtypes.is_half(x.dtype):
            if (index := as_size_index(element.args[0])) is not None:
                return as_size(index)
    return node.number(position)


@converter("Trilu")
def _trilu(node: Node) -> Tensor:
    k = node.input(1) if node.has(1) and node.known(1) is None else node.number(1, 0)
    return (ops.triu if node["upper"] else ops.tril)(node.input(0), k)


@converter("Reshape")
def _reshape(node: Node) -> Tensor:
    shape = node.sizes("shape")
    if any(isinstance(extent, int) and extent < -1 for extent in shape):
        raise ModelError(f"the shape {shape} has an extent below -1")
    return ops.reshape(node.input(0), shape, codes=not node.get("allowzero"))


@converter("Flatten")
def _flatten(node: Node) -> Tensor:
    return ops.flatten(node.input(0), node["axis"])


@converter("Squeeze")
def _squeeze(node: Node) -> Tensor:
    x = node.input(0)
    if axes := node.ints("axes", []):
        return ops.squeeze(x, axes)
    if not all(isinstance(extent, int) for extent in x.shape):
        raise UnsupportedError(
            "without axes its rank depends on run-time sizes; fix them with shapes="
        )
    return ops.squeeze(x)


@converter("Unsqueeze")
def _unsqueeze(node: Node) -> Tensor:
    return ops.expand_dims(node.input(0), node.ints("axes"))


@converter("Transpose")
def _transpose(node: Node) -> Tensor:
    return ops.transpose(node.input(0), node.get("perm"))


@converter("Expand")
def _expand(node: Node) -> Tensor:
    x, given = node.input(0), node.sizes(1)
    rank = max(x.ndim, len(given))
    ones: list[Size] = [1] * rank
    own, wanted = ([*ones[len(shape) :], *shape] for shape in (x.shape, given))

    def extent(have: Size, want: Size) -> Size:
        is_decided = isinstance(have, int) and have != 1 and not isinstance(want, int)
        return have if is_decided or want == 1 else want

    return ops.broadcast_to(x, list(map(extent, own, wanted, strict=False)))


@converter("Tile")
def _tile(node: Node) -> Tensor:
    x, repeats = node.input(0), node.sizes(1)
    if len(repeats) != x.ndim:
        raise ModelError(f"the repeats {repeats} must have an entry for each axis of {x!r}")
    return ops.tile(x, repeats)


@converter("Concat")
def _concat(node: Node) -> Tensor:
    return ops.concat(node.inputs, node["axis"])


@converter("Split")
def _split(node: Node) -> Sequence[Tensor]:
    x, count = node.input(0), len(node.outputs)
    sizes = node.sizes("split", [])
    if len(sizes) not in (0, count) or node.get("num_outputs", count) != count:
        raise ModelError(f"its sizes or num_outputs do not match its {count} outputs")
    if sizes:
        return ops.split(x, axis=node["axis"], sizes=sizes)
    return ops.split(x, count, node["axis"], uneven=node.has("num_outputs"))


@converter("Slice")
def _slice(node: Node) -> Tensor:
    x, starts, ends = node.input(0), node.sizes("starts"), node.sizes("ends")
    axes = check_axes("Slice", node.ints("axes", range(len(starts))), x.ndim)
    steps = node.ints("steps", [1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ModelError("starts, ends, axes and steps must be of one length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step > 0:
            start, end = (_clamped(bound, x.dims[axis]) for bound in (start, end))
        x = _slice_axis(x, axis, start, end, step)
    return x


def _clamped(bound: Size, extent: Index) -> Size:
    """A bound computed from data may lie anywhere, and fixing the shapes would not tell where."""
    index = as_index(bound)
    assert index is not None
    if not any(isinstance(n, GivenSize) and n.operands for n in index.vars - extent.vars):
        return bound
    return as_size(-minimum(-index, extent) if index.hi <= 0 else minimum(index, extent))


def _slice_axis(x: Tensor, axis: int, start: Size, end: Size, step: int) -> Tensor:
    extent = x.shape[axis]
    if isinstance(start, int) and start < -1 and step < 0:
        # Going back from before the first element, ONNX takes that element and Python does not.
        if not isinstance(extent, int):
            raise UnsupportedError(f"going back from {start} needs a fixed extent; use shapes=")
        start = max(start, -extent)
    if (
        isinstance(start, int)
        and isinstance(end, int)
        and not isinstance(extent, int)
        and step == 1
    ):
        # To take or drop the first or last element, a model must have one. Relying on that gives
        # the extents 1 and n - 1, which broadcast and add up as min(n, 1) and max(n - 1, 0) do not.
        stop: Any = None if end >= 2**48 else end
        if (start, stop) in ((0, 1), (0, -1), (1, None), (-1, None)):
            first = extent - 1 if start < 0 else start
            last = extent if stop is None else extent - 1 if stop < 0 else stop
            return ops.slice(x, [first], [last - first], axes=[axis])
    return ops.strided_slice(x, [start], [end], [step], axes=[axis])


@converter("Pad")
def _pad(node: Node) -> Tensor:
    x, pads = node.input(0), node.sizes("pads")
    axes = check_axes("Pad", node.ints("axes", range(x.ndim)), x.ndim)
    if len(pads) != 2 * len(axes):
        raise ModelError(f"the pads {pads} must have two entries for each of {len(axes)} axes")
    widths = {axis: (pads[k], pads[k + len(axes)]) for k, axis in enumerate(axes)}
    value = node.input(2) if node.has(2) else node.get("value", 0)
    mode = node.choice("mode", {mode: mode for mode in ("constant", "reflect", "edge", "wrap")})
    return ops.pad(x, [widths.get(a, (0, 0)) for a in range(x.ndim)], mode, constant_values=value)


@converter("DepthToSpace", "SpaceToDepth")
def _blocks(node: Node) -> Tensor:
    move = ops.depth_to_space if node.operator == "DepthToSpace" else ops.space_to_depth
    return move(node.input(0), node["blocksize"], mode=node.get("mode", "DCR"))
