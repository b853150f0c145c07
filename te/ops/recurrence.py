"""The loop over time that the recurrent layers share. They differ only in their cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import te
from te import dtypes
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Size
from te.ops.common import check_float, check_tensors
from te.ops.linalg import dense
from te.ops.scans import CHAIN
from te.ops.sequences import checked_lengths
from te.ops.shapes import reshape, transpose
from te.tensor import Tensor

DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_BUNDLE = 4  # sequences that share each read of a weight
_PRODUCTS = 16  # that are added between a load and a store of the sums


@dataclass
class Layer:
    """The checked operands of a layer, with time first and in the type that sums are made in."""

    name: str
    gates: int
    x: Tensor
    weight: Tensor
    recurrence: Tensor
    bias: Tensor | None
    lengths: Tensor | None
    direction: str
    batch_first: bool

    def __post_init__(self) -> None:
        name, x = self.name, self.x
        check_float(name, x)
        check_tensors(name, self.recurrence)
        if self.direction not in DIRECTIONS:
            raise DeclarationError(
                f"{name}: the direction {self.direction!r} is not one of {list(DIRECTIONS)}"
            )
        if x.ndim != 3 or self.recurrence.ndim != 3:
            raise DeclarationError(f"{name}: {x!r} and {self.recurrence!r} must each have 3 axes")
        self.dtype, self.directions = x.dtype, DIRECTIONS[self.direction]
        self.x = self._time_first(x).astype(dtypes.accumulator(x.dtype))
        self.steps, self.batch, inputs = self.x.shape
        self.width = self.recurrence.shape[2]
        rows = self.gates * self.width
        self.weight = self.operand("weight", self.weight, rows, inputs)
        self.recurrence = self.operand("recurrence", self.recurrence, rows, self.width)
        self.bias = None if self.bias is None else self.operand("bias", self.bias, 2 * rows)
        if (lengths := self.lengths) is not None:
            check_tensors(name, lengths)
            if not dtypes.is_integer(lengths.dtype) or lengths.shape != (self.batch,):
                raise DeclarationError(f"{name}: {lengths!r} must be {self.batch} integers")
            self.lengths = checked_lengths(name, lengths, self.steps)

    def operand(self, what: str, x: Tensor, *shape: Size) -> Tensor:
        """A tensor that must have `shape` for each direction."""
        check_tensors(self.name, x)
        if x.shape != (self.directions, *shape):
            wanted = (self.directions, *shape)
            raise DeclarationError(f"{self.name}: the {what} must be {wanted}, but is {x!r}")
        if x.dtype != self.dtype:
            raise DTypeError(f"{self.name}: the {what} must be {self.dtype}, but is {x!r}")
        wide: Tensor = x.astype(self.x.dtype)
        return wide

    def run(self, cell: Callable[[Step], None], *starts: Tensor | None) -> tuple[Tensor, ...]:
        """The hidden state after every step, and then each state after the last one."""
        # A fixed batch is shared out between two cores before it is bundled.
        is_fixed = isinstance(self.batch, int)
        bundle = (
            min(max(self.batch * self.directions // 2, 1), self.batch or 1, _BUNDLE)
            if is_fixed
            else 2
        )
        initial = [None if s is None else self._state(s) for s in starts]
        inputs, depth = self._projected(), _PRODUCTS // max(bundle, 2)
        weights = te.compute(
            (self.directions, (self.width + depth - 1) // depth * depth, self.gates * self.width),
            lambda d, k, j: te.if_then_else(k < self.width, self.recurrence[d, j, k], 0),
            name="recurrence",
        )

        def body(p: Any, d: Expr, group: Expr) -> Any:
            step = Step(self, p, d, inputs, weights, depth)
            step.rows = [te.minimum(group * bundle + r, self.batch - 1) for r in range(bundle)]
            step.states = [step.vectors("state") for _ in initial]
            for state, start in zip(step.states, initial, strict=True):
                if start is not None:
                    step.store(state, lambda r, j, start=start: start[d, step.rows[r], j])
            history = p.array((self.steps, bundle, self.width), self.x.dtype, name="history")
            with p.range(self.steps, name="step") as count:
                is_reverse = (self.direction == "reverse") | (d == 1)
                step.time = te.if_then_else(is_reverse, self.steps - 1 - count, count)
                cell(step)
                for r in range(bundle):
                    with p.when(step.is_running(r)), p.range(self.width, name="j") as j:
                        history[step.time, r, j] = step.states[0][r, j]
            return history, *step.states

        grid = (self.directions, (self.batch + bundle - 1) // bundle)
        history, *states = te.program(grid, body, name=self.name)
        shape = (self.directions, self.batch, self.width)
        y = te.compute(
            (self.steps, *shape), lambda t, d, b, j: history[d, b // bundle, t, b % bundle, j]
        )
        finals = (
            self._time_first(
                te.compute(shape, lambda d, b, j, s=s: s[d, b // bundle, b % bundle, j])
            )
            for s in states
        )
        y = transpose(y, (2, 0, 1, 3)) if self.batch_first else y
        return tuple(result.astype(self.dtype) for result in (y, *finals))

    def _projected(self) -> Tensor:
        """What the inputs add to the gates of every step and direction, as one matrix product."""
        rows = self.gates * self.width
        weight = reshape(self.weight, (self.directions * rows, self.weight.shape[2]))
        if (bias := self.bias) is not None:
            bias = reshape(
                te.compute((self.directions, rows), lambda d, j: bias[d, j]), weight.shape[0]
            )
        flat = reshape(self.x, (self.steps * self.batch, self.x.shape[2]))
        return reshape(dense(flat, weight, bias), (self.steps, self.batch, self.directions, rows))

    def _state(self, start: Tensor) -> Tensor:
        check_tensors(self.name, start)
        start = self._time_first(start) if start.ndim == 3 else start
        return self.operand("initial state", start, self.batch, self.width)

    def _time_first(self, x: Tensor) -> Tensor:
        return transpose(x, (1, 0, 2)) if self.batch_first else x


class Step:
    """One step of a bundle of sequences in one direction. `r` is a place in the bundle."""

    rows: list[Expr]  # where each is in the batch
    states: list[Any]
    time: Expr

    def __init__(
        self, layer: Layer, p: Any, direction: Expr, inputs: Tensor, weights: Tensor, depth: int
    ):
        self.layer, self.p, self.direction = layer, p, direction
        self.inputs, self.weights, self.depth = inputs, weights, depth

    def vectors(self, name: str) -> Any:
        """A new array with a row as long as a state for each sequence, padded with zeros."""
        return self.p.array((len(self.rows), self.weights.shape[1]), self.inputs.dtype, name=name)

    def input(self, r: int, gate: int, j: Expr) -> Expr:
        return self.inputs[self.time, self.rows[r], self.direction, gate * self.layer.width + j]

    def is_running(self, r: Any) -> Any:
        lengths = self.layer.lengths
        return True if lengths is None else self.time < lengths[self.rows[r]]

    def store(self, array: Any, formula: Callable[..., Any]) -> None:
        for r in range(len(self.rows)):
            with self.p.range(self.layer.width, name="j") as j:
                array[r, j] = formula(r, j)

    def advance(self, formula: Callable[[int, Expr], Sequence[Expr]]) -> None:
        """Give new states to the sequences that have not ended."""
        for r in range(len(self.rows)):
            with self.p.when(self.is_running(r)), self.p.range(self.layer.width, name="j") as j:
                for state, value in zip(self.states, formula(r, j), strict=True):
                    state[r, j] = value

    def recur(self, source: Any, gates: range) -> Callable[[int, int, Expr], Expr]:
        """Multiply `source` by the recurrence of `gates`, plus its bias. Read it like `input`."""
        p, layer, d, depth = self.p, self.layer, self.direction, self.depth
        bundle, first, count = (
            range(len(self.rows)),
            gates[0] * layer.width,
            len(gates) * layer.width,
        )
        total, part = (
            p.array((len(bundle), count), self.inputs.dtype, name=n) for n in ("sums", "part")
        )
        with p.range(count, name="j") as j:
            for r in bundle:
                own = layer.gates * layer.width + first + j
                total[r, j] = 0 if layer.bias is None else layer.bias[d, own]
        groups, chain = self.weights.shape[1] // depth, CHAIN // depth
        with p.range((groups + chain - 1) // chain, name="chain") as c:
            with p.range(te.minimum(chain, groups - c * chain), name="k") as k:
                ks = [(c * chain + k) * depth + u for u in range(depth)]
                factors = [[source[r, k] for k in ks] for r in bundle]
                with p.range(count, name="j") as j:
                    for r in bundle:
                        value = part[r, j]
                        for factor, k in zip(factors[r], ks, strict=True):
                            value = te.fma(factor, self.weights[d, k, first + j], value)
                        part[r, j] = value
            with p.range(count, name="j") as j:
                for r in bundle:
                    total[r, j], part[r, j] = total[r, j] + part[r, j], 0
        return lambda r, gate, j: total[r, gate * layer.width - first + j]
