"""Imagined OpenCL devices, and what can be checked of their programs without running them."""

import random

from codegen import ir
from codegen.lowering import lower
from schedules.machine import Machine, WorkGroups
from te.node import Op
from te.signature import Signature
from tensorc.generation import Programs
from tests.codegen.loops import optimize


def gpu(items=1024, local_bytes=32 * 1024, cores=16, extents=None):
    limits = WorkGroups(True, items, extents or (items,) * 3, local_bytes, has_float64=False)
    return Machine("opencl", vector_bytes=16, registers=16, cores=cores, groups=limits)


def small_gpu(seed):
    pick = random.Random(f"device {seed}").choice
    items = pick((1, 64, 100, 256))
    extents = pick((None, None, (items, 1, 1), (min(items, 16),) * 3))
    return gpu(items, 16 * 1024, pick((1, 16, 128)), extents)


def lowered(inputs, schedule, machine):
    """The main program, as it is just before it is printed."""
    signature = Signature(inputs, schedule.outputs)
    programs = Programs(signature, schedule, machine)
    read = [*signature.inputs, *programs.constants, *programs.folded]
    written = list(programs.schedule.results)
    program = lower(programs.schedule, programs.late, read, written, signature.sizes, machine)
    return optimize(program, machine)


def assert_barriers_are_uniform(program):
    """Nothing that decides whether a barrier is reached differs within a group."""
    for kernel in program.kernels:
        for statement in ir.statements(kernel.body):
            if isinstance(statement, ir.For) and ir.barriers(statement.body):
                assert kernel.grid.varying.isdisjoint(statement.start.vars | statement.stop.vars)
            if isinstance(statement, ir.If) and ir.barriers((statement,)):
                assert kernel.grid.varying.isdisjoint(statement.condition.vars)
                deciding = ir.nodes((ir.If(statement.condition, ()),))
                assert not any(part.op in (Op.LOAD, Op.VARIABLE) for part in deciding)
