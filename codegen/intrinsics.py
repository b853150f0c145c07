"""The few operations that need an instruction of their own, as GCC's built-in functions.

Built-ins are used directly because <immintrin.h> takes half a second to compile. Clang finds most
of these instructions from the portable form, and keeps only the built-ins for masks stable.

Dot products of bytes are inline assembly. Their built-ins are renamed from version to version, and
need options that an older compiler refuses, where this way it can take a slower form.
"""

from codegen.prelude import Helper, Type
from schedules.machine import Machine
from te.dtypes import FLOAT16

_ROUNDING_MODES = {"rint": 4, "floor": 9, "ceil": 10, "trunc": 11}
_GCC, _CLANG = "!defined(__clang__)", "defined(__clang__)"
_X86 = ("avx2", "avx512")
_X86_LETTERS = {1: "b", 2: "w", 4: "d", 8: "q"}
_X86_MODES = {1: "qi", 2: "hi", 4: "si", 8: "di"}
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
    if helper.operation == "dot_small_bytes" and not machine.dot_product:
        return _dot_small_bytes(machine, helper.result)
    if helper.operation in ("dot_mixed_bytes", "dot_small_bytes"):
        return _dot_mixed_bytes(machine, helper.result)
    if helper.operation == "quotient" and helper.result.bytes == 64:
        return {"!defined(__OPTIMIZE__)": "a / b"}  # GCC 12 then crashes on 16 ints as doubles
    if helper.operation == "dot_signed_bytes":
        return _dot_signed_bytes(machine, helper.result)
    if machine.isa in _X86 and helper.operation in ("widen", "narrow"):
        return _convert_float16(machine, helper.operands[0], helper.result)
    if machine.isa in _X86 and helper.operation == "resize":
        change = _extend if helper.operands[0].bytes < helper.result.bytes else _truncate
        return change(machine, helper.operands[0], helper.result)
    form = gcc_form(machine, helper)
    return {_GCC: form} if form else {}


def gcc_form(machine: Machine, helper: Helper) -> str | None:
    """An expression of the helper's parameters `a`, `b` and `c`."""
    type, operation = helper.result, helper.operation.removeprefix("exact_")
    if operation in ("larger", "smaller") and not type.is_float and machine.isa in _X86:
        return _integer_extreme(machine, type, "max" if operation == "larger" else "min")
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


def masked_access(machine: Machine, type: Type, operation: str) -> str | None:
    """A load or store of the first `n` lanes, or of those in `mask`, under AVX-512's mask bits."""
    if machine.isa != "avx512" or not _is_register(machine, type):
        return None
    size, bits = type.dtype.itemsize, type.bytes * 8
    register = _vector(_C_INTEGERS[size], type.bytes)
    if operation.endswith("_where"):
        lanes = f"__builtin_ia32_cvt{_X86_LETTERS[size]}2mask{bits}(({register})mask)"
    else:
        lanes = f"n < 1 ? 0 : ~0ull >> (64 - (n < {type.lanes} ? n : {type.lanes}))"
    name = f"dqu{_X86_MODES[size]}{bits}_mask"
    if operation.startswith("load"):
        return (
            f"return ({type})__builtin_ia32_load{name}((const void *)p, ({register}){{0}}, {lanes})"
        )
    return f"__builtin_ia32_store{name}((void *)p, ({register})x, {lanes})"


def needs_opaque_mask(machine: Machine, mask: Type) -> bool:
    """GCC 12 can crash on 64-bit masks that it knows to be masks, on x86 before SSE 4.2."""
    return machine.isa == "portable" and mask.dtype.itemsize == 8 and mask.lanes == 2


def _integer_extreme(machine: Machine, type: Type, kind: str) -> str | None:
    size = type.dtype.itemsize
    is_masked = type.bytes == 64 or size == 8  # these came with AVX-512
    if not _is_register(machine, type) or (is_masked and machine.isa != "avx512"):
        return None
    lanes, sign = _vector(_C_INTEGERS[size], type.bytes), "u" if type.dtype.kind == "u" else "s"
    name = f"__builtin_ia32_p{kind}{sign}{_X86_LETTERS[size]}{type.bytes * 8}" + "_mask" * is_masked
    return f"({type}){name}(({lanes})a, ({lanes})b{f', ({lanes})a, -1' * is_masked})"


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


