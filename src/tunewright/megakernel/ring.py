"""What a device's ring offers to `Megakernel`, which has checked all but the ops' own arguments."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tunewright.megakernel.ticket import Batch, Ticket


class Options(NamedTuple):
    """What goes with a task, beside its op and arguments."""

    after: tuple[Ticket, ...]
    """This ring's own tickets, and no `Batch`."""
    priority: int
    """An index into `PRIORITIES`."""
    tenant: int


class Counters(NamedTuple):
    control: Sequence[int]
    """A copy of the control block."""
    idle_share: float
    quiet_seconds: float
    """For how long a task that could run, or is running, has gone without any task ending."""


class Ring:
    is_persistent: bool
    workers: int

    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        """Waits for room in the ring and in the tenant's quota.

        A built-in op has one argument, its `Operands`.
        """
        raise NotImplementedError

    def submit_many(self, opcode: int, rows: Iterable[Any], options: Options) -> Ticket:
        """Each row is what `submit` takes as `args`."""
        return Batch(self, [self.submit(opcode, tuple(row), {}, options) for row in rows])

    def drain(self, report_only: bool) -> None:
        """Returns when all that was submitted has ended, or is held up by a paused tenant."""
        raise NotImplementedError

    def set_tenant(self, tenant: int, quota: int | None, paused: bool) -> None:
        """The quota is the most unfinished tasks that it may have: 0 if it has been removed."""
        raise NotImplementedError

    def cancel_all(self, tenant: int | None) -> None:
        """Cancels the tasks that have not started: a tenant's, or with None everyone's."""
        raise NotImplementedError

    def counters(self) -> Counters:
        raise NotImplementedError

    def recycle_tenant(self, tenant: int) -> bool:
        """Clears a removed tenant's count, if it has no task left. Another then follows it."""
        return False

    def close(self, patience: float | None) -> None:
        """Cancels what has not started, waits so many seconds for the rest, and frees the workers.

        It may be called again. Afterwards `submit` raises, and tickets and counters still answer.
        """
        raise NotImplementedError

    def forget(self) -> None:
        """In the child of a fork: it must never wait for the parent's work."""
        raise NotImplementedError


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0.0)
