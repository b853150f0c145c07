"""Damaged JSON. A reader must refuse it, or else make of it a schedule that keeps the meaning."""

import json
import tempfile
import warnings
from datetime import UTC, datetime
from pathlib import Path

import tensorc
from schedules.rules import apply_defaults
from tensorc.tuning.errors import RecordsError, RecordsWarning
from tensorc.tuning.records import Record
from tensorc.tuning.spaces import RandomKnobs
from tensorc.tuning.workloads import cut_kernel
from tests.fuzz.cases import SUBJECTS, random_schedule
from tests.fuzz.subjects import RefusedError
from tests.tuning.support import here

JUNK = (
    *(0, 1, -1, 2, 7, 1000, 2**31, 2**63, -(2**63), 10**30, 0.5, 2.0, float("nan"), float("inf")),
    *(None, True, False, "", "x", "local", "shared", "item.x", "*/", "\ud800", [], {}, [[]]),
    *({"ref": 0}, {"ref": -1}, {"ref": 1.5}, {"sum": [], "plus": 3}),
)
_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def damaged(random, text):
    """The bytes of some lines of JSON, with a few values or bytes changed."""
    if random.chance(0.1):
        return damaged_bytes(random, text.encode())
    try:
        documents = [json.loads(text)]
    except ValueError:
        documents = [json.loads(line) for line in text.splitlines()]
    for _ in random.parts(1, 2):
        _change_value(random, documents)
    return "".join(f"{json.dumps(document)}\n" for document in documents).encode()


def damaged_bytes(random, data):
    start = random.randrange(len(data) + 1)
    stop = random.choice((start + 1, start + 1, start, start + 9, len(data)))
    other = random.randrange(len(data) + 1)
    byte = bytes([random.randrange(256)])
    return data[:start] + random.choice((byte, byte, b"", data[other : other + 9])) + data[stop:]


def _change_value(random, documents):
    places = list(_places(documents))
    if not places:
        return
    holder, key = random.choice(places)
    old, way = holder[key], random.choice(("near", "near", "alike", "alike", "junk", "drop"))
    alike = [x[k] for x, k in places if k == key and type(x[k]) is type(old)]
    if way == "drop":
        del holder[key]
    elif way == "near" and type(old) is int:
        holder[key] = old + random.choice((1, -1, 2, -2, old))
    else:
        holder[key] = json.loads(json.dumps(random.choice(JUNK if way == "junk" else alike)))


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        if key != "name":  # of a loop, which only helps people
            yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def check_schedule(random, note):
    subject = _any_subject(random)
    with random.part():
        text = random_schedule(random, subject, "c", random.choice(("steps", "knobs"))).to_json()
    data = damaged(random, text)
    if note:
        note(f"{subject}\n\n{data.decode(errors='replace')}")
    try:
        schedule = tensorc.Schedule.from_json(data, subject.outputs)
    except tensorc.ScheduleError as error:
        raise RefusedError(error) from error
    subject.check(tensorc.build(subject.inputs, subject.outputs, schedule=schedule))


def check_records(random, note):
    subject, machine, kernels = _any_subject(random), tensorc.machine(), []

    def knobs_for(groups):
        kernels.append((cut_kernel(groups, machine, True), RandomKnobs(random, 0.3)))
        return kernels[-1][1]

    with random.part():
        apply_defaults(tensorc.Schedule(subject.outputs), machine, knobs_for=knobs_for)
    chosen = [(cut, {x.name: x.value for x in own.asked.values()}) for cut, own in kernels if cut]
    records = [Record("winner", cut.workload.key, here(), own, _TIME) for cut, own in chosen]
    data = damaged(random, "".join(record.to_line() for record in records))
    if note:
        note(f"{subject}\n\n{data.decode(errors='replace')}")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "records.jsonl").write_bytes(data)
        try:
            with warnings.catch_warnings(action="ignore", category=RecordsWarning):
                kernel = tensorc.build(subject.inputs, subject.outputs, records=path)
        except RecordsError as error:
            raise RefusedError(error) from error
    subject.check(kernel)


def _any_subject(random):
    with random.part():
        return SUBJECTS[random.choice(("program", "chain", "family"))][0](random)
