"""The other OpenCL libraries, on our device, with NumPy arrays in and out as we are."""

import ctypes
import ctypes.util
import os
from typing import Any

import numpy as np
import pyopencl as cl

from benchmarks import ours
from benchmarks.model import Array, Buffers, Call, Case

_ROW_MAJOR, _NOT_TRANSPOSED, _CROSS_CORRELATION = 101, 111, 151  # CLBlast's constants


class _Recorder:
    """A graph that only notes its operators."""

    def __init__(self) -> None:
        self.nodes: dict[str, dict[str, Any]] = {}

    def constant(self, array: Array) -> Any:
        return array

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        self.nodes[operator] = attributes


def clblast(case: Case, buffers: Buffers) -> Call | None:
    """With its stock parameters. It has no bias or relu, so NumPy adds those."""
    path, graph = ctypes.util.find_library("clblast"), _Recorder()
    operands, out = [*buffers.inputs, *buffers.constants], buffers.out
    case.onnx(graph, *operands)
    conv = graph.nodes.get("Conv")
    if path is None or (conv and conv["group"] > 1):
        return None
    library, queue = ctypes.CDLL(path), ours.opencl_target().queue
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    held = [cl.Buffer(queue.context, flags, hostbuf=array) for array in (*operands[:2], out)]
    a, b, c = ((ctypes.c_void_p(buffer.int_ptr), ctypes.c_size_t(0)) for buffer in held)
    ending = (ctypes.byref(ctypes.c_void_p(queue.int_ptr)), None)
    if conv:
        (batch, *image), (filters, _, *kernel) = operands[0].shape, operands[1].shape
        window = (*conv["pads"][:2], *conv["strides"], *conv["dilations"])
        sizes = map(ctypes.c_size_t, (*image, *kernel, *window, filters, batch))
        function, arguments = library.CLBlastSconvgemm, (_CROSS_CORRELATION, *sizes, *a, *b, *c)
    else:
        m, k, n = map(ctypes.c_size_t, (*operands[0].shape, out.shape[1]))
        one, zero = ctypes.c_float(1), ctypes.c_float(0)
        layout = (_ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED)
        function, arguments = (
            library.CLBlastSgemm,
            (*layout, m, n, k, one, *a, k, *b, n, zero, *c, n),
        )

    def call() -> None:
        if status := function(*arguments, *ending):
            raise RuntimeError(f"CLBlast failed with status {status}")
        cl.enqueue_copy(queue, out, held[-1])
        if conv:
            np.maximum(out + operands[2][:, None, None], 0, out=out)

    return call


class _Tinygrad:
    def constant(self, array: Array) -> Any:
        return array

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        x, *others = inputs
        if operator == "Conv":
            window = {"stride": attributes["strides"], "dilation": attributes["dilations"]}
            return x.conv2d(*others, attributes["group"], padding=attributes["pads"], **window)
        return x.relu() if operator == "Relu" else x @ others[0]


def tinygrad(case: Case, buffers: Buffers) -> Call | None:
    """Compiled once by its JIT, with no search. Its operands stay on the device."""
    os.environ["DEV"] = "CL"
    from tinygrad import Device, Tensor, TinyJit

    device, own = ours.opencl_target().queue.device, Device["CL"]
    if (own.device_name, own.driver_version) != (device.name, device.driver_version):
        return None  # it takes the first platform's device, which is not the one being timed
    operands = [Tensor(array).realize() for array in (*buffers.inputs, *buffers.constants)]
    compiled = TinyJit(lambda *tensors: case.onnx(_Tinygrad(), *tensors).realize())
    for _ in range(2):  # it compiles on the second call
        compiled(*operands).numpy()
    return lambda: np.copyto(buffers.out, compiled(*operands).numpy())
