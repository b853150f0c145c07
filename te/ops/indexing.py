"""Reading and writing at indices that come from data."""

__all__: list[str] = []
