"""The HTML report: one file, with no script and nothing to fetch."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from codegen.source import templates_beside
from schedules.machine import Machine
from te import ops
from te.declare import placeholder
from te.errors import SettingError
from te.signature import Signature
from tensorc.tuning import charts
from tensorc.tuning.cases import Call
from tensorc.tuning.charts import Scale
from tensorc.tuning.jobs import Failure, Limits, OutOfTime, Runner
from tensorc.tuning.results import Tuned
from tensorc.tuning.tasks import Program

_ROOF_SECONDS, _ROOF_LIMIT = 0.1, 10.0
_PRODUCT_SIDE, _STREAM_ELEMENTS = 480, 2**23
_MOST_DOTS = 3000


class Roofs(NamedTuple):
    gflops: float  # of a square matrix product
    gbytes: float  # of a stream through 64 MiB


def write_report(path: Path, result: Tuned, runner: Runner, machine: Machine) -> None:
    roofs = None
    with suppress(Failure, OutOfTime):
        roofs = _measure_roofs(runner, machine) if result.default_seconds else None
    try:
        path.write_text(render(result, roofs), "utf-8", "backslashreplace")
    except OSError as error:
        raise SettingError(f"the report {path} cannot be written: {error.strerror}") from error


def render(result: Tuned, roofs: Roofs | None) -> str:
    templates = templates_beside(__file__)
    templates.autoescape = True
    return templates.get_template("report.html.jinja").render(
        result=result,
        frame=charts,
        statuses=Counter(trial.status for trial in result.history),
        progress=_progress(result),
        roofline=_roofline(result, roofs),
        slowest=max((max(x.default_seconds, x.seconds) for x in result.kernels), default=0) or 1,
    )


def _measure_roofs(runner: Runner, machine: Machine) -> Roofs:
    a, b = (placeholder((_PRODUCT_SIDE, _PRODUCT_SIDE)) for _ in range(2))
    stream, rates = placeholder((_STREAM_ELEMENTS,)), []
    for signature in (Signature([a, b], ops.matmul(a, b)), Signature(stream, -stream)):
        (task,) = Program(signature, machine, [Call({}, {})]).tasks
        race = runner.race(task.problem, [], _ROOF_SECONDS, Limits(_ROOF_LIMIT))
        rates.append(max(task.operations, task.bytes) / race.seconds.min() / 1e9)
    return Roofs(*rates)


def _progress(result: Tuned) -> dict[str, Any] | None:
    if not (result.history and result.default_seconds):
        return None
    usual, count = result.default_seconds * 1e3, len(result.history)
    best = [usual, *(trial.best_seconds * 1e3 for trial in result.history)]
    # Slow candidates would squeeze what matters into a line, so they are drawn at the top edge.
    ceiling = usual + max(usual - best[-1], 0.02 * usual)
    x, y = Scale.across([0, max(count, 8)]), Scale.up([best[-1], result.seconds * 1e3, ceiling])
    numbered = list(enumerate(result.history, 1))[:: count // _MOST_DOTS + 1]
    drops = (n for n in range(1, count + 1) if best[n] < best[n - 1] or n == count)
    return {
        "x": x,
        "y": y,
        "line": f"M{x(0)} {y(usual)}" + "".join(f"H{x(n)}V{y(best[n])}" for n in drops),
        "dots": [(n, trial.seconds * 1e3) for n, trial in numbered if trial.seconds],
        "failures": [(n, t.status) for n, t in numbered if t.status not in ("ok", "repeat")],
    }


def _roofline(result: Tuned, roofs: Roofs | None) -> dict[str, Any] | None:
    points = [
        (x, x.operations / x.bytes, x.operations / x.default_seconds / 1e9, x.speedup)
        for x in result.kernels
        if x.operations and x.bytes and x.seconds
    ]
    points = [(x, intensity, rate, rate * gain) for x, intensity, rate, gain in points]
    if not points:
        return None
    ridge = [roofs.gflops / roofs.gbytes] if roofs else []
    x = Scale.across(
        [*(point[1] for point in points), *ridge, *(n / 4 for n in ridge)], is_log=True
    )
    rates = [rate for point in points for rate in point[2:]]
    y = Scale.up([*rates, *([roofs.gflops, roofs.gbytes * x.low] if roofs else [])], is_log=True)
    corners = [
        (at, min(roofs.gflops, roofs.gbytes * at)) for at in (x.low, *ridge, x.high) if roofs
    ]
    line = " ".join(f"{x(at)},{y(rate)}" for at, rate in corners)
    return {"x": x, "y": y, "points": points, "line": line, "roofs": roofs}
