"""Exports for other machines, which qemu runs."""

import re
import subprocess

import numpy as np
import pytest

import tensorc
from tensorc import ops, te
from tests.aot import samples
from tests.aot.support import WARNINGS, link, make, on_x86, run
from tests.extent import long

pytestmark = pytest.mark.system_tools
CORTEX_M = ["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-ffreestanding", "-nostdlibinc"]


def export_samples(folder, target, **options):
    chosen = {"families": samples.families(), "network": samples.network()}
    tensorc.export_library(samples.declarations(chosen), folder, target=target, **options)
    return chosen


def check_examples(chosen, *command):
    for name, sample in chosen.items():
        sample.check_example([*command, name], command[-1].parent)


def matmul_assembly(folder, target):
    a, b = (te.placeholder((96, 96), name=name) for name in "ab")
    tensorc.export([a, b], a @ b, folder, target=target)
    (source,) = folder.glob("*_kernels.c")
    make(folder, source.with_suffix(".o").name, flags=["-S"])
    return source.with_suffix(".o").read_text()


@pytest.mark.parametrize("target", ["aarch64", "riscv64"])
def test_every_family_and_a_network_run_elsewhere(tmp_path, target):
    chosen = export_samples(tmp_path, target)
    make(tmp_path, "net_example", LDFLAGS="-static")
    check_examples(chosen, f"qemu-{target}", tmp_path / "net_example")


@long
@on_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_every_family_compiles_for_every_x86_variant(tmp_path, compiler):
    chosen = export_samples(tmp_path, "x86-64")
    make(tmp_path, "net_example", CC=compiler)
    check_examples(chosen, tmp_path / "net_example")
    check_examples(chosen, "qemu-x86_64", "-cpu", "Nehalem", tmp_path / "net_example")


def test_the_aarch64_matmul_has_vector_fmas(tmp_path):
    assert len(re.findall(r"fmla\s+v\d+\.4s", matmul_assembly(tmp_path, "aarch64"))) >= 16


@on_x86
def test_the_avx512_matmul_uses_zmm_registers(tmp_path):
    assert len(re.findall(r"vfmadd\w+ps.*%zmm", matmul_assembly(tmp_path, "x86-64-avx512"))) >= 16


def test_c99_needs_no_extensions_no_system_and_only_32_bits(tmp_path):
    chosen = export_samples(tmp_path, "c99", weights="text")
    sources = sorted(tmp_path.glob("net*.c"))
    for source in sources:
        assert not re.search(r"__attribute|__builtin|__asm|__atomic|_Align", source.read_text())

    run("tcc", "-Wall", "-Werror", "-o", "by_tcc", "main.c", *sources, "-lm", cwd=tmp_path)
    check_examples(chosen, tmp_path / "by_tcc")

    flags = ["-pedantic", "-O1"]
    make(tmp_path, "net_example", flags=flags, CC="arm-linux-gnueabihf-gcc", LDFLAGS="-static")
    check_examples(chosen, "qemu-arm", tmp_path / "net_example")

    flags = [*CORTEX_M, *WARNINGS, "-std=c99", "-pedantic", "-O1", "-fstack-usage"]
    run("clang", *flags, "-c", *sources, cwd=tmp_path)
    frames = (tmp_path / "net_network_c99_kernels.su").read_text().splitlines()
    assert max(int(line.split("\t")[1]) for line in frames) <= 1024


def test_sizes_beyond_32_bits_of_memory_are_refused(tmp_path):
    x = te.placeholder((te.var("n"),), "int8", "x")
    total = ops.sum(ops.sort(x.astype("int64")))
    folder = tensorc.export([x], total, tmp_path / "out", target="c99")
    make(folder, "libnet.a", CC="arm-linux-gnueabihf-gcc")
    source = """
        #include "net.h"
        int main(void) {
            if (net_shapes(INT64_C(1) << 32) != NET_TOO_LARGE) return 1;
            if (net_workspace_size(1 << 29) != 0 || net_workspace_size(1 << 20) < 8 << 20) return 2;
            return 0;
        }
    """
    program = link(tmp_path / "app", source, folder, compiler="arm-linux-gnueabihf-gcc -static")
    run("qemu-arm", program)


@on_x86
def test_a_library_chooses_the_variant_that_the_cpu_has(tmp_path):
    x = te.placeholder((2, 40), name="x")
    y = x @ te.constant(np.arange(40 * 50, dtype="float32").reshape(40, 50))
    folders = [
        make(tensorc.export([x], y, tmp_path / name, name, target, threads="none"), f"lib{name}.a")
        for name, target in (("any", "x86-64"), ("fast", ["x86-64-avx2", "x86-64-avx512"]))
    ]
    source = """
        #include <stdio.h>
        #include "any.h"
        #include "fast.h"
        static _Alignas(64) char workspace[ANY_WORKSPACE_SIZE + FAST_WORKSPACE_SIZE + 1];
        int main(void) {
            float x[2 * 40] = {[79] = 1}, y[2 * 50], z[2 * 50] = {0};
            if (any(x, y, workspace)) return 1;
            const int status = fast(x, z, workspace);
            printf("%s %g, %g: %s", any_variant(), y[99], z[99], fast_status_text(status));
        }
    """
    program = link(tmp_path / "app", source, *folders)
    assert run("qemu-x86_64", "-cpu", "Haswell", program) == "x86-64-avx2 1999, 1999: success"
    lacking = run("qemu-x86_64", "-cpu", "Nehalem", program)
    assert lacking.startswith("x86-64-sse2 1999, 0: this machine lacks the instructions")


@on_x86
@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        ("aarch64", [], "aarch64-linux-gnu-gcc"),
        ("x86-64-avx2", [], "-mavx2 -mfma"),
        ("c99", ["-ffast-math"], "drop -ffast-math"),
    ],
)
def test_the_wrong_compiler_or_options_are_named(tmp_path, target, flags, message):
    x = te.placeholder((8,), name="x")
    (source,) = tensorc.export([x], -x, tmp_path, target=target).glob("*_kernels.c")
    done = subprocess.run(["gcc", *flags, "-fsyntax-only", source], capture_output=True, text=True)
    assert done.returncode and message in done.stderr
