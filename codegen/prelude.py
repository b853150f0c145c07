"""The types and small functions that a program uses, collected as it is printed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from te import dtypes
from te.dtypes import DType

_LIBRARY_NAMES = {"power": "pow", "arctan2": "atan2"} | {
    f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}


class Type(NamedTuple):
    dtype: DType
    lanes: int = 1

    @property
    def suffix(self) -> str:
        kind = "bf" if dtypes.is_bfloat16(self.dtype) else self.dtype.kind
        return f"{kind}{self.dtype.itemsize * 8}" + (f"x{self.lanes}" if self.lanes > 1 else "")

    @property
    def element(self) -> str:
        kind, size = self.dtype.kind, self.dtype.itemsize  # a dtype's name is slow to get
        if kind in "iu":
            return f"{'u' * (kind == 'u')}int{size * 8}_t"
        return {1: "int", 2: "uint16_t", 4: "float", 8: "double"}[size]  # a bool, or a float

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize * self.lanes

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f" and not dtypes.is_half(self.dtype)

    @property
    def mask(self) -> Type:
        """The type that comparing two of these gives."""
        return Type(dtypes.integer(self.dtype.itemsize, signed=True), self.lanes)

    @property
    def unsigned(self) -> Type:
        """The type in which its arithmetic wraps. C does a narrow scalar's in int."""
        itemsize = self.dtype.itemsize if self.lanes > 1 else max(self.dtype.itemsize, 4)
        return Type(dtypes.integer(itemsize, signed=False), self.lanes)

    def __str__(self) -> str:
        return self.suffix if self.lanes > 1 else self.element


@dataclass
class Helper:
    """A function of the prelude: a primitive of the template, or a formula with printed lines."""

    operation: str
    result: Type
    operands: tuple[Type, ...]
    lines: list[str] | None = None
    ways: int = 1  # above 1, it works in place on an array of that many operands

    @property
    def name(self) -> str:
        types = dict.fromkeys(t.suffix for t in (*self.operands[-1:], self.result))
        return "_".join((self.operation, *[f"{self.ways}_times"] * (self.ways > 1), *types))

    @property
    def function_name(self) -> str:
        return _LIBRARY_NAMES.get(self.operation, self.operation)

    @property
    def library_name(self) -> str:
        """C has a function for each precision."""
        return self.function_name + "f" * (self.result.dtype.itemsize == 4)


@dataclass
class Prelude:
    types: dict[Type, None] = field(default_factory=dict)
    helpers: dict[str, Helper] = field(default_factory=dict)  # each after those that it calls
    index_functions: set[str] = field(default_factory=set)
    frees_registers: bool = False

    def type(self, type: Type) -> str:
        if type.lanes > 1:
            self.types |= dict.fromkeys((type, type.mask))
        return str(type)

    def add(self, helper: Helper) -> str:
        for type in (helper.result, *helper.operands):
            self.type(type)
            if dtypes.is_integer(type.dtype):
                self.type(type.unsigned)
        self.helpers.setdefault(helper.name, helper)
        return helper.name
