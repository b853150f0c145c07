"""The rule that holds after every step: a stage is computed wherever it is read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from schedules.loops import LoopKind
from te.errors import ScheduleError

if TYPE_CHECKING:
    from schedules.stage import Stage


def check_placement(changed: Iterable[Stage]) -> None:
    """Refuse the state unless each stage nested with `changed` encloses all of its readers."""
    hosts = list({stage.root: None for stage in changed})
    for host in hosts:
        hosts += host.guests
    # Where a reader runs can be asked only once every place is known to exist.
    for check in (_check_place, _check_readers):
        for host in hosts:
            for guest in host.guests:
                check(guest, host)


def _refusal(guest: Stage) -> str:
    assert guest.place is not None
    host, loop = guest.place
    return f"{guest.name!r} cannot be computed at the loop {loop.name!r} of {host.name!r}"


def _check_place(guest: Stage, host: Stage) -> None:
    assert guest.place is not None
    loop, where = guest.place.loop, _refusal(guest)
    if loop not in host.loop_vars:
        raise ScheduleError(f"{where}, which this step removes; make this step before compute_at")
    enclosing = host.loop_vars[: host.loop_vars.index(loop) + 1]
    for outer in enclosing:
        if host.kinds.get(outer) is LoopKind.VECTORIZED:
            raise ScheduleError(
                f"{where} while {outer.name!r} is vectorized; compute it at a loop outside that"
            )
    for own, binding in guest.bindings.items():
        if binding.is_group:
            raise ScheduleError(
                f"{where} while its loop {own.name!r} is bound to {binding}: other groups would "
                f"read what it has not written yet; bind the loops of {host.root.name!r} to groups"
            )
        if guest.scope == "private":
            raise ScheduleError(
                f"{where} while its loop {own.name!r} is bound to {binding}: it is private, so "
                'each work-item would have just a part of it; use the scope "shared"'
            )


def _check_readers(guest: Stage, host: Stage) -> None:
    for reader in guest.readers:
        if reader is not host and guest.place not in reader.enclosing_loops():
            raise ScheduleError(
                f"{_refusal(guest)}, because {reader.name!r} reads it from outside that loop; "
                f"first inline {reader.name!r} or compute it inside the loop, or choose a loop "
                "further out"
            )
