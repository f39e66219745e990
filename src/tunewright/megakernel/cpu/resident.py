"""A ring's life among the workers: waiting for it, watching it and closing it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.loader import keep_forever
from tunewright.backends.cpu.native.subset import FIELDS
from tunewright.megakernel import protocol as p
from tunewright.megakernel.cpu.native import NO_QUOTA, RingMemory, routines
from tunewright.megakernel.cpu.routines.publish import CLOSED, OVER_QUOTA
from tunewright.megakernel.cpu.routines.records import BUSY, LAST, SINCE
from tunewright.megakernel.cpu.tickets import LOOK_NS, NO_SLOT, Faults
from tunewright.megakernel.program import Mode
from tunewright.megakernel.ring import HELD_UP, NO_ROOM, Counters, Deadline, Fault, Ring
from tunewright.support.errors import Error
from tunewright.support.system import monotonic_ns, thread_count, usable_cores, yield_core

_BULK_WAIT_NS = 30_000
_GLANCE = 1e-3
_LONG_WAIT = 0.1
"""Seconds, after which a waiter sees whether it has been closed, or a tenant has changed."""


class Resident(Ring):
    def __init__(self, slots: int, workers: int | None, mode: Mode, io: bool) -> None:
        super().__init__()
        self.is_persistent = self.is_live = mode == "persistent"
        """It is live while its tasks run with no help from whoever waits."""
        self.memory = RingMemory(slots, min(workers or thread_count(), usable_cores()), io, mode)
        self.address, self.native = address_of(self.memory.station), routines()
        self.wait_for_task, self.sweep = self.memory.wait_for_task, self.memory.sweep
        self.faults = Faults(self.memory.faults)
        self.before_close: list[Callable[[], None]] = []
        self.after_close: list[Callable[[], None]] = []
        self._control = self.memory.control.data
        self._closing = threading.Lock()
        self._is_forked = False
        self._opened, self._closed = monotonic_ns(), 0
        self._last_look = 0, self._opened, self._opened
        self.workers = self.memory.attach()

    @property
    def keeps_order(self) -> bool:
        return bool(self.memory.book[FIELDS["book_keeps_order"]])

    @keeps_order.setter
    def keeps_order(self, keeps: bool) -> None:
        self.memory.book[FIELDS["book_keeps_order"]] = keeps

    def set_poll(self, function: int, context: int) -> None:
        self._control[p.POLL_CONTEXT], self._control[p.POLL] = context, function

    def finished(self) -> int:
        return self._control[p.FINISHED]

    # Slots

    def slots_of(self, failures: list[Any], slot: int = NO_SLOT) -> list[tuple[int, int]]:
        """A ticket's slots, oldest first, each with the status at which its task ends."""
        part = slice(None) if slot == NO_SLOT else slice(slot, slot + 1)
        lodgers = self._lodgers(part)
        return _listed(lodgers, lodgers[:, FIELDS["lodger_failures"]] == id(failures), part.start)

    def _lodgers(self, part: slice = slice(None)) -> Any:
        """A copy made in one step, since NumPy would let other threads in."""
        lodgers = self.memory.lodgers[part]
        return np.frombuffer(lodgers.data.tobytes(), np.int64).reshape(lodgers.shape)

    def _unfinished(self, tenant: int | None = None) -> list[tuple[int, int]]:
        self.sweep()
        lodgers = self._lodgers()
        chosen = lodgers[:, FIELDS["lodger_failures"]] != 0
        if tenant is not None:
            chosen &= lodgers[:, FIELDS["lodger_tenant"]] == tenant
        return _listed(lodgers, chosen)

    def _runnable(self) -> list[tuple[int, int]]:
        """The unfinished tasks that will end without anybody resuming a tenant."""
        tasks = self._unfinished()
        held_up = self._held_up(tasks)
        return [task for task in tasks if task[0] not in held_up] if held_up else tasks

    def _held_up(self, tasks: list[tuple[int, int]] | None = None) -> dict[int, int]:
        """The slots of the other unfinished tasks, with their tenants."""
        control, held = self.memory.control, dict[int, int]()
        if not control[p.PAUSED : p.BY_TENANT].any():
            return held
        for slot, end in self._unfinished() if tasks is None else tasks:
            words = self.memory.slots[slot].tolist()
            if words[p.STATUS] == end - p.DONE + p.PUBLISHED and (
                control[p.PAUSED + words[p.TENANT]]
                or (held and words[p.OPCODE] in (p.Opcode.FENCE, p.Opcode.SHUTDOWN))
                or held.keys() & words[p.DEPENDENCIES :][: words[p.DEPENDENCY_COUNT]]
            ):
                held[slot] = words[p.TENANT]
        return held

    def cancel(self, tasks: Iterable[tuple[int, int]]) -> None:
        if not self._is_forked:
            for slot, end in reversed(list(tasks)):  # Dependants first, so that all count alike.
                self.memory.cancel(slot, end)
            self.sweep()
            self.rouse()

    def cancel_all(self, tenant: int | None) -> None:
        self.cancel(self._unfinished(tenant))

    def set_tenant(self, tenant: int, quota: int | None, paused: bool) -> None:
        self.memory.quotas[tenant] = NO_QUOTA if quota is None else quota
        self._control[p.PAUSED + tenant] = paused
        self.memory.move_gate(0)
        self.rouse()

    def recycle_tenant(self, tenant: int) -> bool:
        if self._unfinished(tenant):
            return False
        self._control[p.BY_TENANT + tenant] = 0
        return True

    # Waiting

    @contextmanager
    def _running(self) -> Iterator[None]:
        if self._is_forked:
            raise Error("this megakernel's tasks run in the parent of this process")
        if self.is_persistent:
            yield
            return
        try:
            self.memory.move_gate(1)
            yield
        finally:
            self.memory.move_gate(-1)
            self._let_visits_end()

    def _let_visits_end(self) -> None:
        """A worker that is still searching would start the next task that is submitted."""
        control, memory = self._control, self.memory
        while memory.rows[:, SINCE].any() and control[p.EPOCH] == control[p.FINISHED]:
            yield_core()

    def _until(self, wait: Callable[[int, int], bool], timeout: float | None) -> bool:
        started, most = monotonic_ns(), np.inf if timeout is None else timeout * 1e9
        waited = 0
        while not wait(int(min(LOOK_NS, most - waited)), waited):
            if self._control[p.STOP]:  # What follows a shutdown never runs.
                self.cancel_all(None)
            if (waited := monotonic_ns() - started) >= most:
                return wait(0, 0)
        return True

    def wait(self, failures: list[Any], slot: int, timeout: float | None) -> bool:
        if self._control[p.STOP]:
            self.cancel_all(None)
        wait = partial(self.wait_for_task, failures, slot)
        if (ended := wait(0, 0)) or (timeout is not None and timeout <= 0):
            return ended
        with self._running():
            if self.is_persistent or timeout is not None:
                return self._until(wait, timeout)
            while not self._until(wait, LOOK_NS / 1e9):
                if slot in self._held_up() and not wait(0, 0):
                    raise Error(HELD_UP)
            return True

    def glance(self) -> tuple[int, bool]:
        memory = self.memory
        with self._running():
            if self._control[p.STOP] and self._control[p.EPOCH] != self._control[p.TAKEN]:
                self.cancel_all(None)
            if not self.is_persistent and (tasks := self._runnable()):
                self._await_task(*tasks[-1], _GLANCE)
        is_busy = bool(self._runnable())
        # A task is counted as finished before its ticket can tell, so this counts emptied slots.
        return int(memory.book[FIELDS["book_sequence"]] - memory.held.sum()), is_busy

    def make_room(self, reason: int, tenant: int, finished: int, in_bulk: bool) -> None:
        """Waits until it is worth trying again. So many tasks had ended before the last try."""
        memory = self.memory
        if reason == CLOSED:
            why = "in the child of a fork" if self._is_forked else "so it takes no more tasks"
            raise Error(f"the megakernel is closed, {why}")
        if reason == OVER_QUOTA:
            self.sweep()
            if not (quota := memory.quotas[tenant]):
                raise ValueError("the tenant has been removed")
            if memory.held[tenant] < quota:
                return
            if self._control[p.PAUSED + tenant]:
                raise Error(f"the tenant is paused, and has used up its quota of {quota} tasks")
        if not self.is_persistent:
            self.drain(False)
            self._refuse_if_blocked(reason, tenant)
            return
        if in_bulk and memory.wait_for_count(finished + len(memory.slots) // 4, _BULK_WAIT_NS, 0):
            return
        progress = partial(memory.wait_for_count, finished + 1)
        if progress(_BULK_WAIT_NS, 0):
            return
        # A task is counted before its slot is free, and its worker may have been held up between.
        held = memory.held.sum()
        self.sweep()
        unfinished = memory.book[FIELDS["book_sequence"]] - self.finished()
        if held == memory.held.sum() <= unfinished:
            self._refuse_if_blocked(reason, tenant)
            self._until(progress, _LONG_WAIT)

    def _refuse_if_blocked(self, reason: int, tenant: int) -> None:
        tenants = list(self._held_up().values())
        is_at_quota = reason == OVER_QUOTA and tenants.count(tenant) >= self.memory.quotas[tenant]
        if is_at_quota or len(tenants) == len(self.memory.slots):
            raise Error(NO_ROOM)

    def drain(self, report_only: bool) -> None:
        with self._running():
            last = self._control[p.EPOCH] << p.STATE_BITS
            while tasks := [task for task in self._runnable() if task[1] < last]:
                self._await_task(*tasks[-1], _LONG_WAIT)

    def _await_task(self, slot: int, end: int, timeout: float) -> None:
        self._until(partial(self.memory.wait_for_status, slot, end), timeout)

    # Watching and closing

    def unasked_fault(self) -> Fault | None:
        self.sweep()
        return self.faults.first()

    def counters(self) -> Counters:
        waiting, now = self._unfinished(), self._closed or monotonic_ns()
        control, rows = self.memory.control.tolist(), self.memory.rows.tolist()
        busy = sum(row[BUSY] + (row[SINCE] and max(now - row[SINCE], 0)) for row in rows)
        idle_share = max(1 - busy / (self.workers * max(now - self._opened, 1)), 0.0)
        is_due = self.is_persistent or control[p.TAKEN] != control[p.FINISHED]
        # A visit that is under way has not yet told when its tasks ended.
        finished, looked, moved = self._last_look
        moved = moved if finished == control[p.FINISHED] else looked
        self._last_look, quiet = (control[p.FINISHED], now, moved), 0
        if waiting and is_due:
            born = int(self.memory.column("lodger_born")[waiting[0][0]])
            quiet = now - max(born, *(row[LAST] for row in rows), moved)
        return Counters(control, idle_share, quiet / 1e9)

    def close(self, patience: float | None) -> None:
        if self._closed or self._is_forked:
            return
        self.memory.book[FIELDS["book_closed"]] = True
        self._control[p.STOP] = True
        self.cancel_all(None)
        for callback in self.before_close:
            callback()
        deadline = Deadline(patience)
        while tasks := self._unfinished():
            if deadline.left() == 0:
                self._close_later()
                return
            self._await_task(*tasks[-1], LOOK_NS / 1e9)
        with self._closing:
            if not self._closed:
                self.memory.detach()
                self._closed = monotonic_ns()
                for callback in self.after_close:
                    callback()

    def _close_later(self) -> None:
        keep_forever(self)  # Even the interpreter's end must not free what a worker uses.
        with suppress(RuntimeError):  # The interpreter is exiting.
            threading.Thread(target=self.close, args=(None,), daemon=True).start()

    def forget(self) -> None:
        self._is_forked, self.is_live, self._closing = True, False, threading.Lock()
        self.faults.lock = threading.RLock()
        self.memory.book[FIELDS["book_closed"]] = True


def _listed(lodgers: Any, chosen: Any, first: int | None = 0) -> list[tuple[int, int]]:
    slots = np.flatnonzero(chosen)
    ends = lodgers[slots, FIELDS["lodger_end"]]
    order = ends.argsort()
    return list(zip((slots[order] + (first or 0)).tolist(), ends[order].tolist(), strict=True))
