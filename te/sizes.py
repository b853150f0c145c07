"""Run-time sizes that a call gives as the values of small arrays, and not as their shapes."""

from collections.abc import Mapping

from te import dtypes, node
from te.bounds import Proof, with_checks
from te.dtypes import INT64, Array
from te.errors import DeclarationError, DTypeError, ShapeError
from te.expr import Size, Value, as_condition, as_expr, as_index, as_size
from te.index import MAX_SIZE, Var
from te.interpret import interpret
from te.node import Node, Op
from te.tensor import Constant, Placeholder, Tensor, tensors_read


class GivenSize(Var):
    """The host works it out before the kernel starts, which then takes it like any other size."""

    __slots__ = ("message", "valid", "value")

    def __init__(self, name: str, value: Node, valid: Node, message: str):
        super().__init__(name)
        self.value, self.valid, self.message = value, valid, message

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return tensors_read(self.value) + tensors_read(self.valid)

    def evaluate(self, sizes: Mapping[Var, int], inputs: Mapping[Tensor, Array]) -> int:
        arrays = {x: x.op.array if isinstance(x.op, Constant) else inputs[x] for x in self.operands}
        value, valid = interpret([self.value, self.valid], sizes, arrays)
        if not valid or not 0 <= value < MAX_SIZE:
            given = ", ".join(f"{x.name} = {array}" for x, array in arrays.items())
            problem = self.message or f"the size {self.name!r} cannot be {value}"
            raise ShapeError(f"{problem}, with {given}" if given else problem)
        return int(value)


def size(value: Value, name: str = "n", *, valid: Value = True, message: str = "") -> Size:
    """A size that each call works out from elements of its inputs, and from other sizes.

    The call raises `ShapeError(message)` if it is negative, or if `valid` is false.
    """
    if not dtypes.is_integer(as_expr(value).dtype):
        raise DTypeError(f"the size {name!r} must be an integer, but is `{value}`; use .astype")
    parts = [node.cast(as_expr(value).node, INT64), as_condition(valid)]
    for part in node.walk(*parts):
        is_computed = part.op is Op.LOAD and not isinstance(part.attr.op, Placeholder | Constant)
        if is_computed or part.op is Op.REDUCE or any(not var.is_size for var in part.vars):
            raise DeclarationError(
                f"the size {name!r} is needed before the kernel starts, so it may use only "
                "numbers, sizes, and single elements of placeholders and constants"
            )
    if (index := as_index(value)) is not None and index.lo >= 0 and parts[1] is node.TRUE:
        return as_size(index)
    proof = Proof(str(name), (), [], is_certain=False)
    number, holds = (with_checks(*proof.checked(part)) for part in parts)
    return as_size(GivenSize(str(name), number, holds, str(message)).index)
