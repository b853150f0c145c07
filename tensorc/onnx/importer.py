"""Converting a model node by node, through its subgraphs and functions."""

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)
from onnx.defs import OpSchema

import tensorc.onnx.operators  # noqa: F401  (it registers the converters)
from te.declare import constant, placeholder
from te.tensor import Tensor
from tensorc.onnx import schemas, weights
from tensorc.onnx.agreement import agreed
from tensorc.onnx.converters import Node, Padded, Results, find_converter
from tensorc.onnx.errors import DataSizeError, MissingError, ModelError, UnsupportedError
from tensorc.onnx.failures import Failures
from tensorc.onnx.folding import Folder
from tensorc.onnx.functions import Functions, with_attributes
from tensorc.onnx.idioms import Idioms
from tensorc.onnx.inputs import graph_inputs, input_dtype
from tensorc.onnx.ordering import label, ordered, reads, subgraphs
from tensorc.onnx.reading import Reader, as_dtype
from tensorc.onnx.stages import Stages

_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")

# Stands for the outputs of a node that failed. The walk goes on, to find every other failure.
_FAILED = placeholder((), name="failed")


@dataclass(frozen=True)
class Scope:
    """The names, opsets and function attributes that the nodes of one graph see."""

    values: ChainMap[str, Tensor | TensorProto | SparseTensorProto | None]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    within: tuple[str, ...] = ()  # the enclosing nodes, innermost first
    readers: Mapping[str, int] = field(default_factory=dict)  # how often each name is used


