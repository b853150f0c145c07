"""Writing the body of a program, a statement at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

from te import dtypes, narrowing, node, statements
from te.blocks import Block, Read, closed
from te.bounds import Proof, with_checks
from te.declare import Shape, as_dims, axes_for
from te.dtypes import BOOL, INT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Operators, Size, Value, as_condition, as_expr, as_index
from te.index import Index, Var
from te.limits import MAX_NESTING
from te.node import Node, Op
from te.reduction import covering
from te.staging import Stager
from te.statements import NOTHING
from te.tensor import Memory, Requirement, Tensor, memory


class Array(Operators):
    """Memory that belongs to one point of a program. Index it to read or write an element."""

    def __init__(self, body: Body, tensor: Tensor):
        self._body, self.tensor = body, tensor

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def __getitem__(self, key: Any) -> Expr:
        return self._body.read(self.tensor[key].node)

    def __setitem__(self, key: Any, value: Value) -> None:
        self._body.store([self.tensor[key].node], [value])

    @property
    def value(self) -> Expr:
        """The one element of a variable."""
        return self[()]

    @value.setter
    def value(self, value: Value) -> None:
        self[()] = value

    def as_element(self, *_: Any) -> NoReturn:
        spelling = f"{self.tensor.name}[i]" if self.shape else ".value"
        raise DTypeError(f"{self!r} is memory, and not a value; read and write it as {spelling}")

    _lift = __eq__ = __ne__ = as_element  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise DTypeError(f"{self!r} is not known yet; branch on it with p.when(variable.value)")

    def __repr__(self) -> str:
        return repr(self.tensor).replace("Tensor", "Array", 1)


class _Range(AbstractContextManager[Expr]):
    """A loop, which explains itself to a `for` statement."""

    def __init__(self, block: AbstractContextManager[Expr]):
        self._block = block

    def __enter__(self) -> Expr:
        return self._block.__enter__()

    def __exit__(self, *error: Any) -> bool | None:
        return self._block.__exit__(*error)

    def __iter__(self) -> NoReturn:
        raise DTypeError("a program's loop is a block; write `with p.range(stop) as i:`")


class Body:
    """What a program's function is given first, to declare memory and control flow with."""

    def __init__(self, name: str, axes: Sequence[Var], memories: Sequence[Tensor] = ()):
        self.name, self.axes = name, tuple(axes)
        self.requirements: list[Requirement] = []
        self._blocks = [Block(memories=set(memories))]
        self._copies: dict[Tensor, Node] = {}  # by the stand-in that the user's expression reads
        self._sources: dict[Tensor, Tensor] = {}  # likewise

    def array(
        self, shape: Shape, dtype: Any = "float32", fill: Value = 0, name: str = "array"
    ) -> Array:
        """An array that lasts to the end of the present block. It starts as `fill` everywhere."""
        tensor = memory(str(name), as_dims(shape, name), dtypes.as_dtype(dtype))
        self._block.memories.add(tensor)
        self._block.entries.append(statements.allocate(tensor))
        self._fill(tensor, axes_for(tensor.dims), 0, fill)
        return Array(self, tensor)

    def variable(self, value: Value, dtype: Any = None, name: str = "variable") -> Array:
        """A single value, which is read and written as `.value`."""
        return self.array((), as_expr(value).dtype if dtype is None else dtype, value, name)

    def range(self, start: Value, stop: Value | None = None, *, name: str = "i") -> _Range:
        """A loop over `range(stop)` or `range(start, stop)`. The bounds may come from data."""
        return _Range(
            self._range(0, start, name) if stop is None else self._range(start, stop, name)
        )

    @contextmanager
    def _range(self, start: Value, stop: Value, name: str) -> Iterator[Expr]:
        if not all(dtypes.is_integer(as_expr(bound).dtype) for bound in (start, stop)):
            raise DTypeError(f"{self.name!r} has a range from {start} to {stop}; use integers")
        first, last = as_index(start), as_index(stop)
        if first is not None and last is not None:
            var, inside = covering(str(name), first, last)
            with self._loop(var, first, last, inside):
                yield Axis(var)
            return
        counter, end = self.variable(start, INT64, name), self.variable(stop, INT64, f"{name}_stop")
        with self.loop_while(lambda: counter.value < end.value):
            yield counter.value
            counter.value += 1

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A loop that runs for as long as `condition()` is true."""
        if not callable(condition) or isinstance(condition, Tensor):
            raise DTypeError("loop_while takes a function, as in loop_while(lambda: i.value < n)")
        with self._inside(Block(is_certain=False)) as reads:
            given = as_condition(condition())
            test, checks = self._proven(given)
        # A bad index ends the loop, which might otherwise wait for a value that never comes.
        test = with_checks(node.all_of((test, *(node.negate(x) for x, _ in checks))), checks)
        for entry in reversed(reads.entries):
            if not isinstance(entry, Read):
                raise DeclarationError(f"the condition of a loop in {self.name!r} may only read")
            test = node.replace(test, {entry.copy: entry.value})
        with self._inside(Block(is_certain=False)) as block:
            yield
        self._block.entries.append(statements.loop_while(test, closed(block)))

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """A block that runs where `condition` is nonzero."""
        given = as_condition(condition)
        test = with_checks(*self._proven(given))
        with self._inside(Block(given, is_certain=given is node.TRUE)) as block:
            yield
        self._block.entries.append(node.make(Op.BRANCH, BOOL, (test, closed(block), NOTHING)))
        self._block.open_branch = self._block.entries[-1], given  # type: ignore[assignment]

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """A block that runs where the `when` just before it does not."""
        entries, latest = self._block.entries, self._block.open_branch
        if latest is None or entries[-1] is not latest[0]:
            raise DeclarationError(f"in {self.name!r}, otherwise() must come right after a when()")
        with self._inside(Block(node.negate(latest[1]), is_certain=False)) as block:
            yield
        entries[-1] = latest[0].with_args((*latest[0].args[:2], closed(block)))
        self._block.open_branch = None

    def assign(self, elements: Sequence[Expr], values: Sequence[Value]) -> None:
        """Assign several elements in one statement, as in `assign([a[i], b[i]], [x, y])`."""
        loads = [as_expr(element).node for element in elements]
        is_memory = all(load.op is Op.LOAD and load.attr in self._sources for load in loads)
        if not loads or not is_memory or len(loads) != len(values):
            raise DeclarationError(
                f"in {self.name!r}, assign takes elements of its arrays or variables and a value "
                f"for each, but got {list(elements)} and {len(values)} values"
            )
        self.store(
            [node.make(Op.LOAD, x.dtype, x.args, self._sources[x.attr]) for x in loads], values
        )

    def read(self, load: Node) -> Expr:
        """The value that an element has now. A bad index counts only where that is used."""
        value = self._copied(self._proof(is_certain=False).guarded(self._visible(load)))
        source = load.attr
        stand_in = memory(source.name, source.dims, source.dtype)
        self._copies[stand_in] = node.load(memory(source.name, (), source.dtype), ())
        self._sources[stand_in] = source
        self._block.memories.add(stand_in)
        self._block.entries.append(Read(self._copies[stand_in], value))
        return Expr(node.make(Op.LOAD, load.dtype, load.args, stand_in))

    def store(self, targets: Sequence[Node], values: Sequence[Value]) -> None:
        """Compute all the values, then convert and assign them."""
        pairs = zip(targets, values, strict=True)
        stored = [narrowing.cast(as_expr(value).node, target.dtype) for target, value in pairs]
        safe, checks = self._proven(statements.store(targets, stored))
        places = safe.args[: len(targets)]
        inside = node.all_of(x.args[0] if x.op is Op.LOAD else node.FALSE for x in places)
        safe = node.replace(safe, dict.fromkeys((inside, *node.conjuncts(inside)), node.TRUE))
        if inside is node.TRUE:
            safe = safe.with_args((*safe.args[:-1], with_checks(safe.args[-1], checks)))
        else:  # a target that is never in range has simplified to a number
            safe = NOTHING if inside is node.FALSE else safe
            safe = statements.branch(with_checks(inside, checks), safe)
        self._block.entries.append(safe)

    def value(self, value: Value) -> Node:
        """`value` as it is at the present line, safe to evaluate."""
        return with_checks(*self._proven(as_expr(value).node))

    def is_outermost(self, array: Array) -> bool:
        return array.tensor in self._blocks[0].memories

    def finish(self) -> Node:
        statement = closed(self._block)
        self._blocks.clear()
        return statement

    @property
    def _block(self) -> Block:
        if not self._blocks:
            raise DeclarationError(f"the arrays of {self.name!r} exist only inside its function")
        return self._blocks[-1]

    @property
    def _domain(self) -> list[Var]:
        return [*self.axes, *(block.var for block in self._blocks if block.var)]

    @contextmanager
    def _inside(self, block: Block) -> Iterator[Block]:
        if len(self._blocks) > MAX_NESTING:
            raise DeclarationError(f"{self.name!r} nests more than {MAX_NESTING} blocks")
        self._blocks.append(block)
        try:
            yield block
        finally:
            self._blocks.pop()

    @contextmanager
    def _loop(self, var: Var, start: Index, stop: Index, inside: Node) -> Iterator[None]:
        for bound in (start, stop):
            self._proven(node.index(bound))  # its variables exist, and its divisors are positive
        with self._inside(Block(inside, inside is node.TRUE, var)) as block:
            yield
        self._block.entries.append(statements.loop(var, start, stop, closed(block)))

    def _fill(self, tensor: Tensor, axes: Sequence[Var], depth: int, value: Value) -> None:
        if depth == len(axes):
            self.store([node.load(tensor, (axis.index for axis in axes))], [value])
            return
        with self._loop(axes[depth], axes[depth].start, axes[depth].stop, node.TRUE):
            self._fill(tensor, axes, depth + 1, value)

    def _proof(self, *, is_certain: bool = True) -> Proof:
        known = node.all_of(block.condition for block in self._blocks)
        is_certain &= all(block.is_certain for block in self._blocks)
        return Proof(self.name, self._domain, self.requirements, known, is_certain)

    def _proven(self, root: Node) -> tuple[Node, list[tuple[Node, str]]]:
        safe, checks = self._proof().checked(self._visible(root))
        return self._copied(safe), [(self._copied(failed), text) for failed, text in checks]

    def _copied(self, root: Node) -> Node:
        return node.rewrite(root, lambda x: self._copies.get(x.attr, x) if x.op is Op.LOAD else x)

    def _visible(self, root: Node) -> Node:
        """`root` with its reductions in stages of their own, if all that it uses exists here."""
        names = [var.name for var in root.vars.difference(self._domain) if not var.is_size]
        for load in node.loads(root):
            is_known = any(load.attr in block.memories for block in self._blocks)
            if isinstance(load.attr.op, Memory) and not is_known:
                names.append(load.attr.name)
        if names or not self._block:
            raise DeclarationError(
                f"{self.name!r} uses {min(names)!r} outside the block in which it was made or "
                "read; carry a value out in a variable that is declared before that block"
            )
        known = node.all_of(block.condition for block in self._blocks)
        is_all = all(x.is_certain or x.condition is not node.TRUE for x in self._blocks)
        return Stager(self.name, self.axes, ()).without_reductions(root, known, is_all=is_all)
