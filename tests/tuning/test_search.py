"""The search and the last comparisons, on made-up times."""

import math
from random import Random
from statistics import mean

import numpy as np
import pytest

import tensorc
from te.signature import Signature
from tensorc import te
from tensorc.tuning.budget import Budget
from tensorc.tuning.cases import Call
from tensorc.tuning.confirming import Gain, Judge
from tensorc.tuning.exploring import Explorer
from tensorc.tuning.jobs import Outcome, Race
from tensorc.tuning.model import Sample
from tensorc.tuning.records import Record
from tensorc.tuning.search import GuidedSearch, RandomSearch
from tensorc.tuning.spaces import Space
from tensorc.tuning.tasks import Program
from tests.tuning.support import here, layers, matmul

X = te.placeholder((100,))
Y = X + 1
BEST = {"a": 32, "b": 8, "c": 4, "d": 8, "e": 8}


def five_sizes(knobs):
    s = tensorc.Schedule(Y)
    s[Y].split(s[Y].axes[0], sum(knobs.size(x, 8) * 64**n for n, x in enumerate(BEST)))
    return s


def cost(values):
    return 1.1 ** (sum(abs(math.log2(values[name] / best)) for name, best in BEST.items()) - 3)


def best_of(search, batches, others=()):
    for _ in range(batches):
        for point in search.propose(8, others):
            search.tell(point.values, cost(point.values))
    return min(sample.ratio for sample in search.samples)


def test_the_guided_search_beats_the_random_one():
    guided, blind = (
        mean(best_of(kind(Space(five_sizes), Random(seed)), 4) for seed in range(3))
        for kind in (GuidedSearch, RandomSearch)
    )
    assert guided < cost(BEST) * 1.05 < blind


def test_the_trials_of_another_workload_guide_the_first_batch():
    space = Space(five_sizes)
    others = [Sample(BEST, space.default.values, cost(BEST), is_own=False)]
    assert best_of(GuidedSearch(space, Random(0)), 1, others) == cost(BEST)


@pytest.mark.parametrize("kind", [GuidedSearch, RandomSearch])
def test_each_legal_point_is_proposed_once(kind):
    def function(knobs):
        s = tensorc.Schedule(Y)
        if knobs.flag("splits", False):
            s[Y].split(s[Y].axes[0], knobs.choose("factor", (2, 0, 4, 8)))  # 0 is refused
        return s

    search = kind(Space(function), Random(0))
    search.tell({"splits": True, "factor": 4}, 0.5)
    assert sorted(point.values["factor"] for point in search.propose(8)) == [2, 8]
    assert not search.propose(8)


def noisy(random, ratios, rounds=40):
    """A machine whose speed flips by 2x now and then, with 5% of noise in each turn."""
    speed = np.repeat(random.choice([1, 2], rounds // 10), 10)
    times = np.outer(ratios, speed) * random.lognormal(0, 0.05, (len(ratios), rounds))
    return times[..., None]


@pytest.mark.parametrize(("ratio", "least", "most"), [(1.03, 0, 0), (1, 0, 12), (0.9, 200, 200)])
def test_noise_does_not_pass_for_a_gain(ratio, least, most):
    random = np.random.default_rng(0)
    wins = sum(Gain.of(*noisy(random, [ratio, 1])).is_sure for _ in range(200))
    assert least <= wins <= most


def test_a_gain_at_one_size_does_not_excuse_a_loss_at_another():
    assert not Gain.of(np.tile([0.5, 1.1], (20, 1)), np.ones((20, 2))).is_sure


class Pretended:
    """A runner. On its own, a candidate takes `alone` times what the default does."""

    slots = 1

    def __init__(self, alone=1.0, network=None):
        self.alone, self.network, self.random = alone, network, np.random.default_rng(0)

    def measure(self, batches, limits):
        for place, steps in enumerate(batches[0].candidates):
            yield 0, place, Outcome("ok", str(hash(steps)), 1, 1)

    def race(self, problem, others, seconds, limits):
        if problem.is_network:
            return self.network(others)
        return Race(noisy(self.random, [1, *[self.alone] * len(others)]), [])


def judged(inputs, output, runner):
    """Every kernel has had one trial that seemed twice as fast."""
    program = Program(Signature(inputs, output), tensorc.machine("aarch64"), [Call({}, {})])
    for task in program.tasks:
        point = next(iter(GuidedSearch(task.space, Random(0)).propose(1)))
        task.add(Record("trial", task.key, here(), point.values, seconds=1, default_seconds=2))
    return Judge(program, runner, Budget(None, 0, None))


@pytest.mark.parametrize(("truth", "wins"), [(1.05, False), (0.8, True)])
def test_a_lucky_trial_must_win_again(truth, wins):
    judge = judged(*matmul(), Pretended(truth))
    judge.confirm()
    assert [bool(verdict.point) for verdict in judge.verdicts.values()] == [wins]


@pytest.mark.parametrize(("whole", "kept"), [(0.9, [True, False, True]), (1.02, [False] * 3)])
def test_a_kernel_must_win_in_its_network_and_the_network_must_too(monkeypatch, whole, kept):
    random, built = np.random.default_rng(0), []

    def race(others):
        built.append(others)
        keys = [task.key for task in judge.program.tasks]
        times = [dict(zip(keys, side, strict=True)) for side in stages]
        return Race(noisy(random, [1, whole]), times)

    stages = np.ones((3, 20)), np.outer([0.8, 1.2, 0.7], np.ones(20))
    monkeypatch.setattr("tensorc.tuning.confirming._by_workload", lambda _, times: times)
    judge = judged(*layers(), Pretended(network=race))
    judge.confirm()
    assert [bool(judge.verdicts[task].point) for task in judge.program.tasks] == kept
    assert len(built) == 2


def test_time_goes_to_the_kernel_with_the_most_to_gain(tmp_path):
    tasks = judged(*layers(), None).program.tasks
    for task, seconds in zip(tasks, (1, 20, 1), strict=True):
        task.seconds, task.operations, task.trials = seconds, 0, []
    explorer = Explorer(tasks, here(), tmp_path / "records", [], RandomSearch, Random(0))
    explorer.run(Pretended(), Budget(None, 20, None), lambda: 0, lambda: None)
    assert [len(task.trials) for task in tasks] == [0, 20, 0]
