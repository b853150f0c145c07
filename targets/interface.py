"""What a kernel keeps of its declaration."""

from __future__ import annotations

import math
from collections.abc import Sequence

from te.bounds import prove
from te.dtypes import Array
from te.errors import AllocationError
from te.index import MAX_SIZE, Index, Var
from te.node import Node
from te.signature import Signature, check_requirements
from te.tensor import Compute, Placeholder, Requirement


class Interface(Signature):
    """A signature without its operations, which would keep all weights alive as they were given.

    Its outputs are stand-ins with the same names, shapes and types.
    """

    def __init__(self, signature: Signature):
        vars(self).update(vars(signature))
        self.operations = []
        self.outputs = tuple(
            Placeholder(x.name, x.dims, [x.dtype]).outputs[0] for x in signature.outputs
        )
        self.requirements: dict[Node, Requirement] = {}
        self.shapes: dict[tuple[Index, ...], str] = {}  # each with a tensor that has it
        for op in signature.operations if self.sizes else ():
            for requirement in prove(op).requirements if isinstance(op, Compute) else ():
                self.requirements.setdefault(requirement.holds, requirement)
            for tensor in op.outputs:
                self.shapes.setdefault(tensor.dims, tensor.name)

    def solve(self, arrays: Sequence[Array]) -> dict[Var, int]:
        """The run-time sizes of a call, which must suit all of the operations."""
        sizes = super().solve(arrays)
        check_requirements(self.requirements.values(), sizes)
        for dims, name in self.shapes.items():
            shape = tuple(extent.evaluate(sizes) for extent in dims)
            # Beyond the limit, offsets and the size of the workspace could overflow.
            if math.prod(filter(None, shape)) >= MAX_SIZE:
                raise AllocationError(f"{name!r} would have shape {shape}, which is too large")
        return sizes
