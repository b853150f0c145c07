"""What every operator does for its caller: it checks plain options, and signs its errors."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from te.errors import BoundsError, DeclarationError, DTypeError
from te.ops.options import is_listed, listed, refusal
from te.tensor import name_operands
from te.usage import explained, signature_of

# For each annotation, the words for it and its test. Operators check any other kind themselves.
_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "None": ("None", lambda value: value is None),
    "str": ("a string", lambda value: isinstance(value, str)),
    "bool": ("True or False", lambda value: isinstance(value, int) and value in (0, 1)),
    "int": ("an integer", lambda value: isinstance(value, int) and not isinstance(value, bool)),
    "float": ("a number", lambda value: isinstance(value, int | float)),
    "Sequence[float]": (
        "a sequence of numbers",
        lambda value: is_listed(value) and all(isinstance(item, int | float) for item in value),
    ),
}


def public(operator: Callable[..., Any]) -> Callable[..., Any]:
    """`operator`, with its options held to their annotations and its name in every refusal."""
    name, declare = operator.__name__, explained(operator)

    def checked(what: str, given: Any) -> Any:
        _, options = _parameters(operator)
        if what not in options:
            return given
        value = _plain(given)
        words, tests = zip(*(_KINDS[kind] for kind in options[what]), strict=True)
        if not any(test(value) for test in tests):
            raise refusal(name, what, " or ".join(words), given)
        return value

    @functools.wraps(operator)
    def call(*arguments: Any, **keywords: Any) -> Any:
        positional, _ = _parameters(operator)
        leading = [
            *map(checked, positional, arguments, strict=False),
            *arguments[len(positional) :],
        ]
        named = {what: checked(what, value) for what, value in keywords.items()}
        try:
            return declare(*leading, **named)
        except (BoundsError, DeclarationError, DTypeError) as error:
            if not re.match(rf"{name}\b", str(error)):  # it comes from one of the operator's parts
                error.args = (f"{name}: {error}",)
            name_operands(error, (*arguments, *keywords.values()))
            raise

    return call


@functools.cache
def _parameters(operator: Callable[..., Any]) -> tuple[list[str], dict[str, list[str]]]:
    """The positional ones, and the kinds of each option. Reading all would slow the import."""
    parameters = signature_of(operator).parameters
    positional = [what for what, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    kinds = {what: str(p.annotation).split(" | ") for what, p in parameters.items()}
    return positional, {what: own for what, own in kinds.items() if _KINDS.keys() >= set(own)}


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, which take the type of the tensor that they meet."""
    if is_listed(value):
        return [_plain(item) for item in listed(value)]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value
