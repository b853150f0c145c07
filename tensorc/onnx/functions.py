"""A model's own functions."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from te.limits import MAX_OPERATIONS
from tensorc.onnx.errors import ModelError
from tensorc.onnx.ordering import label, subgraphs

MAX_DEPTH = 32  # of subgraphs and functions inside each other


class Functions:
    """Refuses, before any work is done, a model whose expansion would be endless or absurd."""

    def __init__(self, model: ModelProto):
        self._by_name = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._counts: dict[tuple[str, str, str, int], int] = {}
        if self._count(model.graph.node, 0) > MAX_OPERATIONS:
            raise ModelError(f"the model expands to more than {MAX_OPERATIONS:,} nodes")

    def find(self, node: NodeProto) -> FunctionProto | None:
        return self._by_name.get((node.domain, node.op_type, node.overload))

    def _count(self, nodes: Iterable[NodeProto], depth: int) -> int:
        total = 0
        for node in nodes:
            if depth > MAX_DEPTH:
                raise ModelError(
                    f"functions and subgraphs recurse, or nest more than {MAX_DEPTH} deep, "
                    f"at {label(node)}"
                )
            total += 1 + sum(self._count(graph.node, depth + 1) for graph in subgraphs(node))
            if function := self.find(node):
                key = (node.domain, node.op_type, node.overload, depth)
                if key not in self._counts:
                    self._counts[key] = self._count(function.node, depth + 1)
                total += self._counts[key]
        return total


def with_attributes(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    """The node with each reference to an attribute of its function replaced by the value."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        value = attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if value is not None:
            bound.attribute.append(value)
            bound.attribute[-1].name = attribute.name
    return bound
