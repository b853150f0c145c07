"""The few operations that need an instruction of their own, as GCC's built-in functions.

Built-ins are used directly because <immintrin.h> takes half a second to compile. Clang finds most
of these instructions from the portable form, and keeps only the built-ins for masks stable.
"""

from __future__ import annotations

from codegen.prelude import Helper, Type
from schedules.machine import Machine

_ROUNDING_MODES = {"rint": 4, "floor": 9, "ceil": 10, "trunc": 11}


def has_instruction(machine: Machine, helper: Helper) -> bool:
    return gcc_form(machine, helper) is not None


def gcc_form(machine: Machine, helper: Helper) -> str | None:
    """An expression of the helper's parameters `a`, `b` and `c`."""
    type, operation = helper.result, helper.operation
    if not type.is_float or not _is_register(machine, type):
        return None
    if machine.isa == "neon":
        name = {"fma": "fma", "sqrt": "sqrt"}.get(operation)
        mode = "v4sf" if type.dtype.itemsize == 4 else "v2df"
        return name and f"__builtin_aarch64_{name}{mode}({'a, b, c' if name == 'fma' else 'a'})"
    if machine.isa not in ("avx2", "avx512"):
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
    has_masks = machine.isa in ("avx2", "avx512") and type.dtype.itemsize >= 4
    return _suffix(type) if has_masks and _is_register(machine, type) else None


def needs_opaque_mask(machine: Machine, mask: Type) -> bool:
    """GCC 12 can crash on 64-bit masks that it knows to be masks, on x86 before SSE 4.2."""
    return machine.isa == "portable" and mask.dtype.itemsize == 8 and mask.lanes == 2


def _is_register(machine: Machine, type: Type) -> bool:
    return 16 <= type.bytes <= machine.vector_bytes


def _suffix(type: Type) -> str:
    return ("ps" if type.dtype.itemsize == 4 else "pd") + {16: "", 32: "256", 64: "512"}[type.bytes]
