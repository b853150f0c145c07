"""Resizing and colour."""

__all__: list[str] = []
