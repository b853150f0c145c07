"""The models' files. Each is downloaded or written on first use, and kept outside the repository.

`python -m benchmarks.models.files [NAME ...]` makes them and prints their paths.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.models import convnets, exported

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("TENSORC_MODELS_DIR") or CACHE / "tensorc-models")


def _download(repository: str, file: str) -> bytes:
    return Path(hf_hub_download(repository, file)).read_bytes()


MAKERS: dict[str, Callable[[], bytes]] = {
    "resnet18": partial(convnets.resnet, "timm/resnet18.a1_in1k"),
    "resnet50": partial(convnets.resnet, "timm/resnet50.a1_in1k"),
    "mobilenetv3": partial(convnets.mobilenet, "timm/mobilenetv3_small_100.lamb_in1k"),
    "minilm": partial(_download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantized": partial(_download, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "vit": partial(exported.vision_transformer, "google/vit-base-patch16-224"),
    "distilgpt2": partial(exported.language_model, "distilbert/distilgpt2"),
}


def model_path(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(MAKERS[name]())
        draft.replace(path)
    return path


if __name__ == "__main__":
    for model in sys.argv[1:] or MAKERS:
        print(model_path(model))
