"""Matrix products, and the layers of a transformer."""

import math
from collections.abc import Sequence

import te
from te import dtypes, ops
from te.dtypes import BOOL, FLOAT32, FLOAT64
from te.expr import Size, as_size
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError


@converter("MatMul")
def _matmul(node: Node) -> Tensor:
    return ops.matmul(node.input(0), node.input(1))


@converter("Gemm")
def _gemm(node: Node) -> Tensor:
    a, b, dtype = node.input(0), node.input(1), node.input(0).dtype
    if b.ndim != 2 or (a.ndim != 2 and node.version < 29):
        raise ModelError(f"it needs matrices, but got {a!r} and {b!r}")
    if dtypes.is_half(dtype):  # so that the result is rounded once
        a = a.astype(FLOAT32)
    y = ops.matmul(a, b, transpose_a=bool(node["transA"]), transpose_b=bool(node["transB"]))

    def scaled(x: Tensor, factor: float) -> Tensor:
        product: Tensor = x if factor == 1 else x.astype(a.dtype) * factor
        return product

    total = scaled(y, node["alpha"])
    if node.has(2) and node["beta"] != 0:
        total = total + ops.broadcast_to(scaled(node.input(2), node["beta"]), y.shape)
    return total if total.dtype == dtype else total.astype(dtype)


@converter("Einsum")
def _einsum(node: Node) -> Tensor:
    return ops.einsum(node["equation"], *node.inputs)


@converter("GroupedMatMul")
def _grouped_matmul(node: Node) -> Tensor:
    weights = ops.transpose(node.input(1), (0, 2, 1)) if node["transB"] else node.input(1)
    return ops.grouped_matmul(node.input(0), weights, node.input(2), node.optional(3))


@converter("Attention")
def _attention(node: Node) -> Sequence[Tensor | None]:
    if node.wants(3) or node.dtype("softmax_precision", FLOAT32) == FLOAT64:
        return node.context.expand()  # only the function body has these
    heads = ("q_num_heads", "kv_num_heads", "kv_num_heads")
    query, key, value = (_by_head(node, node.input(k), name) for k, name in enumerate(heads))
    mask, lengths = node.optional("attn_mask"), node.optional("nonpad_kv_seqlen")
    offset: Size | Tensor = 0
    if node.has("past_key") or node.has("past_value"):
        if lengths is not None:
            raise ModelError("nonpad_kv_seqlen cannot be used with a past")
        key = ops.concat([node.input("past_key"), key], 2)
        value = ops.concat([node.input("past_value"), value], 2)
        offset = node.input("past_key").shape[2]
    if mask is not None:
        mask = _padded_mask(mask, key)
    if lengths is not None:
        offset = ops.reshape(lengths, (lengths.shape[0], 1)) - query.shape[2]
        filled = te.compute(
            (lengths.shape[0], 1, 1, key.shape[2]), lambda n, h, i, j: j < lengths[n]
        )
        mask = filled if mask is None else ops.where(filled, mask, _hidden(mask))
    left, right = (node.get(f"{side}_window_size", -1) for side in ("left", "right"))
    y = ops.attention(
        query,
        key,
        value,
        mask,
        causal=bool(node["is_causal"]),
        scale=node.get("scale"),
        softcap=node["softcap"] if node["softcap"] > 0 else None,
        window=(None if left == -1 else left, None if right == -1 else right),
        offset=offset,
    )
    return _joined(y) if node.input(0).ndim == 3 else y, key, value


@converter("RotaryEmbedding")
def _rotary_embedding(node: Node) -> Tensor:
    x, positions = _by_head(node, node.input(0), "num_heads"), node.optional("position_ids")
    turned = node.get("rotary_embedding_dim") or x.shape[-1]

    def table(cache: Tensor) -> Tensor:
        if cache.ndim != 2 + (positions is None) or cache.shape[-1] != turned // 2:
            raise ModelError(f"{cache!r} is not a table of {turned // 2} angles for each position")
        if positions is not None:
            cache = ops.take(cache, positions, 0)
        return ops.reshape(cache, (cache.shape[0], 1, *cache.shape[1:]))

    cos, sin = table(node.input(1)), table(node.input(2))
    y = ops.rotary_embedding(x, cos, sin, interleaved=bool(node.get("interleaved")))
    return _joined(y) if node.input(0).ndim == 3 else y


def _by_head(node: Node, x: Tensor, count: str) -> Tensor:
    """`x` as (batch, heads, positions, depth). The attribute `count` says how many heads."""
    return x if x.ndim == 4 else ops.transpose(split_heads(x, node[count]), (0, 2, 1, 3))


def split_heads(x: Tensor, heads: int) -> Tensor:
    if x.ndim != 3 or heads < 1:
        raise ModelError(f"{x!r} must be (batch, positions, heads × depth), with {heads} heads")
    return ops.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))


def _joined(x: Tensor) -> Tensor:
    batch, heads, positions, depth = x.shape
    return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (batch, positions, heads * depth))


def _padded_mask(mask: Tensor, key: Tensor) -> Tensor:
    """The keys past the end of a short mask are hidden."""
    if not mask.ndim or (missing := key.dims[2] - mask.dims[-1]).hi <= 0:
        return mask
    widths = [*[(0, 0)] * (mask.ndim - 1), (0, as_size(missing))]
    return ops.pad(mask, widths, constant_values=_hidden(mask))


def _hidden(mask: Tensor) -> float:
    return False if mask.dtype == BOOL else -math.inf
