"""Exponentials, trigonometry and rounding."""

__all__: list[str] = []
