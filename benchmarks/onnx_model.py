"""Writes a case as the ONNX model that the peers load."""

from typing import Any

import onnx
from onnx import helper, numpy_helper

from benchmarks.model import Array, Buffers, Case

OPSET = helper.make_opsetid("", 17)  # The first with LayerNormalization.


def serialize(case: Case, buffers: Buffers) -> bytes:
    graph = _Builder()
    inputs = [_describe(f"input{index}", array) for index, array in enumerate(buffers.inputs)]
    constants = [graph.constant(array) for array in buffers.constants]
    output = _describe(case.onnx(graph, *(x.name for x in inputs), *constants), buffers.out)
    model = helper.make_model(
        helper.make_graph(graph.nodes, case.name, inputs, [output], graph.initializers),
        opset_imports=[OPSET],
        ir_version=helper.find_min_ir_version_for([OPSET]),
    )
    return bytes(model.SerializeToString())


def _describe(name: str, array: Array) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class _Builder:
    """A graph that collects its nodes. Its values are names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def constant(self, array: Array) -> str:
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name
