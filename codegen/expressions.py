"""Prints values and indices as C expressions. A value that is used twice is given a name."""

from collections.abc import Sequence

from codegen import formulas
from codegen.dialect import Dialect
from codegen.intrinsics import has_instruction
from codegen.ir import NO_OFFSET, Access, Buffer
from codegen.names import Names
from codegen.passes.vectors import first_lanes
from codegen.prelude import Helper, Type
from codegen.scopes import Function, Scope
from schedules.machine import Machine
from te import dtypes, node
from te.dtypes import BOOL, INT64
from te.index import Atom, Index, Kind, Var
from te.node import Node, Op
from te.text import SYMBOLS, as_comparison, unwrap

_LONG_TEXT = 100  # an operand longer than this is given a name too
_LEAVES = frozenset((Op.CONST, Op.INDEX, Op.VARIABLE))
_WRAPPING = frozenset((Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.SHL, Op.NOT))


class Expressions:
    def __init__(self, machine: Machine, index_names: dict[Atom, str], dialect: Dialect):
        self.machine, self.index_names = machine, dict(index_names)
        self.dialect, self.prelude = dialect, dialect.prelude
        self.errors: dict[str, int] = {}  # the status that each message is reported as
        self.globals: dict[Buffer | Var, str] = {}
        self._mask_sizes: dict[Node, int] = {}

    def symbol(self, scope: Scope, key: Buffer | Var) -> str:
        """The name of a buffer or variable, which becomes a parameter if it is defined outside."""
        if name := scope.find(key):
            return name
        parameters = scope.function.parameters
        if key not in parameters:
            names = scope.function.names
            parameters[key] = self.globals.get(key) or names.fresh(key.name, is_hoisted=True)
        return parameters[key]

    def index(self, scope: Scope, index: Index) -> str:
        if index.value == -(2**63):
            return self.dialect.literal(node.const(index.value, INT64))
        return index.format(lambda atom: self._atom(scope, atom))

    def value(self, scope: Scope, root: Node) -> str:
        texts: dict[Node, str] = {}
        for part in node.walk(root, skip=scope.values.__contains__):
            scope.function.reads(part)
            if part.op is Op.INDEX and part is not root:
                continue  # most are addresses, which their loads print
            text = self._operation(scope, part, texts)
            is_long = len(text) > _LONG_TEXT and part is not root
            if part.op not in _LEAVES and (scope.uses[part] > 1 or is_long):
                wish = part.attr.name if part.op is Op.LOAD else "t"
                text = scope.values[part] = self.define(scope, wish, self.type(part), text)
            texts[part] = text
        return scope.values.get(root) or texts[root]

    def operand(self, scope: Scope, part: Node, type: Type) -> str:
        """`part` as a value of `type`, in which a condition is a mask."""
        return self._as(self.value(scope, part), part, type)

    def define(self, scope: Scope, wish: str, type: Type, text: str) -> str:
        name = scope.names.fresh(wish)
        scope.lines.append(f"const {self.dialect.type(type)} {name} = {unwrap(text)};")
        return name

    def type(self, part: Node) -> Type:
        if part.dtype != BOOL or part.lanes == 1:
            return Type(part.dtype, part.lanes)
        for inner in node.walk(part, skip=lambda x: x.dtype != BOOL or x in self._mask_sizes):
            sizes = [self._mask_sizes.get(a, a.dtype.itemsize) for a in inner.args if a.lanes > 1]
            default = min(4, self.machine.vector_bytes // inner.lanes)
            self._mask_sizes[inner] = max(sizes, default=default)
        return Type(dtypes.integer(self._mask_sizes[part], signed=True), part.lanes)

    def helper(self, operation: str, result: Type, operands: Sequence[Type], *args: str) -> str:
        name = self.prelude.add(Helper(operation, result, tuple(operands)))
        return f"{name}({', '.join(map(unwrap, args))})"

    def address(self, scope: Scope, access: Access, indirect: str) -> tuple[str, str]:
        """The buffer's name, and the offset into it."""
        offset = self.index(scope, access.offset)
        if access.indirect is not NO_OFFSET:
            offset = unwrap(indirect) if offset == "0" else f"{offset} + {indirect}"
        return self.symbol(scope, access.buffer), offset

    def vector_access(
        self, scope: Scope, verb: str, access: Access, indirect: str, guard: str, *value: str
    ) -> str:
        """A call that loads or stores the active lanes; under `guard` too, if that is a mask."""
        type = Type(access.buffer.dtype, access.lanes)
        name, offset = self.address(scope, access, indirect)
        pointer = name if offset == "0" else f"&{name}[{offset}]"
        if access.guard.lanes > 1:
            mask = self._as(guard, access.guard, type.mask)
            if not access.is_whole:
                tail = first_lanes(access.active, access.lanes, type.dtype.itemsize)
                mask = f"{mask} & {self.operand(scope, tail, type.mask)}"
            return self.helper(f"{verb}_where", type, (), pointer, *value, mask)
        if access.is_whole:
            return self.helper(verb, type, (), pointer, *value)
        return self.helper(
            f"{verb}_first", type, (), pointer, *value, self.index(scope, access.active)
        )

    def _atom(self, scope: Scope, atom: Atom) -> str:
        if isinstance(atom, Var):
            return self.symbol(scope, atom)
        if atom.kind is Kind.PRODUCT:
            return " * ".join(self.index(scope, factor) for factor in atom.args)
        if name := scope.find(atom):
            return name
        home = scope.home(atom)
        a, b = (self.index(home, arg) for arg in atom.args)
        operation = atom.kind.name.lower()
        if atom.kind in (Kind.DIV, Kind.MOD) and atom.args[0].lo >= 0 and atom.args[1].lo > 0:
            a, b = (f"({text})" if " " in text else text for text in (a, b))
            text = f"{a} {'/' if atom.kind is Kind.DIV else '%'} {b}"
        else:
            self.prelude.index_functions.add(operation)
            text = f"index_{operation}({a}, {b})"
        wish = self.index_names.get(atom, operation)
        name = home.symbols[atom] = home.names.fresh(wish, is_hoisted=True)
        home.definitions.append(f"const {self.dialect.index_type} {name} = {text};")
        return name

    def _as(self, text: str, part: Node, type: Type) -> str:
        own = self.type(part)
        if part.lanes < type.lanes:
            return self.helper("splat", type, (), f"-{text}" if part.dtype == BOOL else text)
        if own == type:
            return text
        is_mask = own.lanes > 1  # GCC would change its width a lane at a time
        return (
            self.helper("resize", type, [own], text)
            if is_mask
            else self.dialect.convert(text, type)
        )

    def _operation(self, scope: Scope, part: Node, texts: dict[Node, str]) -> str:
        def text(arg: Node) -> str:
            if arg.op is Op.INDEX:
                return self._operation(scope, arg, texts)
            return scope.values.get(arg) or texts[arg]

        def full(arg: Node, type: Type | None = None) -> str:
            return self._as(text(arg), arg, type or Type(arg.dtype, part.lanes))

        args, type, dialect = part.args, self.type(part), self.dialect
        match part.op:
            case Op.CONST:
                return dialect.literal(part)
            case Op.INDEX:
                index = self.index(scope, part.attr)
                return f"({index})" if " " in index or "-" in index else index
            case Op.NONNEG:
                left, symbol, right = as_comparison(part.attr)
                return f"({self.index(scope, left)} {symbol} {self.index(scope, right)})"
            case Op.VARIABLE:
                return str(scope.find(part.attr))
            case Op.LOAD:
                return self._load(scope, Access.of(part), text(args[2]), text(args[0]))
            case Op.CHECK:
                failed = self._any(args[1], text(args[1]))
                status = self.errors.setdefault(part.attr, len(self.errors) + 1)
                scope.function.uses_context = True
                scope.lines.append(f"if ({unwrap(failed)}) {dialect.report(status)}")
                return full(args[0], type)
            case Op.ANY:
                return self._any(args[0], text(args[0]))
            case Op.VECTOR:
                return dialect.vector(type, ("-" * (x.dtype == BOOL) + text(x) for x in args))
            case Op.SHUFFLE:
                width = max(arg.lanes for arg in args)
                sources = Type(type.dtype, width) if part.lanes > 1 else self.type(args[0])
                return self._shuffle(part, full(args[0], sources), full(args[1], sources), width)
            case Op.CAST | Op.CALL if part.attr in (None, "truncate"):
                return dialect.convert(text(args[0]), type)
            case Op.CALL:
                return self._call(part, [full(arg) for arg in args])
            case Op.BITCAST if part.lanes > 1:
                return dialect.reinterpret(text(args[0]), type)
            case Op.SELECT if args[0].lanes == 1:
                return f"({text(args[0])} ? {full(args[1])} : {full(args[2])})"
            case Op.SELECT:
                mask = full(args[0], type.mask)
                return self.helper("select", type, (), mask, full(args[1]), full(args[2]))
            case Op.NOT if part.dtype == BOOL:
                return f"~{full(args[0], type)}" if part.lanes > 1 else f"(!{text(args[0])})"
            case Op.AND | Op.OR | Op.XOR if part.dtype == BOOL:
                return f"({full(args[0], type)} {SYMBOLS[part.op]} {full(args[1], type)})"
            case _ if _needs_helper(part):
                operands = [Type(arg.dtype, part.lanes) for arg in args]
                # The calls that have a shift's own name take any count.
                name = f"plain_{part.op}" if part.op in (Op.SHL, Op.SHR) else part.op.value
                return self.helper(name, type, operands, *map(full, args))
            case Op.NEG:
                return f"(-{text(args[0])})"
        # C repeats a float scalar across a vector by itself.
        a, b = (text(arg) if dtypes.is_float(arg.dtype) else full(arg) for arg in args)
        result = f"({a} {SYMBOLS[part.op]} {b})"
        return dialect.comparison(result, type) if part.dtype == BOOL and part.lanes > 1 else result

    def _load(self, scope: Scope, access: Access, indirect: str, guard: str) -> str:
        type = Type(access.buffer.dtype, access.lanes)
        if access.lanes == 1:
            read = "{}[{}]".format(*self.address(scope, access, indirect))
        else:
            read = self.vector_access(scope, "load", access, indirect, guard)
        if access.guard is node.TRUE or access.guard.lanes > 1:
            return read
        zero = node.const(0, type.dtype)
        return f"({guard} ? {read} : {self._as(self.dialect.literal(zero), zero, type)})"

    def _any(self, mask: Node, text: str) -> str:
        return text if mask.lanes == 1 else self.helper("any", self.type(mask), (), text)

    def _shuffle(self, part: Node, a: str, b: str, width: int) -> str:
        type = self.type(part)
        if part.lanes == width:
            return self.dialect.shuffle(type, a, b, part.attr)
        lanes = [self.dialect.lane(a if pick < width else b, pick % width) for pick in part.attr]
        if part.lanes > 1:
            return self.dialect.vector(type, lanes)
        return f"({lanes[0]} != 0)" if part.dtype == BOOL else lanes[0]  # a mask's truth is -1

    def _call(self, part: Node, args: list[str]) -> str:
        operands = tuple(Type(arg.dtype, part.lanes) for arg in part.args)
        helper = Helper(part.attr, self.type(part), operands)
        if helper.name not in self.prelude.helpers and not has_instruction(self.machine, helper):
            parameters = [node.variable(n, *type) for n, type in zip("abc", operands, strict=False)]
            if body := formulas.define(part.attr, part.dtype, parameters):
                scope = _helper_scope(parameters)
                scope.count([body])
                scope.lines.append(f"return {unwrap(self.operand(scope, body, helper.result))};")
                helper.lines = scope.text()
        return f"{self.prelude.add(helper)}({', '.join(map(unwrap, args))})"

    def interleave(self, scope: Scope, calls: Sequence[Node]) -> None:
        """Compute these calls of one function now, in a helper that takes their steps in turns."""
        type = self.type(calls[0])
        names = "ab"[: len(calls[0].args)]
        helper = Helper(calls[0].attr, type, (type,) * len(names), ways=len(calls))
        if helper.name not in self.prelude.helpers:
            rows = [
                [node.variable(f"{n}[{way}]", *type) for n in names] for way in range(len(calls))
            ]
            bodies = [formulas.define(helper.operation, type.dtype, row) or row[0] for row in rows]
            inner = _helper_scope([parameter for row in rows for parameter in row])
            for steps in zip(*map(node.walk, bodies), strict=True):
                for step in steps if steps[0].args and steps[0].op is not Op.BITCAST else ():
                    inner.uses[step] = 2  # which gives it a name, and so a place in the order
                    self.value(inner, step)
            results = (unwrap(self.value(inner, body)) for body in bodies)
            inner.lines += [f"a[{way}] = {result};" for way, result in enumerate(results)]
            helper.lines = inner.text()
        arrays = []
        for column in zip(*(call.args for call in calls), strict=True):
            operands = [unwrap(self.operand(scope, operand, type)) for operand in column]
            arrays.append(scope.names.fresh(f"{helper.operation}_values"))
            scope.lines.append(f"{type} {arrays[-1]}[] = {{{', '.join(operands)}}};")
        scope.lines.append(f"{self.prelude.add(helper)}({', '.join(arrays)});")
        for way, call in enumerate(calls):
            scope.function.reads(call)
            scope.values[call] = f"{arrays[0]}[{way}]"


def _helper_scope(parameters: Sequence[Node]) -> Scope:
    scope = Function("", Names()).top
    scope.symbols = {parameter.attr: parameter.attr.name for parameter in parameters}
    return scope


def _needs_helper(part: Node) -> bool:
    """Whether C has no operator for it, or one that would work in the wrong type."""
    if not dtypes.is_integer(part.dtype):
        return part.op in (Op.FMA, Op.BITCAST)
    # A choice between small literals is an int, which is too narrow to shift by 32 or more.
    is_long_shift = part.op is Op.SHR and part.lanes == 1 and part.dtype.itemsize == 8
    return part.op is Op.BITCAST or part.op in _WRAPPING or is_long_shift
