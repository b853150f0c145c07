"""Moving blocks between space, channels and the batch."""

__all__: list[str] = []
