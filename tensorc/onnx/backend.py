"""ONNX's Backend interface, for the devices "CPU" and "OPENCL"."""

from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper
from onnx.backend import base

from te.errors import ArgumentError, Error, SettingError
from te.evaluator import evaluate
from tensorc.driver import build, machine
from tensorc.onnx.reading import Source
from tensorc.onnx.session import Session

_TARGETS = {"CPU": "c", "OPENCL": "opencl"}


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> Session:
        """The model, ready to run. `target=` picks one `tensorc.OpenCL` device, as in `build`."""
        if device not in _TARGETS:
            raise SettingError(f"the device must be one of {tuple(_TARGETS)}, but is {device!r}")
        return Session(model, partial(build, target=kwargs.get("target", _TARGETS[device])))

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One node's outputs, in the newest opset or in `opset_version=`."""
        names = list(filter(None, node.input))
        if len(inputs) != len(names):
            raise ArgumentError(f"expected the inputs {names}, but got {len(inputs)} arrays")
        arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", infos, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether nothing is known to be wrong before the model is run. It compiles nothing."""
        try:
            evaluated(model)
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return device in _TARGETS and bool(machine(_TARGETS[device]))
        except Error:
            return False


def evaluated(model: Source) -> Session:
    """Like `prepare`, but computed by `te.evaluate`: slowly, and with no compiler."""
    return Session(model, lambda inputs, outputs: partial(evaluate, inputs, outputs))


prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
