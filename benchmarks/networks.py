"""Whole networks with trained weights. The ONNX spellings share no code with the examples'."""

from functools import cache
from typing import Any

from benchmarks.model import Case, Graph
from examples import resnet18 as example


def resnet18() -> Case:
    weights = cache(example.load_weights)
    return Case(
        "resnet18",
        inputs=[lambda _: example.preprocess(example.load_photograph())],
        tensorc=lambda image: example.resnet18(image, weights()),
        onnx=lambda graph, image: _resnet18_graph(graph, image, weights()),
        tolerance=1e-4,
    )


def _resnet18_graph(graph: Graph, image: Any, weights: example.Weights) -> Any:
    def conv_and_norm(x: Any, conv: str, norm: str, stride: int) -> Any:
        w = weights[f"{conv}.weight"]
        pads = [w.shape[-1] // 2] * 4
        x = graph.node("Conv", x, graph.constant(w), strides=[stride] * 2, pads=pads)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [graph.constant(weights[f"{norm}.{part}"]) for part in parts]
        return graph.node("BatchNormalization", x, *statistics)

    x = graph.node("Relu", conv_and_norm(image, "conv1", "bn1", stride=2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted(key.removesuffix(".conv2.weight") for key in weights if "conv2" in key):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = conv_and_norm(x, f"{block}.conv1", f"{block}.bn1", stride=2 if shrinks else 1)
        y = conv_and_norm(graph.node("Relu", y), f"{block}.conv2", f"{block}.bn2", stride=1)
        if shrinks:
            x = conv_and_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = graph.node("Relu", graph.node("Add", y, x))
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    x = graph.node("MatMul", x, graph.constant(weights["fc.weight"].T))
    return graph.node("Add", x, graph.constant(weights["fc.bias"]))
