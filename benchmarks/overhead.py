"""What tensorc costs apart from its kernels: importing, building and calling.

Each row has a limit, and its ratio is that limit over our time, so 1 or more passes.
"""

import os
import subprocess
import sys
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import tensorc
from benchmarks import timing
from benchmarks.model import Benchmark, Result
from tensorc import te

COLD_BUILD_LIMIT_SECONDS = 1.0
CACHED_BUILD_LIMIT_SECONDS = 0.05
CALL_LIMIT_TIMES_NUMPY = 3.0
IMPORT_LIMIT_TIMES_NUMPY = 2.5

# Source text, since importing the cases would load modules that a user's first build pays for.
PRELUDE = "import numpy as np, tensorc; from tensorc import ops, te"
DECLARATIONS = {
    "matmul": """
inputs = [te.placeholder((512, 512), "float32", name=name) for name in "ab"]
output = ops.matmul(*inputs)
""",
    "conv3x3": """
inputs = [te.placeholder((1, 64, 56, 56), "float32", name="x")]
normal = np.random.default_rng(0).standard_normal
w, bias = (te.constant(normal(shape, np.float32)) for shape in [(64, 64, 3, 3), 64])
output = ops.relu(ops.conv(*inputs, w, bias, padding=1))
""",
    "softmax": """
inputs = [te.placeholder((128, 768), "float32", name="x")]
output = ops.softmax(*inputs)
""",
}


def cold_build(declaration: str, rounds: int) -> Result:
    seconds = []
    for _ in range(rounds):
        with TemporaryDirectory() as cache:
            seconds.append(_time_build(declaration, cache))
    return _against_limit(tensorc=median(seconds), limit=COLD_BUILD_LIMIT_SECONDS)


def cached_build(declaration: str, rounds: int) -> Result:
    with TemporaryDirectory() as cache:
        _time_build(declaration, cache)
        seconds = [_time_build(declaration, cache) for _ in range(rounds)]
    return _against_limit(tensorc=median(seconds), limit=CACHED_BUILD_LIMIT_SECONDS)


def tiny_call(rounds: int) -> Result:
    x, y, out = np.random.default_rng(0).standard_normal((3, 8), np.float32)
    a, b = (te.placeholder(x.shape, "float32", name=label) for label in "ab")
    kernel = tensorc.build([a, b], a + b)
    kernel(x, y, out=out)
    np.testing.assert_array_equal(out, x + y)

    calls = {"tensorc": partial(kernel, x, y, out=out), "NumPy": partial(np.add, x, y, out=out)}
    seconds = timing.medians(timing.take_turns(calls, rounds))
    return _against_limit(**seconds, limit=CALL_LIMIT_TIMES_NUMPY * seconds["NumPy"])


def first_import(rounds: int) -> Result:
    turns = [
        (_time_in_new_process("import tensorc"), _time_in_new_process("import numpy"))
        for _ in range(rounds)
    ]
    ours, numpy = map(median, zip(*turns, strict=True))
    return _against_limit(tensorc=ours, NumPy=numpy, limit=IMPORT_LIMIT_TIMES_NUMPY * numpy)


def _against_limit(**seconds: float) -> Result:
    return Result(seconds, ratio=seconds["limit"] / seconds["tensorc"])


def _time_build(declaration: str, cache: str) -> float:
    statement = "tensorc.build(inputs, output)"
    return _time_in_new_process(statement, PRELUDE + declaration, TENSORC_CACHE_DIR=cache)


def _time_in_new_process(statement: str, setup: str = "", **environment: str) -> float:
    lines = [
        "from time import perf_counter",
        setup,
        "start = perf_counter()",
        statement,
        "print(perf_counter() - start)",
    ]
    command = [sys.executable, "-c", "\n".join(lines)]
    return float(subprocess.check_output(command, env=os.environ | environment))


COLUMNS = ["tensorc", "NumPy", "limit"]
_MEASURES: dict[str, Benchmark] = {
    **{f"cold build of {op}": partial(cold_build, text) for op, text in DECLARATIONS.items()},
    **{f"cached build of {op}": partial(cached_build, text) for op, text in DECLARATIONS.items()},
    "call on tiny arrays": tiny_call,
    "import": first_import,
}
# Nothing here can be built ahead.
BENCHMARKS: dict[str, Benchmark] = {
    name: lambda rounds, measure=measure: measure(rounds) if rounds else Result()
    for name, measure in _MEASURES.items()
}
