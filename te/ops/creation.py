"""Tensors made from a shape."""

__all__: list[str] = []
