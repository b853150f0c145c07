"""The error of exports."""

from te.errors import Error


class ExportError(Error, OSError):
    """An export's folder cannot be written, or holds nothing that can be loaded."""
