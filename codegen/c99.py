"""Plain C99, for machines with no vectors and compilers with no extensions."""

import numpy as np

from codegen.dialect import Dialect
from codegen.prelude import Helper, Type
from te.dtypes import FLOAT32, UINT32


class C99Dialect(Dialect):
    status = "*(volatile int *)&context->status"

    can_prefetch = False

    def array(self, element: Type, name: str, size: int) -> str:
        return f"{element} {name}[{max(size, 1)}];"

    def _not_finite(self, value: float, suffix: str) -> str:
        """From its bits, since a freestanding compiler has no <math.h>."""
        name = self.prelude.add(Helper("bitcast", Type(FLOAT32), (Type(UINT32),)))
        text = f"{name}({'0x7fc00000u' if np.isnan(value) else '0x7f800000u'})"
        return text if suffix else f"(double){text}"
