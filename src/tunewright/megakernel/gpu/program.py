"""How a GPU's groups serve the ring, in the kernel IR.

The host publishes items in an order in which each comes after those that it needs.

- In *waves*, a launch has a group for each item of a wave, whose needs have all ended in earlier
  launches. No group waits for another, and nothing rests on the order of memory within a launch.
- *Resident* groups each take the next item, and wait until it is published and its needs have
  ended. The oldest item that is held can always run, so there is no deadlock. A group that runs out
  of patience in any wait makes all leave, and each keeps its item for the next launch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.nodes import Definition
from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.inlining import Inliner
from tunewright.megakernel.gpu.layout import WORD
from tunewright.megakernel.gpu.routines import Routine
from tunewright.megakernel.gpu.tables import Tables
from tunewright.megakernel.words import Cell, Operand, Word, repeat, variable, when

POINTS_IN_GROUP = 64
_USUAL_GROUPS = 256


def build_program(routines: Sequence[Routine], *, resident: bool) -> Definition:
    """The routines are numbered from 1. A slot whose number is 0 runs nothing.

    If one goes by points they all do, and a single thread then takes the part of a group.
    """
    program = _Resident(routines) if resident else _Waves(routines)
    build = program.builder
    groups = program.parameter("groups").cast(INT64).value
    by_points = any(routine.source.by_points for routine in routines)
    size = POINTS_IN_GROUP if by_points else 1
    span = build.span("group", build.constant(0), groups, _USUAL_GROUPS * size, size)
    with build.loop([span], kind="points" if by_points else "parallel"):
        program.serve(Word(build, span.start).cast(WORD))
    return build.finish()


class _Program:
    def __init__(self, routines: Sequence[Routine]) -> None:
        self.builder, self._routines = Builder("ring"), routines
        self.tables = Tables(self.builder)
        self.field, self.shared = self.tables.field, self.tables.shared

    def parameter(self, name: str) -> Word:
        return Word(self.builder, self.builder.scalar(name, WORD))

    def number(self, initial: Operand) -> Word:
        return variable(self.builder, initial, WORD)

    def flag(self, initial: Operand) -> Word:
        return variable(self.builder, initial, BOOL)

    def control(self, position: Operand) -> Cell:
        return self.shared("control", position)

    @contextmanager
    def needs(self, slot: Word, verdict: Word) -> Iterator[tuple[Cell, Word]]:
        """Loops over each one's status and stamp, for as long as the verdict is true."""
        count, step = self.field(slot, layout.NEED_COUNT), self.number(0)
        going = step < count
        with repeat(going, step, verdict):
            at = step * 2 + layout.NEEDS_AT
            need, stamp = self.field(slot, at), self.field(slot, at + 1)
            yield self.shared("progress", need, layout.STATUS), stamp
            step.set(step + 1)
            going.set(verdict & (step < count))

    def run(self, slot: Word, item: Word) -> None:
        """Its needs have ended."""
        flags, is_due = self.field(slot, layout.FLAGS), self.flag(True)
        with self.needs(slot, is_due) as (status, stamp):
            is_due.set(status.read().equals(stamp + p.DONE) | _has(flags, layout.FORGIVING))
        sound = is_due & ~_has(flags, layout.DOOMED)
        wanted = self.field(slot, layout.ROUTINE).where(sound, 0)
        share = (item - self.field(slot, layout.FIRST_ITEM)).value
        for number, routine in enumerate(self._routines, 1):
            with when(wanted.equals(number), sound):
                sound.value = Inliner(self.builder, self.tables, routine, slot).run_share(share)
        self._arrive(slot, flags, is_due, sound)

    def _arrive(self, slot: Word, flags: Word, is_due: Word, sound: Word) -> None:
        """The last share to arrive ends the slot. One word tells it whether any has failed."""
        shares = self.field(slot, layout.SHARES)  # Soon the slot may be another task's.
        own = self.number(1).where(sound, 1 + layout.FAILED_SHARE)
        arrivals = self.shared("progress", slot, layout.ARRIVALS)
        total = arrivals.atomic("add", own, "acq_rel") + own
        with when((total & layout.MOST_SHARES).equals(shares)):
            arrivals.write(0)
            is_done = total.equals(shares)
            self._count(slot, flags, is_due, is_done)
            status = self.field(slot, layout.STAMP) + self.number(p.DONE).where(is_done, p.FAULT)
            for table in ("progress", "outcomes"):
                self.shared(table, slot, layout.STATUS).release(status)

    def _count(self, slot: Word, flags: Word, is_due: Word, is_done: Word) -> None:
        with when(is_done & _has(flags, layout.LAST)):
            self.control(self.field(slot, layout.OPCODE) + p.BY_OPCODE).atomic("add", 1)
            self.control(self.field(slot, layout.TENANT) + p.BY_TENANT).atomic("add", 1)
        with when(~is_done & (is_due | _has(flags, layout.FIRST))):
            self.control(self.number(p.FAULTS).where(is_due, p.SKIPS)).atomic("add", 1)
        self.control(layout.ENDED_SLOTS).atomic("add", 1)


