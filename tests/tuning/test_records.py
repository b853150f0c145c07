"""The records file, as people save, join and damage it."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tensorc
from tensorc.tuning import records
from tensorc.tuning.platforms import Platform
from tests.tuning.support import matmul, tasks_of

SAMPLE = Path(__file__).parent / "format1.jsonl"
TEXT = SAMPLE.read_bytes()
LINES = TEXT.splitlines(keepends=True)
BOM = b"\xef\xbb\xbf"

pytestmark = pytest.mark.filterwarnings("error")


def read(tmp_path, data, **options):
    (tmp_path / "saved.jsonl").write_bytes(data)
    return records.read(tmp_path / "saved.jsonl", **options)


def test_format_1_is_read():
    """This file must never change: every later release has to read it."""
    default, trial, crash, repeat, winner, on_device = records.read(SAMPLE)
    assert winner.target == Platform("neon", 16, 32, 65536, 1048576, 4, 4)
    assert (winner.kind, winner.knobs["tile_rows"], winner.ratio) == ("winner", 3, 0.8)
    assert (default.is_default, trial.ratio, repeat.code) == (True, 0.75, trial.code)
    assert (crash.status, crash.error) == ("crashed", "Segmentation fault")
    assert (on_device.target.device, on_device.sizes) == ("Mali-G610", [[16], [128]])
    assert [record.to_line().encode() for record in records.read(SAMPLE)] == LINES


def test_a_workload_still_has_the_hash_that_format_1_gave_it():
    assert tasks_of(*matmul())[0].key == records.read(SAMPLE)[0].workload


def respelled(line):
    nulls = dict.fromkeys({"error", "seconds"} - json.loads(line).keys())
    return (
        json.dumps(json.loads(line) | {"added later": [1]} | nulls, sort_keys=True).encode() + b"\n"
    )


SAVED = {
    "a byte-order mark": BOM + TEXT,
    "CRLF": TEXT.replace(b"\n", b"\r\n"),
    "blank lines": b"\n \n" + TEXT.replace(b"\n", b"\n\t\n\n"),
    "no last newline": TEXT.rstrip(),
    "files with marks, joined": b"".join(BOM + line for line in LINES),
    "files with no last newline, joined": TEXT.replace(b"\n", b""),
    "another order": b"".join(reversed(LINES)),
    "sorted and unknown fields": b"".join(map(respelled, LINES)),
    "an unknown kind": TEXT + b'{"format": 1, "kind": "comment"}\n',
    "zeros after a crash": TEXT + bytes(100),
}


@pytest.mark.parametrize("how", SAVED)
def test_saving_loses_nothing(tmp_path, how):
    assert read(tmp_path, SAVED[how]) == records.read(SAMPLE)
    assert read(tmp_path, SAVED[how], with_trials=False) == records.read(SAMPLE)[-2:]


def test_a_line_may_be_torn_anywhere(tmp_path):
    whole = records.read(SAMPLE)
    torn = [line[:length] for line in LINES[:5:4] for length in range(1, len(line) - 1)]
    assert read(tmp_path, TEXT + b"\n".join(torn)) == whole
    assert read(tmp_path, b"".join(start + LINES[4] for start in torn)) == [whole[4]] * len(torn)
    assert read(tmp_path, LINES[0][:-9] + LINES[4], with_trials=False) == [whole[4]]


def test_a_record_goes_after_a_torn_line_and_changes_nothing_before_it(tmp_path):
    path, whole = tmp_path / "torn.jsonl", records.read(SAMPLE)
    path.write_bytes(TEXT[:-50])
    records.append(path, whole[-1:])
    assert path.read_bytes() == TEXT[:-50] + b"\n" + LINES[-1]
    assert records.read(path) == whole


def test_writers_do_not_mix_their_lines(tmp_path):
    path, whole = tmp_path / "shared.jsonl", records.read(SAMPLE)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: records.append(path, whole * 10), range(40)))
    assert path.read_bytes() == TEXT * 400


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"tile_rows": 3', b'"tile_rows" 3', "line 5: Expecting ':'"),
        (b'"tile_rows": 3', b'"tile_rows": [3]', "'tile_rows' cannot be"),
        (b"}\n", b"},\n", "line 5: Extra data"),
        (b"}\n", b",}\n", "line 5: (Expecting|Illegal)"),
        (b'"workload"', b'"load"', "it has no 'workload'"),
        (b'"cores": 4', b'"cores": 0', "no machine has"),
        (b'"l2_bytes": 1048576', b'"l2_bytes": "big"', "'l2_bytes' cannot be"),
        (b'"seconds": ', b'"seconds": -', "must be positive"),
        (b'"format": 1', b'"format": 2', "1 record.s. of format 2, which are skipped"),
    ],
)
def test_a_record_that_cannot_be_used_is_reported(tmp_path, old, new, cause):
    with pytest.warns(tensorc.RecordsWarning, match=cause):
        found = read(tmp_path, b"".join([*LINES[:4], LINES[4].replace(old, new), LINES[5]]))
    assert len(found) == 5


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps(print), "not UTF-8"),
        (TEXT.decode().encode("utf-16"), "not UTF-8"),
        (b"import os\n", "holds no records"),
        (b"[" * 100_000, "holds no records"),
        (json.dumps(json.loads(LINES[4]), indent=2).encode(), "a JSON object to a line"),
        (tensorc.Schedule(matmul()[1]).to_json().encode(), "holds no records"),
    ],
    ids=["pickle", "UTF-16", "Python", "nested", "indented", "schedule"],
)
def test_another_kind_of_file_is_refused_and_left_alone(tmp_path, data, cause):
    (path := tmp_path / "other").write_bytes(data)
    for use in (tensorc.build, tensorc.tune):
        with pytest.raises(tensorc.RecordsError, match=cause):
            use(*matmul(), records=path)
    assert path.read_bytes() == data


def test_a_missing_file_is_an_error_for_a_build(tmp_path):
    with pytest.raises(tensorc.RecordsError, match=r"missing\.jsonl cannot be read"):
        tensorc.build(*matmul(), records=tmp_path / "missing.jsonl")
