"""The table of operator timings.

    timing(
        "sum(x, axis=1)",
        lambda n: {"x": normal(n, n)},
        small=16,
        large=2048,
        numpy=lambda x, out: np.sum(x, 1, out=out),
        onnx=lambda g, x: g.node("ReduceSum", x, g.constant(np.array([1])), keepdims=0),
    )

`python -m benchmarks 'operators_large/sum('` then times it, and with `--rounds 0` only builds and
checks it. The groups `operators_small` and `operators_large` are the whole table.
"""

import ast
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.onnx_model import Builder as Graph  # noqa: F401  (the rows' annotations)
from tensorc import ops

_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Spelling:
    """One call, as each side writes it, for operands of any shape."""

    text: str  # sees the operators, `te`, `np` and the operands
    # Takes the operands by name, and `out` if it names that. It must copy a view out itself.
    numpy: Callable[..., Any] | None = None
    # Takes a `Graph`, then the operands by name, and gives the names of the results.
    onnx: Callable[..., Any] | None = None
    opset: int = 20
    constants: Sequence[str] = ()  # the arrays that are known at build time
    # Given our results and a peer's, the pairs of arrays that must agree. By default, all do.
    pairs: Callable[[Sequence[Array], Sequence[Array]], Any] = zip
    tolerance: float = 1e-4  # as a share of the largest result
    note: str = ""  # where the peers promise less than we do


@dataclass(frozen=True)
class Timing:
    spelling: Spelling
    operands: Callable[[Any], Mapping[str, Any]]  # given `small` or `large`; arrays become tensors
    small: Any
    large: Any

    @property
    def operators(self) -> set[str]:
        nodes = ast.walk(ast.parse(self.spelling.text))
        calls = (x.func for x in nodes if isinstance(x, ast.Call))
        return {x.id for x in calls if isinstance(x, ast.Name) and x.id in ops.__all__}


_TIMINGS: list[Timing] = []


def timing(
    call: str | Spelling,
    operands: Callable[[Any], Mapping[str, Any]],
    small: Any,
    large: Any,
    **fields: Any,
) -> None:
    """Adds a row, given a spelling or its text and other fields."""
    spelling = Spelling(call, **fields) if isinstance(call, str) else call
    _TIMINGS.append(Timing(spelling, operands, small, large))


@cache
def all_timings() -> list[Timing]:
    package = importlib.import_module("benchmarks.operators")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _TIMINGS


def spelled(text: str) -> Spelling:
    """The table's call that has this text."""
    return next(row.spelling for row in all_timings() if row.spelling.text == text)


def normal(*shape: int, dtype: str = "float32") -> Array:
    return _random.standard_normal(shape, np.float32).astype(dtype)


def uniform(low: float, high: float, *shape: int, dtype: str = "float32") -> Array:
    """Floats, or integers that stay below `high`."""
    is_float = np.dtype(dtype).kind == "f"
    return np.asarray((_random.uniform if is_float else _random.integers)(low, high, shape), dtype)
