"""Code for instruction sets that the host may lack: read as assembly, or run in an emulator."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from codegen.dialect import Dialect
from codegen.prelude import Helper, Prelude, Type
from codegen.source import render
from schedules.machine import INSTRUCTION_SETS
from schedules.rules import apply_defaults
from targets.c.toolchain import FLAGS, ISA_FLAGS
from te.dtypes import FLOAT32
from te.signature import Signature
from tensorc import Schedule, ops, te
from tensorc.generation import Programs
from tests.codegen.settings import WARNINGS

pytestmark = pytest.mark.system_tools
X86 = {"gcc": ["x86_64-linux-gnu-gcc"], "clang": ["clang", "--target=x86_64-linux-gnu"]}
ARM = {"gcc": ["aarch64-linux-gnu-gcc"], "clang": ["clang", "--target=aarch64-linux-gnu"]}


def generate(inputs, outputs, isa):
    machine = replace(INSTRUCTION_SETS[isa], cores=2)
    schedule = apply_defaults(Schedule(outputs), machine, winograd=True)
    return Programs(Signature(inputs, outputs), schedule, machine)


def assemble(source, compiler, isa):
    command = (ARM if isa == "neon" else X86)[compiler] + [*FLAGS, *ISA_FLAGS[isa]]
    command += [*WARNINGS.split(), "-S", "-xc", "-", "-o", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


def innermost_loops(assembly):
    """The text from a label to a jump back to it, with no label between."""
    blocks = re.split(r"^(\.L\w+):", assembly, flags=re.MULTILINE)
    pairs = zip(blocks[1::2], blocks[2::2], strict=True)
    jumps = (re.match(rf"(?s).*\t[jbc][\w.]+\t[^\n]*{name}\b", text) for name, text in pairs)
    return [jump[0] for jump in jumps if jump]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("isa", "fma"),
    [("avx2", r"vfmadd\w+ps.*ymm"), ("avx512", r"vfmadd\w+ps.*zmm"), ("neon", r"fmla.*\.4s")],
)
def test_a_matmul_keeps_its_totals_in_registers(compiler, isa, fma):
    a, b = te.placeholder((384, 384)), te.placeholder((384, 384))
    assembly = assemble(generate([a, b], a @ b, isa).main().text, compiler, isa)
    loop = max(innermost_loops(assembly), key=lambda text: len(re.findall(fma, text)))
    assert len(re.findall(fma, loop)) >= INSTRUCTION_SETS[isa].registers // 2
    assert not re.search(r"mm\d+, -?\d*\(%r[sb]p\)|\bst[rpu]+\tq", loop), loop


def equivalents(type):
    """For each helper: its parameters, its arguments, and the same thing from <immintrin.h>."""
    bits, is_single = type.bytes * 8, type.dtype == FLOAT32
    mm, ps = f"_mm{bits}".replace("128", ""), "ps" if is_single else "pd"
    vector = f"__m{bits}{'' if is_single else 'd'}"
    a, b, c, mask = (f"({vector})a", f"({vector})b", f"({vector})c", f"(__m{bits}i)mask")
    rounding = "roundscale" if bits == 512 else "round"
    modes = {"floor": "NEG_INF", "ceil": "POS_INF", "trunc": "ZERO"}
    forms = {
        "fma": ("a, b, c", f"{mm}_fmadd_{ps}({a}, {b}, {c})"),
        "larger": ("a, b", f"{mm}_max_{ps}({a}, {b})"),
        "smaller": ("a, b", f"{mm}_min_{ps}({a}, {b})"),
        "sqrt": ("a", f"{mm}_sqrt_{ps}({a})"),
        "rint": ("a", f"{mm}_{rounding}_{ps}({a}, _MM_FROUND_CUR_DIRECTION)"),
        "any": ("mask", f"{mm}_movemask_{ps}(({vector})mask) != 0"),
    }
    for name, mode in modes.items():
        forms[name] = "a", f"{mm}_{rounding}_{ps}({a}, _MM_FROUND_TO_{mode} | _MM_FROUND_NO_EXC)"
    if bits == 512:
        forms["any"] = "mask", f"{mm}_movepi{type.dtype.itemsize * 8}_mask({mask}) != 0"
    return forms


def integer_equivalents(type):
    bits, size, sign = type.bytes * 8, type.dtype.itemsize * 8, type.dtype.kind
    mm, a, b = f"_mm{bits}".replace("128", ""), f"(__m{bits}i)a", f"(__m{bits}i)b"
    lanes = f"{mm}_movepi{size}_mask((__m{bits}i)mask)"
    return {
        "larger": ("a, b", f"{mm}_max_ep{sign}{size}({a}, {b})"),
        "smaller": ("a, b", f"{mm}_min_ep{sign}{size}({a}, {b})"),
        "load_where": ("p, mask", f"{mm}_maskz_loadu_epi{size}({lanes}, p)"),
        "store_where": ("p, a, mask", f"{mm}_mask_storeu_epi{size}(p, {lanes}, {a})"),
    }


def instructions(assembly, function):
    body = re.search(rf"(?ms)^{function}:.*?^\tret", assembly)[0]
    lines = re.findall(r"(?m)^\t([a-z][^#\n]*)", body)
    return [line.strip() for line in lines]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_x86_helpers_are_the_instructions_of_immintrin(compiler):
    machine, prelude, functions = INSTRUCTION_SETS["avx512"], Prelude(), {}
    dtypes = map(np.dtype, ("float32", "float64", "int8", "uint16", "int32", "uint64"))
    for type in (Type(t, n // t.itemsize) for t in dtypes for n in (16, 32, 64)):
        parameters = f"{type} a, {type} b, {type} c, {type.element} *p, {type.mask} mask"
        forms = equivalents(type) if type.is_float else integer_equivalents(type)
        for operation, (arguments, theirs) in forms.items():
            operands = () if "mask" in arguments else (type,) * len(arguments.split())
            name = prelude.add(
                Helper(operation, type.mask if operation == "any" else type, operands)
            )
            result = {"any": "int", "store_where": "void"}.get(operation, type)
            statement = "" if result == "void" else f"return ({result})"
            functions[name] = "".join(
                f"{result} {side}_{name}({parameters}) {{ (void)a, (void)b, (void)c, (void)p, "
                f"(void)mask; {statement}({text}); }}\n"
                for side, text in (("ours", f"{name}({arguments})"), ("theirs", theirs))
            )
    head = render("head", machine=machine, dialect=Dialect(machine), prelude=prelude, reports=False)
    source = "#include <immintrin.h>\n" + head + "".join(functions.values())
    if compiler == "gcc":  # it would merge functions that are alike
        source = '#pragma GCC optimize "no-ipa-icf"\n' + source
    assembly = assemble(source, compiler, "avx512")
    ours, theirs = (
        {name: instructions(assembly, f"{side}_{name}") for name in functions}
        for side in ("ours", "theirs")
    )
    wrong = [
        f"{name}: {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name]
    ]
    assert not wrong, "\n".join(wrong)


def workload():
    """Contractions, a Winograd convolution, math, masks and casts, all with tails."""
    shapes = [(37, 45), (45, 29), (1, 32, 14, 14), (32, 32, 3, 3)]
    a, b, image, filters = inputs = [te.placeholder(shape) for shape in shapes]
    wide = a.astype("float64")
    outputs = [a @ b, ops.conv(image, filters), ops.softmax(a), ops.max_pool(image, 3)]
    outputs += [(a * 100).astype(t) for t in ("int8", "uint32", "int64", "float16", "bool")]
    outputs += [te.elementwise(lambda x: te.floor(x) + te.sqrt(abs(x)), x) for x in (a, wide)]
    outputs += [ops.tanh(wide), ops.argmax(a, axis=1), ops.transpose(b)]
    return inputs, outputs


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_avx512_code_compiles(compiler):
    assembly = assemble(generate(*workload(), "avx512").main().text, compiler, "avx512")
    assert re.search(r"zmm.*\{%k\d\}", assembly)


MAIN = """
#include <stdio.h>
#include <stdlib.h>
static void serial(tc_task task, const void *closure, int64_t start, int64_t stop) {
    task(closure, start, stop, 0);
}
int main(void) {
    const size_t bytes[] = {%s}, count = sizeof bytes / sizeof *bytes, inputs = %d;
    void *buffers[sizeof bytes / sizeof *bytes];
    for (size_t i = 0; i < count; i++) buffers[i] = malloc(bytes[i]);
    for (size_t i = 0; i < inputs; i++) if (!fread(buffers[i], bytes[i], 1, stdin)) return 99;
    const int status = tc_run(buffers, 0, aligned_alloc(64, tc_workspace_size(0, 1) + 64), serial);
    for (size_t i = inputs; i < count; i++) fwrite(buffers[i], bytes[i], 1, stdout);
    return status;
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_neon_code_gives_the_right_values(compiler, tmp_path):
    inputs, outputs = workload()
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(x.shape, "float32") for x in inputs]
    expected = te.evaluate(inputs, outputs, *arrays)
    sizes = ", ".join(str(x.nbytes) for x in (*arrays, *expected))
    source = generate(inputs, outputs, "neon").main().text + MAIN % (sizes, len(inputs))
    (tmp_path / "main.s").write_text(assemble(source, compiler, "neon"))
    link = ["-static", "main.s", "-o", "main", "-lm"]
    subprocess.run(ARM[compiler] + link, cwd=tmp_path, check=True)
    given = b"".join(x.tobytes() for x in arrays)
    data = subprocess.check_output(["qemu-aarch64", tmp_path / "main"], input=given)
    for wanted in expected:
        result, data = np.frombuffer(data[: wanted.nbytes], wanted.dtype), data[wanted.nbytes :]
        tolerance = {"float32": 2e-5, "float64": 1e-15}.get(wanted.dtype.name, 0)
        atol = tolerance * float(abs(wanted).max())
        np.testing.assert_allclose(result.astype(float), wanted.ravel(), rtol=0, atol=atol)
