"""Writes a case as the ONNX model that the peers load."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.model import Array, Buffers, Case

OPSET = 17  # The first with LayerNormalization.


def serialize(case: Case, buffers: Buffers) -> bytes:
    graph = Builder()
    inputs = {f"input{index}": array for index, array in enumerate(buffers.inputs)}
    constants = [graph.constant(array) for array in buffers.constants]
    return graph.serialize(case.name, inputs, {case.onnx(graph, *inputs, *constants): buffers.out})


def _describe(name: str, array: Array | None) -> onnx.ValueInfoProto:
    if array is None:
        return helper.make_empty_tensor_value_info(name)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class Builder:
    """A graph that collects its nodes. Its values are names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"{operator}{len(self.nodes)}_{position}" for position in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if names[1:] else names[0]

    def serialize(
        self,
        name: str,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array | None],
        opset: int = OPSET,
    ) -> bytes:
        """The model whose inputs and outputs have these names, and the arrays' shapes and types."""
        ports = ([_describe(*port) for port in side.items()] for side in (inputs, outputs))
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(
            helper.make_graph(self.nodes, name, *ports, self.initializers),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
        )
        return bytes(model.SerializeToString())
