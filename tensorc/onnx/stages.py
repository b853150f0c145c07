"""Cutting a model into kernels that run in turn, wherever a size depends on data.

A later kernel reads what an earlier one gave through a placeholder, its *stand-in*. A tensor's
*stage* is the number of the first kernel that has all the stand-ins and sizes that it needs.
"""

from collections.abc import Sequence

from te import dtypes, node, ops
from te.declare import axes_for, define, var
from te.expr import Expr, Size, as_expr
from te.index import Var
from te.node import Node, Op
from te.sizes import size
from te.tensor import Placeholder, Tensor, operations
from tensorc.onnx.converters import Padded
from tensorc.onnx.folding import Folder, is_small, points


class Stages:
    def __init__(self, folder: Folder):
        self._folder = folder
        self.origins: dict[Tensor, Padded | Tensor] = {}  # what each stand-in is made of
        self._carried: dict[Tensor, Tensor] = {}  # the stand-ins that only save repeating work
        self._stages: dict[Tensor | Var, int] = {}
        self._sizes: dict[Tensor | Node, Size] = {}

    def of(self, x: Tensor) -> int:
        sources = self._folder.sources(x) if self._stages else ()
        return max((self._stages.get(source, 0) for source in sources), default=0)

    def needed(self, stage: int, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The stand-ins for a kernel to take: those that it reads, and those that give sizes."""
        unread = set(self._carried.values()) - {op.outputs[0] for op in operations(outputs)}
        return [x for x in self.origins if self.of(x) <= stage and x not in unread]

    def aligned(self, inputs: Sequence[Tensor | None]) -> list[Tensor | None]:
        """A node's inputs, with stand-ins for those that an earlier kernel computes from data."""
        last = max((self.of(x) for x in inputs if x is not None), default=0)
        return [self._carry(x) if x is not None and self.of(x) < last else x for x in inputs]

    def trimmed(self, name: str, result: Padded) -> Tensor:
        """The filled part of a result."""
        if (known := self._folder.array(result.count)) is not None:
            return ops.slice(result.tensor, [0], [known.item()], axes=[result.axis])
        shape = list(result.tensor.shape)
        shape[result.axis] = count = self._sizes.setdefault(result.count, var(f"{name}_count"))
        filled = self._stand_in(name, shape, result)
        self._given_by(filled, count)
        return filled

    def measured(self, name: str, x: Tensor) -> Tensor | None:
        """Small integers that are computed from data, as expressions of run-time sizes.

        None if only small tensors lead to them. Those are options, which may well be negative,
        and the backend builds a kernel for each of their values.
        """
        upstream = [*self._folder.sources(x), *(op.outputs[0] for op in operations([x]))]
        tensors = (y for y in upstream if isinstance(y, Tensor))
        is_data = (not is_small(y) and self._folder.inputs(y) for y in tensors)
        if not (dtypes.is_integer(x.dtype) and is_small(x) and any(is_data)):
            return None
        loads = (node.load(x, point.values()) for point in points(axes_for(x.dims)))
        return self._folder.known(name, x, tuple(self._inline(name, load) for load in loads))

    def _inline(self, name: str, part: Node) -> Node:
        """Each integer is measured as early as can be, so that arithmetic on it folds."""
        part = self._folder.simplify(part)
        if part.op is Op.LOAD:
            part = node.make(Op.LOAD, part.dtype, part.args, self._whole(part.attr))
            if (body := self._folder.definition(part)) is not None:
                return node.rewrite(body, lambda inner: self._inline(name, inner))
        if not dtypes.is_integer(part.dtype) or not node.loads(part):
            return part
        if part not in self._sizes:
            value = define(name, [], Expr(node.cast(part, dtypes.INT64)))
            given = self._stand_in(name, (), value)
            problem = f"a size that the model computes from data, for {name!r}, is negative"
            self._sizes[part] = self._given_by(given, size(given[()], name, message=problem))
        return node.cast(as_expr(self._sizes[part]).node, part.dtype)

    def _whole(self, x: Tensor) -> Tensor:
        origin = self.origins.get(x)
        return origin if isinstance(origin, Tensor) else x

    def _carry(self, x: Tensor) -> Tensor:
        if isinstance(x.op, Placeholder) or not self._folder.inputs(x):
            return x
        if x not in self._carried:
            self._carried[x] = self._stand_in(x.name, x.shape, x)
        return self._carried[x]

    def _stand_in(self, name: str, shape: Sequence[Size], origin: Padded | Tensor) -> Tensor:
        stand_in = self._folder.stand_in(name, shape, parts_of(origin))
        self.origins[stand_in] = origin
        self._stages[stand_in] = 1 + max(map(self.of, parts_of(origin)))
        return stand_in

    def _given_by(self, stand_in: Tensor, extent: Size) -> Size:
        self._stages.update(dict.fromkeys(as_expr(extent).node.vars, self._stages[stand_in]))
        return extent


def parts_of(origin: Padded | Tensor) -> list[Tensor]:
    """What a kernel must give, for a stand-in to be made."""
    return [origin.tensor, origin.count] if isinstance(origin, Padded) else [origin]
