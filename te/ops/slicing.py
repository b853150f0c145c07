"""Slicing, joining, padding and tiling."""

__all__: list[str] = []
