"""Declaring tensors whose elements are not independent: scans, scatters and programs."""

from collections.abc import Callable, Sequence
from typing import Any

from te import narrowing, node
from te.body import Array, Body
from te.declare import Shape, as_dims, named_axes
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_expr, from_index, promote
from te.index import Index, Var
from te.node import Node, Op
from te.statements import NOTHING, Steps
from te.tensor import Program, Tensor, memory


def scan(
    shape: Shape,
    step: Callable[..., Any],
    init: Any,
    *,
    axis: int = 0,
    reverse: bool = False,
    exclusive: bool = False,
    result: Callable[..., Any] | None = None,
    name: str = "scan",
) -> Any:
    """The tensor of a state that goes along `axis` as `state = step(state, *position)`.

    `init` is the first state, or a function of the other indices; either may give a tuple. Each
    element is the state after its step, or before it if `exclusive`, or else
    `result(state, *position)`.
    """
    name, dims = str(name), as_dims(shape, name)
    if type(axis) is not int or not -len(dims) <= axis < len(dims):
        raise DeclarationError(f"{name!r} cannot run along axis {axis!r} of {len(dims)} axes")
    axes = named_axes(step, dims, name, leading=1)
    along = axes[axis]
    others = [var for var in axes if var is not along]
    place = [(v.extent - 1 - v.index if reverse and v is along else v.index) for v in axes]
    position = [from_index(index) for index in place]

    first = init(*map(Axis, others)) if callable(init) and not isinstance(init, Tensor) else init
    starts = [as_expr(value) for value in _several(first)]

    def apply(function: Callable[..., Any], state: Sequence[Expr]) -> Any:
        return function(tuple(state) if _is_several(first) else state[0], *position)

    def advance(state: Sequence[Expr]) -> list[Any]:
        return _as_many(apply(step, state), len(starts), f"the step of {name!r}")

    # A Python number takes the type that a step gives it.
    pairs = zip(starts, advance(starts), strict=True)
    types = [as_expr(new).dtype if start.weak else start.dtype for start, new in pairs]
    cells = [memory(f"{name}_state", (), dtype) for dtype in types]
    state = [cell[()] for cell in cells]
    shown = apply(result, state) if result else tuple(state) if _is_several(first) else state[0]
    values = [as_expr(value) for value in _several(shown)]
    outputs = [memory(name, dims, value.dtype) for value in values]

    before = Body(name, others)
    begin = [narrowing.cast(before.value(x), t) for x, t in zip(starts, types, strict=True)]
    body = Body(name, axes, [*cells, *outputs])
    stores = [
        (
            [old.node for old in state],
            list(map(_of_type, advance(state), state, [name] * len(state), strict=False)),
        ),
        ([node.load(output, place) for output in outputs], values),
    ]
    for targets, stored in stores[:: -1 if exclusive else 1]:
        body.store(targets, stored)
    steps = Steps((along,), tuple(cells)).of(body.finish(), *begin)
    tensors = Program(name, others, steps, outputs, before.requirements + body.requirements).outputs
    return tensors if _is_several(shown) else tensors[0]


def scatter(
    base: Tensor | Sequence[Tensor],
    domain: Shape,
    function: Callable[..., Any],
    combine: Callable[[Any, Any], Any] | None = None,
    name: str = "scatter",
) -> Any:
    """A copy of `base` that is updated at each point of `domain`, in row-major order.

    `function(*point)` gives `(index, value)` or `(index, value, where)`. The element at `index`
    becomes `combine(element, value)`, or `value`. With a tuple of bases, those are tuples too.
    """
    name, bases = str(name), _several(base)
    if not all(isinstance(x, Tensor) and x.dims == bases[0].dims for x in bases) or not bases:
        raise DTypeError(f"{name!r} starts from a tensor, or several of one shape, not {base!r}")
    axes = named_axes(function, as_dims(domain, name), name)
    update = function(*map(Axis, axes))
    if not _is_several(update) or len(update) not in (2, 3):
        raise DeclarationError(f"the function of {name!r} must give (index, value[, where])")
    index, value, *where = update
    outputs = [memory(name, x.dims, x.dtype) for x in bases]
    elements = [output[index] for output in outputs]
    if combine:
        value = combine(tuple(elements) if _is_several(base) else elements[0], value)
    values = _as_many(value, len(bases), f"the value of {name!r}")

    body = Body(name, axes, outputs)
    with body.when(where[0] if where else True):
        body.store([element.node for element in elements], values)
    apart = [axis for axis in axes if _tells_apart(elements[0].node, axis)]
    steps = Steps(tuple(axis for axis in axes if axis not in apart)).of(body.finish())
    tensors = Program(name, apart, steps, outputs, body.requirements, bases).outputs
    return tensors if _is_several(base) else tensors[0]


