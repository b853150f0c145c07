"""Exports for the host, built as users build them and called from C and C++."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorc
from targets.c import host
from tensorc import ops, te
from tests.aot import samples
from tests.aot.support import CC, link, make, run
from tests.extent import long

CALLER = (Path(__file__).parent / "caller.c").read_text()
system_tools = pytest.mark.system_tools
MEMORY_CHECKS = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
THREAD_CHECKS = ["-g", "-fsanitize=thread"]
# Sanitizers of this age cannot start where addresses are randomized as widely as in new kernels.
FIXED_ADDRESSES = ["setarch", os.uname().machine, "-R"]


def export_checked(folder):
    return tensorc.export_library(samples.checked_functions(), folder, "lib", cores=4)


def matmul(size):
    a, b = (te.placeholder((size, size), name=name) for name in "ab")
    return [a, b], a @ b


@pytest.mark.parametrize(
    ("compiler", "callers"),
    [
        pytest.param(CC, [CC], id="c"),
        pytest.param("gcc", ["g++"], id="gcc-c++", marks=system_tools),
        pytest.param("clang", ["clang", "clang++"], id="clang", marks=system_tools),
    ],
)
def test_a_program_calls_the_library(tmp_path, compiler, callers):
    folder = make(export_checked(tmp_path / "lib"), CC=compiler)
    for caller in callers:
        assert run(link(tmp_path / "caller", CALLER, folder, compiler=caller)) == "passed\n"


@system_tools
@pytest.mark.parametrize("checks", [MEMORY_CHECKS, THREAD_CHECKS], ids=["memory", "threads"])
def test_sanitizers_find_nothing(tmp_path, checks):
    flags = [*checks, "-O1"]
    folder = make(export_checked(tmp_path / "lib"), "liblib.a", flags=flags, CC="gcc")
    program = link(tmp_path / "caller", CALLER, folder, compiler="gcc", flags=flags)
    assert run(*FIXED_ADDRESSES, program) == "passed\n"


@system_tools
@pytest.mark.parametrize(
    ("sample", "checks"),
    [
        pytest.param(samples.network, MEMORY_CHECKS, id="network-memory"),
        pytest.param(samples.network, THREAD_CHECKS, id="network-threads"),
        pytest.param(samples.families, MEMORY_CHECKS, id="families-memory", marks=long),
        pytest.param(samples.families, THREAD_CHECKS, id="families-threads", marks=long),
    ],
)
def test_sanitizers_find_nothing_in_operators(tmp_path, sample, checks):
    sample = sample()
    folder = tensorc.export(sample.inputs, sample.outputs, tmp_path / "net", cores=4)
    make(folder, "net_example", flags=[*checks, "-O1"], CC="gcc")
    command = ["env", "TENSORC_NUM_THREADS=4", *FIXED_ADDRESSES, folder / "net_example"]
    sample.check_example(command, tmp_path)


def test_two_exports_link_into_one_program(tmp_path):
    folders = []
    for name, scale in (("first", 2), ("second", 3)):
        x = te.placeholder((10_000,), name="x")
        y = ops.add(x, te.constant(np.full(10_000, scale, "float32"), name="w"))
        folders.append(make(tensorc.export([x], y, tmp_path / name, name), f"lib{name}.a"))
        listed = run("nm", "--extern-only", "--defined-only", folders[-1] / f"lib{name}.a")
        symbols = [line.split()[2] for line in listed.splitlines() if len(line.split()) == 3]
        assert [x for x in symbols if not x.startswith((name, f"tc_{name}_"))] == []
    source = """
        #include <stdio.h>
        #include "first.h"
        #include "second.h"
        static float x[10000], y[10000], z[10000];
        int main(void) {
            if (first(x, y, 0) != FIRST_OK || second(y, z, 0) != SECOND_OK) return 1;
            return printf("%g %g", y[9999], z[9999]) < 0;
        }
    """
    assert run(link(tmp_path / "both", source, *folders)) == "2 5"


def test_a_matmul_program_is_small(tmp_path):
    folder = make(tensorc.export(*matmul(512), tmp_path / "out"), "net_example")
    run("strip", folder / "net_example")
    assert (folder / "net_example").stat().st_size < 50_000
    assert run(folder / "net_example") == "matmul = 0, 0, 0, 0, ...\n"


def test_the_kernels_are_those_that_python_runs(tmp_path):
    sample = samples.network()
    kernel = tensorc.build(sample.inputs, sample.outputs)
    folder = tensorc.export(sample.inputs, sample.outputs, tmp_path / "out")
    assert sum(x.stat().st_size for x in folder.glob("*.c")) < 150_000
    assert (folder / "net_weights.bin").stat().st_size >= 32 * 32 * 9 * 4
    loaded = tensorc.load(make(folder))
    assert loaded.source.endswith(kernel.source)
    np.testing.assert_array_equal(loaded(*sample.arrays)[0], kernel(*sample.arrays)[0])
    sample.check_example([folder / "net_example"], tmp_path)


@pytest.mark.parametrize("threads", ["host", "none"])
def test_without_the_pool_there_is_no_state_and_no_allocation(tmp_path, threads):
    a = te.placeholder((40, 50), name="a")
    y = ops.softmax(a @ te.constant(np.ones((50, 8), "float32")))
    folder = make(tensorc.export([a], y, tmp_path / "out", threads=threads), "libnet.a", PIC="")
    lines = [line.split() for line in run("nm", folder / "libnet.a").splitlines()]
    assert [line for line in lines if len(line) == 3 and line[1] in "bBCD"] == []
    assert [line for line in lines if "alloc" in "".join(line) or "pthread" in "".join(line)] == []
    assert ("net_parallel(" in (folder / "net.h").read_text()) == (threads == "host")
    source = """
        #include "net.h"
        static _Alignas(64) char workspace[NET_WORKSPACE_SIZE + 1];
        static float a[40 * 50], y[40 * 8];
        int main(void) {
            if (net_workspace_size() != NET_WORKSPACE_SIZE) return 1;
            return net(a, y, workspace) || y[319] != 0.125f;
        }
    """
    run(link(tmp_path / "fixed", source, folder))


def test_the_pool_has_as_many_threads_as_python(tmp_path):
    folder = make(tensorc.export(*matmul(2), tmp_path / "out"), "libnet.a")
    source = (
        '#include <stdio.h>\n#include "net.h"\nint main(void) { printf("%d", net_num_threads()); }'
    )
    program = link(tmp_path / "count", source, folder)
    assert run(program, TENSORC_NUM_THREADS="") == str(host.usable_cores())
    assert run(program, TENSORC_NUM_THREADS="7") == "7"
    if shutil.which("taskset"):
        first = min(os.sched_getaffinity(0))
        assert run("taskset", "-c", first, program, TENSORC_NUM_THREADS="") == "1"


def test_users_names_stay_text(tmp_path):
    names = ["*/ #error /*", "class", "net", "errno", 'a"b\\', "größe\n??/", "x", "x", "", "free"]
    names += ["status", "workspace", "tc_values", "NET_OK", "$(shell false)", "net_on", "I", "i"]
    n = te.var("new")
    inputs = [te.placeholder((n,), "int32", name) for name in names]
    message = 'say "why" ??/ \\ größe %s\n' + "long, " * 50
    total = te.compute((n,), lambda i: sum(x[i] for x in inputs), name="*/")
    y = te.compute((n,), lambda i: te.checked(total[i], total[i] >= 0, message), name="template")
    kernel = tensorc.load(make(tensorc.export(inputs, y, tmp_path / "a folder's name")))
    assert [x.name for x in kernel.inputs] == names
    assert kernel(*[np.int32([1, 2])] * len(names)).tolist() == [18, 36]
    with pytest.raises(tensorc.BoundsError) as caught:
        kernel(*[np.int32([-1])] * len(names))
    assert str(caught.value) == message
    if shutil.which("g++"):
        header = tmp_path / "a folder's name" / "net.h"
        run("g++", "-Wall", "-Werror", "-fsyntax-only", "-include", "cerrno", "-x", "c++", header)


@pytest.mark.parametrize("name", ["f", "kernel", "status", "Model_2", "pool", "prepare"])
def test_names_that_look_taken_are_free(tmp_path, name):
    x = te.placeholder((te.var("sizes"),), name=name)
    make(tensorc.export([x], x + 1, tmp_path, name), f"{name}_example", flags=["-O0"])
    assert run(tmp_path / f"{name}_example", 2) == "add = 1, 1\n"


def test_empty_tensors_compile_without_warnings(tmp_path):
    x = te.placeholder((0, 2), name="x")
    tensorc.export([x], [ops.var(x, 0), -x], tmp_path, threads="none")
    variance, negated = tensorc.load(make(tmp_path))(np.zeros((0, 2), "float32"))
    assert np.isnan(variance).tolist() == [True, True] and negated.shape == (0, 2)


def test_c99_leaves_out_prefetches(tmp_path):
    x = te.placeholder((64, 64), name="x")
    y = te.compute((128, 64), lambda i, j: x[i // 2, j] + 1, name="y")
    schedule = tensorc.Schedule(y)
    schedule[y].prefetch(x, schedule[y].axes[0], 4)
    tensorc.export([x], y, tmp_path, target="c99", schedule=schedule)
    assert run(make(tmp_path, "net_example") / "net_example") == "y = 1, 1, 1, 1, ...\n"


@system_tools
def test_cmake_builds_it_inside_another_project(tmp_path):
    project = tmp_path / "my project"
    x = te.placeholder((4,), name="x")
    y = ops.add(x, te.constant(np.float32([1, 2, 3, 4])))
    tensorc.export([x], y, project / "first", "first", weights="binary")
    tensorc.export([x], y, project / "second", "second", "c99")
    (project / "app.c").write_text("""
        #include "first.h"
        #include "second.h"
        int main(void) {
            float x[4] = {0}, y[4], z[4];
            return first(x, y, 0) || second(y, z, 0) || z[3] != 8;
        }
    """)
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.15)
        project(app C)
        add_subdirectory(first)
        add_subdirectory(second)
        add_executable(app app.c)
        target_link_libraries(app PRIVATE first second)
    """)
    for source, program in ((project, "app"), (project / "first", "first_example")):
        run(
            "cmake", "-S", source, "-B", tmp_path / program, "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
        )
        run("cmake", "--build", tmp_path / program)
        run(tmp_path / program / program)
