"""Reductions over segments."""

__all__: list[str] = []
