"""Classifies a photograph with ResNet-18, compiled into one call.

    python -m examples.resnet18 [PHOTOGRAPH] [--target opencl]

Needs huggingface_hub, safetensors and pillow, and scikit-image for the default photograph.
The first run downloads the trained weights, 47 MB.
"""

import argparse
import json
import time
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tensorc
from tensorc import ops, te

MODEL = "timm/resnet18.a1_in1k"
MODEL_WITH_LABELS = "microsoft/resnet-50"  # Has the same classes, and its config names them.

Weights = Mapping[str, NDArray[np.float32]]


def resnet18(image: te.Tensor, weights: Weights) -> te.Tensor:
    """The logits of a batch of images, channels first."""

    def parameter(name: str) -> te.Tensor:
        return te.constant(weights[name], name=name.replace(".", "_"))

    def conv(x: te.Tensor, name: str, stride: int = 1, padding: int = 0) -> te.Tensor:
        return ops.conv(x, parameter(f"{name}.weight"), stride=stride, padding=padding)

    def norm(x: te.Tensor, name: str) -> te.Tensor:
        parts = ("weight", "bias", "running_mean", "running_var")
        gamma, beta, mean, variance = (parameter(f"{name}.{part}") for part in parts)
        return ops.batch_norm(x, gamma, beta, mean, variance)

    def residual_block(x: te.Tensor, name: str, stride: int) -> te.Tensor:
        y = ops.relu(norm(conv(x, f"{name}.conv1", stride, padding=1), f"{name}.bn1"))
        y = norm(conv(y, f"{name}.conv2", padding=1), f"{name}.bn2")
        if stride > 1:  # The shortcut has to shrink to y's shape.
            x = norm(conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
        return ops.relu(x + y)

    x = ops.relu(norm(conv(image, "conv1", stride=2, padding=3), "bn1"))
    x = ops.max_pool(x, 3, stride=2, padding=1)
    for layer, stride in [("layer1", 1), ("layer2", 2), ("layer3", 2), ("layer4", 2)]:
        x = residual_block(x, f"{layer}.0", stride)
        x = residual_block(x, f"{layer}.1", stride=1)
    features = ops.flatten(ops.global_avg_pool(x))
    return ops.dense(features, parameter("fc.weight"), parameter("fc.bias"))


def declare(weights: Weights) -> tuple[te.Tensor, te.Tensor]:
    """The network's input and output, for one image."""
    image = te.placeholder((1, 3, 224, 224), "float32", name="image")
    return image, resnet18(image, weights)


def load_weights() -> Weights:
    return load_file(hf_hub_download(MODEL, "model.safetensors"))


def load_config(model: str) -> Any:
    return json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())


def load_labels() -> dict[int, str]:
    return {int(index): name for index, name in load_config(MODEL_WITH_LABELS)["id2label"].items()}


def load_photograph(path: Path | None = None) -> Image.Image:
    """The picture at `path`, upright and in RGB. The default is scikit-image's cat."""
    source = path or files("skimage") / "data" / "chelsea.png"
    with source.open("rb") as file:
        return ImageOps.exif_transpose(Image.open(file)).convert("RGB")


def preprocess(photograph: Image.Image) -> NDArray[np.float32]:
    """Resizes, crops and normalizes as the model's config asks, giving a batch of one."""
    config = load_config(MODEL)["pretrained_cfg"]
    size = config["input_size"][-1]
    shorter_side = int(size / config["crop_pct"])
    resampling = Image.Resampling[config["interpolation"].upper()]
    resized = ImageOps.cover(photograph, (shorter_side, shorter_side), resampling)
    left, top = (resized.width - size) // 2, (resized.height - size) // 2
    pixels = np.asarray(resized.crop((left, top, left + size, top + size))) / 255
    normalized = (pixels - config["mean"]) / config["std"]
    return np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify a photograph with ResNet-18.")
    parser.add_argument("photograph", nargs="?", type=Path, help="default: a cat")
    parser.add_argument("--target", choices=["c", "opencl"], default="c")
    arguments = parser.parse_args()
    pixels = preprocess(load_photograph(arguments.photograph))
    labels = load_labels()

    image, logits = declare(load_weights())
    start = time.perf_counter()
    classify = tensorc.build([image], ops.softmax(logits), arguments.target)
    built = time.perf_counter()
    probabilities = classify(pixels)[0]
    done = time.perf_counter()

    print(f"Built in {built - start:.1f} s; the first call took {(done - built) * 1e3:.1f} ms.")
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:7.1%}  {labels[int(index)]}")


if __name__ == "__main__":
    main()
