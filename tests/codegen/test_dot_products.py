"""The instructions for products of bytes: read as assembly, and on Arm run in an emulator."""

import re
import subprocess

import numpy as np
import pytest

import tensorc
from codegen.dialect import Dialect
from codegen.prelude import Helper, Prelude, Type
from codegen.source import render
from schedules.machine import INSTRUCTION_SETS
from te.dtypes import INT32
from tensorc import ops, te
from tests.aot.support import link, make, on_x86, run
from tests.codegen.test_instructions import assemble, generate, innermost_loops
from tests.extent import long
from tests.schedules.test_words import products

pytestmark = pytest.mark.system_tools
both_compilers = pytest.mark.parametrize("compiler", ["gcc", "clang"])
gcc_then_clang = pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=long)])


def layer(weight=127):
    x = te.placeholder((48, 256), "uint8", "x")
    weights = te.constant(np.full((256, 192), weight, "int8"))
    return [x], ops.quantized_matmul(x, weights, zero_points=(3, 0))


@both_compilers
@pytest.mark.parametrize(
    ("name", "weight", "instruction", "count"),
    [
        ("avx512vnni", 127, r"\tvpdpbusd\s.*zmm", 24),
        ("avxvnni", 127, r"vpdpbusd\s.*ymm", 12),
        ("avx512", 64, r"vpmaddubsw\s.*zmm", 24),
        ("avx2", 64, r"vpmaddubsw\s.*ymm", 9),
        ("dotprod", 127, r"\.inst\s", 24),
        ("neon", 127, r"sadalp\s", 40),
    ],
)
def test_a_product_keeps_its_totals_in_registers(compiler, name, weight, instruction, count):
    source = generate(*layer(weight), name).main().text
    loops = innermost_loops(assemble(source, compiler, INSTRUCTION_SETS[name].isa))
    loop = max(loops, key=lambda text: len(re.findall(instruction, text)))
    assert len(re.findall(instruction, loop)) >= count
    assert not re.search(r"mm\d+, -?\d*\(%r[sb]p\)|\bst[rpu]+\tq", loop), loop


@both_compilers
@pytest.mark.parametrize(
    ("name", "theirs"),
    [("avx512vnni", "_mm512_dpbusd_epi32"), ("avxvnni", "_mm256_dpbusd_avx_epi32")],
)
def test_vnni_is_the_instruction_of_immintrin(compiler, name, theirs):
    """Down to the order of the operands, of which only the second is signed."""
    machine, prelude = INSTRUCTION_SETS[name], Prelude()
    type, bits = Type(INT32, machine.lanes(INT32)), machine.vector_bytes * 8
    helper = prelude.add(Helper("dot_mixed_bytes", type, (type,) * 3, ["return c;"]))
    source = "#include <immintrin.h>\n" + render(
        "head", machine=machine, dialect=Dialect(machine), prelude=prelude, reports=False
    )
    vector = f"__m{bits}i"
    source += f"""
        {type} ours({type} c, {type} a, {type} b) {{ return {helper}(a, b, c); }}
        __attribute__((target("{name}"))) {vector} theirs({vector} c, {vector} a, {vector} b) {{
            return {theirs}(c, a, b);
        }}
    """
    assembly = assemble(source, compiler, machine.isa)
    ours, expected = (
        re.search(r"(\{vex\})?\s*vpdpbusd\s+(.*)", assembly.split(f"\n{side}:")[1]).groups()
        for side in ("ours", "theirs")
    )
    assert ours == expected


@long
@both_compilers
@pytest.mark.parametrize("name", ["avx512vnni", "avx512", "avxvnni"])
def test_products_with_every_kind_of_edge_compile(compiler, name):
    graph = products()
    source = generate(graph.inputs, graph.outputs, name).main().text
    assert re.search("vpdpbusd|vpmaddubsw", assemble(source, compiler, name))


def test_a_compiler_from_before_vnni_takes_a_slower_form():
    source = "#undef __GNUC__\n#define __GNUC__ 7\n" + generate(*layer(), "avxvnni").main().text
    assembly = assemble(source, "gcc", "avx2")
    assert "vpmaddwd" in assembly and "vpdpbusd" not in assembly


def test_sdot_is_spelled_out_where_the_assembler_knows_it():
    source = "#define __ARM_FEATURE_DOTPROD 1\n" + generate(*layer(), "dotprod").main().text
    assert re.search(r"sdot v\d+\.4s, v\d+\.16b", assemble(source, "gcc", "neon"))


@gcc_then_clang
def test_an_arm_library_chooses_dot_products_and_sums_exactly(tmp_path, compiler):
    graph = products()
    targets = ["aarch64", "aarch64-dotprod"]
    folder = tensorc.export(graph.inputs, graph.outputs, tmp_path / "out", "net", targets)
    cc = {"gcc": "aarch64-linux-gnu-gcc", "clang": "clang --target=aarch64-linux-gnu"}[compiler]
    make(folder, "libnet.a", CC=cc)
    arrays = [*graph.arrays, *graph.expected]
    names = [f"array{number}" for number in range(len(arrays))]
    declared = [f"static {x.dtype}_t {n}[{x.size}];" for n, x in zip(names, arrays, strict=True)]
    count = len(graph.arrays)
    reads = " && ".join(f"fread({n}, sizeof {n}, 1, stdin)" for n in names[:count])
    source = f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include "net.h"
        {"".join(declared)}
        int main(void) {{
            if (!({reads})) return 9;
            if (net({", ".join(names)}, aligned_alloc(64, net_workspace_size() + 64))) return 1;
            puts(net_variant());
            {"".join(f"fwrite({n}, sizeof {n}, 1, stdout);" for n in names[count:])}
        }}
    """
    program = link(tmp_path / "app", source + "\n", folder, compiler=f"{cc} -static")
    given, expected = (b"".join(x.tobytes() for x in xs) for xs in (graph.arrays, graph.expected))
    for cpu, variant in (("max", b"aarch64-dotprod"), ("cortex-a53", b"aarch64")):
        output = subprocess.check_output(["qemu-aarch64", "-cpu", cpu, program], input=given)
        assert output == variant + b"\n" + expected


@on_x86
@gcc_then_clang
def test_an_x86_library_has_vnni_only_for_integer_products(tmp_path, compiler):
    x = te.placeholder((8, 8), name="x")
    assert not [*tensorc.export([x], x @ x, tmp_path / "floats", target="x86-64").glob("*vnni*")]
    folder = tensorc.export(*layer(), tmp_path / "out", target="x86-64", threads="none")
    assert len([*folder.glob("*vnni_kernels.c")]) == 2
    make(folder, "libnet.a", CC=compiler)
    source = """
        #include <stdio.h>
        #include "net.h"
        static _Alignas(64) char workspace[NET_WORKSPACE_SIZE + 1];
        static uint8_t x[48 * 256] = {255, 255};
        static int32_t y[48 * 192];
        int main(void) { return net(x, y, workspace) || !printf("%s %d", net_variant(), y[0]); }
    """
    program, total = link(tmp_path / "app", source, folder), 64770 - 256 * 3 * 127
    assert run("qemu-x86_64", "-cpu", "Haswell", program) == f"x86-64-avx2 {total}"
    best = tensorc.machine().name.replace("portable", "sse2")
    assert run(program) == f"x86-64-{best} {total}"
