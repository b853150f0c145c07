"""Images as patches."""

__all__: list[str] = []
