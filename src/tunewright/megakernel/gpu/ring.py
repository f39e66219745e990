"""What a GPU's rings have in common: submission, tickets, tenants and counters."""

from __future__ import annotations

import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu.books import Books, Task
from tunewright.megakernel.gpu.built_ins import built_in_work
from tunewright.megakernel.gpu.steps import Binder, Work
from tunewright.megakernel.ring import NO_ROOM, Counters, Fault, Options, Ring
from tunewright.megakernel.ticket import Ticket
from tunewright.support.errors import Error

_UNSET: Any = object()


class GpuTicket(Ticket):
    __slots__ = ("_task", "_value")
    _ring: GpuRing

    def __init__(self, ring: GpuRing, task: Task) -> None:
        self._ring, self._task, self._value = ring, task, _UNSET

    def cancel(self) -> bool:
        with self._ring.lock:
            is_cancelled = self._ring.books.cancel(self._task)
            self._ring.stir()
        self._ring.rouse()
        return is_cancelled

    def _acknowledge(self) -> None:
        with self._ring.lock:
            self._ring.books.unasked.pop(weakref.ref(self._task.last.origin or self._task), None)

    def _wait(self, timeout: float | None) -> bool:
        if not self._task.last.has_ended:
            self._ring.check_process()
            self._ring.wait(self._task, timeout)
        return self._task.last.has_ended

    def _outcome(self) -> tuple[Any, BaseException | None]:
        if error := self._task.last.error:
            return None, error
        with self._ring.lock:
            if self._value is _UNSET:
                self._value, self._task.work = self._task.work.value(), Work()
        return self._value, None


class GpuRing(Ring):
    def __init__(self, backend: GpuBackend, ops: Sequence[Any], slots: int, workers: int) -> None:
        super().__init__()
        self.backend, self.memory, self.workers = backend, backend.memory(), workers
        self.books, self.lock = Books(slots), threading.Condition()
        self._ops, self._slots, self._binder = ops, slots, Binder(backend)
        self._quotas: dict[int, int | None] = {}
        self._is_forked = False
        self._opened = time.monotonic()
        self.busy_seconds = 0.0
        self.busy_since: float | None = None
        """While the device has work, since when it has gone without ending any."""

    # What each mode defines. But for `wait`, the lock is held.

    @abstractmethod
    def wait(self, task: Task, timeout: float | None) -> None: ...

    @abstractmethod
    def make_room(self) -> bool:
        """Lets some task end. False if none can."""

    def stir(self) -> None:
        """Something may have become ready."""

    def control(self) -> list[int]:
        return self.books.control.copy()

    # The ring

    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        self._check_open(options.tenant)
        if opcode < p.FIRST_USER_OPCODE:
            work = built_in_work(self._binder, p.Opcode(opcode), *args)
        else:
            work = self._binder.work_for(self._ops[opcode - p.FIRST_USER_OPCODE], args, kwargs)
        after = [cast(GpuTicket, ticket)._task for ticket in options.after]
        with self.lock:
            self._await_room(options.tenant)
            task = self.books.add(opcode, work, after, options.priority, options.tenant)
            self.stir()
        return GpuTicket(self, task)

    def _await_room(self, tenant: int) -> None:
        books = self.books
        while True:
            self._check_open(tenant)
            quota = self._quotas.get(tenant)
            is_at_quota = quota is not None and books.by_tenant[tenant] >= quota
            if len(books.unfinished) < self._slots and not is_at_quota:
                return
            if is_at_quota and books.control[p.PAUSED + tenant]:
                raise Error(f"the tenant is paused, and has used up its quota of {quota} tasks")
            if not self.make_room():
                raise Error(NO_ROOM)

    def _check_open(self, tenant: int) -> None:
        self.check_process()
        if self.books.is_closed:
            raise Error("the megakernel is closed")
        if self._quotas.get(tenant) == 0:
            raise ValueError("the tenant has been removed")

    def check_process(self) -> None:
        if self._is_forked:
            raise Error("the megakernel is closed: its tasks run in the parent of this process")

    def set_tenant(self, tenant: int, quota: int | None, paused: bool) -> None:
        with self.lock:
            self._quotas[tenant] = quota
            self.books.pause(tenant, paused)
            self.stir()
        self.rouse()

    def cancel_all(self, tenant: int | None) -> None:
        with self.lock:
            self.books.cancel_all(tenant)
            self.stir()
        self.rouse()

    def unasked_fault(self) -> Fault | None:
        return next(iter(self.books.unasked.copy().values()), None)

    def recycle_tenant(self, tenant: int) -> bool:
        with self.lock:
            if not self.books.by_tenant[tenant]:
                self.books.control[p.BY_TENANT + tenant] = 0
            return not self.books.by_tenant[tenant]

    def counters(self) -> Counters:
        with self.lock:
            control, now = self.control(), time.monotonic()
            quiet = 0.0 if self.busy_since is None else now - self.busy_since
        return Counters(control, 1 - (self.busy_seconds + quiet) / (now - self._opened), quiet)

    def note_progress(self, is_busy: bool) -> None:
        now = time.monotonic()
        self.busy_seconds += 0.0 if self.busy_since is None else now - self.busy_since
        self.busy_since = now if is_busy else None

    def forget(self) -> None:
        self._is_forked = True
        self.lock = threading.Condition()
