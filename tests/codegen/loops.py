"""A schedule's loops after all passes, for a machine that is the same everywhere."""

from codegen.lowering import lower
from codegen.passes import optimize
from schedules.machine import INSTRUCTION_SETS

MACHINE = INSTRUCTION_SETS["avx2"]


def program(inputs, schedule):
    lowered = lower(schedule, schedule.stages, inputs, list(schedule.results), [], MACHINE)
    return optimize(lowered, MACHINE)
