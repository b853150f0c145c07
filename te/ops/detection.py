"""Anchors and boxes."""

__all__: list[str] = []