class Importer:
    """`outputs` are the graph's. They may read the stand-ins of `stages` as well as the inputs."""

    def __init__(self, reader: Reader, inputs: Mapping[str, Tensor]):
        self.reader, self.folder, self.failures = reader, Folder(), Failures()
        self.stages = Stages(self.folder)
        self._converted: dict[tuple[Any, ...], list[Tensor | None]] = {}
        self._origins: dict[Tensor, Node] = {}  # the node that gave each tensor
        model = reader.model
        self._functions = Functions(model)
        given: dict[str, Any] = {name: self.folder.folded(x, name) for name, x in inputs.items()}
        for info in graph_inputs(model.graph):
            try:
                input_dtype(info)
            except MissingError as error:
                self.failures.add_at(f"the input {info.name!r}", "input", error)
                given[info.name] = _FAILED
        scope = Scope(ChainMap(given), schemas.opsets_of(model.opset_import))
        outputs = self.graph(model.graph, scope)
        self.failures.report()
        self.outputs = [x for x in outputs if x is not None]
        for info, x in zip(model.graph.output, outputs, strict=True):
            code = info.type.tensor_type.elem_type
            if x is None or (code and as_dtype(code) != x.dtype):
                raise ModelError(f"the output {info.name!r} is {x!r}, not of its declared type")

    def graph(self, graph: GraphProto, scope: Scope) -> list[Tensor | None]:
        scope.values.update({x.name: x for x in graph.initializer})
        scope.values.update({x.values.name: x for x in graph.sparse_initializer})
        return self._run(graph.node, [x.name for x in graph.output], scope)

    def call(
        self,
        function: FunctionProto,
        defaults: Mapping[str, AttributeProto],
        node: NodeProto,
        inputs: Sequence[Tensor | None],
        scope: Scope,
    ) -> list[Tensor | None]:
        if len(inputs) > len(function.input) or len(node.output) > len(function.output):
            raise ModelError("it has more inputs or outputs than its function")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inner = Scope(
            ChainMap(values),
            {**scope.opsets, **schemas.opsets_of(function.opset_import)},
            {**defaults, **{attribute.name: attribute for attribute in node.attribute}},
            (label(node), *scope.within),
        )
        wanted = [own if name else "" for own, name in zip(function.output, node.output)]  # noqa: B905
        return self._run(function.node, wanted, inner)

    def _run(
        self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope
    ) -> list[Tensor | None]:
        needed = ordered(nodes, outputs)
        uses = [*outputs, *(name for node in needed for name in reads(node))]
        scope = replace(scope, readers=Counter(uses))
        for node in needed:
            try:
                results = self._convert(with_attributes(node, scope.attributes), scope)
            except Exception as error:
                self.failures.add(node, scope.within, error)
                results = [_FAILED] * len(node.output)
            scope.values.update(zip(node.output, results, strict=False))
        return [self._value(name, scope) for name in outputs]

    def _value(self, name: str, scope: Scope) -> Tensor | None:
        if not name:
            return None
        values = next((level for level in scope.values.maps if name in level), None)
        if values is None:
            raise ModelError(f"{name!r} is not an input, an initializer or a node's output")
        value = values[name]
        if isinstance(value, TensorProto | SparseTensorProto):
            weight = constant(self.reader.array(value), name=name)
            value = values[name] = self.folder.folded(weight, name)
        return value

    def _convert(self, node: NodeProto, scope: Scope) -> list[Tensor | None]:
        domain = schemas.domain_of(node.domain)
        if function := self._functions.find(node):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            inputs = [self._value(name, scope) for name in node.input]
            return self.call(function, defaults, node, inputs, scope)
        if domain not in scope.opsets:
            raise MissingError(f"the model imports no opset for the domain {domain!r}")
        schema = schemas.find_schema(node.op_type, domain, scope.opsets[domain])
        is_supported = find_converter(schema) or schemas.has_body(schema)
        if not is_supported:
            self.failures.add(node, scope.within, MissingError("the operator is not supported"))
        inputs = self.stages.aligned([self._value(x, scope) for x in node.input])
        place = _Place(self, schema, node, inputs, scope)
        if not is_supported or any(x is _FAILED for x in place.inputs):
            for graph in subgraphs(node):
                place.subgraph(graph)
            return [_FAILED] * len(node.output)
        if node.op_type.startswith((*_RANDOM, "Constant")) or subgraphs(node):
            return self._apply(place)
        attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
        key = (schema, tuple(place.inputs), *attributes, *map(bool, node.output))
        if key not in self._converted:
            self._converted[key] = self._apply(place)
        return self._converted[key]

    def _apply(self, place: _Place) -> list[Tensor | None]:
        schema, node = place.schema, place.node
        schemas.check_node(schema, node, place.inputs)
        results = self._declare(place) if find_converter(schema) else place.expand()
        listed = list(results) if isinstance(results, Sequence) else [results]
        listed += [None] * (len(node.output) - len(listed))
        return [self._output(name, x) for name, x in zip(node.output, listed, strict=False)]

    def _declare(self, place: _Place) -> Results:
        schema, proto = place.schema, place.node
        given = {**schemas.defaults_of(schema), **{a.name: a for a in proto.attribute}}
        attributes = {name: self.reader.attribute(a) for name, a in given.items()}
        node = Node(schema, place.inputs, attributes, proto.output, self.folder, place)
        if schema.name == "BatchNormalization" and place.scope.readers[proto.input[0]] == 1:
            layer = self._origins.get(node.input(0))
            node = (layer and weights.with_norm(layer, node)) or node
        convert = find_converter(node.schema)
        assert convert is not None
        whole = Idioms(self._origins).find(node)
        try:
            results = convert(agreed(node)) if whole is None else whole
        except DataSizeError as error:
            position = node.slots.index(error.tensor)
            if (sizes := self.stages.measured(proto.input[position], error.tensor)) is None:
                raise
            slots = [sizes if k == position else x for k, x in enumerate(place.inputs)]
            return self._declare(replace(place, inputs=self.stages.aligned(slots)))
        if isinstance(results, Tensor) and results not in node.inputs:
            self._origins[results] = node
        return results

    def _output(self, name: str, result: Tensor | Padded | None) -> Tensor | None:
        if not name:
            return None
        if result is None:
            raise UnsupportedError(f"its output {name!r} is not supported")
        x = result if isinstance(result, Tensor) else self.stages.trimmed(name, result)
        return self.folder.folded(x, name)


@dataclass(frozen=True)
class _Place:
    """A node in its scope."""

    importer: Importer
    schema: OpSchema
    node: NodeProto
    inputs: list[Tensor | None]
    scope: Scope

    def subgraph(self, graph: GraphProto) -> list[Tensor | None]:
        within = (label(self.node), *self.scope.within)
        # Only a loop's body has inputs, and it is walked only to list what else is unsupported.
        values = self.scope.values.new_child({x.name: _FAILED for x in graph.input})
        inner = replace(self.scope, values=values, within=within)
        return self.importer.graph(graph, inner)

    def expand(self) -> list[Tensor | None]:
        body = schemas.function_body(self.schema, self.node, self.inputs, self.scope.opsets)
        defaults = schemas.defaults_of(self.schema)
        return self.importer.call(body, defaults, self.node, self.inputs, self.scope)
