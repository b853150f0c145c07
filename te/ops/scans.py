"""Running totals, and selection by them."""

__all__: list[str] = []
