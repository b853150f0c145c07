"""What is measured, against what, and with which goal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from benchmarks import cases, exports, networks, opencl_peers, ours, overhead, peers, random_cases
from benchmarks.cases import conv, depthwise, matmul, matmul_by_constant
from benchmarks.compare import Score, compare, first_against_fastest, slowest_against_fastest
from benchmarks.model import Case, Goal, Group, Side
from benchmarks.models import cases as models
from benchmarks.operators.table import all_timings
from benchmarks.sweep import groups as sweep
from benchmarks.trials import Trial, run

RANDOM_CASES_PER_GROUP = 3

AGAINST_PEERS: dict[str, Side] = {
    "tensorc": ours.default,
    "ONNX Runtime": peers.onnx_runtime,
    "OpenVINO": peers.openvino,
    "NumPy": peers.numpy,
}

MATMULS = [  # M, K, N
    *(matmul(size, size, size) for size in (64, 128, 256, 512, 1024, 2048)),
    matmul(67, 71, 73),
    matmul(251, 257, 241),
    matmul(509, 521, 523),
    matmul(1009, 1009, 1009),
    matmul(4, 1024, 1024),
    matmul(16, 1024, 1024),
    matmul(1024, 1024, 4),
    matmul(1024, 1024, 16),
    matmul(2048, 32, 2048),
    matmul(32, 4096, 32),
    matmul(1, 1024, 1024),
    matmul(1024, 1024, 1),
    matmul(1, 4096, 4096),
    matmul(4096, 4096, 1),
    matmul_by_constant(1, 1024, 1000),
    matmul_by_constant(16, 768, 768),
    matmul_by_constant(128, 384, 1536),
]

CONVS_3X3 = [  # kernel, channels, filters, image size
    conv(3, 64, 64, 56),
    conv(3, 64, 64, 28),
    conv(3, 96, 96, 40),
    conv(3, 128, 128, 28),
    conv(3, 128, 128, 56),
    conv(3, 128, 128, 14),
    conv(3, 256, 256, 14),
    conv(3, 256, 256, 28),
    conv(3, 192, 160, 17),
]

OTHER_CONVS = [
    conv(7, 3, 64, 224, stride=2),
    conv(3, 3, 32, 224, stride=2),
    conv(3, 64, 128, 56, stride=2),
    conv(3, 256, 512, 14, stride=2),
    conv(3, 512, 512, 7),
    conv(1, 64, 256, 56),
    conv(1, 256, 64, 56),
    conv(1, 1024, 256, 14),
    conv(1, 512, 2048, 7),
    conv(1, 256, 512, 56, stride=2),
    conv(5, 32, 64, 28),
    conv(3, 64, 64, 28, dilation=2),
    conv(3, 256, 256, 28, groups=32),
    depthwise(3, 32, 112),
    depthwise(3, 96, 112, stride=2),
    depthwise(3, 576, 14),
    depthwise(5, 240, 14),
]

ROW_SHAPES = [(128, 768), (1536, 128), (64, 1000), (1024, 1024), (4096, 64)]
SOFTMAXES = [cases.softmax(*shape) for shape in ROW_SHAPES]
LAYER_NORMS = [cases.layer_norm(*shape) for shape in ROW_SHAPES]

CHAINS = [
    chain(size)
    for chain in (cases.tanh_chain, cases.arithmetic_chain)
    for size in (2**14, 2**18, 2**22)
]

OTHERS = [
    cases.max_pool(3, 64, 112, stride=2),
    cases.avg_pool(2, 64, 112),
    cases.sum_along(1, 1024, 1024),
    cases.sum_along(0, 1024, 1024),
    cases.transpose(1024, 1024),
]

MATMUL_SPREAD = [
    matmul(64, 64, 64),
    matmul(256, 256, 256),
    matmul(1024, 1024, 1024),
    matmul(67, 71, 73),
    matmul(509, 521, 523),
    matmul(16, 1024, 1024),
    matmul(1024, 1024, 16),
    matmul(1, 1024, 1024),
    matmul(1024, 1024, 1),
]

# A launch costs about 40 us on PoCL, which would be all that smaller ones measured.
LARGE_MATMULS = [*MATMULS[2:5], *MATMULS[7:10], matmul(16, 1024, 1024), matmul(1024, 1024, 16)]


@dataclass(frozen=True)
class Comparison:
    """Cases on which some sides take turns. The first side is the one being judged."""

    name: str
    sides: Mapping[str, Side]
    cases: Sequence[Case]
    draw: Callable[[Random], Case] | None = None
    goal: Goal | None = None
    score: Score = first_against_fastest
    programs: Sequence[str] = ()

    def group(self, seed: int | None) -> Group:
        chosen = list(self.cases)
        if seed is not None and self.draw is not None:
            random = Random(f"{self.name} {seed}")  # Its own stream, whatever groups are added.
            chosen += [self.draw(random) for _ in range(RANDOM_CASES_PER_GROUP)]
        rows = {case.name: partial(compare, case, self.sides, self.score) for case in chosen}
        return Group(self.name, list(self.sides), rows, self.goal, self.programs)


each = partial(Goal, "minimum")
on_average = partial(Goal, "geomean")

COMPARISONS = [
    Comparison("matmul", AGAINST_PEERS, MATMULS, random_cases.matmul, each(0.95)),
    Comparison("conv3x3", AGAINST_PEERS, CONVS_3X3, random_cases.conv3x3, on_average(2)),
    Comparison("conv", AGAINST_PEERS, OTHER_CONVS, random_cases.conv, each(0.95)),
    Comparison("softmax", AGAINST_PEERS, SOFTMAXES, random_cases.softmax, each(1.2)),
    Comparison("layer_norm", AGAINST_PEERS, LAYER_NORMS, random_cases.layer_norm, each(1.2)),
    Comparison("chain", AGAINST_PEERS, CHAINS, random_cases.chain, each(2)),
    Comparison("other", AGAINST_PEERS, OTHERS, random_cases.other),
    Comparison("network", AGAINST_PEERS, [networks.resnet18()]),
    Comparison(
        "sizes",
        {"run-time": ours.matmul_of_any_size, "fixed": ours.default},
        MATMUL_SPREAD,
        random_cases.matmul,
        each(0.85),
    ),
    Comparison(
        "compilers",
        {"clang": ours.compiled_with("clang"), "gcc": ours.compiled_with("gcc")},
        [*MATMUL_SPREAD[:6], conv(3, 128, 128, 28), SOFTMAXES[0], LAYER_NORMS[0]],
        random_cases.any_operator,
        each(0.9),
        score=slowest_against_fastest,
        programs=["clang", "gcc"],
    ),
    Comparison(
        "tutorial",
        {"by hand": ours.matmul_scheduled_by_hand, "default": ours.default},
        [cases.matmul_as_formula(size, size, size) for size in (512, 1024)],
        random_cases.matmul_as_formula,
        each(0.95),
    ),
    Comparison(
        "opencl",
        {"OpenCL": ours.on_opencl} | {k: v for k, v in AGAINST_PEERS.items() if k != "tensorc"},
        [*MATMULS, *CONVS_3X3, *OTHER_CONVS, *SOFTMAXES, *LAYER_NORMS, *CHAINS, *OTHERS],
        random_cases.any_operator,
        on_average(0.6),
    ),
    Comparison(
        "opencl_vs_c",
        {"OpenCL": ours.on_opencl, "C": ours.default},
        LARGE_MATMULS,
        goal=each(0.7),
    ),
    Comparison(
        "opencl_network", {"OpenCL": ours.on_opencl, "C": ours.default}, [networks.resnet18()]
    ),
    Comparison(
        "opencl_peers",
        {
            "tensorc": ours.on_opencl,
            "CLBlast": opencl_peers.clblast,
            "tinygrad": opencl_peers.tinygrad,
        },
        [*LARGE_MATMULS, CONVS_3X3[0], CONVS_3X3[6], *OTHER_CONVS[1:3], OTHER_CONVS[5]],
        goal=each(2),
    ),
]


def _operators(size: str, goal: Goal | None) -> Group:
    peers = ("ONNX Runtime", "NumPy")
    trials = (
        Trial(row.spelling, partial(row.operands, getattr(row, size)), peers=peers)
        for row in all_timings()
    )
    rows = {trial.spelling.text: partial(run, trial) for trial in trials}
    assert len(rows) == len(all_timings()), "a row is named by its text, so that must differ"
    return Group(f"operators_{size}", ["tensorc", *peers], rows, goal)


def all_groups(seed: int | None = None, sweep_rows: int = sweep.ROWS) -> list[Group]:
    """Every table of the report. A seed adds a few random shapes to each comparison."""
    return [
        *sweep.groups(seed or 0, sweep_rows),
        *(comparison.group(seed) for comparison in COMPARISONS),
        Group("overhead", overhead.COLUMNS, overhead.BENCHMARKS, each(1)),
        *models.GROUPS,
        *exports.GROUPS,
        _operators("small", None),
        _operators("large", each(0.5)),
    ]
