"""Builds the program that the CPU's workers run, in the kernel IR.

Its parameters are the slots, the control block, the workers' rows, a heap for each width, and four
numbers: the first and the end of the workers that this launch runs, the most tasks that each takes,
and the empty searches in a row after which a persistent one leaves.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.nodes import Array, Definition
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.megakernel import protocol as p
from tunewright.megakernel.protocol import Opcode
from tunewright.megakernel.words import Cell, Operand, Word, repeat, variable, when

Mode = Literal["persistent", "once", "report"]

HEAP_TYPES = (INT64, np.dtype(np.int32), np.dtype(np.int8))
_READY, _WAITING, _DOOMED = range(3)
_HEAP_HINT = 1 << 30


class RingProgram:
    def __init__(self, workgroup_size: int, slot_count: int, io: bool, mode: Mode) -> None:
        self.workgroup_size, self.slot_count = workgroup_size, slot_count
        self.io, self.mode = io, mode
        self.builder = Builder(f"megakernel_{mode}")
        self.slots = self.table("slots", p.SLOT_WORDS)
        self.control_block = self.builder.array("control", INT64, (1,), 8 * p.CONTROL_WORDS)
        self.workers = self.table("workers", p.WORKER_WORDS)
        self.heaps = [
            self.builder.array(f"heap{8 * dtype.itemsize}", dtype, (1,), _HEAP_HINT)
            for dtype in HEAP_TYPES
        ]

    def table(self, name: str, width: int) -> Array:
        return self.builder.array(name, INT64, (width, 1), 8 * width * self.slot_count)

    def field(self, slot: Word, position: Operand) -> Cell:
        return Cell(self.builder, self.slots, slot, position)

    def control(self, position: Operand) -> Cell:
        return Cell(self.builder, self.control_block, position)

    def number(self, initial: Operand) -> Word:
        return variable(self.builder, initial, INT64)

    def flag(self, initial: Operand) -> Word:
        return variable(self.builder, initial, BOOL)

    def run_user_op(self, slot: Word, opcode: Word, code: Word) -> None:
        """Sets `code` if it knows the opcode. The first argument is a function's address."""
        with when((opcode >= Opcode.READ) & (opcode < self.control(p.OPCODE_COUNT).read()), code):
            code.set(self.field(slot, p.ARGUMENTS).atomic("call", slot))

    def poll(self) -> None:
        with when(self.control(p.POLL).acquire().differs(0)):
            self.control(p.POLL).atomic("call", 0)

    def build(self) -> Definition:
        build = self.builder
        names = ("first_worker", "end_worker", "quantum", "patience")
        first, end, quantum, patience = (Word(build, build.scalar(n, INT64)) for n in names)
        span = build.span("worker", first.value, end.value, 1, 1)
        with build.loop([span], kind="parallel"):
            self.serve(Word(build, span.start), quantum, patience)
        return remove_dead_values(build.finish())

    def serve(self, worker: Word, quantum: Word, patience: Word) -> None:
        place = Cell(self.builder, self.workers, worker, p.CURSOR)
        going, cursor, ran, idle = self.flag(True), place.read(), self.number(0), self.number(0)
        with repeat(going, cursor, ran, idle):
            if self.io:
                self.poll()
            is_open = self.control(p.STOP).acquire().equals(0)
            slot, status, verdict = self.number(-1), self.number(0), self.number(_READY)
            # Running ahead of the epoch would take from the host the lines that it is writing.
            waiting = self.control(p.EPOCH).acquire() - self.control(p.TAKEN).read() >= 1
            with when(is_open & waiting, slot, status, verdict):
                self.search(cursor, slot, status, verdict)
            idle.set((idle + 1).where(slot < 0, 0))
            with when(slot >= 0, cursor, ran), when(self.claim(slot, status), cursor, ran):
                self.finish(slot, status, self.run(slot, verdict.equals(_DOOMED)))
                cursor.set(self.wrapped(slot + 1))
                ran.set(ran + 1)
            is_patient = patience >= idle if self.mode == "persistent" else idle.equals(0)
            going.set(is_open & is_patient & (ran < quantum))
        place.write(cursor)

    def wrapped(self, slot: Word) -> Word:
        return slot.where(slot < self.slot_count, slot - self.slot_count)

    def search(self, cursor: Word, found: Word, found_status: Word, found_verdict: Word) -> None:
        """Sets them to the first task that need not wait, or to the one of least rank."""
        is_ranked = self.control(p.RANKED).read().differs(0)
        looking, step, least = self.flag(True), self.number(0), self.number(0)
        best = (found, found_status, found_verdict, least)
        with repeat(looking, step, *best):
            slot = self.wrapped(cursor + step)
            status = self.field(slot, p.STATUS).acquire()
            with when((status & p.STATE_MASK).equals(p.PUBLISHED), *best):
                rank = self.field(slot, p.RANK).read()
                with when((found < 0) | (rank - least < 0), *best):
                    verdict = self.readiness(slot, status)
                    takes = verdict.differs(_WAITING)
                    for word, new in zip(best, (slot, status, verdict, rank), strict=True):
                        word.set(new.where(takes, word))
            step.set(step + 1)
            looking.set((step < self.slot_count) & (is_ranked | (found < 0)))

    def readiness(self, slot: Word, status: Word) -> Word:
        is_paused = self.control(self.field(slot, p.TENANT).read() + p.PAUSED).read().differs(0)
        verdict = self.number(_WAITING).where(is_paused, _READY)
        count, step = self.field(slot, p.DEPENDENCY_COUNT).read(), self.number(0)
        going = ~is_paused & (step < count)
        with repeat(going, step, verdict):
            state = self.older_state(self.field(slot, step + p.DEPENDENCIES).read(), status)
            verdict.set(self.number(_WAITING).where(_is_unfinished(state), verdict))
            verdict.set(self.number(_DOOMED).where(state.equals(p.FAULT), verdict))
            step.set(step + 1)
            going.set((step < count) & verdict.differs(_DOOMED))
        opcode, back = self.field(slot, p.OPCODE).read(), self.number(self.slot_count - 1)
        is_fence = opcode.equals(Opcode.FENCE) | opcode.equals(Opcode.SHUTDOWN)
        going = is_fence & verdict.equals(_READY)
        with repeat(going, back, verdict):  # Backwards, since the newest tasks end last.
            blocks = _is_unfinished(self.older_state(self.wrapped(slot + back), status))
            verdict.set(self.number(_WAITING).where(blocks, _READY))
            back.set(back - 1)
            going.set(~blocks & (back >= 1))
        return verdict

    def older_state(self, slot: Word, than: Word) -> Word:
        """A slot's state, if its task is older than the one with this status. Otherwise EMPTY."""
        status = self.field(slot, p.STATUS).acquire()
        is_older = (status & ~p.STATE_MASK) - (than & ~p.STATE_MASK) < 0
        return (status & p.STATE_MASK).where(is_older, p.EMPTY)

    def claim(self, slot: Word, status: Word) -> Word:
        claimed = status + (p.CLAIMED - p.PUBLISHED)
        won = self.field(slot, p.STATUS).atomic("cas", claimed, "acquire", status).equals(status)
        with when(won):
            self.control(p.TAKEN).atomic("add", 1)
        return won

    def run(self, slot: Word, is_doomed: Word) -> Word:
        """Gives the task's code."""
        code = self.number(p.DEPENDENCY_FAILED).where(is_doomed, p.UNKNOWN_OPCODE)
        with when(~is_doomed, code):
            opcode = self.field(slot, p.OPCODE).read()
            with when((opcode >= 0) & (opcode < Opcode.READ), code):
                self.run_built_in(slot, opcode)
                code.set(p.SUCCESS)
            self.run_user_op(slot, opcode, code)
        return code

    def run_built_in(self, slot: Word, opcode: Word) -> None:
        with when(opcode.equals(Opcode.SHUTDOWN)):
            self.control(p.STOP).release(1)
        with when((opcode >= Opcode.STORE) & (opcode < Opcode.FENCE)):
            width, *arguments = (self.field(slot, p.ARGUMENTS + n).read() for n in range(4))
            for heap in self.heaps:
                with when(width.equals(heap.dtype.itemsize)):
                    self.run_on_heap(heap, slot, opcode, *arguments)

    def run_on_heap(
        self, heap: Array, slot: Word, opcode: Word, place: Word, value: Word, extra: Word
    ) -> None:
        cell, result = Cell(self.builder, heap, place), self.field(slot, p.RESULT)
        with when(opcode.equals(Opcode.STORE)):
            cell.release(value)
        with when(opcode.equals(Opcode.LOAD)):
            result.write(cell.acquire())
        with when(opcode.equals(Opcode.ATOMIC_ADD)):
            result.write(cell.atomic("add", value, "acq_rel"))
        with when(opcode.equals(Opcode.CAS)):
            result.write(cell.atomic("cas", value, "acq_rel", extra))
        with when(opcode.equals(Opcode.COPY)):
            self.copy(heap, place, value, extra)

    def copy(self, heap: Array, target: Word, source: Word, count: Word) -> None:
        build, size = self.builder, self.workgroup_size
        span = build.span("element", build.constant(0), count.value, size, size)
        with build.loop([span]):
            offsets = build.coordinates(span)
            to, start = (build.pointwise("add", w.value, offsets) for w in (target, source))
            build.store(heap, [to], build.load(heap, [start]))

    def finish(self, slot: Word, status: Word, code: Word) -> None:
        """Counts come before the status, so that whoever sees a task end finds it counted."""
        with when(code.differs(p.PENDING)):
            succeeded = code.equals(p.SUCCESS)
            with when(succeeded):
                self.control(self.field(slot, p.OPCODE).read() + p.BY_OPCODE).atomic("add", 1)
                self.control(self.field(slot, p.TENANT).read() + p.BY_TENANT).atomic("add", 1)
            with when(~succeeded):
                counter = self.number(p.SKIPS).where(code.equals(p.DEPENDENCY_FAILED), p.FAULTS)
                is_own = self.field(slot, p.OPCODE).read().differs(Opcode.JOIN)
                self.control(counter.where(is_own, p.BY_OPCODE + Opcode.JOIN)).atomic("add", 1)
            self.field(slot, p.ORDER).write(self.control(p.FINISHED).atomic("add", 1))
            self.field(slot, p.CODE).write(code)
            state = self.number(p.DONE).where(succeeded, p.FAULT)
            self.field(slot, p.STATUS).release((status & ~p.STATE_MASK) | state)
            if self.mode != "persistent":
                # Of two workers that end tasks at once, one must see both before it leaves.
                self.control(p.TAKEN).atomic("add", 0, "acq_rel")


def _is_unfinished(state: Word) -> Word:
    return state.equals(p.PUBLISHED) | state.equals(p.CLAIMED)
