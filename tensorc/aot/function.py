"""One function of a library, as its C caller sees it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.names import Names
from codegen.prelude import Type
from te.dtypes import BOOL, UINT8
from te.encoding import encode
from te.errors import DeclarationError, Error
from te.index import Index, Var, product
from te.interface import Interface
from te.signature import Signature, shape_of
from te.sizes import GivenSize
from te.tensor import Tensor

_SAMPLE_SIZES = (8, 1, 2, 3, 4, 6, 12, 16, 32, 64, 224)
SUFFIXES = (
    "",
    "_workspace_size",
    "_sizes",
    "_shapes",
    "_parallel",
    "_parallel_workspace_size",
    "_on",
)


@dataclass(frozen=True, eq=False)
class Argument:
    tensor: Tensor
    name: str  # of its parameter
    is_input: bool
    shape_name: str  # of the parameter that takes an output's shape

    @property
    def element(self) -> str:
        return Type(UINT8 if self.tensor.dtype == BOOL else self.tensor.dtype).element

    @property
    def declaration(self) -> str:
        return f"{'const ' * self.is_input}{self.element} *{self.name}"

    @property
    def elements(self) -> Index:
        return product(self.tensor.dims)

    @property
    def bytes(self) -> Index:
        return self.elements * self.tensor.dtype.itemsize


class Function:
    """`key` is its name in Python, and `symbol` in C. `names` hands out those of its parameters."""

    def __init__(self, key: str, symbol: str, signature: Signature, names: Names):
        self.key, self.symbol, self.signature = key, symbol, signature
        self.interface = Interface(signature)
        self.inputs = [Argument(x, names.fresh(x.name), True, "") for x in signature.inputs]
        self.sizes = {size: names.fresh(size.name) for size in signature.sizes}
        written = [(x, names.fresh(x.name)) for x in signature.outputs]
        self.outputs = [Argument(x, own, False, names.fresh(f"{own}_shape")) for x, own in written]
        self.arguments = [*self.inputs, *self.outputs]
        # The sizes that the values of inputs give come after those that their shapes give.
        self.given = [size for size in self.sizes if isinstance(size, GivenSize)]
        self.free = [size for size in self.sizes if not isinstance(size, GivenSize)]
        self.operands = [self.inputs[position] for position in signature.size_operands]
        self.shaped = [x for x in self.outputs if any(n.terms for n in x.tensor.dims)]
        for operand in self.operands:
            if any(extent.vars.intersection(self.given) for extent in operand.tensor.dims):
                raise DeclarationError(
                    f"{operand.tensor.name!r} cannot be exported as an input, since its values "
                    "give a size and its own shape comes from values too; use te.var for that"
                )

    def size_names(self, sizes: Sequence[Var] | None = None) -> list[str]:
        return [self.sizes[size] for size in (self.sizes if sizes is None else sizes)]

    def shape_text(self, argument: Argument) -> str:
        """In terms of the parameters."""
        renamed = {size: Var(name).index for size, name in self.sizes.items()}
        return "".join(f"[{extent.substitute(renamed)}]" for extent in argument.tensor.dims)

    def sample_sizes(self) -> list[int]:
        """Sizes for the example program: equal ones that suit the function, if there are any."""
        for value in _SAMPLE_SIZES if not self.given else ():
            sizes = dict.fromkeys(self.free, value)
            with suppress(Error, ValueError):
                shapes = (shape_of(tensor, sizes) for tensor in self.signature.inputs)
                self.interface.solve([np.broadcast_to(0, shape) for shape in shapes])
                return list(sizes.values())
        return [_SAMPLE_SIZES[0]] * len(self.free)

    def to_json(self) -> dict[str, Any]:
        """What `load` needs to call it."""

        def described(argument: Argument) -> dict[str, Any]:
            tensor = argument.tensor
            dims = [encode(extent, self.signature.sizes.index) for extent in tensor.dims]
            return {"name": tensor.name, "dtype": tensor.dtype.name, "shape": dims}

        return {
            "symbol": self.symbol,
            "inputs": list(map(described, self.inputs)),
            "outputs": list(map(described, self.outputs)),
            "returns_tuple": self.signature.returns_tuple,
            "sizes": [size.name for size in self.free],
            "given_sizes": [size.name for size in self.given],
            "size_operands": self.signature.size_operands,
        }
