"""The models and inputs that are timed. ONNX Runtime's result is the right answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

import tensorc
from benchmarks import ours, peers
from benchmarks.compare import aligned, first_against_fastest, measure
from benchmarks.model import Array, Buffers, Call, Goal, Group, Result
from benchmarks.models.files import model_path
from examples.resnet18 import load_photograph, preprocess


@dataclass(frozen=True)
class Model:
    file: str
    inputs: Callable[[], Sequence[Array]]
    tolerance: float = 1e-4  # As a share of the largest output.


Side = Callable[[Model, Buffers], Call]


def photograph() -> list[Array]:
    return [preprocess(load_photograph())]


def tokens(length: int) -> list[Array]:
    return [np.random.default_rng(0).integers(1000, 30000, (1, length))]


def sentence(length: int) -> list[Array]:
    """Tokens, a mask whose last two are padding, and segments."""
    (ids,) = tokens(length)
    return [ids, (np.arange(length)[None] < length - 2).astype(np.int64), np.zeros_like(ids)]


def with_fixed_shapes(model: Model, buffers: Buffers) -> bytes:
    """The file with the arrays' shapes written in, so that every side can specialise on them."""
    proto = onnx.load(model_path(model.file))
    ports = zip(
        [*proto.graph.input, *proto.graph.output], [*buffers.inputs, buffers.out], strict=True
    )
    for port, array in ports:
        port.type.CopyFrom(
            helper.make_tensor_type_proto(port.type.tensor_type.elem_type, array.shape)
        )
    return bytes(proto.SerializeToString())


def built(source: bytes, buffers: Buffers, target: str | tensorc.OpenCL = "c") -> Call:
    inputs, (output,) = tensorc.onnx.load(source)
    return partial(tensorc.build(inputs, output, target), *buffers.inputs, out=buffers.out)


def fixed(side: Callable[[bytes, Buffers], Call]) -> Side:
    return lambda model, buffers: side(with_fixed_shapes(model, buffers), buffers)


def _of_any_size(model: Model, buffers: Buffers) -> Call:
    return built(model_path(model.file).read_bytes(), buffers)


def _on_opencl(source: bytes, buffers: Buffers) -> Call:
    return built(source, buffers, ours.opencl_target())


def run(model: Model, sides: Mapping[str, Side], rounds: int) -> Result:
    inputs = [aligned(array, array.dtype) for array in model.inputs()]
    session = ort.InferenceSession(model_path(model.file), providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    (expected,) = session.run(None, dict(zip(names, inputs, strict=True)))
    del session
    buffers = Buffers(inputs, [], aligned(expected))
    calls = {name: side(model, buffers) for name, side in sides.items()}
    return measure(calls, buffers.out, expected, model.tolerance, first_against_fastest, rounds)


def _group(
    name: str, sides: Mapping[str, Side], models: Mapping[str, Model], goal: Goal | None = None
) -> Group:
    rows = {row: partial(run, model, sides) for row, model in models.items()}
    return Group(name, list(sides), rows, goal)


MINILM = {f"minilm {n} tokens": Model("minilm", partial(sentence, n)) for n in (16, 32, 64, 128)}
MODELS = {
    **{name: Model(name, photograph) for name in ("resnet18", "resnet50", "mobilenetv3")},
    **MINILM,
    # A rounding error can move an activation to the next of its 256 levels.
    "minilm_quantized 128 tokens": Model("minilm_quantized", partial(sentence, 128), 0.02),
    "vit": Model("vit", photograph),
    "distilgpt2 64 tokens": Model("distilgpt2", partial(tokens, 64)),
}
PEERS = {"ONNX Runtime": fixed(peers.on_onnx_runtime), "OpenVINO": fixed(peers.on_openvino)}
GROUPS = [
    _group("models", {"tensorc": fixed(built), **PEERS}, MODELS, Goal("minimum", 1.05)),
    _group(
        "models_sizes",
        {"run-time": _of_any_size, "fixed": fixed(built)},
        MINILM,
        Goal("minimum", 0.85),
    ),
    _group("models_opencl", {"OpenCL": fixed(_on_opencl), **PEERS}, MODELS),
]
