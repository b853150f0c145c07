"""The manual's examples run, each page as one program in an empty folder."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import tensorc
from examples import demo, hand_schedule
from schedules.trace import steps_of
from tensorc import te
from tests.operators.table import all_cases
from tools.write_reference import pages

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language="python"):
    pattern = rf"^```(?:{language})\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_commands(page):
    """The page's shell examples, beside the files that it lists under their names."""
    for text in examples(page, "c|py"):
        Path(re.match(r"(?:/\*|#) (\S+)", text)[1]).write_text(text, "utf-8")
    command = f'tensorc() {{ {shlex.quote(sys.executable)} -m tensorc "$@"; }}'
    # sh -e overlooks a failure on the left of &&.
    script = "\n".join([command, *examples(page, "sh")]).replace(" && ", "; ")
    subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page):
    program = "\n".join(examples(page))
    assert "assert" in program, "an example should show what it gives"
    exec(compile(program, str(page), "exec"), {})
    if page.name == "tutorial.md":
        run_commands(page)


def test_the_command_line_examples_run():
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[batch, 3] x) => (y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    np.save("image.npy", np.float32([[1, 2, 3]]))
    run_commands(ROOT / "docs" / "command-line.md")
    assert np.load("scores.npy").tolist() == [[-1, -2, -3]] and Path("out/libnet.a").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_and_make_targets_that_a_page_names_exist(page):
    text, makefile = page.read_text("utf-8"), (ROOT / "Makefile").read_text("utf-8")
    paths = re.findall(
        r"`((?:te|schedules|codegen|targets|tensorc|tests|tools|examples)/[\w./]*)`", text
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []
    goals = re.findall(r"(?:^|`)make ([a-z][a-z-]*)(?=[` \n])", text, re.MULTILINE)
    assert [goal for goal in goals if f"\n{goal}:" not in makefile] == []


def test_the_manual_names_every_function_step_and_error():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    public = [*tensorc.__all__, *te.__all__]
    names = [name for name in public if name.islower() or name.endswith("Error")]
    names += steps_of(tensorc.Schedule) + steps_of(tensorc.Stage)
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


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
