"""A schedule's loops after all passes, for a machine that is the same everywhere."""

from dataclasses import replace

from codegen.lowering import lower
from codegen.passes import optimize_kernel
from schedules.machine import INSTRUCTION_SETS

MACHINE = INSTRUCTION_SETS["avx2"]


def optimize(lowered, machine):
    return replace(lowered, kernels=[optimize_kernel(x, machine) for x in lowered.kernels])


def program(inputs, schedule):
    lowered = lower(schedule, schedule.stages, inputs, list(schedule.results), [], MACHINE)
    return optimize(lowered, MACHINE)
