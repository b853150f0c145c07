"""The memory plan. Kernels never allocate: every buffer is on the stack or in one workspace.

The workspace starts with the tensors that pass between kernels, which share space when their
lifetimes do not meet. After them each thread has a scratch area for what is computed inside loops.
"""

from dataclasses import dataclass, field

from codegen import ir
from codegen.arena import pack
from codegen.ir import Allocate, Buffer, Kernel, Program
from schedules.machine import CACHE_LINE
from te.index import ZERO, Index, Kind, extreme
from te.node import Op

_GROUP_STACK_BYTES = 256 * 1024  # a CPU device runs a whole work-group on one thread's stack


@dataclass
class Plan:
    shared: dict[Buffer, Index] = field(default_factory=dict)  # byte offsets
    scratch: dict[Buffer, Index] = field(default_factory=dict)
    shared_bytes: Index = ZERO
    scratch_bytes: Index = ZERO  # for each thread
    scratch_of: dict[Kernel, Index] = field(default_factory=dict)  # the same, for one kernel


def plan_memory(program: Program) -> Plan:
    """The plan for what passes between kernels. `place_scratch` adds each kernel's own buffers."""
    lifetimes = _lifetimes(program)
    offsets, size = pack([aligned_bytes(x) for x in lifetimes], list(lifetimes.values()))
    return Plan(dict(zip(lifetimes, offsets, strict=True)), shared_bytes=size)


def aligned_bytes(buffer: Buffer) -> Index:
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


def place_scratch(plan: Plan, kernel: Kernel, stack_bytes: int) -> None:
    """The kernel must have been through the passes, which turn some buffers into registers."""
    allocated = (s.buffer for s in ir.statements(kernel.body) if isinstance(s, Allocate))
    buffers = dict.fromkeys(buffer for buffer in allocated if not buffer.is_local)
    room = min(stack_bytes, _GROUP_STACK_BYTES // (kernel.grid.size if kernel.grid else 1))
    offset = ZERO
    for buffer in sorted(buffers, key=lambda buffer: buffer.bytes.hi):
        if buffer.size.value is not None and buffer.bytes.const <= room:
            room -= buffer.bytes.const
        else:
            plan.scratch[buffer] = offset
            offset += aligned_bytes(buffer)
    is_new = offset not in plan.scratch_of.values()
    plan.scratch_of[kernel] = offset
    if is_new:
        plan.scratch_bytes = extreme(Kind.MAX, plan.scratch_of.values())
