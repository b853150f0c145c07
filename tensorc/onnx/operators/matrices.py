"""Determinants and linear attention."""

from collections.abc import Sequence

from te.ops import reshape
from te.ops.determinants import det
from te.ops.memories import linear_attention
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError
from tensorc.onnx.operators.products import split_heads

_NEEDS_DECAY_AND_BETA = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


@converter("Det")
def _det(node: Node) -> Tensor:
    return det(node.input(0))


@converter("LinearAttention")
def _linear_attention(node: Node) -> Sequence[Tensor]:
    if node.choice("update_rule", _NEEDS_DECAY_AND_BETA) != (node.has("decay"), node.has("beta")):
        raise ModelError(f"the inputs decay and beta do not suit the rule {node['update_rule']!r}")
    heads = node.get("v_num_heads") or node["kv_num_heads"]
    output, *states = linear_attention(
        split_heads(node.input("query"), node["q_num_heads"]),
        split_heads(node.input("key"), node["kv_num_heads"]),
        split_heads(node.input("value"), heads),
        node.optional("past_state"),
        decay=split_heads(node.input("decay"), heads) if node.has("decay") else None,
        beta=node.optional("beta"),
        scale=node["scale"] or None,
        all_states=node.wants(2),
    )
    batch, time, count, depth = output.shape
    return reshape(output, (batch, time, count * depth)), *states
