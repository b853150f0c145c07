"""The stage of a scan, a scatter or a program, whose steps depend on the ones before them."""

from itertools import takewhile
from typing import Any, NoReturn

from schedules.stage import Stage
from schedules.trace import primitive
from te import statements
from te.expr import Axis
from te.tensor import Tensor, tensors_read


class ProgramStage(Stage):
    """Its `axes` are independent. Its `ordered_axes` may be split, but keep their order."""

    is_program = True
    memories: tuple[Tensor, ...]  # what its statements call the outputs

    @property
    def ordered_axes(self) -> tuple[Axis, ...]:
        return self.reduce_axes

    @property
    def runs_in_lanes(self) -> bool:
        return statements.runs_in_lanes(self.body.args[0])

    @primitive
    def reorder(self, *axes: Axis) -> None:
        before = [loop for loop in self.loop_vars if loop in self.reducing]
        super().reorder(*axes)
        if before != [loop for loop in self.loop_vars if loop in self.reducing]:
            self.refuse(f"reorder {list(axes)}", f"its steps must stay in the order {before}")
        self.check_guests()

    @primitive
    def vectorize(self, axis: Axis) -> None:
        self._check_independent(axis, "vectorize")
        if not self.runs_in_lanes:
            reason = "lanes cannot follow loops, branches and arrays of their own; use parallel"
            self.refuse(f"vectorize {axis.name!r}", reason)
        super().vectorize(axis)

    @primitive
    def parallel(self, axis: Axis) -> None:
        self._check_independent(axis, "parallelize")
        super().parallel(axis)

    @primitive
    def bind(self, axis: Axis, to: str) -> None:
        self._check_independent(axis, "bind")
        super().bind(axis, to)

    @primitive
    def subtotal(self, axis: Axis, wide: bool = False) -> None:
        self.check_formula("have a subtotal")

    @primitive
    def reorder_storage(self, *axes: Any) -> None:
        self.check_formula("reorder the storage")

    def check_formula(self, step: str) -> NoReturn:
        self.refuse(step, "it is a scan, a scatter or a program, and that step is for a compute")

    def check_guests(self) -> None:
        early = {x for first in self.body.args[1:] for x in tensors_read(first)}
        outside = list(takewhile(lambda loop: loop not in self.reducing, self.loop_vars))
        for guest in self.guests:
            if guest.place and guest.place.loop not in outside and early & set(guest.outputs):
                reason = f"its first state reads that; choose one of the outer loops {outside}"
                self.refuse(f"compute {guest.name!r} among its steps", reason)

    def _check_independent(self, axis: Axis, step: str) -> None:
        if (loop := self.loop(axis, step)) in self.reducing:
            free = [other for other in self.loop_vars if other not in self.reducing]
            reason = f"each of its steps may depend on the one before; the others are {free}"
            self.refuse(f"{step} the ordered loop {loop.name!r}", reason)
