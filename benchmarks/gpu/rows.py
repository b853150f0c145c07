"""The twenty kinds of kernel at sizes that fill a GPU, and ResNet-18."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torchvision
from torch.nn import functional

from examples.resnet18 import resnet18
from tensorc import ops

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    """Each side takes the inputs, then the constants. PyTorch's must also work in float64."""

    sizes: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    inputs: Sequence[Shape]
    constants: Sequence[Shape] = ()


def row(ours: Callable[..., Any], theirs: Callable[..., Any], *inputs: Shape, **fields: Any) -> Row:
    shapes = dict.fromkeys((*inputs, *fields.get("constants", ())[:1]))
    return Row(", ".join("x".join(map(str, x)) for x in shapes), ours, theirs, inputs, **fields)


def matmul(m: int, k: int, n: int) -> Row:
    return row(ops.matmul, torch.matmul, (m, k), (k, n))


def conv(images: Shape, filters: int, kernel: int, stride: int = 1, groups: int = 1) -> Row:
    """With bias and relu."""
    options = {"stride": stride, "padding": kernel // 2, "groups": groups}
    return row(
        lambda *operands: ops.relu(ops.conv(*operands, **options)),
        lambda *operands: functional.conv2d(*operands, **options).relu_(),
        images,
        constants=[(filters, images[1] // groups, kernel, kernel), (filters,)],
    )


def resnet(batch: int) -> Row:
    @cache
    def model(dtype: torch.dtype) -> torch.nn.Module:
        torch.manual_seed(0)
        return torchvision.models.resnet18().eval().to("cuda", dtype)

    def ours(image: Any) -> Any:
        weights = model(torch.float32).state_dict()
        return resnet18(image, {name: x.cpu().numpy() for name, x in weights.items()})

    return row(ours, lambda image: model(image.dtype)(image), (batch, 3, 224, 224))


MATRIX = (8192, 4096)

KERNELS = {
    "large matmul": matmul(4096, 4096, 4096),
    "odd matmul": matmul(1531, 2049, 1777),
    "tiny matmul": matmul(256, 256, 256),
    "dense + GELU": row(
        lambda *operands: ops.gelu(ops.dense(*operands)),
        lambda *operands: functional.gelu(functional.linear(*operands)),
        (4096, 768),
        constants=[(3072, 768), (3072,)],
    ),
    "3x3 convolution, early": conv((32, 64, 56, 56), 64, 3),
    "3x3 convolution, late": conv((32, 256, 14, 14), 256, 3),
    "strided convolution": conv((32, 64, 56, 56), 128, 3, stride=2),
    "1x1 convolution": conv((32, 256, 28, 28), 512, 1),
    "depthwise convolution": conv((32, 144, 56, 56), 144, 3, groups=144),
    "attention": row(
        ops.attention, functional.scaled_dot_product_attention, *[(8, 12, 512, 64)] * 3
    ),
    "softmax": row(ops.softmax, lambda x: x.softmax(-1), (32768, 1024)),
    "layer norm": row(
        ops.layer_norm,
        lambda x, *vectors: functional.layer_norm(x, x.shape[1:], *vectors),
        (32768, 768),
        constants=[(768,)] * 2,
    ),
    "elementwise chain": row(
        lambda a, b, c: ops.tanh(ops.relu(a * b + c)) * a,
        lambda a, b, c: torch.addcmul(c, a, b).relu_().tanh_().mul_(a),
        *[(2**24,)] * 3,
    ),
    "column sum": row(lambda x: ops.sum(x, 0), lambda x: x.sum(0), MATRIX),
    "argmax": row(lambda x: ops.argmax(x, 1), lambda x: x.argmax(1), MATRIX),
    "transpose": row(ops.transpose, lambda x: x.T.contiguous(), MATRIX),
    "max pool": row(
        lambda x: ops.max_pool(x, 3, stride=2, padding=1),
        lambda x: functional.max_pool2d(x, 3, stride=2, padding=1),
        (32, 64, 112, 112),
    ),
    "linear resize": row(
        lambda x: ops.resize(x, scale=2, method="linear"),
        lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
        (32, 64, 56, 56),
    ),
    "cumsum": row(lambda x: ops.cumsum(x, 1), lambda x: x.cumsum(1), MATRIX),
    # Only the values, since PyTorch does not say which of two equal elements it takes.
    "top-k": row(lambda x: ops.top_k(x, 16), lambda x: x.topk(16).values, (4096, 8192)),
}
NETWORKS = {"ResNet-18, batch 1": resnet(1), "ResNet-18, batch 32": resnet(32)}
