"""Calling a built export from Python."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tensorc
from tensorc import te
from tests.aot import samples
from tests.aot.support import make
from tests.operators.table import all_cases


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    n = te.var("n")
    halves, flags = te.placeholder((2 * n + 1,), "bfloat16", "a"), te.placeholder((n // 2,), "bool")
    table, which = te.constant(np.int64([3, 5])), te.placeholder((), "int64", "which")
    functions = samples.checked_functions() | {
        "mixed": ([halves, flags], [halves + halves, ~flags]),
        "count": ([which], te.compute((te.size(table[which[()]]),), lambda i: i)),
    }
    return make(tensorc.export_library(functions, tmp_path_factory.mktemp("export")))


def test_it_needs_no_compiler_and_checks_calls_as_a_kernel_does(folder, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    third, cube = tensorc.load(folder, "third"), tensorc.load(str(folder), "cube")
    line = np.arange(8, dtype="float32")
    assert third(line) == 2 and third(line[::-2]) == 3 and third(line.astype(">f4")) == 2
    out = np.empty((2, 2, 4), "float32")[..., ::2]
    assert cube(line[1:3], out=out) is out and out[1, 1].tolist() == [4, 6]
    with pytest.raises(tensorc.ShapeError, match=r"reads line\[2\]"):
        third(line[:2])
    with pytest.raises(tensorc.ShapeError, match="must have shape"):
        third(line[None])
    with pytest.raises(tensorc.DTypeError):
        third(line.astype("float64"))
    with pytest.raises(tensorc.AllocationError):
        cube(np.zeros(2**16, "float32"))
    with pytest.raises(tensorc.ArgumentError, match="cannot be profiled"):
        third.profile(line)


def test_several_outputs_and_other_types(folder):
    a = np.arange(9).astype(ml_dtypes.bfloat16)
    doubled, negated = tensorc.load(folder, "mixed")(a, np.array([True, False]))
    assert doubled.dtype == a.dtype and doubled[8] == 16 and negated.tolist() == [False, True]


def test_sizes_come_from_values(folder):
    reshape, count = tensorc.load(folder, "reshape"), tensorc.load(folder, "count")
    grid = np.arange(12, dtype="int8").reshape(3, 4)
    for shape in ([2, 6], [-1, 2], [12, 1]):
        np.testing.assert_array_equal(reshape(grid, np.array(shape)), grid.reshape(shape))
    with pytest.raises(tensorc.ShapeError, match="do not fill"):
        reshape(grid, np.array([5, 2]))
    assert count(np.int64(1)).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(tensorc.BoundsError, match="outside"):
        count(np.int64(2))


def test_threads_call_at_once(folder):
    rows, weight = tensorc.load(folder, "rows"), np.arange(64 * 160).reshape(64, 160) % 5

    def call(count):
        x, ids = np.full((count, 64), count, "float32"), np.int32([count - 1, 0])
        np.testing.assert_array_equal(rows(x, ids), (x @ weight)[ids])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(1, 400, 7)))
    with pytest.raises(tensorc.BoundsError):
        rows(np.ones((2, 64), "float32"), np.int32([2]))


def test_the_calls_that_fail_in_python_fail_in_c(tmp_path):
    failing = [x for x in all_cases() if x.fails and not isinstance(x.fails[0], tuple)]
    cases = failing[:: 1 if samples.CASES_PER_FAMILY > 1 else 12]
    functions = {f"case{n}": case.declare() for n, case in enumerate(cases)}
    make(tensorc.export_library(functions, tmp_path), "libnet.so", flags=["-O0"])
    for name, case in zip(functions, cases, strict=True):
        # Sizes whose product overflows are too large, before it is known whether they would fit.
        is_vast = any(x.dtype == "int64" and x.max(initial=0) >= 2**31 for x in case.arrays)
        with pytest.raises((case.fails[0], *[tensorc.AllocationError] * is_vast)):
            tensorc.load(tmp_path, name)(*case.arrays)


def test_a_function_must_be_named_if_there_are_several(folder):
    for name in (None, "other"):
        with pytest.raises(tensorc.ArgumentError, match="'rows', 'reshape'"):
            tensorc.load(folder, name)


def test_a_library_is_never_older_than_its_folder(tmp_path):
    x = te.placeholder((), name="x")
    with pytest.raises(tensorc.ExportError, match="export to it first"):
        tensorc.load(tmp_path)
    kernels = []
    for scale, problem in ((2, "has not been built"), (3, "an earlier export")):
        tensorc.export([x], x * scale, tmp_path, threads="none")
        with pytest.raises(tensorc.ExportError, match=f"{problem}; run `make -C"):
            tensorc.load(tmp_path)
        kernels.append(tensorc.load(make(tmp_path, "libnet.so")))
    assert [kernel(np.float32(1)) for kernel in kernels] == [2, 3]
    half = (file := tmp_path / "libnet.so").read_bytes()[: file.stat().st_size // 2]
    for data, problem in ((b"not a library", "not for this machine"), (half, "cut short")):
        file.unlink()
        file.write_bytes(data)
        with pytest.raises(tensorc.ExportError, match=problem):
            tensorc.load(tmp_path)
    with pytest.raises(tensorc.ExportError, match="is not a folder"):
        tensorc.load(file)
    with pytest.raises(tensorc.ArgumentError, match="must be a path"):
        tensorc.load(None)
