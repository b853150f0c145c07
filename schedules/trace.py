"""The record of a schedule's steps. It makes each step all-or-nothing, and replays from JSON."""

import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from schedules.legality import check_placement
from te.encoding import decode, encode
from te.errors import Error, ScheduleError
from te.expr import Axis, Expr, as_index, from_index
from te.index import Var
from te.tensor import Operation
from te.usage import explained

if TYPE_CHECKING:
    from schedules.stage import Stage

FORMAT = 1
_PRIMITIVES: set[str] = set()
# What reading a document of the wrong form can raise.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def primitive[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks a method of a schedule or a stage as a step that is checked, recorded and replayed."""
    _PRIMITIVES.add(method.__name__)
    method = explained(method)

    @functools.wraps(method)
    def step(self: Any, *args: Any, **options: Any) -> Any:
        return self.trace.run(method, self, args, options)

    return cast(Method, step)


def steps_of(kind: type) -> list[str]:
    return sorted(name for name in _PRIMITIVES if hasattr(kind, name))


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


class Trace:
    def __init__(self, schedule: object):
        self.steps: list[dict[str, Any]] = []
        # Steps name the schedule, its stages, tensors and loops by the order of their making.
        self._objects: list[Any] = [schedule]
        self._numbers: dict[Any, int] = {schedule: 0}
        self._undo: list[tuple[Stage, dict[str, Any]]] | None = None

    def register(self, *things: Any) -> None:
        for thing in things:
            if thing not in self._numbers:
                self._numbers[thing] = len(self._objects)
                self._objects.append(thing)

    def knows(self, thing: Any) -> bool:
        return thing in self._numbers

    def update(self, stage: Stage, **fields: Any) -> None:
        """Change a stage in a way that is undone if the current step is refused."""
        if self._undo is not None:
            self._undo.append((stage, {name: getattr(stage, name) for name in fields}))
        vars(stage).update(fields)

    def run(
        self,
        method: Callable[..., Any],
        target: Any,
        args: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        if self._undo is not None:  # a part of a larger step
            return method(target, *args, **options)
        undo: list[tuple[Stage, dict[str, Any]]] = []
        self._undo, known = undo, len(self._objects)
        try:
            result = method(target, *args, **options)
            check_placement(stage for stage, _ in undo)
            step = {
                "on": self._numbers[target],
                "step": method.__name__,
                "args": self._encode(args),
            }
            self.steps.append(step | {"options": {k: self._encode(v) for k, v in options.items()}})
        except BaseException:
            for stage, fields in reversed(undo):
                vars(stage).update(fields)
            while len(self._objects) > known:
                del self._numbers[self._objects.pop()]
            raise
        finally:
            self._undo = None
        return result

    def to_json(self) -> str:
        steps = ",\n".join(f"  {json.dumps(step)}" for step in self.steps)
        return f'{{"format": {FORMAT}, "steps": [\n{steps}\n]}}\n'

    def replay(self, text: str | bytes) -> None:
        try:
            # Given bytes, the JSON library takes care of byte-order marks.
            document = json.loads(text.encode() if isinstance(text, str) else text)
            version, steps = document["format"], list(document["steps"])
        except _DAMAGE as error:
            raise ScheduleError(
                f"this is not a schedule's JSON: {error!r}; pass the text that to_json gave"
            ) from None
        if version != FORMAT:
            raise ScheduleError(f"the schedule has format {version!r}; this release reads {FORMAT}")
        for number, step in enumerate(steps, 1):
            try:
                self.redo(step)
            except (Error, *_DAMAGE) as error:
                cause = error if isinstance(error, Error) else repr(error)
                raise ScheduleError(f"step {number} does not fit these tensors: {cause}") from None

    def redo(self, step: dict[str, Any]) -> Any:
        """Make a step of another trace, and give its result."""
        if step["step"] not in _PRIMITIVES:
            raise ScheduleError(f"there is no primitive {step['step']!r}")
        options = {name: self._decode(value) for name, value in step["options"].items()}
        method = getattr(self._decode({"ref": step["on"]}), step["step"])
        return method(*self._decode(step["args"]), **options)

    def find(self, number: int) -> Any:
        return self._objects[number]

    def _encode(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self._encode(item) for item in value]
        if isinstance(value, Axis):
            return {"ref": self._numbers[value.var], "name": value.name}
        if isinstance(value, Expr) and (index := as_index(value)) is not None:
            return encode(index, self._encode)
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, Operation):  # TVM's `s[c.op]`
            return self._encode(value.outputs[0])
        return {"ref": self._numbers[value], "name": value.name}

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "sum" in value:
            return from_index(decode(value, lambda name: self._decode(name).node.attr))
        if not 0 <= value["ref"] < len(self._objects):
            raise ScheduleError(f"they have no {value.get('name', 'such stage')!r}")
        thing = self._objects[value["ref"]]
        return Axis(thing) if isinstance(thing, Var) else thing
