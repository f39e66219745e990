"""Runs all that is ready at each drain: in one launch on CUDA, and a launch a wave on WebGPU."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.books import Step, Task
from tunewright.megakernel.gpu.compiled import Buffers, LoadedRing, ring_with
from tunewright.megakernel.gpu.heap import Heap
from tunewright.megakernel.gpu.layout import WORD
from tunewright.megakernel.gpu.residence import Residence
from tunewright.megakernel.gpu.ring import GpuRing
from tunewright.megakernel.gpu.slots import Seat, Words, error_of, fill
from tunewright.megakernel.ring import HELD_UP
from tunewright.runtime.residence.staging import uploaded
from tunewright.support.counters import count
from tunewright.support.errors import Error


class _Unread(NamedTuple):
    """A drain that has ended, and whose outcomes are still on the device."""

    steps: list[Step]
    control: Words
    outcomes: Any


class OnceRing(GpuRing):
    is_persistent = False

    def __init__(
        self, backend: GpuBackend, ops: Sequence[Any], slots: int, workers: int | None
    ) -> None:
        self._residence = Residence(backend, workers) if backend.has_pointers else None
        most = self._residence.groups if self._residence else workers or layout.MOST_SHARES
        super().__init__(backend, ops, slots, min(most, layout.MOST_SHARES))
        self._loaded: dict[bool, LoadedRing] = {}
        """By whether it goes by points."""
        self._unread: _Unread | None = None

    def wait(self, task: Task, timeout: float | None) -> None:
        with self.lock:
            self._settle()
            if timeout != 0 and not task.last.has_ended:
                self.drain(False)
            if timeout is None and not task.last.has_ended:
                raise Error(HELD_UP)

    def glance(self) -> tuple[int, bool]:
        self.drain(False)
        return self.books.control[p.FINISHED], False

    def make_room(self) -> bool:
        before = len(self.books.unfinished)
        self._settle()
        if len(self.books.unfinished) == before:
            self.drain(False)
        return len(self.books.unfinished) < before

    def drain(self, report_only: bool) -> None:
        self.check_process()
        with self.lock:
            self._settle()
            if waves := self._waves():
                self._run(waves)
            if not report_only:
                self._settle()

    def control(self) -> list[int]:
        control = super().control()
        if self._unread:
            own = self._unread.control[: p.CONTROL_WORDS].tolist()
            own[p.FINISHED] = sum(own[p.BY_OPCODE :]) + own[p.FAULTS] + own[p.SKIPS]
            control = [before + more for before, more in zip(control, own, strict=True)]
        return control

    def close(self, patience: float | None) -> None:
        self.books.is_closed = True
        if not self._is_forked and self.lock.acquire(timeout=-1 if patience is None else patience):
            try:
                self.cancel_all(None)
                self._settle()
            finally:
                self.lock.release()

    def _waves(self) -> list[list[Step]]:
        """No step needs one of its own wave, and a wave is about as wide as there are workers."""
        books, waves = self.books, []
        while books.peek():
            wave, width = list[Step](), 0
            while width < self.workers and books.peek():
                wave.append(books.take())
                width += wave[-1].tiles
            for step in wave:
                books.release(step)
            waves.append(wave)
        return waves

    def _run(self, waves: list[list[Step]]) -> None:
        parts = [
            list(part) for wave in waves for _, part in groupby(sorted(wave, key=_kind), _kind)
        ]
        steps = [step for part in parts for step in part]
        self.note_progress(True)
        try:
            self._unread = self._launch(steps, parts)
        except BaseException as problem:
            self.books.fail(steps, problem)
            raise
        finally:
            self.note_progress(False)

    def _launch(self, steps: list[Step], parts: list[list[Step]]) -> _Unread:
        loaded, residence = self._loaded, self._residence
        for kind in {*map(_kind, steps)}:
            routines = (step.routine for step in steps if _kind(step) == kind)
            loaded[kind] = ring_with(self.backend, routines, loaded.get(kind))
        if residence:
            residence.fit(loaded[False])
            self.workers = residence.groups
        transient = {id(each) for task in {s.task for s in steps} for each in task.work.transient}
        heap = Heap(self.backend, (use for step in steps for use in step.uses()), transient)
        seats = _seats(steps, residence.most_shares if residence else self.workers)
        buffers = self._upload(seats, heap)
        if residence:
            control = self._launch_resident(residence, buffers, len(steps))
        else:
            control = self._launch_waves(parts, seats, buffers)
        heap.copy_back()
        return _Unread(steps, control, buffers["outcomes"][0])

    def _upload(self, seats: dict[Step, Seat], heap: Heap) -> Buffers:
        slots = np.zeros((len(seats), layout.SLOT_WORDS), WORD)
        base, shares = self.memory.address(heap.buffer), [seat.shares for seat in seats.values()]
        for step in seats:
            number = self._loaded[_kind(step)].numbers[step.routine]
            fill(slots, step, seats, number, lambda array: heap.address(array) - base)
        tables = {
            "slots": slots,
            "items": np.repeat(np.arange(len(seats), dtype=WORD), shares),
            "progress": np.zeros((len(seats), layout.PROGRESS_WORDS), WORD),
            "outcomes": np.zeros((len(seats), layout.OUTCOME_WORDS), WORD),
            "control": np.zeros(layout.HELD_AT, WORD),
        }
        if self._residence:
            tables["orders"] = np.array([sum(shares), True], WORD)
            tables["control"] = self._residence.control(0)
        return {
            name: (uploaded(self.memory, words.reshape(-1).view(np.uint8)), words.nbytes)
            for name, words in tables.items()
        } | {"heap": (heap.buffer, heap.size)}

    def _launch_waves(
        self, parts: list[list[Step]], seats: dict[Step, Seat], buffers: Buffers
    ) -> Words:
        launches = []
        for part in parts:
            loaded, first = self._loaded[_kind(part[0])], seats[part[0]].first_item
            groups = sum(seats[step].shares for step in part)
            launches.append((loaded.kernel, loaded.arguments(buffers, first=first, groups=groups)))
        count("launches", len(launches))
        self.memory.run(launches)
        return self._read_control(buffers)

    def _launch_resident(self, residence: Residence, buffers: Buffers, slots: int) -> Words:
        """Groups that wait too long for a slow task leave, and the next launch goes on."""
        loaded = self._loaded[False]
        while True:
            self.memory.run([(loaded.kernel, residence.next_launch(loaded, buffers, -1))])
            if (control := self._read_control(buffers))[layout.ENDED_SLOTS] == slots:
                return control

    def _read_control(self, buffers: Buffers) -> Words:
        return self.memory.read(buffers["control"][0], 0, layout.HELD_AT * WORD.itemsize).view(WORD)

    def _settle(self) -> None:
        """If nothing has failed, the control block says all."""
        if self._unread is None:
            return
        steps, control, buffer = self._unread
        outcomes = None
        if control[p.FAULTS] or control[p.SKIPS]:
            size = len(steps) * layout.OUTCOME_WORDS * WORD.itemsize
            outcomes = self.memory.read(buffer, 0, size).view(WORD).reshape(len(steps), -1)
        for slot, step in enumerate(steps):
            if not step.has_ended:
                self.books.end(step, None if outcomes is None else error_of(step, outcomes[slot]))
        self._unread = None


def _kind(step: Step) -> bool:
    """Whether it goes by points. Those that do have a program, and so a launch, of their own."""
    return step.routine is not None and step.routine.source.by_points


def _seats(steps: list[Step], most_shares: int) -> dict[Step, Seat]:
    shares = [min(step.tiles, most_shares) for step in steps]
    firsts = [0, *accumulate(shares)]
    return {s: Seat(n, layout.STAMP_STEP, firsts[n], shares[n]) for n, s in enumerate(steps)}
