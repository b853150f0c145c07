"""The memory plan. Kernels never allocate: every buffer is on the stack or in one workspace.

The workspace starts with the tensors that pass between kernels, which share space when their
lifetimes do not meet. After them each thread has a scratch area for what is computed inside loops.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from codegen import ir
from codegen.ir import Allocate, Buffer, Kernel, Program
from schedules.machine import CACHE_LINE
from te.index import ZERO, Index, maximum
from te.node import Op
from te.ranges import proves

_STACK_BYTES = 24 * 1024  # for all of a kernel's buffers, since a thread may have little
_GROUP_STACK_BYTES = 256 * 1024  # a CPU device runs a whole work-group on one thread's stack


@dataclass
class Plan:
    shared: dict[Buffer, Index] = field(default_factory=dict)  # byte offsets
    scratch: dict[Buffer, Index] = field(default_factory=dict)
    shared_bytes: Index = ZERO
    scratch_bytes: Index = ZERO  # for each thread
    scratch_of: dict[Kernel, Index] = field(default_factory=dict)  # the same, for one kernel


def plan_memory(program: Program) -> Plan:
    plan = Plan()
    _place_shared(plan, _lifetimes(program))
    for kernel in program.kernels:
        _place_scratch(plan, kernel)
    return plan


def _aligned(buffer: Buffer) -> Index:
    return buffer.bytes.ceildiv(CACHE_LINE) * CACHE_LINE


def _lifetimes(program: Program) -> dict[Buffer, range]:
    """The kernels from each shared buffer's first use to its last."""
    lifetimes: dict[Buffer, range] = {}
    arguments = {*program.inputs, *program.outputs}
    for step, kernel in enumerate(program.kernels):
        local = {s.buffer for s in ir.statements(kernel.body) if isinstance(s, Allocate)}
        for part in ir.nodes(kernel.body):
            if part.op is Op.LOAD and part.attr not in arguments and part.attr not in local:
                first = lifetimes[part.attr].start if part.attr in lifetimes else step
                lifetimes[part.attr] = range(first, step + 1)
    return lifetimes


def _place_shared(plan: Plan, lifetimes: dict[Buffer, range]) -> None:
    # Buffers of fixed size go largest first, each into the lowest gap that is free all its life.
    fixed = [buffer for buffer in lifetimes if buffer.size.value is not None]
    taken: dict[int, list[tuple[int, int]]] = {}
    for buffer in sorted(fixed, key=lambda buffer: -buffer.bytes.const):
        offset, size = 0, _aligned(buffer).const
        for start, stop in sorted({part for t in lifetimes[buffer] for part in taken.get(t, ())}):
            if offset + size > start:
                offset = max(offset, stop)
        for step in lifetimes[buffer]:
            taken.setdefault(step, []).append((offset, offset + size))
        plan.shared[buffer] = Index.of(offset)
        plan.shared_bytes = maximum(plan.shared_bytes, offset + size)

    # The others take over the place of an earlier one that is sure to be large enough.
    slots: list[tuple[Index, Buffer, int]] = []  # offset, first owner, when it is free again
    for buffer, life in lifetimes.items():
        if buffer in plan.shared:
            continue
        free = (s for s in slots if s[2] <= life.start and proves(s[1].bytes - buffer.bytes))
        if slot := next(free, None):
            slots.remove(slot)
        else:
            slot = (plan.shared_bytes, buffer, 0)
            plan.shared_bytes += _aligned(buffer)
        plan.shared[buffer] = slot[0]
        slots.append((slot[0], slot[1], life.stop))


def _place_scratch(plan: Plan, kernel: Kernel) -> None:
    allocated = (s.buffer for s in ir.statements(kernel.body) if isinstance(s, Allocate))
    buffers = dict.fromkeys(buffer for buffer in allocated if not buffer.is_local)
    room = min(_STACK_BYTES, _GROUP_STACK_BYTES // (kernel.grid.size if kernel.grid else 1))
    offset = ZERO
    for buffer in sorted(buffers, key=lambda buffer: buffer.bytes.hi):
        if buffer.size.value is not None and buffer.bytes.const <= room:
            room -= buffer.bytes.const
        else:
            plan.scratch[buffer] = offset
            offset += _aligned(buffer)
    plan.scratch_of[kernel] = offset
    plan.scratch_bytes = maximum(plan.scratch_bytes, offset)
