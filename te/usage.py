"""Errors for a name or an argument that tensorc lacks, which say what to write instead."""

import functools
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from te.errors import ArgumentError, UnknownNameError

# The names that users bring from NumPy, PyTorch and TVM, where no spelling check would find ours.
_FOREIGN = {
    "create_schedule": "tensorc.Schedule(outputs)",
    "create_prim_func": "tensorc.build(inputs, outputs)",
    "compile": "tensorc.build(inputs, outputs)",
    "lower": "print(schedule), or kernel.source",
    "size_var": "te.var",
    "cat": "ops.concat",
    "linear": "ops.dense",
    "permute": "ops.transpose",
    "view": "ops.reshape",
    "unsqueeze": "ops.expand_dims",
    "gather": "ops.take, or ops.take_along_axis",
    "clamp": "ops.clip",
    "dot": "ops.matmul",
    "to": ".astype(dtype)",
    "axes": "s[tensor].axes, of a tensorc.Schedule",
    "compute_at": "s[tensor].compute_at, of a tensorc.Schedule",
    "numpy": "the array that a kernel from tensorc.build returns",
}
_FOREIGN_KEYWORDS = {"dim": "axis", "dims": "axes", "fcompute": "function", "eps": "epsilon"}


def unknown_name(owner: str, name: str, *scopes: tuple[str, Iterable[str]]) -> UnknownNameError:
    """`scopes` are where to look instead, best first: what to write before a name, and names."""
    problem = f"{owner} has no attribute {name!r}"
    if name.startswith("_"):  # Python and other libraries probe for these
        return UnknownNameError(problem)
    spelled: dict[str, str] = {}
    for prefix, names in scopes:
        spelled = {known: prefix + known for known in names if known[0] != "_"} | spelled
    if found := spelled.get(name) or _FOREIGN.get(name):
        return UnknownNameError(f"{problem}; use {found}")
    near = _nearest(name, spelled)
    return UnknownNameError(f"{problem}; did you mean {spelled[near]}?" if near else problem)


def explained[Function: Callable[..., Any]](
    function: Function, name: str | None = None
) -> Function:
    """`function`, which shows its parameters when the arguments do not fit them."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            _check_arguments(function, name or function.__name__, arguments, keywords)
            raise

    return cast(Function, call)


def annotated_in_text[Function: Callable[..., Any]](function: Function) -> Function:
    """Lets `inspect.signature` take a function that names what only type checks import."""
    function.__annotations__ = get_annotations(function, format=Format.STRING)
    return function


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """With its annotations as text, since they may name what is imported only for type checks."""
    return inspect.signature(function, annotation_format=Format.STRING)


def _check_arguments(
    function: Callable[..., Any], name: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> None:
    signature = signature_of(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        shown = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        usage = inspect.Signature([p for p in shown if p.name != "self"])
        problem = str(error)
        if unknown := [word for word in keywords if word not in signature.parameters]:
            near = _nearest(_FOREIGN_KEYWORDS.get(unknown[0], unknown[0]), usage.parameters)
            problem = f"there is no argument {unknown[0]!r}" + f" (try {near!r})" * bool(near)
        raise ArgumentError(f"{name}: {problem}; call it as {name}{usage}") from None


def _nearest(name: str, names: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, list(names), n=1, cutoff=0.7)), None)
