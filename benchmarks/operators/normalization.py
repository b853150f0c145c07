"""Softmax and normalisation, beside ONNX Runtime. NumPy has none of them."""

from collections.abc import Callable
from typing import Any

from benchmarks.model import Array
from benchmarks.operators.convolution import channels_last
from benchmarks.operators.table import Graph, Spelling, normal, timing, uniform


def _node(operator: str, **attributes: Any) -> Callable[..., Any]:
    return lambda graph, **names: graph.node(operator, *names.values(), **attributes)


def _time(
    text: str, onnx: Callable[..., Any], vectors: str = "", *, image: bool = False, opset: int = 23
) -> None:
    """`x` is a batch of images or a matrix. Each of `vectors` runs along its axis 1."""

    def operands(shape: tuple[int, ...]) -> dict[str, Array]:
        return {"x": normal(*shape)} | {name: uniform(0.5, 2, shape[1]) for name in vectors.split()}

    small, large = ((1, 16, 4, 4), (4, 128, 56, 56)) if image else ((4, 64), (2048, 768))
    timing(
        text, operands, small=small, large=large, onnx=onnx, opset=opset, constants=vectors.split()
    )


def _training(graph: Graph, x: str, gamma: str, beta: str) -> Any:
    # With no momentum, the running statistics that come out are those of the batch.
    inputs = (x, gamma, beta, graph.node("Neg", gamma), graph.node("Abs", beta))
    return graph.node("BatchNormalization", *inputs, outputs=3, training_mode=1, momentum=0.0)


_time("softmax(x)", _node("Softmax"))
_time("softmax(x, 1)", _node("Softmax", axis=1), image=True)
_time("log_softmax(x)", _node("LogSoftmax"))
_time("hardmax(x)", _node("Hardmax"))
_time("layer_norm(x, gamma, beta)", _node("LayerNormalization"), "gamma beta")
_time("rms_norm(x, gamma)", _node("RMSNormalization"), "gamma")
_time("l2_normalize(x)", _node("LpNormalization"))
_time("lp_normalize(x, ord=1)", _node("LpNormalization", p=1))
_time(
    "batch_norm(x, gamma, beta, mean, variance)",
    _node("BatchNormalization"),
    "gamma beta mean variance",
    image=True,
)
_time("batch_norm_training(x, gamma, beta)", _training, "gamma beta", image=True)
_time("instance_norm(x, gamma, beta)", _node("InstanceNormalization"), "gamma beta", image=True)
_time(
    "group_norm(x, gamma, beta, groups=8)",
    _node("GroupNormalization", num_groups=8),
    "gamma beta",
    image=True,
)
_LRN = Spelling("lrn(x, 5)", onnx=_node("LRN", size=5))
_time(_LRN.text, _LRN.onnx, image=True)
_time("lrn(x, 5, layout='NHWC')", channels_last(_LRN).onnx, image=True)
