"""The control block's counters, by name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tunewright.megakernel import protocol as p
from tunewright.megakernel.ring import Counters


class Report(NamedTuple):
    """A snapshot. Each task that was submitted is in one of the first six counts."""

    queued: int
    running: int
    done: int
    faults: int
    skipped: int
    """Tasks that did not run, because a dependency failed or was cancelled."""
    cancelled: int
    by_opcode: dict[str, int]
    """The tasks done, by their op's name."""
    by_tenant: dict[Hashable, int]
    """The tasks done. Those without a tenant are under None."""
    idle_share: float
    """The part of the workers' time so far that went to no task."""
    stalled: bool


def report_of(
    counters: Counters, names: Sequence[str], tenants: Mapping[int, Hashable], stall: float
) -> Report:
    control = counters.control
    by_opcode: dict[str, int] = {}
    for opcode, name in enumerate(names):
        if (count := control[p.BY_OPCODE + opcode]) and opcode != p.Opcode.JOIN:
            by_opcode[name] = by_opcode.get(name, 0) + count
    by_tenant = {name: n for slot, name in tenants.items() if (n := control[p.BY_TENANT + slot])}
    return Report(
        queued=max(control[p.EPOCH] - control[p.TAKEN], 0),
        running=max(control[p.TAKEN] - control[p.FINISHED], 0),
        done=sum(by_opcode.values()),
        faults=control[p.FAULTS],
        skipped=control[p.SKIPS],
        cancelled=control[p.CANCELLATIONS],
        by_opcode=by_opcode,
        by_tenant=by_tenant,
        idle_share=counters.idle_share,
        stalled=counters.quiet_seconds > stall,
    )
