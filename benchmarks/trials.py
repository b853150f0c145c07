"""Runs one spelled call on our side and the peers': builds each, compares them and times them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import tensorc
from benchmarks import limits, ours, peers, timing
from benchmarks.compare import aligned
from benchmarks.model import Array, Call, Result
from benchmarks.onnx_model import Builder
from benchmarks.operators.table import Spelling
from schedules import forms
from schedules.rules.analysis import length
from te.signature import Signature
from te.tensor import Compute
from tensorc import ops, te

Operands = Mapping[str, Any]
Ready = tuple[Call, Sequence[Array]]
"""A side's call, and the results that it gave."""

FLOAT16_TOLERANCE = 4e-3  # a few roundings, as a share of the largest result


@dataclass(frozen=True)
class Trial:
    spelling: Spelling
    operands: Callable[[], Operands]
    # Only with "fresh outputs" do the sides make the arrays that they give.
    interface: Literal["Python", "fresh outputs", "export", "OpenCL"] = "Python"
    run_time_axes: Sequence[int] = ()  # of the first operand, and of others that match it there
    # By default ONNX Runtime and OpenVINO, and NumPy if one of them cannot do it.
    peers: Sequence[str] | None = None
    turn_seconds: float = timing.TURN_SECONDS


def run(trial: Trial, rounds: int) -> Result:
    """With 0 rounds it only builds and checks."""
    operands = {name: _aligned(x) for name, x in trial.operands().items()}
    call, results = _ours(trial, operands)
    calls, errors, rivals, notes = _peers(trial, operands, results)
    differences = [f"{name} differs by {errors[name]:.1e}" for name in errors if name not in rivals]
    # Where we have been seen to agree with one peer, another's difference is its own matter.
    if not rivals or (differences and trial.peers):
        return Result(errors=errors, failures=differences or ["no peer can compute it"])
    notes = [*filter(None, [trial.spelling.note]), *notes, *differences]
    if not rounds:
        return Result(errors=errors, notes=notes)

    arrays = [x for x in operands.values() if isinstance(x, np.ndarray)]
    flops = count_flops(trial.spelling, operands)
    width = max(4, results[0].itemsize) / 4
    limit = limits.of(flops * width, *(sum(x.nbytes for x in y) for y in (arrays, results)))
    sides = {"tensorc": call, "limit": limit.call, **calls}
    turns = timing.take_turns(sides, rounds, trial.turn_seconds)
    seconds = timing.medians(turns)
    own, least, peer = seconds["tensorc"], seconds.pop("limit"), min(rivals, key=seconds.get)
    return Result(
        seconds,
        ratio=seconds[peer] / own,
        gflops=flops / own / 1e9 or None,
        steady=timing.are_steady({side: turns[side] for side in ("tensorc", peer)}),
        errors=errors,
        peer=peer,
        limit=limit.name,
        share=least * limit.scale / own,
        notes=notes,
    )


def declare(trial: Trial, operands: Operands) -> tuple[list[te.Tensor], tuple[te.Tensor, ...]]:
    spelling, passed = trial.spelling, _passed(trial.spelling, operands)
    first = next(iter(passed.values()), None)
    sizes = {(axis, first.shape[axis]): te.var(f"n{axis}") for axis in trial.run_time_axes}
    names = {"te": te, "np": np} | {name: getattr(ops, name) for name in ops.__all__} | operands
    names |= {name: te.constant(operands[name], name=name) for name in spelling.constants}
    for name, x in passed.items():
        shape = [sizes.get(extent, extent[1]) for extent in enumerate(x.shape)]
        names[name] = te.placeholder(shape if x.ndim == first.ndim else x.shape, x.dtype, name)
    return [names[name] for name in passed], _several(eval(spelling.text, names))


def count_flops(spelling: Spelling, operands: Operands) -> int:
    """Those of its sums of products, as declared: Winograd's form can seem to beat the peak."""
    operations = Signature(*declare(Trial(spelling, dict), operands)).operations
    products = (x for x in operations if isinstance(x, Compute) and forms.factors(x.body))
    return sum(2 * length(*x.axis, *x.reduce_axis) for x in products)


def _ours(trial: Trial, operands: Operands) -> Ready:
    inputs, outputs = declare(trial, operands)
    if trial.interface == "export":
        kernel = ours.exported(inputs, outputs)
    else:
        target = ours.opencl_target() if trial.interface == "OpenCL" else "c"
        kernel = tensorc.build(inputs, outputs, target)
    call = partial(kernel, *_passed(trial.spelling, operands).values())
    if trial.interface != "fresh outputs":
        call = partial(call, out=tuple(_aligned(np.zeros_like(x)) for x in call()))
    return call, [x.copy() for x in call()]


