"""How C spells what it does not share with its dialects, such as OpenCL C."""

from collections.abc import Iterable, Mapping

import numpy as np

from codegen.intrinsics import needs_opaque_mask
from codegen.prelude import Helper, Prelude, Type
from schedules.machine import CACHE_LINE, Machine
from te import dtypes
from te.dtypes import UINT16
from te.node import Node
from te.text import unwrap


class Dialect:
    """C11 with the vector extensions of GCC and Clang.

    Operands come, and results go, as text that binds as tightly as a cast does.
    """

    index_type = "int64_t"
    status = "__atomic_load_n(&context->status, __ATOMIC_RELAXED)"  # what has been reported
    can_prefetch = True
    _lowest: Mapping[int, str] = {4: "INT32_MIN", 8: "INT64_MIN"}

    def __init__(self, machine: Machine):
        self.machine = machine
        self.prelude = Prelude()

    def type(self, type: Type) -> str:
        return self.prelude.type(type)

    def literal(self, constant: Node) -> str:
        value, dtype = constant.value, constant.dtype
        if dtypes.is_half(dtype):
            return hex(np.frombuffer(constant.attr, UINT16)[0])
        if dtypes.is_float(dtype):
            suffix = "f" * (dtype.itemsize == 4)
            is_finite = np.isfinite(value)
            text = _digits(abs(value)) + suffix if is_finite else self._not_finite(value, suffix)
            return f"(-{text})" if np.signbit(value) else text
        number = int(value)
        if dtype.kind == "i" and dtype.itemsize >= 4 and number == dtypes.limits(dtype)[0]:
            return self._lowest[dtype.itemsize]
        text = f"{number}{'u' * (dtype.kind == 'u' and dtype.itemsize >= 4)}"
        return f"({text})" if number < 0 else text

    def vector(self, type: Type, lanes: Iterable[str]) -> str:
        return f"({self.type(type)}){{{', '.join(map(unwrap, lanes))}}}"

    def lane(self, vector: str, lane: int) -> str:
        return f"{vector}[{lane}]" if vector.isidentifier() else f"({unwrap(vector)})[{lane}]"

    def shuffle(self, type: Type, a: str, b: str, picks: Iterable[int]) -> str:
        # The helper is a macro, which would split a vector literal at its commas.
        a, b = (f"({unwrap(text)})" if "{" in text else unwrap(text) for text in (a, b))
        name = self.prelude.add(Helper("shuffle", type, ()))
        return f"{name}({a}, {b}, {', '.join(map(str, picks))})"

    def convert(self, value: str, type: Type) -> str:
        """The same numbers in another type, in whose range they are if they are floats."""
        if type.lanes == 1:
            return f"({self.type(type)}){value}"
        return f"__builtin_convertvector({unwrap(value)}, {self.type(type)})"

    def reinterpret(self, vector: str, type: Type) -> str:
        return f"({self.type(type)}){vector}"

    def comparison(self, text: str, mask: Type) -> str:
        """A comparison of vectors, as a value of the type `mask`."""
        # Compilers differ on whether the lanes are char or signed char, and long or long long.
        if mask.dtype.itemsize in (1, 8):
            text = self.reinterpret(text, mask)
        if needs_opaque_mask(self.machine, mask):
            return f"{self.prelude.add(Helper('opaque', mask, ()))}({text})"
        return text

    def zeros(self, type: Type) -> str:
        """An initializer."""
        return "{0}" if type.lanes > 1 else "0"

    def pointer_parameter(self, element: Type, name: str, *, is_written: bool) -> str:
        return f"{'' if is_written else 'const '}{element} *restrict {name}"

    def pointer(self, element: Type, name: str, place: str) -> str:
        """A statement that names the memory at `place`, a pointer to bytes."""
        return f"{element} *const {name} = ({element} *)({place.removesuffix(' + 0')});"

    def array(self, element: Type, name: str, size: int) -> str:
        return f"_Alignas({CACHE_LINE}) {element} {name}[{max(size, 1)}];"

    def prefetch(self, element: str) -> str:
        return f"__builtin_prefetch(&{element});"

    def report(self, status: int) -> str:
        """A statement that makes the call fail."""
        return f"tc_report(context, {status});"

    def _not_finite(self, value: float, suffix: str) -> str:
        return f'__builtin_nan{suffix}("")' if np.isnan(value) else f"__builtin_inf{suffix}()"


class OpenCLDialect(Dialect):
    """OpenCL C 1.2. The types keep their C names, as aliases of `float8` and its kin."""

    _lowest: Mapping[int, str] = {4: "INT_MIN", 8: "LONG_MIN"}
    prefetches = False
    status = "*(volatile global int *)status"

    def native(self, type: Type) -> str:
        """The name that OpenCL's own functions know a type by."""
        sized = {1: "char", 2: "short", 4: "int", 8: "long"}[type.dtype.itemsize]
        element = type.element if type.is_float else "u" * type.element.startswith("u") + sized
        return f"{element}{type.lanes}" if type.lanes > 1 else element

    def literal(self, constant: Node) -> str:
        text = super().literal(constant)
        # Where the device has no float64 this must not pass as a float32.
        return f"(double){text}" if constant.dtype == dtypes.FLOAT64 else text

    def vector(self, type: Type, lanes: Iterable[str]) -> str:
        return f"(({self.type(type)})({', '.join(map(unwrap, lanes))}))"

    def lane(self, vector: str, lane: int) -> str:
        return f"{vector if vector.isidentifier() else f'({unwrap(vector)})'}.s{lane:x}"

    def shuffle(self, type: Type, a: str, b: str, picks: Iterable[int]) -> str:
        return self.vector(
            type, (self.lane((a, b)[p // type.lanes], p % type.lanes) for p in picks)
        )

    def convert(self, value: str, type: Type) -> str:
        if type.lanes == 1:
            return super().convert(value, type)
        return f"{self.prelude.add(Helper('convert', type, ()))}({unwrap(value)})"

    def reinterpret(self, vector: str, type: Type) -> str:
        self.type(type)
        return f"as_{self.native(type)}({unwrap(vector)})"

    def comparison(self, text: str, mask: Type) -> str:
        return text

    def zeros(self, type: Type) -> str:
        return "0"

    def pointer_parameter(self, element: Type, name: str, *, is_written: bool) -> str:
        return f"global {super().pointer_parameter(element, name, is_written=is_written)}"

    def pointer(self, element: Type, name: str, place: str) -> str:
        place = place.removesuffix(" + 0")
        return f"global {element} *const {name} = (global {element} *)({place});"

    def array(self, element: Type, name: str, size: int) -> str:
        return f"{element} {name}[{max(size, 1)}] __attribute__((aligned({CACHE_LINE})));"

    def prefetch(self, element: str) -> str:
        self.prefetches = True
        return f"TC_PREFETCH(&{element});"

    def report(self, status: int) -> str:
        return f"atomic_max(status, {status});"

    def _not_finite(self, value: float, suffix: str) -> str:
        return "NAN" if np.isnan(value) else "INFINITY"


def _digits(value: float) -> str:
    """The shortest text that reads back as the same bits. Unlike `str`, no option changes it."""
    is_plain = value == 0 or 1e-4 <= float(value) < 1e9
    return (np.format_float_positional if is_plain else np.format_float_scientific)(value, trim="0")
