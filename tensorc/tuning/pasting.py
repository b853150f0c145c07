"""A schedule as Python source that makes the same steps."""

import keyword
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from schedules.schedule import Schedule
from schedules.stage import Stage
from te.expr import Axis
from te.index import Var
from te.tensor import Tensor

_TAKEN = ("s", "inputs", "outputs", "schedule", "te", "tensorc")
_OPERATORS = {"product": " * ", "div": " // ", "mod": " % "}
_LONGEST_NAME = 32


def as_python(schedule: Schedule, inputs: Sequence[Tensor]) -> str:
    writer = _Writer(Schedule(schedule.outputs), inputs)
    try:
        for step in schedule.trace.steps:
            writer.step(step)
        lines = ["s = tensorc.Schedule(outputs)", *writer.lines, "return s"]
    except _UnreachableError:
        lines = [f"return tensorc.Schedule.from_json({schedule.to_json()!r}, outputs)"]
    body = "".join(f"    {line}\n" for line in lines)
    imports = "import tensorc\n" + "from tensorc import te\n" * ("te.m" in body)
    return f"{imports}\n\ndef schedule(inputs, outputs):\n{body}"


class _UnreachableError(Exception):
    """A step uses a run-time size that is no tensor's extent."""


class _Writer:
    """It makes each step again, to find where that step's stages, tensors and loops are then."""

    def __init__(self, schedule: Schedule, inputs: Sequence[Tensor]):
        self.schedule, self.inputs = schedule, inputs
        self.lines: list[str] = []
        self.names: dict[Any, str] = {schedule: "s"}
        self.used = Counter(_TAKEN)

    def step(self, step: dict[str, Any]) -> None:
        owner = self.schedule.trace.find(step["on"])
        arguments = [self._text(value, owner) for value in step["args"]]
        arguments += (f"{name}={self._text(x, owner)}" for name, x in step["options"].items())
        call = f"{self._name(owner, owner)}.{step['step']}({', '.join(arguments)})"
        result = self.schedule.trace.redo(step)
        results = list(result) if isinstance(result, tuple | list) else [result]
        things = [x.var if isinstance(x, Axis) else x for x in results if x is not None]
        if things:
            names = ", ".join(self._new_name(thing) for thing in things)
            is_unpacked = len(things) == 1 and isinstance(result, tuple | list)
            call = f"({names},) = {call}" if is_unpacked else f"{names} = {call}"
        self.lines.append(call)

    def _text(self, value: Any, owner: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(self._text(item, owner) for item in value)}]"
        if not isinstance(value, dict):
            return repr(value)
        if "ref" in value:
            return self._name(self.schedule.trace.find(value["ref"]), owner)
        if "kind" in value:
            parts = [self._text(part, owner) for part in value["of"]]
            if value["kind"] not in _OPERATORS:
                return f"te.{value['kind']}imum({', '.join(parts)})"
            parts = [x if x.isidentifier() or x.isdecimal() else f"({x})" for x in parts]
            return f"({_OPERATORS[value['kind']].join(parts)})"
        terms = [self._text(x, owner) + f" * {scale}" * (scale != 1) for x, scale in value["sum"]]
        return " + ".join(terms + [str(value["plus"])] * bool(value["plus"] or not terms))

    def _name(self, thing: Any, owner: Any) -> str:
        if thing not in self.names:
            if (path := next(self._paths(thing, owner), None)) is None:
                raise _UnreachableError
            self.lines.append(f"{self._new_name(thing)} = {path}")
        return self.names[thing]

    def _paths(self, thing: Any, owner: Any) -> Iterator[str]:
        if isinstance(thing, Stage) and thing.tensor in self.names:
            yield f"s[{self.names[thing.tensor]}]"
        if isinstance(owner, Stage) and owner is not thing:
            yield from self._within(owner, thing)
        for place, stage in enumerate(self.schedule.stages):
            if stage is thing:
                yield f"s.stages[{place}]"
            yield from self._within(stage, thing)
        if isinstance(thing, Var):
            for place, tensor in enumerate(self.inputs):
                dims = (dim for dim, extent in enumerate(tensor.dims) if extent is thing.index)
                yield from (f"inputs[{place}].shape[{dim}]" for dim in dims)

    def _within(self, stage: Stage, thing: Any) -> Iterator[str]:
        lists: dict[str, Sequence[Any]] = {
            "axes": stage.axis_vars,
            "reduce_axes": [axis.var for axis in stage.reduce_axes],
            "loops": stage.loop_vars,
            "outputs": stage.outputs,
            "inputs": stage.inputs,
        }
        for field, things in lists.items():
            places = (place for place, other in enumerate(things) if other is thing)
            yield from (f"{self._name(stage, stage)}.{field}[{place}]" for place in places)

    def _new_name(self, thing: Any) -> str:
        """An identifier that is like its own name, which may be any text."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", thing.name)[-_LONGEST_NAME:].strip("_")
        name += "_stage" * isinstance(thing, Stage)
        if not name.isidentifier() or keyword.iskeyword(name):
            name = f"t{name}"
        stem = name
        while self.used[name]:
            self.used[stem] += 1
            name = f"{stem}_{self.used[stem]}"
        self.used[name] += 1
        self.names[thing] = name
        return name
