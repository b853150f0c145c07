"""Damaged JSON. A reader must refuse it, or else make of it a schedule that keeps the meaning."""

import json

import tensorc
from tests.fuzz.cases import SUBJECTS, random_schedule
from tests.fuzz.subjects import RefusedError

JUNK = (
    *(0, 1, -1, 2, 7, 1000, 2**31, 2**63, -(2**63), 10**30, 0.5, 2.0, float("nan"), float("inf")),
    *(None, True, False, "", "x", "local", "shared", "item.x", "*/", "\ud800", [], {}, [[]]),
    *({"ref": 0}, {"ref": -1}, {"ref": 1.5}, {"sum": [], "plus": 3}),
)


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
    with random.part():
        subject = SUBJECTS[random.choice(("program", "chain", "family"))][0](random)
    with random.part():
        text = random_schedule(random, subject, "c", random.choice(("steps", "knobs"))).to_json()
    data = damaged(random, text)
    if note:
        note(f"{subject}\n\n{data.decode(errors='replace')}")
    try:
        schedule = tensorc.Schedule.from_json(data, subject.outputs)
    except tensorc.ScheduleError as error:
        raise RefusedError(error) from error
    if schedule.to_json() != text:
        subject.check(tensorc.build(subject.inputs, subject.outputs, schedule=schedule))
