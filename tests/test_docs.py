"""The manual's examples run, each page as one program."""

import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

from examples import demo, hand_schedule
from tensorc import te
from tests.operators.table import all_cases
from tools.write_reference import pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page):
    program = "\n".join(examples(page))
    assert "assert" in program, "an example should show what it gives"
    exec(compile(program, str(page), "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m tools.write_reference`"


def test_the_porting_table_has_every_operator_of_each_framework():
    names = {case.source for case in all_cases() if case.source}
    assert Counter(framework for framework, _ in names) == {
        "nnvm": 104,
        "tensorflow": 99,
        "csinn": 167,
        "odla": 25,
    }


def test_the_tutorial_is_the_schedule_that_the_benchmark_times():
    tutorial = {}
    exec("\n".join(examples(ROOT / "docs" / "schedules.md")[:3]), tutorial)
    timed = hand_schedule.schedule_matmul(tutorial["a"], tutorial["b"], tutorial["c"])
    assert isinstance(tutorial["c"], te.Tensor)
    assert timed.to_json() == tutorial["s"].to_json()
    assert len(inspect.getsource(hand_schedule.schedule_matmul).splitlines()) <= 20


def test_the_demo_checks_its_results(capsys):
    demo.main()
    assert "Every result matches" in capsys.readouterr().out
