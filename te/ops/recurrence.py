"""The loop over time that the recurrent layers share. They differ only in their cell."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import te
from te import dtypes
from te.body import Array, Body
from te.declare import as_dims
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Size
from te.ops.common import check_float, check_tensors, clamp
from te.ops.linalg import dense
from te.ops.options import check_choice
from te.ops.scans import CHAIN
from te.ops.sequences import checked_lengths, lengths_for
from te.ops.shapes import reshape, transpose
from te.ops.views import conformed
from te.tensor import Tensor

DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_ROWS = 4  # sequences that share each load of a weight
_BUNDLE = 16  # and those that share it while it is in the first cache
_STRIP = 16  # columns whose sums fill the widest register
_SUMS = 96  # that stay in the registers of any machine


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
        check_choice(name, "the direction", self.direction, DIRECTIONS)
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
        if self.lengths is not None:
            self.lengths = checked_lengths(
                name, lengths_for(name, self.lengths, self.x, 1), self.steps
            )

    def operand(self, what: str, x: Tensor, *shape: Size) -> Tensor:
        """A tensor that must have `shape` for each direction."""
        check_tensors(self.name, x)
        wanted = (self.directions, *shape)
        message = f"{self.name}: the {what} must be {wanted}, but is {x!r}"
        if x.dtype != self.dtype:
            raise DTypeError(f"{self.name}: the {what} must be {self.dtype}, but is {x!r}")
        wide: Tensor = conformed(self.name, x, as_dims(wanted, what), message).astype(self.x.dtype)
        return wide

    def run(self, cell: Callable[[Step], None], *starts: Tensor | None) -> tuple[Tensor, ...]:
        """The hidden state after every step, and then each state after the last one."""
        # A fixed batch is shared out between two cores before it is bundled.
        bundle = 2
        if isinstance(self.batch, int):
            bundles = max(2 // self.directions, -(-self.batch // _BUNDLE))
            parts, rows = _in_parts(max(-(-self.batch // bundles), 1))
            bundle = parts * rows
        initial = [None if s is None else self._state(s) for s in starts]
        inputs = self._projected()

        def body(p: Body, d: Expr, group: Expr) -> Any:
            step = Step(self, p, d, inputs, group * bundle, bundle)
            step.states = [step.vectors("state") for _ in initial]
            for state, start in zip(step.states, initial, strict=True):
                if start is not None:
                    with step.each() as (r, j):
                        state[r, j] = start[d, step.row(r), j]
            history = p.array((self.steps, bundle, self.width), self.x.dtype, name="history")
            with p.range(self.steps, name="step") as count:
                step.count = count
                cell(step)
                with step.each(running=True) as (r, j):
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


@dataclass
class Step:
    """One step of a bundle of sequences in one direction. `r` is a place in the bundle."""

    layer: Layer
    p: Body
    direction: Expr
    inputs: Tensor
    first_row: Expr  # of the batch
    bundle: int
    count: Expr = field(init=False)  # of the steps before this one
    states: list[Array] = field(init=False)

    @property
    def time(self) -> Any:
        if self.layer.direction == "forward":
            return self.count
        backward = self.layer.steps - 1 - self.count
        if self.layer.direction == "reverse":
            return backward
        return te.if_then_else(self.direction == 0, self.count, backward)

    def row(self, r: Expr) -> Expr:
        """A bundle that runs past the batch repeats its last sequence."""
        return te.minimum(self.first_row + r, self.layer.batch - 1)

    def input(self, r: Expr, gate: int, j: Expr) -> Expr:
        return self.inputs[self.time, self.row(r), self.direction, gate * self.layer.width + j]

    def vectors(self, name: str) -> Array:
        """A new array with a row as long as a state for each sequence."""
        return self.p.array((self.bundle, self.layer.width), self.inputs.dtype, name=name)

    @contextmanager
    def each(self, *, running: bool = False) -> Iterator[tuple[Expr, Expr]]:
        """A loop over the elements of such an array, or only for sequences that have not ended."""
        lengths = self.layer.lengths if running else None
        with (
            self.p.range(self.bundle, name="r") as r,
            self.p.when(True if lengths is None else self.time < lengths[self.row(r)]),
            self.p.range(self.layer.width, name="j") as j,
        ):
            yield r, j

    def advance(self, formula: Callable[[Expr, Expr], Sequence[Expr]]) -> None:
        """Assign all the new states at once."""
        with self.each(running=True) as (r, j):
            self.p.assign([state[r, j] for state in self.states], formula(r, j))

    def recur(self, source: Array, gates: range) -> Callable[[Expr, int, Expr], Expr]:
        """Multiply `source` by the recurrence of `gates`, plus its bias. Read it like `input`."""
        p, layer, d, dtype = self.p, self.layer, self.direction, self.inputs.dtype
        width, (parts, rows) = layer.width, _in_parts(self.bundle)
        first, count, columns = gates[0] * width, len(gates) * width, _SUMS // rows
        tiles = (count + columns - 1) // columns
        strips = {start: min(_STRIP, columns - start) for start in range(0, columns, _STRIP)}

        def weight(d: Expr, tile: Expr, k: Expr, j: Expr) -> Expr:
            n = tile * columns + j
            return te.if_then_else(n < count, layer.recurrence[d, first + n, k], 0)

        weights = te.compute((layer.directions, tiles, width, columns), weight, "weights")
        total = p.array((self.bundle, tiles * columns), dtype, name="total")
        if layer.bias is not None:
            with p.range(self.bundle, name="r") as r, p.range(count, name="j") as j:
                total[r, j] = layer.bias[d, layer.gates * width + first + j]
        with (
            p.range(tiles, name="tile") as turn,
            p.range((width + CHAIN - 1) // CHAIN, name="chain") as chain,
            p.range(parts, name="part") as part,
        ):
            # Every other step goes backwards, and so starts on weights that are still in the cache.
            tile = clamp(turn + self.count % 2 * (tiles - 1 - 2 * turn), 0, tiles - 1)
            places = itertools.product(strips, range(rows))
            sums = {(s, n): p.array((strips[s],), dtype, name="sum") for s, n in places}
            with p.range(te.minimum(CHAIN, width - chain * CHAIN), name="k") as step:
                k = chain * CHAIN + step
                for start, size in strips.items():
                    with p.range(size, name="j") as j:
                        factor = weights[d, tile, k, start + j]
                        for n in range(rows):
                            value = source[part * rows + n, k]
                            sums[start, n][j] = te.fma(value, factor, sums[start, n][j])
            for (start, n), strip in sums.items():
                with p.range(strips[start], name="j") as j:
                    total[part * rows + n, tile * columns + start + j] += strip[j]
        return lambda r, gate, j: total[r, gate * width - first + j]


def _in_parts(sequences: int) -> tuple[int, int]:
    """How many equal parts they make, and the rows of each."""
    parts = -(-sequences // _ROWS)
    return parts, -(-sequences // parts)
