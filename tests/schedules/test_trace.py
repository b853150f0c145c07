"""Saving a schedule as JSON, and replaying it."""

import json

import pytest

import tensorc
from tensorc import Schedule, ScheduleError, te
from tests.schedules.support import blur, matmul


def scheduled():
    n = te.var("n")
    _, b, c = matmul(rows=n)
    s = Schedule(c)
    i, j, k = s[c].loops
    s[c].split(i, te.maximum(n // 4, 1))
    j_outer, j_inner = s[c].split(j, factor=8)
    packed = s.cache_read(b, "local", [c], layout=[j_outer, k, j_inner])
    s[packed].compute_at(s[c], j_outer)
    s[c].vectorize(j_inner)
    return s


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.encode,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_it_replays_on_a_new_declaration(save):
    s = scheduled()
    replayed = Schedule.from_json(save(s.to_json()), matmul(rows=te.var("n"))[2])
    assert str(replayed) == str(s)
    assert replayed.to_json() == s.to_json()


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", "null", '{"format": 1}', "[" * 10**5, b"\xff\xfe\xfd", "\ud800", None],
    ids=range(9),
)
def test_other_text_is_refused(text):
    with pytest.raises(ScheduleError, match="not a schedule's JSON"):
        Schedule.from_json(text, matmul()[2])


def test_a_later_format_is_refused():
    with pytest.raises(ScheduleError, match="format 2; this release reads 1"):
        Schedule.from_json('{"format": 2, "steps": []}', matmul()[2])


@pytest.mark.parametrize(
    "damage",
    [
        {"step": "update"},
        {"step": "cache_write"},
        {"step": []},
        {"on": 999},
        {"on": -1},
        {"on": "c"},
        {"args": None},
        {"args": [{}]},
        {"args": [{"sum": [], "plus": "x"}]},
        {"args": [{"sum": [], "plus": float("inf")}]},
        {"args": [{"of": [], "kind": "var"}]},
        {"options": []},
        {"options": {"colour": 1}},
    ],
    ids=str,
)
def test_a_damaged_step_is_refused_by_its_number(damage):
    s = scheduled()
    document = json.loads(s.to_json())
    document["steps"][1].update(damage)
    with pytest.raises(ScheduleError, match="step 2 does not fit"):
        Schedule.from_json(json.dumps(document), s.outputs)


def test_steps_for_other_tensors_are_refused():
    with pytest.raises(ScheduleError, match="does not fit these tensors"):
        Schedule.from_json(scheduled().to_json(), blur()[2])


def test_a_schedule_builds_only_its_own_outputs():
    a, b, c = matmul()
    with pytest.raises(ScheduleError, match="make it from these very tensors"):
        tensorc.build([a, b], c, schedule=scheduled())
