"""The math functions as kernels: their accuracy, and that they stay in vectors."""

import re

import numpy as np
import pytest

import tensorc
from te import functions
from te.dtypes import FLOAT32, FLOAT64
from tensorc import te
from tests.codegen.accuracy import NAMES, assert_accurate, assert_identical, operands
from tests.codegen.settings import Setting, table
from tests.codegen.test_instructions import assemble, generate, innermost_loops

BINARY = ("power", "arctan2", "fmod")
FAMILIES = {
    "exponentials": NAMES[: NAMES.index("log")],
    "logarithms": NAMES[NAMES.index("log") : NAMES.index("sin")],
    "angles": [*NAMES[NAMES.index("sin") :], "fmod"],
}
ROWS = [f"{family}-{dtype}" for family in FAMILIES for dtype in ("float32", "float64")]


def declare(names, dtype, length=None):
    """Inputs and outputs, each function with a length of its own."""
    inputs, outputs = [], []
    for name in names:
        n = length or te.var(f"{name}_count")
        own = [te.placeholder(n, dtype) for _ in range(1 + (name in BINARY))]
        function = getattr(te, name.replace("arc", "a"))
        inputs += own
        outputs.append(te.elementwise(function, *own, name=name))
    return inputs, outputs


@pytest.mark.parametrize(
    ("setting", "row"), table(ROWS, on_opencl=[ROWS[1], *ROWS[::2]], is_wide_slow=True)
)
def test_sweep_is_within_4_ulp(setting, row, monkeypatch):
    setting.apply(monkeypatch)
    family, dtype = row.split("-")
    sweep(setting, FAMILIES[family], np.dtype(dtype))


def test_wide_vectors_are_as_accurate(monkeypatch):
    setting = Setting("wide", isa="wide")
    setting.apply(monkeypatch)
    sweep(setting, ["exp", "log", "sin"], FLOAT32)


def sweep(setting, names, dtype):
    arrays = [x for name in names for x in operands(name, dtype)]
    for name, result in zip(names, setting.build(*declare(names, dtype))(*arrays), strict=True):
        if name == "fmod":
            with np.errstate(all="ignore"):
                assert_identical(result, np.fmod(*operands(name, dtype)))
        else:
            assert_accurate(name, dtype, result)


def test_a_huge_angle_leaves_the_other_lanes_alone(target):
    x = te.placeholder(67)
    kernel = tensorc.build([x], te.elementwise(te.sin, x), target)
    calm = np.linspace(-9, 9, 67, dtype="float32")
    is_huge = np.arange(67) % 11 == 0
    result = kernel(np.where(is_huge, np.float32(1e30), calm))
    assert_identical(result[~is_huge], kernel(calm)[~is_huge])
    np.testing.assert_allclose(result[is_huge], np.sin(float(np.float32(1e30))), rtol=3e-7)


@pytest.mark.system_tools
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize(
    ("compiler", "isa"), [("gcc", "avx2"), ("clang", "avx512"), ("gcc", "neon")]
)
def test_functions_stay_in_vectors(compiler, isa, dtype):
    source = generate(*declare([*NAMES, "fmod"], dtype, length=256), isa).main().text
    assembly = assemble(source, compiler, isa)
    # The only calls of the library are in the functions for rare lanes.
    usual = re.sub(r"(?ms)^library_[\w.]+:.*?\.cfi_endproc", "", assembly)
    assert not re.search(r"\t(callq?|bl|jmp|b)\t(a?(sin|cos|tan)|exp|log|pow|erf|fmod)", usual)
    assert not re.search(r"\bv(fn?m(add|sub)\d+|mul|div)s[sd]\b|\bf(madd|mul|div)\t[sd]", usual)


@pytest.mark.system_tools
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("isa", ["avx2", "avx512"])
@pytest.mark.parametrize(
    ("dtype", "function", "instruction"),
    [
        ("float16", lambda a, b: a * b, "(?s)vcvtph2ps.*vcvtps2ph"),
        ("uint8", lambda a, b: a.astype("float32"), "vpmovzxbd"),
        ("float32", lambda a, b: a.astype("int8"), "vcvttps2dq"),
        ("int16", lambda a, b: a // b, "vdivps"),
        ("int32", lambda a, b: a % b, "vdivpd"),
        ("int32", functions.dot_pairs, "vpmaddwd"),
        ("float32", lambda a, b: te.if_then_else(a < 1, b, a), r"blend|\{%k"),
    ],
)
def test_an_operation_is_its_vector_instruction(compiler, isa, dtype, function, instruction):
    inputs = [te.placeholder(4096, dtype) for _ in range(2)]
    source = generate(inputs, te.elementwise(function, *inputs), isa).main().text
    loop = max(innermost_loops(assemble(source, compiler, isa)), key=len)
    assert re.search(instruction, loop), loop
    assert not re.search(r"idiv|vpinsr|vpextr|cvtsi2s|cvttss2si|movzb", loop), loop


@pytest.mark.system_tools
def test_every_widening_has_its_avx512_built_in():
    types = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    inputs = [te.placeholder(64, dtype) for dtype in types]
    outputs = [x.astype(f"int{bits}") for x in inputs for bits in (16, 32, 64)]
    assembly = assemble(generate(inputs, outputs, "avx512").main().text, "gcc", "avx512")
    assert len(set(re.findall(r"(vpmov[sz]x\w\w)\t[^\n]*zmm", assembly))) == 12