def program(grid: Shape, function: Callable[..., Any], name: str = "program") -> Any:
    """Run the statements of `function(p, *point)` in order, at all points of `grid` in parallel.

    `p` is a `Body`. Each array, variable or value that the function returns becomes a tensor of
    shape `(*grid, *its own shape)`.
    """
    name, dims = str(name), as_dims(grid, name)
    axes = named_axes(function, dims, name, leading=1)
    point = [axis.index for axis in axes]
    body = Body(name, axes)
    returned = function(body, *map(Axis, axes))
    if returned is None or not _several(returned):
        raise DeclarationError(f"the function of {name!r} must return its arrays or values")
    outputs: list[Tensor] = []
    homes: dict[Tensor, Tensor] = {}  # an array that is returned lives in its output all along
    for given in _several(returned):
        if isinstance(given, Array) and given.shape:
            if not body.is_outermost(given) or given.tensor in homes:
                raise DeclarationError(
                    f"{name!r} can return {given!r} only once, and if it is made outside all blocks"
                )
            shape = as_dims([*map(from_index, (*dims, *given.tensor.dims))], name)
            outputs.append(memory(given.tensor.name, shape, given.dtype))
            homes[given.tensor] = outputs[-1]
        else:
            cell = body.variable(given.value if isinstance(given, Array) else given, name=name)
            outputs.append(memory(name, dims, cell.dtype))
            homes[cell.tensor] = outputs[-1]
    statement = node.rewrite(body.finish(), lambda part: _at_home(part, homes, point))
    tensors = Program(name, axes, Steps(()).of(statement), outputs, body.requirements).outputs
    return tensors if _is_several(returned) else tensors[0]


def _at_home(part: Node, homes: dict[Tensor, Tensor], point: Sequence[Index]) -> Node:
    if part.op not in (Op.ALLOCATE, Op.LOAD) or part.attr not in homes:
        return part
    if part.op is Op.ALLOCATE:
        return NOTHING
    guard, *indices = part.args
    args = (guard, *map(node.index, point), *indices)
    return node.make(Op.LOAD, part.dtype, args, homes[part.attr])


def _tells_apart(element: Node, axis: Var) -> bool:
    """Whether points that differ along `axis` are sure to touch different elements."""
    indices = [index.attr for index in element.args[1:] if index.op is Op.INDEX]
    return axis.extent.hi <= 1 or any(index.moves_only_with(axis) for index in indices)


def _of_type(new: Any, old: Expr, name: str) -> Expr:
    value = promote("maximum", (new, old))[0]
    if value.dtype != old.dtype:
        raise DTypeError(f"a step of {name!r} turns {old.dtype} into {value.dtype}; use .astype")
    return Expr(value)


def _is_several(values: Any) -> bool:
    return isinstance(values, tuple | list)


def _several(values: Any) -> list[Any]:
    return list(values) if _is_several(values) else [values]


def _as_many(values: Any, count: int, what: str) -> list[Any]:
    if len(_several(values)) != count:
        raise DeclarationError(f"{what} must have {count} part(s), but has {len(_several(values))}")
    return _several(values)
