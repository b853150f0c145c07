"""The table of operator timings, and how one of its rows is measured.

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
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

import tensorc
from benchmarks import timing as clock
from benchmarks.model import Array, Call, Goal, Group, Result
from targets.arrays import aligned_empty
from tensorc import ops, te

COLUMNS = ("tensorc", "ONNX Runtime", "NumPy")
_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Timing:
    text: str  # sees the operators, `te`, `np` and the operands
    operands: Callable[[Any], Mapping[str, Any]]  # given `small` or `large`; arrays become tensors
    small: Any
    large: Any
    # Takes the operands by name, and `out` if it names that. It must copy a view out itself.
    numpy: Callable[..., Any] | None = None
    # Takes a `Graph`, then the operands by name, and gives the names of the results.
    onnx: Callable[..., Any] | None = None
    opset: int = 20
    constants: Sequence[str] = ()  # the arrays that are known at build time
    # Given our results and a peer's, the pairs of arrays that must agree. By default, all do.
    pairs: Callable[[Sequence[Array], Sequence[Array]], Any] = zip
    tolerance: float = 1e-4  # as a share of the largest result

    @property
    def operators(self) -> set[str]:
        calls = (x.func for x in ast.walk(ast.parse(self.text)) if isinstance(x, ast.Call))
        return {x.id for x in calls if isinstance(x, ast.Name) and x.id in ops.__all__}


_TIMINGS: list[Timing] = []


def timing(text: str, operands: Callable[[Any], Mapping[str, Any]], **fields: Any) -> None:
    _TIMINGS.append(Timing(text, operands, **fields))


@cache
def all_timings() -> list[Timing]:
    package = importlib.import_module("benchmarks.operators")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _TIMINGS


def groups() -> list[Group]:
    def group(size: str, goal: Goal | None) -> Group:
        rows = {row.text: partial(measure, row, getattr(row, size)) for row in all_timings()}
        assert len(rows) == len(all_timings()), "a row is named by its text, so that must differ"
        return Group(f"operators_{size}", COLUMNS, rows, goal)

    return [group("small", None), group("large", Goal("minimum", 0.5))]


def normal(*shape: int, dtype: str = "float32") -> Array:
    return _random.standard_normal(shape, np.float32).astype(dtype)


def uniform(low: float, high: float, *shape: int, dtype: str = "float32") -> Array:
    """Floats, or integers that stay below `high`."""
    is_float = np.dtype(dtype).kind == "f"
    return np.asarray((_random.uniform if is_float else _random.integers)(low, high, shape), dtype)


def measure(row: Timing, size: Any, rounds: int) -> Result:
    """With 0 rounds it only builds and checks."""
    operands = {name: _aligned(x) for name, x in row.operands(size).items()}
    ours = _ours(row, operands)
    results = [x.copy() for x in ours()]
    calls: dict[str, Call] = {"tensorc": ours}
    errors = {}
    for name, side in (("ONNX Runtime", _onnx_runtime), ("NumPy", _numpy)):
        if peer := side(row, operands, results):
            calls[name], theirs = peer
            errors[name] = max((_error(*pair) for pair in row.pairs(results, theirs)), default=0)
    failures = [
        f"{name} differs by {e:.1e}" for name, e in errors.items() if not e <= row.tolerance
    ]
    if not rounds:
        return Result(errors=errors, failures=failures)
    turns = clock.take_turns(calls, rounds)
    seconds = clock.medians(turns)
    own, *others = seconds.values()
    return Result(seconds, min(others) / own, None, clock.are_steady(turns), errors, failures)


def _ours(row: Timing, operands: Mapping[str, Any]) -> Callable[[], Any]:
    names = {"te": te, "np": np} | {name: getattr(ops, name) for name in ops.__all__} | operands
    passed = _passed(row, operands)
    names |= {name: te.constant(operands[name], name=name) for name in row.constants}
    names |= {name: te.placeholder(x.shape, x.dtype, name) for name, x in passed.items()}
    kernel = tensorc.build([names[name] for name in passed], _several(eval(row.text, names)))
    return partial(kernel, *passed.values(), out=tuple(map(_aligned, kernel(*passed.values()))))


def _numpy(
    row: Timing, operands: Mapping[str, Any], results: Sequence[Array]
) -> tuple[Call, Sequence[Array]] | None:
    if row.numpy is None:
        return None
    call = partial(row.numpy, **operands)
    if "out" not in inspect.signature(row.numpy).parameters:
        return call, _several(call())
    out = _aligned(np.zeros_like(results[0]))
    call(out=out)
    return partial(call, out=out), [out]


class Graph:
    """Collects ONNX nodes. Its values are names."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"{operator}{len(self.nodes)}_{position}" for position in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if names[1:] else names[0]


def _onnx_runtime(
    row: Timing, operands: Mapping[str, Any], _: Sequence[Array]
) -> tuple[Call, Sequence[Array]] | None:
    if row.onnx is None:
        return None
    graph, passed = Graph(), _passed(row, operands)
    values = {**operands, **{name: name for name in passed}}
    values |= {name: graph.constant(operands[name]) for name in row.constants}
    names = list(_several(row.onnx(graph, **values)))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in passed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    opsets = [helper.make_opsetid("", row.opset)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "operator", inputs, outputs, graph.initializers),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = tensorc.num_threads(), 3
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    theirs = [_aligned(x) for x in session.run(names, passed)]
    binding = session.io_binding()
    for name, x in passed.items():
        binding.bind_input(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    for name, x in zip(names, theirs, strict=True):
        binding.bind_output(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    return lambda: (session.run_with_iobinding(binding), theirs), theirs


def _passed(row: Timing, operands: Mapping[str, Any]) -> dict[str, Array]:
    arrays = {name: x for name, x in operands.items() if isinstance(x, np.ndarray)}
    return {name: x for name, x in arrays.items() if name not in row.constants}


def _several(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _aligned(x: Any) -> Any:
    """A copy that starts on a cache line, so that times do not depend on the allocator."""
    if not isinstance(x, np.ndarray):
        return x
    copy = aligned_empty(x.shape, x.dtype)
    copy[...] = x
    return copy


def _error(ours: Array, theirs: Array) -> float:
    a, b = (np.asarray(x).astype(np.float64) for x in (ours, theirs))
    if a.shape != b.shape:
        return np.inf
    differ = (a != b) & ~(np.isnan(a) & np.isnan(b))
    scale = np.abs(b[np.isfinite(b)]).max(initial=0) or 1
    return float(np.nan_to_num(np.abs(a[differ] - b[differ]), nan=np.inf).max(initial=0) / scale)
