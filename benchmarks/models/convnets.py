"""timm's convolutional networks as ONNX graphs, written from their weights with no PyTorch."""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from benchmarks.onnx_model import Builder

IMAGE, LOGITS = np.zeros((1, 3, 224, 224), np.float32), np.zeros((1, 1000), np.float32)


class _Network(Builder):
    def __init__(self, repository: str):
        super().__init__()
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def blocks(self, layer: str) -> list[str]:
        """The blocks that have a layer of this name, in order."""
        suffix = f".{layer}.weight"
        return sorted(key.removesuffix(suffix) for key in self.weights if key.endswith(suffix))

    def parameters(self, layer: str) -> list[str]:
        keys = (f"{layer}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return [self.constant(self.weights[key]) for key in keys if key in self.weights]

    def conv(self, x: str, layer: str, norm: str = "", stride: int = 1) -> str:
        filters, _, _, size = self.weights[f"{layer}.weight"].shape
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        groups = filters if layer.endswith("_dw") else 1
        y = self.node("Conv", x, *self.parameters(layer), group=groups, **window)
        return self.node("BatchNormalization", y, *self.parameters(norm)) if norm else y

    def classified(self, features: str, layer: str) -> bytes:
        logits = self.node(
            "Gemm", self.node("Flatten", features), *self.parameters(layer), transB=1
        )
        return self.serialize("network", {"image": IMAGE}, {logits: LOGITS})


def resnet(repository: str) -> bytes:
    """A ResNet of basic or of bottleneck blocks."""
    net = _Network(repository)
    x = net.node("Relu", net.conv("image", "conv1", "bn1", stride=2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in net.blocks("conv2"):
        stride = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1
        strides = (1, stride, 1) if net.has(f"{block}.conv3") else (stride, 1)
        y = x
        for number, step in enumerate(strides, start=1):
            y = y if number == 1 else net.node("Relu", y)
            y = net.conv(y, f"{block}.conv{number}", f"{block}.bn{number}", step)
        if net.has(f"{block}.downsample.0"):
            x = net.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net.node("Relu", net.node("Add", y, x))
    return net.classified(net.node("GlobalAveragePool", x), "fc")


def mobilenet(repository: str) -> bytes:
    """MobileNetV3-small."""
    net = _Network(repository)
    x = net.node("HardSwish", net.conv("image", "conv_stem", "bn1", stride=2))
    for block in net.blocks("conv_dw"):
        stage, position = map(int, block.split(".")[1:])
        activation = "Relu" if stage < 2 else "HardSwish"
        stride = 2 if position == 0 and stage != 3 else 1
        norms = (f"{block}.bn{number}" for number in (1, 2, 3))
        expands = net.has(f"{block}.conv_pwl")
        y = net.node(activation, net.conv(x, f"{block}.conv_pw", next(norms))) if expands else x
        y = net.node(activation, net.conv(y, f"{block}.conv_dw", next(norms), stride))
        if net.has(f"{block}.se.conv_reduce"):
            gate = net.conv(net.node("GlobalAveragePool", y), f"{block}.se.conv_reduce")
            gate = net.conv(net.node("Relu", gate), f"{block}.se.conv_expand")
            y = net.node("Mul", y, net.node("HardSigmoid", gate, alpha=1 / 6))
        y = net.conv(y, f"{block}.conv_pwl" if expands else f"{block}.conv_pw", next(norms))
        x = net.node("Add", y, x) if position else y
    x = net.node("HardSwish", net.conv(x, "blocks.5.0.conv", "blocks.5.0.bn1"))
    x = net.node("HardSwish", net.conv(net.node("GlobalAveragePool", x), "conv_head"))
    return net.classified(x, "classifier")
