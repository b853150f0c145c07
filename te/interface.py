"""What a kernel keeps of its declaration."""

from collections.abc import Sequence

from te.bounds import prove
from te.dtypes import Array
from te.index import Index, Var
from te.node import Node
from te.signature import Signature, check_requirements, check_size, spaces_of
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
            for dims in spaces_of(op):
                self.shapes.setdefault(dims, op.name)

    def solve(self, arrays: Sequence[Array]) -> dict[Var, int]:
        """The run-time sizes of a call, which must suit all of the operations."""
        sizes = super().solve(arrays)
        check_requirements(self.requirements.values(), sizes)
        for dims, name in self.shapes.items():
            check_size(name, dims, sizes)
        return sizes
