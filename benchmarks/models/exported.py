"""Transformers as PyTorch's exporter writes them. This needs torch, transformers and onnxscript."""

from typing import Any


def vision_transformer(repository: str) -> bytes:
    """From one image to its logits."""
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(repository)
    return _export(model, "pixel_values", torch.zeros(1, 3, 224, 224), {})


def language_model(repository: str) -> bytes:
    """From any batch and length of tokens to the logits of each next one."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(repository, use_cache=False)
    tokens = torch.zeros(2, 16, dtype=torch.int64)
    return _export(model, "input_ids", tokens, {0: "batch", 1: "length"})


def _export(model: Any, name: str, example: Any, open_axes: dict[int, str]) -> bytes:
    import torch

    program = torch.onnx.export(
        model.eval(),
        kwargs={name: example},
        output_names=["logits"],
        dynamic_shapes={name: open_axes} if open_axes else None,
        verbose=False,
    )
    return bytes(program.model_proto.SerializeToString())
