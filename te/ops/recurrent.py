"""Recurrent layers, with the operands and the gate orders of ONNX."""

from collections.abc import Callable, Sequence
from typing import Any

import te
from te.errors import DeclarationError
from te.expr import Expr
from te.ops.common import clamp
from te.ops.options import check_positive
from te.ops.recurrence import Layer, Step
from te.tensor import Tensor

__all__ = ["gru", "lstm", "rnn"]

type Activation = Callable[[Expr], Expr]


def rnn(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    *,
    hidden: Tensor | None = None,
    lengths: Tensor | None = None,
    direction: str = "forward",
    activations: Sequence[Activation] | None = None,
    clip: float | None = None,
    batch_first: bool = False,
) -> tuple[Tensor, ...]:
    """The layer `h = f(x @ W.T + h @ R.T + biases)`: `(h at every step, the last h)`.

    | Tensor | Shape | With `batch_first` |
    |---|---|---|
    | `x` | (steps, batch, inputs) | (batch, steps, inputs) |
    | `weight`, or `W` | (directions, gates * width, inputs); here there is one gate | |
    | `recurrence`, or `R` | (directions, gates * width, width) | |
    | `bias` | (directions, 2 * gates * width): that of `W`, then that of `R` | |
    | `hidden`, the first `h` (zeros by default), and the last | (directions, batch, width) | (batch, directions, width) |
    | `h` at every step | (steps, directions, batch, width) | (batch, steps, directions, width) |

    `direction` is `"forward"`, `"reverse"` or `"bidirectional"`. `lengths` has an integer for each
    sequence; its later steps leave the state alone and give zeros. `activations` holds `f`, a
    function of one element, once or for each direction; it is `te.tanh` by default. `clip` bounds
    the magnitude of its argument.
    """  # noqa: E501
    layer = Layer("rnn", 1, x, weight, recurrence, bias, lengths, direction, batch_first)
    choose = _activations(layer, activations, [te.tanh], clip)

    def cell(step: Step) -> None:
        (f,), past = choose(step), step.recur(step.states[0], range(1))
        step.advance(lambda r, j: [f(step.input(r, 0, j) + past(r, 0, j))])

    return layer.run(cell, hidden)


def gru(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    *,
    hidden: Tensor | None = None,
    lengths: Tensor | None = None,
    direction: str = "forward",
    activations: Sequence[Activation] | None = None,
    clip: float | None = None,
    linear_before_reset: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, ...]:
    """A gated recurrent unit, with the operands and results of `rnn` and the gates `z, r, n`.

    With the activations `f, g`, the gates `z` and `r` are `f(x @ W.T + h @ R.T + biases)`, and
    `n = g(x @ W.T + (r * h) @ R.T + biases)`. Then `h = (1 - z) * n + z * h`. With
    `linear_before_reset`, as in PyTorch, `r` multiplies `h @ R.T` and its bias instead of `h`.
    The activations are `te.sigmoid, te.tanh` by default.
    """
    layer = Layer("gru", 3, x, weight, recurrence, bias, lengths, direction, batch_first)
    choose = _activations(layer, activations, [te.sigmoid, te.tanh], clip)

    def cell(step: Step) -> None:
        (f, g), (h,) = choose(step), step.states
        past = step.recur(h, range(3 if linear_before_reset else 2))

        def gate(r: Expr, number: int, j: Expr) -> Expr:
            return f(step.input(r, number, j) + past(r, number, j))

        if not linear_before_reset:
            reset = step.vectors("reset")
            with step.each() as (r, j):
                reset[r, j] = gate(r, 1, j) * h[r, j]
            after_reset = step.recur(reset, range(2, 3))

        def update(r: Expr, j: Expr) -> list[Expr]:
            kept = gate(r, 1, j) * past(r, 2, j) if linear_before_reset else after_reset(r, 2, j)
            z = gate(r, 0, j)
            return [(1 - z) * g(step.input(r, 2, j) + kept) + z * h[r, j]]

        step.advance(update)

    return layer.run(cell, hidden)


def lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    *,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    lengths: Tensor | None = None,
    peepholes: Tensor | None = None,
    direction: str = "forward",
    activations: Sequence[Activation] | None = None,
    clip: float | None = None,
    coupled: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, ...]:
    """A long short-term memory: `(h at every step, the last h, the last c)`.

    The operands are those of `rnn`, with the gates `i, o, f, n`; `cell` is the first `c`. Each gate
    is an activation of `x @ W.T + h @ R.T + biases`: the first for `i`, `o` and `f`, the second for
    `n`. Then `c = f * c + i * n`, and `h` is `o` times the third activation of `c`, unclipped.

    `peepholes` is (directions, 3 * width). It weighs `c` into `i`, `o` and `f`, and `o` sees the
    new `c`. `coupled` makes `f = 1 - i`. The activations are `te.sigmoid, te.tanh, te.tanh` by
    default.
    """
    layer = Layer("lstm", 4, x, weight, recurrence, bias, lengths, direction, batch_first)
    choose = _activations(layer, activations, [te.sigmoid, te.tanh, te.tanh], clip, unclipped=2)
    peeps = None if peepholes is None else layer.operand("peepholes", peepholes, 3 * layer.width)

    def memory(step: Step) -> None:
        (squash, propose, emit), (h, c) = choose(step), step.states
        past = step.recur(h, range(4))

        def update(r: Expr, j: Expr) -> list[Expr]:
            def gate(number: int, seen: Expr) -> Expr:
                total = step.input(r, number, j) + past(r, number, j)
                if peeps is not None:
                    total += peeps[step.direction, number * layer.width + j] * seen
                return squash(total)

            admit = gate(0, c[r, j])
            keep = 1 - admit if coupled else gate(2, c[r, j])
            new = keep * c[r, j] + admit * propose(step.input(r, 3, j) + past(r, 3, j))
            return [gate(1, new) * emit(new), new]

        step.advance(update)

    return layer.run(memory, hidden, cell)


def _activations(
    layer: Layer,
    given: Any,
    usual: list[Activation],
    clip: float | None,
    unclipped: int | None = None,
) -> Callable[[Step], list[Activation]]:
    """Checks the options, and gives the activations of a step's direction."""
    given, count = usual if given is None else given, len(usual)
    is_listed = isinstance(given, Sequence) and len(given) in (count, count * layer.directions)
    if not is_listed or not all(map(callable, given)):
        raise DeclarationError(
            f"{layer.name}: activations must be {count} functions, once or for each direction, "
            f"but is {given!r}"
        )
    if clip is not None:
        check_positive(layer.name, clip=clip)

    def activation(step: Step, number: int) -> Activation:
        def apply(value: Expr) -> Expr:
            if clip is not None and number != unclipped:
                value = clamp(value, -clip, clip)
            forward, backward = given[number](value), given[number - count](value)
            return te.if_then_else(step.direction == 0, forward, backward)

        return apply

    return lambda step: [activation(step, number) for number in range(count)]
