"""The few operations that need an instruction of their own, as GCC's built-in functions.

Built-ins are used directly because <immintrin.h> takes half a second to compile. Clang finds most
of these instructions from the portable form, and keeps only the built-ins for masks stable.
"""

from __future__ import annotations

from codegen.prelude import Helper, Type
from schedules.machine import Machine
from te.dtypes import FLOAT16

_ROUNDING_MODES = {"rint": 4, "floor": 9, "ceil": 10, "trunc": 11}
_GCC, _CLANG = "!defined(__clang__)", "defined(__clang__)"
_X86 = ("avx2", "avx512")
_X86_LETTERS = {1: "b", 2: "w", 4: "d", 8: "q"}
_C_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def has_instruction(machine: Machine, helper: Helper) -> bool:
    """Whether the prelude's own form of a helper is better than its formula."""
    if helper.operation == "exact_fma":
        return machine.has_fma
    if helper.operation == "quotient":  # only exact division of floats can stand in for it
        is_scalar = helper.result.lanes == 1 or helper.result.dtype.itemsize == 8
        return is_scalar or machine.groups is not None
    return gcc_form(machine, helper) is not None


def shortcuts(machine: Machine, helper: Helper) -> dict[str, str]:
    """Expressions for a helper, each under the preprocessor's condition for using it."""
    if helper.operation == "dot_pairs":
        return _dot_pairs(machine, helper.result)
    if machine.isa in _X86 and helper.operation in ("widen", "narrow"):
        return _convert_float16(machine, helper.operands[0], helper.result)
    if machine.isa in _X86 and helper.operation == "resize":
        return _extend(machine, helper.operands[0], helper.result)
    form = gcc_form(machine, helper)
    return {_GCC: form} if form else {}


def gcc_form(machine: Machine, helper: Helper) -> str | None:
    """An expression of the helper's parameters `a`, `b` and `c`."""
    type, operation = helper.result, helper.operation.removeprefix("exact_")
    if operation in ("larger", "smaller") and not type.is_float and machine.isa in _X86:
        size = type.dtype.itemsize
        if type.bytes not in (16, 32) or size == 8 or machine.groups:
            return None
        kind = ("max" if operation == "larger" else "min") + (
            "u" if type.dtype.kind == "u" else "s"
        )
        lanes = _vector(_C_INTEGERS[size], type.bytes)
        builtin = f"__builtin_ia32_p{kind}{_X86_LETTERS[size]}{type.bytes * 8}"
        return f"({type}){builtin}(({lanes})a, ({lanes})b)"
    if not type.is_float or not _is_register(machine, type):
        return None
    if machine.isa == "neon":
        name = {"fma": "fma", "sqrt": "sqrt"}.get(operation)
        mode = "v4sf" if type.dtype.itemsize == 4 else "v2df"
        return name and f"__builtin_aarch64_{name}{mode}({'a, b, c' if name == 'fma' else 'a'})"
    if machine.isa not in _X86:
        return None
    if operation in _ROUNDING_MODES:
        mode = str(_ROUNDING_MODES[operation])
        if type.bytes == 64:
            return f"__builtin_ia32_rndscale{_suffix(type)[:2]}_mask(a, {mode}, a, -1, 4)"
        return f"__builtin_ia32_round{_suffix(type)}(a, {mode})"
    forms = {
        "fma": ("vfmadd", "a, b, c", ""),
        "larger": ("max", "a, b", ", a"),
        "smaller": ("min", "a, b", ", a"),
        "sqrt": ("sqrt", "a", ", a"),
    }
    if operation not in forms:
        return None
    name, operands, source = forms[operation]
    if type.bytes == 64:  # these take a mask of all lanes, and the current rounding mode
        return f"__builtin_ia32_{name}{_suffix(type)}_mask({operands}{source}, -1, 4)"
    return f"__builtin_ia32_{name}{_suffix(type)}({operands})"


def mask_suffix(machine: Machine, type: Type) -> str | None:
    """How x86 spells this type in its masked loads and stores, if it has them."""
    has_masks = machine.isa in _X86 and type.dtype.itemsize >= 4
    return _suffix(type) if has_masks and _is_register(machine, type) else None


def needs_opaque_mask(machine: Machine, mask: Type) -> bool:
    """GCC 12 can crash on 64-bit masks that it knows to be masks, on x86 before SSE 4.2."""
    return machine.isa == "portable" and mask.dtype.itemsize == 8 and mask.lanes == 2


def _dot_pairs(machine: Machine, type: Type) -> dict[str, str]:
    if not _is_register(machine, type) or machine.isa == "neon":
        return {}
    name = f"__builtin_ia32_pmaddwd{type.bytes * 8}"
    feature = {16: "SSE2", 32: "AVX2", 64: "AVX512BW"}[type.bytes]
    present = f"defined(__{feature}__)"
    if machine.groups:
        call = f"{name}(as_short{2 * type.lanes}(a), as_short{2 * type.lanes}(b))"
        return {f"defined(TC_ON_CPU) && {present}": call} if type.bytes < 64 else {}
    halves = _vector("short", type.bytes)
    operands = f"({halves})a, ({halves})b"
    masked = {f"{present} && {_GCC}": f"{name}_mask({operands}, a, -1)"} if type.bytes == 64 else {}
    return masked | {present: f"{name}({operands})"}


def _convert_float16(machine: Machine, source: Type, target: Type) -> dict[str, str]:
    half, single = sorted((source, target), key=lambda type: type.bytes)
    if half.dtype != FLOAT16 or not 32 <= single.bytes <= machine.vector_bytes:
        return {}
    halves, is_masked = _vector("short", half.bytes), single.bytes == 64
    width = "512_mask" if is_masked else "256"
    if target is half:
        mask = f", ({halves}){{0}}, -1" * is_masked
        return {"defined(__F16C__)": f"({half})__builtin_ia32_vcvtps2ph{width}(a, 0{mask})"}
    mask = f", ({single}){{0}}, -1, 4" * is_masked
    return {
        _CLANG: f"__builtin_convertvector(({_vector('__fp16', half.bytes)})a, {single})",
        "defined(__F16C__)": f"__builtin_ia32_vcvtph2ps{width}(({halves})a{mask})",
    }


def _extend(machine: Machine, source: Type, target: Type) -> dict[str, str]:
    if source.bytes < 4 or source.bytes >= target.bytes or not _is_register(machine, target):
        return {}
    register = "a"
    if source.bytes < 16:
        whole = _C_INTEGERS[source.bytes]
        register = f"({_vector(whole, 16)}){{({whole})a}}"
    operands = f"({_vector(_C_INTEGERS[source.dtype.itemsize], max(source.bytes, 16))}){register}"
    letters = "".join(_X86_LETTERS[type.dtype.itemsize] for type in (source, target))
    name = f"pmov{'z' if source.dtype.kind == 'u' else 's'}x{letters}{target.bytes * 8}"
    if target.bytes == 64:
        name += "_mask"
        operands += f", ({_vector(_C_INTEGERS[target.dtype.itemsize], 64)}){{0}}, -1"
    return {_GCC: f"({target})__builtin_ia32_{name}({operands})"}


def _vector(element: str, size: int) -> str:
    return f"{element} __attribute__((vector_size({size})))"


def _is_register(machine: Machine, type: Type) -> bool:
    return 16 <= type.bytes <= machine.vector_bytes


def _suffix(type: Type) -> str:
    return ("ps" if type.dtype.itemsize == 4 else "pd") + {16: "", 32: "256", 64: "512"}[type.bytes]
