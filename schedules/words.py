"""Sums of products of small integers, computed on 32-bit words that each hold several terms.

Pairs of int16 have room for a byte less its zero point. Four bytes have not, so the zero points
are taken off after the sum: Σ(a - p)(b - q) = Σab - q Σa - p Σb + npq. Integers wrap, so every
form gives the same bits.
"""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from schedules import forms
from schedules.caching import by_window, check_divisible, hand_over, renamed, safe_outside
from schedules.forms import INT8, INT16
from te import dtypes, node
from te.bounds import doubtful_parts
from te.dtypes import INT32, UINT8, UINT16, DType
from te.functions import SMALL_BYTE
from te.index import Index, Kind, Var, product
from te.node import Node, Op
from te.reduction import Reduction, builtin_reducer
from te.tensor import Tensor, reduce_axes
from te.value_ranges import value_range

if TYPE_CHECKING:
    from schedules.stage import Stage

_STEP = "pack its terms"
_MAX_WIDENINGS = 6  # stages between a product and the bytes that it reads


class Packed(NamedTuple):
    """The words of each factor, and the int32 sums of their products."""

    first: Tensor
    second: Tensor
    sums: Tensor


class _Factor(NamedTuple):
    """`value - zero`. Both have one type of 8 bits, or `value` is int16 and `zero` is 0."""

    value: Node
    zero: Node

    def as_type(self, dtype: DType) -> _Factor:
        """The same difference. Flipping the top bit of both turns int8 to uint8, and back."""
        if dtype == self.value.dtype:
            return self
        if dtype == INT16:
            value, zero = (node.cast(x, INT16) for x in self)
            return _Factor(_subtract(value, zero), node.const(0, INT16))
        top = node.cast(node.const(128, UINT8), dtype)
        return _Factor(*(node.apply(Op.XOR, node.cast(x, dtype), top) for x in self))


def is_integer_product(body: Node) -> bool:
    """Whether it is a sum of products of two operands, in integers of up to 32 bits."""
    is_product = forms.factors(body) is not None and body.args[1].op is Op.MUL
    if not (is_product and dtypes.is_integer(body.dtype) and body.dtype.itemsize <= 4):
        return False
    return body.attr.reducer is builtin_reducer("sum", body.dtype)


