"""A kernel that stays on a CUDA device while work comes, and a thread that looks after it.

The thread launches the kernel again if it has left with work to do, and replaces it when a task
needs a routine that it lacks. Whoever holds the lock publishes steps and collects their outcomes.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel.gpu.books import Task
from tunewright.megakernel.gpu.compiled import LoadedRing, ring_with
from tunewright.megakernel.gpu.feed import MOST_SLOTS, Feed
from tunewright.megakernel.gpu.residence import Residence
from tunewright.megakernel.gpu.ring import GpuRing
from tunewright.megakernel.protocol import FINISHED
from tunewright.megakernel.ring import Deadline, Options
from tunewright.megakernel.ticket import Ticket
from tunewright.support.errors import CompileError

_QUICK_LOOKS = 64
_SHORTEST_NAP, _LONGEST_NAP = 20e-6, 1e-3


class PersistentRing(GpuRing):
    is_persistent = True

    def __init__(
        self, backend: GpuBackend, ops: Sequence[Any], slots: int, workers: int | None
    ) -> None:
        self._residence = Residence(backend, workers)
        super().__init__(backend, ops, slots, self._residence.groups)
        self._feed = Feed(backend, self.books, self._residence, min(slots, MOST_SLOTS))
        self._stream = self._residence.memory.side_stream()
        self._is_broken = False
        self._in_use: list[Any] = []
        """Arguments of tasks that were given up, which the device may still be writing."""
        self._keeper = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._keep,),
            name="tunewright-megakernel",
            daemon=True,
        )
        self._keeper.start()

    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        self.check_process()
        self._stream.finish_others()  # They may be writing the task's arrays.
        return super().submit(opcode, args, kwargs, options)

    def stir(self) -> None:
        self._advance()
        self.lock.notify_all()

    def wait(self, task: Task, timeout: float | None) -> None:
        with self.lock:
            self._until(lambda: task.last.has_ended, timeout)

    def glance(self) -> tuple[int, bool]:
        self.check_process()
        with self.lock:
            self._advance()
            return self.books.control[FINISHED], self._has_work()

    def make_room(self) -> bool:
        if not self._has_work():
            return False
        before = len(self.books.unfinished)
        self._until(lambda: len(self.books.unfinished) < before, 10 * _LONGEST_NAP)
        return True

    def drain(self, report_only: bool) -> None:
        self.check_process()
        with self.lock:
            self._until(lambda: not self._has_work(), None)

    def close(self, patience: float | None) -> None:
        if self._is_forked:
            return
        with self.lock:
            self.books.is_closed = True
            self.cancel_all(None)
        self._keeper.join(patience)

    def _has_work(self) -> bool:
        return not self._is_broken and bool(self._feed.running or self.books.peek())

    def _until(self, is_so: Callable[[], bool], timeout: float | None) -> None:
        deadline, looks = Deadline(timeout), 0
        self._advance()
        while not is_so() and (left := deadline.left()) != 0:
            looks += 1
            if looks > _QUICK_LOOKS:
                nap = min(_SHORTEST_NAP * (looks - _QUICK_LOOKS), _LONGEST_NAP)
                self.lock.wait(nap if left is None else min(nap, left))
            self._advance()

    def _advance(self) -> None:
        if self._is_broken or self._is_forked:
            return
        try:
            has_progressed = self._feed.collect()
            self._feed.publish()
        except BaseException as problem:
            self._break(problem)
            if not isinstance(problem, Exception):
                raise
            return
        if has_progressed or self._has_work() != (self.busy_since is not None):
            self.note_progress(self._has_work())

    def _break(self, problem: BaseException) -> None:
        """What the device has done is no longer known. The watchdog ends the kernel."""
        self.books.is_closed = self._is_broken = True
        self._feed.stop()
        self._in_use += [step.job for step in self._feed.running]
        self.books.fail([step for task in self.books.unfinished for step in task.steps], problem)
        self.note_progress(False)
        self.lock.notify_all()

    # The keeper's thread

    def _keep(self) -> None:
        loaded = None
        try:
            while self._await_work():
                if not self._feed.running:
                    loaded = self._replace(loaded)
                elif self._stream.is_idle():
                    assert loaded
                    self._stream.launch(loaded.kernel, self._feed.next_launch(loaded))
                else:
                    with self.lock:
                        self.lock.wait(_LONGEST_NAP / 8)
            self._retire()
        except Exception as problem:
            with self.lock:
                self._break(problem)

    def _await_work(self) -> bool:
        with self.lock:
            self._advance()
            while not (self._has_work() or self.books.is_closed):
                self.lock.wait()
                self._advance()
            return self._has_work()

    def _retire(self) -> None:
        """Its memory must outlive it."""
        with self.lock:
            self._feed.stop()
            while not self._stream.is_idle():
                self.lock.wait(_SHORTEST_NAP)

    def _replace(self, present: LoadedRing | None) -> LoadedRing | None:
        with self.lock:
            self._advance()
            if self._feed.running or not self._has_work():
                return present
            self._retire()
            steps = [step for task in self.books.unfinished for step in task.steps]
        try:
            loaded = ring_with(self.backend, (step.routine for step in steps), present)
            self._residence.fit(loaded)
        except CompileError as problem:
            known = present.numbers if present else {None: 0}
            with self.lock:
                unfit = {step.task for step in steps if step.routine not in known}
                self.books.fail([step for step in steps if step.task in unfit], problem)
            return present
        with self.lock:
            self.workers = self._residence.groups
            self._feed.start(loaded)
        return loaded
