"""Runs all that is ready at each drain: in one launch on CUDA, and a launch a wave on WebGPU."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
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
from tunewright.runtime.staging import uploaded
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
        self._loaded: LoadedRing | None = None
        self._unread: _Unread | None = None

    def wait(self, task: Task, timeout: float | None) -> None:
        with self.lock:
            self._settle()
            if timeout != 0 and not task.last.has_ended:
                self.drain(False)
            if timeout is None and not task.last.has_ended:
                raise Error("the task cannot run until a paused tenant is resumed")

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
        steps = [step for wave in waves for step in wave]
        self.note_progress(True)
        try:
            self._unread = self._launch(steps, [len(wave) for wave in waves])
        except BaseException as problem:
            self.books.fail(steps, problem)
            raise
        finally:
            self.note_progress(False)

    def _launch(self, steps: list[Step], widths: list[int]) -> _Unread:
        loaded = self._loaded = ring_with(self.backend, (s.routine for s in steps), self._loaded)
        most_shares = self.workers
        if self._residence:
            self._residence.fit(loaded)
            self.workers, most_shares = self._residence.groups, self._residence.most_shares
        transient = {id(each) for task in {s.task for s in steps} for each in task.work.transient}
        heap = Heap(self.backend, (use for step in steps for use in step.uses()), transient)
        shares = [min(step.tiles, most_shares) for step in steps]
        firsts = [0, *accumulate(shares)]
        seats = {s: Seat(n, layout.STAMP_STEP, firsts[n], shares[n]) for n, s in enumerate(steps)}
        slots, base = (
            np.zeros((len(steps), layout.SLOT_WORDS), WORD),
            self.memory.address(heap.buffer),
        )
        for step in steps:
            fill(slots, step, seats, loaded.numbers[step.routine], lambda a: heap.address(a) - base)
        tables = {
            "slots": slots,
            "items": np.repeat(np.arange(len(steps), dtype=WORD), shares),
            "progress": np.zeros((len(steps), layout.PROGRESS_WORDS), WORD),
            "outcomes": np.zeros((len(steps), layout.OUTCOME_WORDS), WORD),
            "control": np.zeros(layout.HELD_AT, WORD),
        }
        if self._residence:
            tables["orders"] = np.array([firsts[-1], True], WORD)
            tables["control"] = self._residence.control(0)
        buffers = {
            name: (uploaded(self.memory, words.reshape(-1).view(np.uint8)), words.nbytes)
            for name, words in tables.items()
        } | {"heap": (heap.buffer, heap.size)}
        if self._residence:
            control = self._launch_resident(self._residence, loaded, buffers, heap, len(steps))
        else:
            ends = [firsts[end] for end in accumulate(widths, initial=0)]
            control = self._launch_waves(loaded, buffers, heap, ends)
        return _Unread(steps, control, buffers["outcomes"][0])

    def _launch_waves(
        self, loaded: LoadedRing, buffers: Buffers, heap: Heap, ends: list[int]
    ) -> Words:
        waves = (loaded.arguments(buffers, first=a, groups=b - a) for a, b in pairwise(ends))
        count("launches", len(ends) - 1)
        self.memory.run([(loaded.kernel, arguments) for arguments in waves])
        heap.copy_back()
        return self._read_control(buffers)

    def _launch_resident(
        self, residence: Residence, loaded: LoadedRing, buffers: Buffers, heap: Heap, slots: int
    ) -> Words:
        """Groups that wait too long for a slow task leave, and the next launch goes on."""
        while True:
            self.memory.run([(loaded.kernel, residence.next_launch(loaded, buffers, -1))])
            if (control := self._read_control(buffers))[layout.ENDED_SLOTS] == slots:
                heap.copy_back()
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
