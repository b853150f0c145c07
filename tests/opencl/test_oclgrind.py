"""Under Oclgrind, a simulator that finds races, stray accesses and divergent barriers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.workers import OCLGRIND_CHECKS
from tests.opencl import hand_schedules, simulated

pytestmark = pytest.mark.system_tools


def oclgrind(options, *job):
    """Oclgrind exits with 0 whatever it finds, and reports on stderr."""
    command = ["oclgrind", *options, sys.executable, "-m", simulated.__name__, *job]
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    root = Path(__file__).parents[2]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_clean(*job):
    """The names of the cases that ran, each with right values and no report."""
    done = oclgrind(OCLGRIND_CHECKS, *job)
    assert not done.stderr, done.stderr[:3000]
    return done.stdout.splitlines()


def global_loads(*job):
    counts = re.findall(r"(\d+) - load global", oclgrind(["--inst-counts"], *job).stdout)
    assert counts
    return sum(map(int, counts))


def test_a_race_is_noticed():
    with pytest.raises(AssertionError, match="data race"):
        run_clean("racy")


def test_the_gpu_family_is_clean():
    assert run_clean("defaults") == list(simulated.CASES)


def test_hand_schedules_are_clean():
    assert len(run_clean("by_hand")) == len(hand_schedules.SMALL_EXAMPLES)


@pytest.mark.parametrize("name", simulated.COUNTED)
def test_tiles_save_global_loads(name):
    assert global_loads("plain", name) >= 8 * global_loads("tiled", name)
