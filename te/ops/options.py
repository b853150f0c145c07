"""Checking the options of operators. `name` is the operator's, and `what` is the option's."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from te.errors import DeclarationError
from te.expr import as_index
from te.index import Index


def refusal(name: str, what: str, wanted: str, value: Any) -> DeclarationError:
    return DeclarationError(f"{name}: {what} must be {wanted}, but is {value!r}")


def check_choice(name: str, what: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (known := tuple(choices)):
        raise refusal(name, what, f"one of {known}", value)


def check_finite(name: str, **numbers: float) -> None:
    for what, value in numbers.items():
        if not math.isfinite(value):
            raise refusal(name, what, "a finite number", value)


def check_positive(name: str, **numbers: Any) -> None:
    """Each option is a number, or a sequence of at least one."""
    for what, value in numbers.items():
        if not listed(value) or not all(number > 0 for number in listed(value)):
            raise refusal(name, what, "positive", value)


def check_non_negative(name: str, **numbers: float) -> None:
    for what, value in numbers.items():
        if not value >= 0:
            raise refusal(name, what, "non-negative", value)


def check_count(name: str, what: str, count: Any) -> None:
    """An integer or a run-time size that is not negative."""
    if integer(name, what, count).hi < 0:
        raise refusal(name, what, "non-negative", count)


def at_least(least: int, name: str, what: str, value: Any) -> int:
    """A fixed integer."""
    index = as_index(value)
    if index is None or index.value is None or index.value < least:
        raise refusal(name, what, f"an integer of at least {least}", value)
    return index.value


def per_axis(name: str, what: str, value: Any, rank: int, least: int = 1) -> list[int]:
    """`rank` fixed integers, from that many or from one."""
    values = listed(value) if is_listed(value) else [value] * rank
    if len(values) != rank:
        raise refusal(name, what, f"an integer of at least {least}, or {rank} of them", value)
    return [at_least(least, name, what, each) for each in values]


def integer(name: str, what: str, value: Any) -> Index:
    """An integer or a run-time size."""
    index = as_index(value)
    if index is None or not index.is_size:
        raise DeclarationError(f"{name}: {what} takes integers and sizes, but got {value!r}")
    return index


def integers(name: str, what: str, values: Any) -> list[Index]:
    """One integer or run-time size, or a sequence of them."""
    return [integer(name, what, value) for value in listed(values)]


def pairs(name: str, what: str, values: Any, count: int) -> list[tuple[Index, Index]]:
    """(before, after) for `count` axes, from one number, one pair, or a pair for each axis."""
    given = listed(values)
    is_nested = any(map(is_listed, given))
    rows = [integers(name, what, row) for row in (given if is_nested or not given else [given])]
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) for row in rows):
        raise refusal(name, what, f"a number, a pair, or {count} pairs", values)
    return [(row[0], row[-1]) for row in (rows if len(rows) == count else rows * count)]


def is_listed(value: Any) -> bool:
    return (
        value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, list | tuple | range)
    )


def listed(values: Any) -> list[Any]:
    """A sequence as a list, or one value as a list of one."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    return list(values) if is_listed(values) else [values]
