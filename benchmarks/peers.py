"""The other libraries, each on our thread count and called in its fastest public way."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import onnxruntime as ort
import openvino as ov

import tensorc
from benchmarks import onnx_model
from benchmarks.model import Array, Buffers, Call, Case, holding

# Far longer than the gap between two timed calls. Its default would lengthen every pause.
ONNX_RUNTIME_SPIN_MICROSECONDS = 2000


def onnx_runtime(case: Case, buffers: Buffers) -> Call:
    return on_onnx_runtime(onnx_model.serialize(case, buffers), buffers)


def openvino(case: Case, buffers: Buffers) -> Call:
    return on_openvino(onnx_model.serialize(case, buffers), buffers)


def on_onnx_runtime(model: bytes, buffers: Buffers) -> Call:
    session = onnx_runtime_session(model)
    names = (port.name for port in session.get_inputs())
    return bound_session(session, dict(zip(names, buffers.inputs, strict=True)), [buffers.out])


def onnx_runtime_session(model: bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = tensorc.num_threads()  # Stating it also turns pinning off.
    options.log_severity_level = 4
    spin = str(ONNX_RUNTIME_SPIN_MICROSECONDS)
    options.add_session_config_entry("session.intra_op.spin_duration_us", spin)
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bound_session(
    session: ort.InferenceSession, inputs: Mapping[str, Array], outputs: Sequence[Array]
) -> Call:
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_input(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    for port, x in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(port.name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    return holding(outputs, partial(session.run_with_iobinding, binding))


def on_openvino(model: bytes, buffers: Buffers) -> Call:
    return bound_request(openvino_request(model, buffers.inputs), [buffers.out])


def openvino_request(model: bytes, inputs: Sequence[Array]) -> ov.InferRequest:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # It would otherwise use bfloat16 where it can.
        "INFERENCE_NUM_THREADS": tensorc.num_threads(),
        "ENABLE_HYPER_THREADING": True,  # Or the latency hint caps the threads at one per core.
        "ENABLE_CPU_PINNING": False,  # It would pin the calling thread, which all sides share.
    }
    core = _openvino_core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    for index, array in enumerate(inputs):
        request.set_input_tensor(index, ov.Tensor(array, shared_memory=True))
    return request


def bound_request(request: ov.InferRequest, outputs: Sequence[Array]) -> Call:
    for index, array in enumerate(outputs):
        request.set_output_tensor(index, ov.Tensor(array, shared_memory=True))
    return holding(outputs, partial(request.infer, share_outputs=True))


@cache
def _openvino_core() -> ov.Core:
    return ov.Core()


def numpy(case: Case, buffers: Buffers) -> Call | None:
    if case.numpy is None:
        return None
    return partial(case.numpy, *buffers.inputs, *buffers.constants, out=buffers.out)
