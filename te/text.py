"""Expressions as Python-like text, for people."""

from te.index import Index, Var
from te.node import TRUE, Node, Op, walk

_MAX_LENGTH = 2000  # a shared operand is printed at each use, which could otherwise double forever

SYMBOLS = {
    Op.ADD: "+",
    Op.SUB: "-",
    Op.MUL: "*",
    Op.DIV: "/",
    Op.FLOORDIV: "//",
    Op.MOD: "%",
    Op.AND: "&",
    Op.OR: "|",
    Op.XOR: "^",
    Op.SHL: "<<",
    Op.SHR: ">>",
    Op.LT: "<",
    Op.LE: "<=",
    Op.EQ: "==",
    Op.NE: "!=",
}


def show(root: Node) -> str:
    text: dict[Node, str] = {}
    for node in walk(root):
        shown = _show(node, [text[arg] for arg in node.args])
        text[node] = shown if len(shown) <= _MAX_LENGTH else "..."
    return unwrap(text[root])


def show_range(var: Var) -> str:
    return f"range({var.stop})" if var.start.value == 0 else f"range({var.start}, {var.stop})"


def show_shape(dims: tuple[Index, ...]) -> str:
    return str(tuple(dims))


def show_kind(value: object) -> str:
    """What a user passed, where its text could be long: "a list", "an int" or "None"."""
    kind = "NumPy array" if type(value).__name__ == "ndarray" else type(value).__name__
    return "None" if value is None else f"{'an' if kind[0] in 'aeiouAEIOU' else 'a'} {kind}"


def as_comparison(value: Index) -> tuple[Index, str, Index]:
    """`value >= 0` as `left symbol right`, with no negative terms."""
    negative = sum((atom.index * -scale for atom, scale in value.terms if scale < 0), Index.of(0))
    positive = value + negative
    if negative.terms and (positive.is_size or not negative.is_size):
        return negative, "<", positive + 1
    return positive - positive.const, ">=", negative - positive.const


def unwrap(text: str) -> str:
    """`text` without parentheses that enclose all of it."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < position == len(text) - 1 else text
    return text


def _show(node: Node, args: list[str]) -> str:
    if node.op in SYMBOLS:
        return f"({args[0]} {SYMBOLS[node.op]} {args[1]})"
    bare = [unwrap(arg) for arg in args]
    match node.op:
        case Op.CONST:
            return str(node.value)
        case Op.INDEX:
            return f"({node.attr})" if " " in str(node.attr) else str(node.attr)
        case Op.NONNEG:
            return "({} {} {})".format(*as_comparison(node.attr))
        case Op.VARIABLE:
            return str(node.attr.name)
        case Op.LOAD:
            access = f"{node.attr.name}[{', '.join(bare[1:]) or '()'}]"
            return access if node.args[0] is TRUE else f"({access} if {bare[0]} else 0)"
        case Op.CHECK:
            return args[0]
        case Op.SELECT:
            return f"({args[1]} if {bare[0]} else {args[2]})"
        case Op.REDUCE:
            reducer, axes = node.attr.reducer, node.attr.axes
            loops = "".join(f" for {axis.name} in {show_range(axis)}" for axis in axes)
            where = "" if node.args[0] is TRUE else f" if {bare[0]}"
            return f"{reducer.name}({', '.join(bare[1:])}{loops}{where})"
    name = {Op.CAST: node.dtype.name, Op.CALL: node.attr}.get(node.op, node.op.value)
    return f"{name}({', '.join(bare)})"
