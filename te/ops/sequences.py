"""Sequences, and streams with state."""

__all__: list[str] = []
