"""Decides how a kernel with known tile sizes runs: what is kept in scratch, and in which loops.

Tile values are not computed where they stand. They fuse into the loop nest of the store that
needs them, unless they are given a buffer, and with it a nest of their own.
"""

from __future__ import annotations

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.schedule.chains import lay_chain_across
from tunewright.backends.cpu.schedule.nesting import plan_nests
from tunewright.backends.cpu.schedule.private_atomics import privatise_atomics
from tunewright.backends.cpu.schedule.records import Schedule
from tunewright.backends.cpu.schedule.reuse import reuse_between_groups
from tunewright.backends.cpu.schedule.staging import stage
from tunewright.backends.cpu.schedule.turning import turnable_products
from tunewright.backends.cpu.targets import Target
from tunewright.ir.nodes import Definition


def make_schedule(definition: Definition, target: Target, knobs: Knobs) -> Schedule:
    schedule = Schedule(definition, turned=turnable_products(definition) if knobs.turned else {})
    stage(schedule)
    if knobs.chained:
        lay_chain_across(schedule, target)
    privatise_atomics(schedule)
    plan_nests(schedule, target, knobs)  # It packs operands, which adds buffers.
    reuse_between_groups(schedule)  # Last, since packed operands are what is most worth keeping.
    return schedule