def pack_terms(stage: Stage, form: str) -> Packed:
    check_divisible(stage, _STEP)
    if not isinstance(form, str) or form not in forms.WORDS:
        stage.refuse(_STEP, f"the form must be one of {tuple(forms.WORDS)}, but is {form!r}")
    if not (is_integer_product(stage.body) and reduce_axes(stage.body)):
        stage.refuse(_STEP, "that needs a sum of products of two integers of up to 32 bits")
    _inline_widenings(stage, _MAX_WIDENINGS)
    terms = reduce_axes(stage.body)
    a, b = (_factor(side, terms) for side in stage.body.args[1].args)
    if not (a and b) or (form != "pairs" and INT16 in (a.value.dtype, b.value.dtype)):
        needed = "a byte, or one less a zero point of its type" + ", or int16" * (form == "pairs")
        stage.refuse(_STEP, f"each factor must be {needed}")
    is_swapped = form == "mixed_bytes" and _cost(stage, b, a) < _cost(stage, a, b)
    if form == "small_bytes":
        is_swapped = not _is_small(b.value)
        if is_swapped and not _is_small(a.value):
            stage.refuse(_STEP, f"one factor must be an int8 that is clipped to ±{SMALL_BYTE}")
    a, b = (b, a) if is_swapped else (a, b)
    a, b = map(_Factor.as_type, (a, b), forms.WORDS[form], strict=True)

    # Neighbouring taps belong to different windows, so words along them cannot be shared.
    taps = {window.tap for x in (a, b) for window in forms.windows(x.value, terms)}
    along = max(terms, key=lambda k: (k.extent.hi > 1, k not in taps, k.extent.hi))
    word = Var(along.name, along.extent.ceildiv(INT32.itemsize // a.value.dtype.itemsize))
    words = [_words(stage, x.value, along, word) for x in (a, b)]
    dot = node.make(Op.CALL, INT32, words, f"dot_{form}")
    sums = _sum(dot, [word if k is along else k for k in terms])

    excess = _excess(stage, a, b)
    if excess is None and stage.tensor.dtype == INT32:
        hand_over(stage, stage, sums)
        stage.trace.register(*reduce_axes(sums))
        tensor = stage.tensor
    else:
        total = _stored(stage, "sums", sums, [(axis, axis.index) for axis in stage.axis_vars])
        tensor = total.attr
        if excess:  # the sums are read last, so that they are what is fused with this stage
            total = node.apply(Op.ADD, node.apply(Op.NEG, excess), total)
        hand_over(stage, stage.schedule[tensor], node.cast(total, stage.tensor.dtype))
    first, second = (x.attr for x in (words[::-1] if is_swapped else words))
    return Packed(first, second, tensor)


def _inline_widenings(stage: Stage, depth: int) -> None:
    """Bring the stages that widen, centre, pad or move bytes into the formula."""
    for producer in stage.schedule.producers(stage.inputs):
        dtype = producer.tensor.dtype
        is_wide = dtypes.is_integer(dtype) and dtype.itemsize > 1
        if not (depth and is_wide) or producer.is_pinned or producer.is_reduction:
            continue
        _inline_widenings(producer, depth - 1)
        factor = not producer.inlined and _factor(producer.body, ())
        if factor and not any(dtypes.is_float(part.dtype) for part in node.walk(factor.value)):
            producer.compute_inline()


def _factor(part: Node, terms: Collection[Var], inside: Node = node.TRUE) -> _Factor | None:
    """`part`, where `inside` holds, as a difference whose zero point is the same for all terms."""
    if not dtypes.is_integer(part.dtype):
        return None
    # A narrower unsigned type would turn a negative difference into another number.
    keeps_value = part.dtype in (INT16, INT32) or part.dtype.itemsize == 4
    if keeps_value and part.op is Op.CAST and (inner := _factor(part.args[0], terms, inside)):
        return inner
    is_padded = keeps_value and part.op is Op.SELECT and part.args[2].value == 0
    if is_padded and (inner := _factor(part.args[1], terms, node.all_of((inside, part.args[0])))):
        return inner._replace(value=node.select(part.args[0], *inner))
    if keeps_value and part.op is Op.SUB and (inner := _factor(part.args[0], terms, inside)):
        zero = _zero_point(part.args[1], inner.value.dtype, inside)
        if zero and zero.vars.isdisjoint(terms) and inner.zero.value == 0:
            return inner._replace(zero=zero)
    return _Factor(part, node.const(0, part.dtype)) if part.dtype in (INT8, UINT8, INT16) else None


def _zero_point(part: Node, dtype: DType, inside: Node) -> Node | None:
    """`part` in the 8-bit `dtype`, if it is a value of that type."""
    if dtype.itemsize > 1:
        return None
    if part.value is not None:
        low, high = dtypes.limits(dtype)
        return node.cast(part, dtype) if low <= int(part.value) <= high else None
    if part.op is not Op.CAST or part.args[0].dtype != dtype:
        return None
    # Inlining has put it under the padding's condition, which it may not need.
    plain = node.replace(part.args[0], dict.fromkeys(node.conjuncts(inside), node.TRUE))
    return part.args[0] if doubtful_parts(plain) else plain


def _is_small(value: Node) -> bool:
    low, high = value_range(value)
    return value.dtype == INT8 and max(-low.lo, high.hi) <= SMALL_BYTE


def _cost(stage: Stage, unsigned: _Factor, signed: _Factor) -> tuple[bool, int]:
    """What counts against making one of two factors the unsigned one."""
    a, b = unsigned.as_type(UINT8), signed.as_type(INT8)

    def is_constant(x: _Factor) -> bool:
        return all(stage.schedule.is_constant(load.attr) for load in node.loads(x.value))

    # Without the instruction, signed bytes take longer to unpack, which tells if each is used once.
    is_streamed = is_constant(b) and (a.value.vars - b.value.vars).isdisjoint(stage.axis_vars)
    return is_streamed, sum(y.zero.value != 0 and not is_constant(x) for x, y in ((a, b), (b, a)))


def _words(stage: Stage, value: Node, along: Var, word: Var) -> Node:
    """A read of a new stage, which holds the terms of each `word`, and zeros after the last."""
    terms = [word if k is along else k for k in reduce_axes(stage.body)]
    value = safe_outside(stage, value)
    bits, parts = 8 * value.dtype.itemsize, list[Node]()
    for shift in range(0, 32, bits):
        position = word.index * (32 // bits) + shift // bits
        exists = node.nonneg(along.extent - 1 - position) if shift else node.TRUE
        term = node.guarded(node.substitute(value, {along: along.start + position}), exists)
        term = node.select(exists, term, node.const(0, value.dtype))
        term = node.cast(node.cast(term, UINT8 if bits == 8 else UINT16), INT32)
        parts.append(node.apply(Op.SHL, term, node.const(shift, INT32)) if shift else term)
    joined = reduce(lambda x, y: node.apply(Op.OR, x, y), parts)

    joined, axes = _own_axes(stage, joined, terms)
    slides = forms.windows(value, reduce_axes(stage.body))
    for window in forms.windows(joined, terms):
        used = {var for var, _ in axes}
        if used >= set(window[:2]) and (merged := by_window(joined, window.position)):
            joined = merged[1]
            axes = [*(x for x in axes if x[0] not in window[:2]), (merged[0], window.position)]
    main = max(node.loads(joined), key=lambda load: len(load.vars), default=joined)
    dims = {var: dim for dim, index in enumerate(main.args[1:]) for var in index.vars}
    if slides or all(stage.schedule.is_constant(load.attr) for load in node.loads(value)):
        dims[word] = len(main.args)
    axes.sort(key=lambda axis: (dims.get(axis[0], -1), axis[0] in terms))
    name = getattr(main.attr, "name", stage.name) if main.op is Op.LOAD else stage.name
    return _stored(stage, "words", joined, axes, name)


def _excess(stage: Stage, a: _Factor, b: _Factor) -> Node | None:
    """How far the sum of the values' products is above that of the factors'."""
    terms, parts = reduce_axes(stage.body), list[Node]()
    for mine, theirs in ((a, b), (b, a)):
        if theirs.zero.value != 0:
            total = _sum(node.cast(mine.value, INT32), terms)
            total = _stored(stage, "totals", *_own_axes(stage, total, ()))
            if not parts:
                count = node.cast(node.index(product(k.extent for k in terms)), INT32)
                is_centred = mine.zero.value == 0
                offset = node.apply(Op.MUL, count, node.cast(mine.zero, INT32))
                total = total if is_centred else _subtract(total, offset)
            parts.append(node.apply(Op.MUL, node.cast(theirs.zero, INT32), total))
    return reduce(lambda x, y: node.apply(Op.ADD, x, y), parts) if parts else None


def _own_axes(
    stage: Stage, value: Node, terms: Sequence[Var]
) -> tuple[Node, list[tuple[Var, Index]]]:
    """`value` on the axes that it varies along, each with its position in the stage's loops."""
    axes = [(var, var.index) for var in (*stage.axis_vars, *terms) if var in value.vars]
    atoms = {x for part in node.walk(value) if part.op is Op.INDEX for x in part.attr.atoms()}
    for place, (var, index) in enumerate(axes):  # the outputs of a group read the same channels
        sizes = {x.args[1].value for x in atoms if x.kind is Kind.DIV and x.args[0] is index}
        if var not in terms and len(sizes) == 1 and (size := sizes.pop()):
            group = Var(var.name, var.extent.ceildiv(size))
            grouped = node.substitute(value, {var: group.index * size})
            if node.substitute(grouped, {group: index // size}) is value:
                value, axes[place] = grouped, (group, index // size)
    return value, axes


def _stored(
    stage: Stage, role: str, value: Node, axes: Sequence[tuple[Var, Index]], name: str = ""
) -> Node:
    """A read of `value` from a new stage."""
    new = stage.schedule.add(f"{name or stage.name}_{role}", *renamed([x for x, _ in axes], value))
    new.move(stage.place)
    return node.load(new.tensor, (position - var.start for var, position in axes))


def _sum(value: Node, terms: Sequence[Var]) -> Node:
    """The sum over copies of `terms`, since no two stages share a loop."""
    axes, value = renamed(terms, value)
    return Reduction(builtin_reducer("sum", INT32), tuple(axes), (INT32,)).of(node.TRUE, value)


def _subtract(a: Node, b: Node) -> Node:
    return a if b.value == 0 else node.apply(Op.SUB, a, b)
