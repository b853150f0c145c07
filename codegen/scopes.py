"""The printer's state: the function being written, and the names that each block can see."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from codegen.ir import Buffer
from codegen.names import Names
from codegen.prelude import Type
from te.index import Atom, Var
from te.node import Node, Op, Variable, walk

INDENT = "    "


class Function:
    def __init__(self, name: str, outer_names: Names):
        self.name = name
        self.names = Names(outer_names)
        self.parameters: dict[Buffer | Var, str] = {}  # what it uses but does not define
        self.written: set[Buffer] = set()
        self.undefined: dict[Variable, Type] = {}  # registers that their first store will declare
        self.uses_context = False
        self.uses_scratch = False
        self.is_task = False  # it runs a range of a parallel loop
        self.top = Scope(self, None)
        self._reads: dict[Node, frozenset[Any]] = {}

    @property
    def ordered_parameters(self) -> list[Buffer | Var]:
        """Inputs, outputs, then sizes."""
        return sorted(self.parameters, key=lambda key: (isinstance(key, Var), key in self.written))

    @property
    def lines(self) -> list[str]:
        return self.top.text()

    def reads(self, part: Node) -> frozenset[Any]:
        """The buffers and variables that a value depends on. Its operands were asked for before."""
        if part not in self._reads:
            own = frozenset([part.attr] if part.op in (Op.LOAD, Op.VARIABLE) else [])
            self._reads[part] = own.union(*(self._reads.get(arg, ()) for arg in part.args))
        return self._reads[part]


class Scope:
    def __init__(self, function: Function, outer: Scope | None):
        self.function, self.outer = function, outer
        self.names: Names = Names(outer.names) if outer else function.names
        self.definitions: list[str] = []  # of indices, which come first
        self.lines: list[str] = []
        self.symbols: dict[Any, str] = {}  # loops, index parts, buffers and variables defined here
        self.values: dict[Node, str] = dict(outer.values) if outer else {}
        self.uses: Counter[Node] = Counter()

    def text(self) -> list[str]:
        return self.definitions + self.lines

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def find(self, key: Any) -> str | None:
        return next((scope.symbols[key] for scope in self.chain() if key in scope.symbols), None)

    def home(self, atom: Atom) -> Scope:
        """The outermost scope in which all the variables of `atom` exist."""
        inner = (scope for scope in self.chain() if not atom.vars.isdisjoint(scope.symbols))
        return next(inner, self.function.top)

    def count(self, roots: Sequence[Node]) -> None:
        """Note how often this block's statements use each value."""
        self.uses.update(roots)
        for part in walk(*roots):
            is_one_lane = part.op is Op.SHUFFLE and part.lanes == 1
            self.uses.update(part.args[:1] if is_one_lane else part.args)

    def forget(self, written: Iterable[Any]) -> None:
        """Drop the named values that a store to any of `written` makes stale."""
        changed = set(written)
        reads = self.function.reads
        self.values = {k: name for k, name in self.values.items() if changed.isdisjoint(reads(k))}

    def block(self, head: str, inner: Scope) -> None:
        self.lines += [f"{head} {{".lstrip(), *(INDENT + line for line in inner.text()), "}"]