def _peers(
    trial: Trial, operands: Operands, results: Sequence[Array]
) -> tuple[dict[str, Call], dict[str, float], list[str], list[str]]:
    """Each peer's call and difference from us, the peers that count, and notes on the others."""
    calls, errors, rivals, notes = {}, {}, [], []
    dtypes = {x.dtype.name for x in operands.values() if isinstance(x, np.ndarray)}
    tolerance = max(trial.spelling.tolerance, FLOAT16_TOLERANCE * ("float16" in dtypes))
    for name in trial.peers or _PEERS:
        is_needed = trial.peers or len(rivals) < 2
        if not (is_needed and (ready := _PEERS[name](trial, operands, results))):
            continue
        calls[name], theirs = ready
        if name == "OpenVINO" and "float64" in dtypes:
            notes.append("OpenVINO computes in float32, so it does not count")
            continue
        pairs = trial.spelling.pairs(results, theirs)
        errors[name] = max((_error(*pair) for pair in pairs), default=0)
        rivals += [name] * (errors[name] <= tolerance)
    return calls, errors, rivals, notes


def _numpy(trial: Trial, operands: Operands, results: Sequence[Array]) -> Ready | None:
    if (function := trial.spelling.numpy) is None:
        return None
    call = partial(function, **operands)
    if "out" not in inspect.signature(function).parameters:
        return call, _several(call())
    out = _aligned(np.zeros_like(results[0]))
    call(out=out)
    if trial.interface == "fresh outputs":
        return lambda: call(out=np.empty_like(out)), [out]
    return partial(call, out=out), [out]


def _onnx_runtime(trial: Trial, operands: Operands, _: Sequence[Array]) -> Ready | None:
    if trial.spelling.onnx is None:
        return None
    passed = _passed(trial.spelling, operands)
    try:
        session = peers.onnx_runtime_session(_model(trial.spelling, operands))
    except ort_errors.Fail, ort_errors.InvalidGraph, ort_errors.NotImplemented:  # for the type
        if trial.peers:
            raise
        return None
    call = partial(session.run, None, passed)
    theirs = [_aligned(x) for x in call()]
    if trial.interface != "fresh outputs":
        call = peers.bound_session(session, passed, theirs)
    return call, theirs


def _openvino(trial: Trial, operands: Operands, _: Sequence[Array]) -> Ready | None:
    if trial.spelling.onnx is None:
        return None
    passed = list(_passed(trial.spelling, operands).values())
    try:
        request = peers.openvino_request(_model(trial.spelling, operands), passed)
        theirs = [_aligned(x) for x in request.infer().to_tuple()]
    except Exception:  # Its refusals share no narrower class.
        return None
    is_fresh = trial.interface == "fresh outputs"
    return request.infer if is_fresh else peers.bound_request(request, theirs), theirs


_PEERS = {"ONNX Runtime": _onnx_runtime, "OpenVINO": _openvino, "NumPy": _numpy}
COLUMNS = ("tensorc", *_PEERS)


def _model(spelling: Spelling, operands: Operands) -> bytes:
    graph, passed = Builder(), _passed(spelling, operands)
    values = {**operands, **{name: name for name in passed}}
    values |= {name: graph.constant(operands[name]) for name in spelling.constants}
    outputs = dict.fromkeys(_several(spelling.onnx(graph, **values)))
    return graph.serialize("operator", passed, outputs, spelling.opset)


def _passed(spelling: Spelling, operands: Operands) -> dict[str, Array]:
    arrays = {name: x for name, x in operands.items() if isinstance(x, np.ndarray)}
    return {name: x for name, x in arrays.items() if name not in spelling.constants}


def _several(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _aligned(x: Any) -> Any:
    return aligned(x, x.dtype) if isinstance(x, np.ndarray) else x


def _error(ours: Array, theirs: Array) -> float:
    if np.array_equal(ours, theirs):
        return 0
    a, b = (np.asarray(x).astype(np.float64) for x in (ours, theirs))
    if a.shape != b.shape:
        return np.inf
    differ = (a != b) & ~(np.isnan(a) & np.isnan(b))
    scale = np.abs(b[np.isfinite(b)]).max(initial=0) or 1
    return float(np.nan_to_num(np.abs(a[differ] - b[differ]), nan=np.inf).max(initial=0) / scale)
