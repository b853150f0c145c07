"""The nodes that a graph's outputs need, in an order in which they can be converted."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from tensorc.onnx.errors import ModelError


def ordered(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """Each needed node after those that it reads, whatever their order in the file."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise ModelError(f"{name!r} is written twice, the second time by {label(node)}")
            producers[name] = position

    def sources(names: Iterable[str]) -> list[tuple[int, bool]]:
        return [(producers[name], False) for name in names if name in producers][::-1]

    order: dict[int, None] = {}
    started: set[int] = set()
    pending = sources(outputs)
    while pending:
        position, expanded = pending.pop()
        if expanded:
            order[position] = None
        elif position not in order:
            if position in started:
                raise ModelError(f"the graph has a cycle through {label(nodes[position])}")
            started.add(position)
            pending += [(position, True), *sources(reads(nodes[position]))]
    return [nodes[position] for position in order]


def reads(node: NodeProto) -> Iterator[str]:
    """The node's inputs, and the outer values that its subgraphs use."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads(inner)]
        yield from (name for name in (*used, *(x.name for x in graph.output)) if name not in own)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def label(node: NodeProto) -> str:
    """How errors refer to a node. One with no name goes by its first output."""
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    return f"{operator} node {node.name or next(filter(None, node.output), '')!r}"
