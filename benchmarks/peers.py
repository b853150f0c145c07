"""The other libraries, each on our thread count and called in its fastest public way."""

from functools import partial

import onnxruntime as ort
import openvino as ov

import tensorc
from benchmarks import onnx_model
from benchmarks.model import Buffers, Call, Case


def onnx_runtime(case: Case, buffers: Buffers) -> Call:
    return on_onnx_runtime(onnx_model.serialize(case, buffers), buffers)


def openvino(case: Case, buffers: Buffers) -> Call:
    return on_openvino(onnx_model.serialize(case, buffers), buffers)


def on_onnx_runtime(model: bytes, buffers: Buffers) -> Call:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = tensorc.num_threads()  # Stating it also turns pinning off.
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    binding = session.io_binding()
    for port, array in zip(session.get_inputs(), buffers.inputs, strict=True):
        binding.bind_input(port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    (port,), out = session.get_outputs(), buffers.out
    binding.bind_output(port.name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def on_openvino(model: bytes, buffers: Buffers) -> Call:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # It would otherwise use bfloat16 where it can.
        "INFERENCE_NUM_THREADS": tensorc.num_threads(),
        "ENABLE_HYPER_THREADING": True,  # Or the latency hint caps the threads at one per core.
        "ENABLE_CPU_PINNING": False,  # It would pin the calling thread, which all sides share.
    }
    core = ov.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()

    for index, array in enumerate(buffers.inputs):
        request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
    request.set_output_tensor(0, ov.Tensor(buffers.out, shared_memory=True))
    return partial(request.infer, share_outputs=True)


def numpy(case: Case, buffers: Buffers) -> Call | None:
    if case.numpy is None:
        return None
    return partial(case.numpy, *buffers.inputs, *buffers.constants, out=buffers.out)