class _Waves(_Program):
    def serve(self, group: Word) -> None:
        item = self.parameter("first") + group
        self.run(self.tables.slot_of(item), item)


class _Resident(_Program):
    def __init__(self, routines: Sequence[Routine]) -> None:
        super().__init__(routines)
        names = "launch", "patience", "item_mask"
        self._launch, self._patience, self._item_mask = map(self.parameter, names)

    def serve(self, group: Word) -> None:
        held = self.control(group + layout.HELD_AT)
        going, item = self.flag(True), held.read()
        with repeat(going, item):
            going.set(self._await_item(item))
            with when(going, going, item):
                slot = self.tables.slot_of(item & self._item_mask)
                going.set(self._await_needs(slot))
                with when(going, going, item):
                    self.run(slot, item)
                    item.set(self.control(layout.NEXT_ITEM).atomic("add", 1))
                    going.set(self._stays())
        held.write(item)

    def _await_item(self, item: Word) -> Word:
        """The host's memory is far away. The group that is next in line watches it for all."""

        def look() -> tuple[Word, Word]:
            known = self.control(layout.KNOWN_ITEMS).acquire()
            with when(known.equals(item), known):
                # The host publishes its last item before it says to stop.
                stop = self.shared("orders", layout.STOP).acquire()
                known.set(self.shared("orders", layout.PUBLISHED).acquire())
                with when(known.differs(item)):
                    self.control(layout.KNOWN_ITEMS).release(known)
                with when(known.equals(item) & stop.differs(0)):
                    self.control(layout.STOPPED).write(1)
            return item - known < 0, self.control(layout.STOPPED).read().equals(0)  # Items wrap.

        return self._await(look)

    def _await_needs(self, slot: Word) -> Word:
        def look() -> tuple[Word, Word]:
            return (status.acquire() & ~p.STATE_MASK).equals(stamp), self.flag(True)

        ended = self.flag(True)
        with self.needs(slot, ended) as (status, stamp):
            ended.set(self._await(look))
        return ended

    def _await(self, look: Callable[[], tuple[Word, Word]]) -> Word:
        """Whether it has come. `look` gives that, and whether it is worth waiting for."""
        going, has_come, polls = self.flag(True), self.flag(False), self.number(0)
        with repeat(going, has_come, polls):
            found, may_come = look()
            has_come.set(found)
            going.set(~found & may_come)
            polls.set(polls + 1)
            with when(going, going):
                with when(polls >= self._patience):
                    self.control(layout.LEAVING).write(self._launch)
                going.set(self._stays())
        return has_come

    def _stays(self) -> Word:
        return self.control(layout.LEAVING).read().differs(self._launch)


def _has(flags: Word, flag: int) -> Word:
    return (flags & flag).differs(0)
