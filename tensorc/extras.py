"""The packages that only some features need, and the extras that install them."""

from importlib.util import find_spec

from te.errors import Error


class MissingExtraError(Error, ModuleNotFoundError):
    """An optional package is not installed."""


def require(package: str, extra: str, feature: str) -> None:
    if find_spec(package) is None:
        raise MissingExtraError(
            f"{feature} needs the {package} package, from the extra {extra!r}; "
            f'in a clone of tensorc, run: pip install ".[{extra}]"',
            name=package,
        )
