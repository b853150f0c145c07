"""Finding those that can measure for a target."""

from dataclasses import replace
from typing import NamedTuple

from schedules.machine import Machine
from targets.c import host
from targets.c.named import VARIANTS
from targets.c.target import C
from targets.opencl.target import OpenCL, opencl_devices
from te.errors import SettingError
from tensorc import driver
from tensorc.tuning.jobs import Limits, Runner, Setup
from tensorc.tuning.platforms import Platform, processor_name
from tensorc.tuning.pool import Pool


class Measurers(NamedTuple):
    runner: Runner
    platform: Platform
    machine: Machine


def start(target: str | OpenCL, scheduler: str | None, limits: Limits) -> Measurers:
    is_named = isinstance(target, str) and target in VARIANTS
    if scheduler is None:
        return _here(_named_here(str(target)) if is_named else driver.as_target(target))

    from tensorc.tuning.cluster import Cluster

    wanted = None
    if is_named:
        setup = Setup("c", environment=(("TENSORC_ISA", driver.machine(target).name),))
    elif target == "opencl":  # there need be no device here
        setup = Setup("opencl")
    else:
        own = driver.as_target(target)
        wanted, setup = Platform.here(own), _setup(own)
        if wanted.device:
            setup = Setup("opencl", wanted.device, wanted.family)
    cluster = Cluster(scheduler, setup, wanted, limits)
    return Measurers(cluster, cluster.platform, cluster.machine)


def _here(target: C | OpenCL) -> Measurers:
    platform = replace(Platform.here(target), processor=processor_name())
    if isinstance(target, C):
        target.compiler  # noqa: B018  (a missing one is the caller's error, and not a trial's)
    return Measurers(Pool(_setup(target)), platform, target.machine)


def _named_here(name: str) -> C:
    target, variant = C(), VARIANTS[name]
    if variant.machine.name not in host.instruction_sets():
        raise SettingError(
            f"this machine cannot run {name!r}; tune on one that can, or give the scheduler of a "
            "cluster that has one"
        )
    target.machine = Platform.here(target).adopted_by(variant.machine)
    return target


def _setup(target: C | OpenCL) -> Setup:
    platform = Platform.here(target)
    if isinstance(target, OpenCL):
        labels = opencl_devices()
        if target.identity not in labels:
            raise SettingError(f"a worker cannot open {target.identity}; choose one of {labels}")
        return Setup("opencl", labels.index(target.identity), platform.family)
    settings = {"TENSORC_ISA": platform.isa, "TENSORC_NUM_THREADS": str(platform.threads)}
    return Setup("c", environment=tuple(settings.items()))