def _dot_small_bytes(machine: Machine, type: Type) -> dict[str, str]:
    """The first instruction saturates at the limits of int16, which small bytes never reach."""
    if machine.isa not in _X86 or not _is_register(machine, type):
        return {}
    octets, halves = (_vector(element, type.bytes) for element in ("char", "short"))
    ones = f"({halves})(({type}){{0}} + 0x10001)"

    def form(suffix: str = "", *masks: str) -> str:
        name, rest = f"{type.bytes * 8}{suffix}", masks or ("", "")
        pairs = f"__builtin_ia32_pmaddubsw{name}(({octets})a, ({octets})b{rest[0]})"
        words = f"({type.unsigned})__builtin_ia32_pmaddwd{name}({pairs}, {ones}{rest[1]})"
        return f"({type})(({type.unsigned})c + {words})"

    masked = {_GCC: form("_mask", f", ({halves})a, -1", ", a, -1")} if type.bytes == 64 else {}
    return masked | {"defined(__AVX2__)": form()}


def _dot_mixed_bytes(machine: Machine, type: Type) -> dict[str, str]:
    if machine.isa not in _X86 or not machine.dot_product or not _is_register(machine, type):
        return {}
    prefix, kind, known = (
        ("", "v", _since(8, 7)) if machine.isa == "avx512" else ("%{vex%} ", "x", _since(11, 12))
    )
    text = prefix + "vpdpbusd {%2, %1, %0|%0, %1, %2}"  # in AT&T's order, or in Intel's
    return {known: _block(f'__asm__("{text}" : "+{kind}"(c) : "{kind}"(a), "{kind}"(b));')}


def _dot_signed_bytes(machine: Machine, type: Type) -> dict[str, str]:
    if machine.isa != "neon" or not _is_register(machine, type):
        return {}
    plain = _block(
        "/* The first two bytes of each word go to the low half, and the rest to the high one. */",
        f"const {type} order = {{0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a}};",
        *(
            f'__asm__("tbl %0.16b, {{%1.16b}}, %2.16b" : "=w"({x}) : "w"({x}), "w"(order));'
            for x in "ab"
        ),
        f"{type} low, high; /* volatile, or the loads of a whole tile would be moved ahead */",
        r'__asm__ volatile("smull %1.8h, %3.8b, %4.8b\n\tsmull2 %2.8h, %3.16b, %4.16b\n\t"',
        r'                 "sadalp %0.4s, %1.8h\n\tsadalp %0.4s, %2.8h"',
        '                 : "+w"(c), "=&w"(low), "=&w"(high) : "w"(a), "w"(b));',
    )
    operands = ': "+w"(c) : "w"(a), "w"(b));'
    dots = {
        "defined(__ARM_FEATURE_DOTPROD)": _block(
            f'__asm__("sdot %0.4s, %1.16b, %2.16b" {operands}'
        ),
        "defined(__ELF__)": _block(
            "/* The same sdot, encoded here for an assembler that has not been told of it. */",
            rf'__asm__(".irp n,{",".join(map(str, range(32)))}\n\t"',
            r'        ".set .Ltc_v\\n, \\n\n\t.endr\n\t"',
            '        ".inst 0x4e809400 | .Ltc_%0 | (.Ltc_%1 << 5) | (.Ltc_%2 << 16)"',
            f"        {operands}",
        ),
    }
    return (dots if machine.dot_product else {}) | {"defined(__aarch64__)": plain}


def _since(gcc: int, clang: int) -> str:
    """The condition that the compiler is at least as new as one of these."""
    return f"__GNUC__ >= {gcc} || ({_CLANG} && __clang_major__ >= {clang})"


def _block(*statements: str) -> str:
    """An expression for the value that `c` has after these."""
    return "\n        ".join(("__extension__({", *statements, "c;")) + "\n    })"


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
    if source.bytes < 4 or not _is_register(machine, target):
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


def _truncate(machine: Machine, source: Type, target: Type) -> dict[str, str]:
    if machine.isa != "avx512" or not (_is_register(machine, source) and target.bytes >= 16):
        return {}
    wide, narrow = (_vector(_C_INTEGERS[x.dtype.itemsize], x.bytes) for x in (source, target))
    letters = "".join(_X86_LETTERS[type.dtype.itemsize] for type in (source, target))
    name = f"__builtin_ia32_pmov{letters}{source.bytes * 8}_mask"
    return {_GCC: f"({target}){name}(({wide})a, ({narrow}){{0}}, -1)"}


def _vector(element: str, size: int) -> str:
    return f"{element} __attribute__((vector_size({size})))"


def _is_register(machine: Machine, type: Type) -> bool:
    return 16 <= type.bytes <= machine.vector_bytes


def _suffix(type: Type) -> str:
    return ("ps" if type.dtype.itemsize == 4 else "pd") + {16: "", 32: "256", 64: "512"}[type.bytes]
