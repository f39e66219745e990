"""What a device's ring offers to `Megakernel`, which has checked all but the ops' own arguments."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.megakernel.ticket import Batch, Ticket

if TYPE_CHECKING:
    from tunewright.megakernel.awaiting import Waiter

NO_ROOM = "there is no room for the task: a paused tenant holds up the others"
HELD_UP = "the task cannot run until a paused tenant is resumed"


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


class Fault(NamedTuple):
    opcode: int
    error: BaseException


class Ring(ABC):
    is_persistent: bool
    workers: int

    def __init__(self) -> None:
        self.waiters: dict[object, Waiter] = {}
        """By event loop."""

    def rouse(self) -> None:
        """After the host has changed a tenant or cancelled tasks."""
        for waiter in list(self.waiters.values()):
            waiter.rouse()

    @abstractmethod
    def glance(self) -> tuple[int, bool]:
        """How many tickets' tasks have ended, and whether more will without a `rouse`.

        In mode `once` it runs what was submitted, and blocks no longer than it must for that.
        """

    @abstractmethod
    def unasked_fault(self) -> Fault | None:
        """The first whose error no ticket has raised."""

    @abstractmethod
    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        """Waits for room in the ring and in the tenant's quota.

        A built-in op has one argument, its `Operands`.
        """

    def submit_many(self, opcode: int, rows: Iterable[Any], options: Options) -> Ticket:
        """Each row is what `submit` takes as `args`."""
        tickets: list[Ticket] = []
        try:
            for row in rows:
                tickets.append(self.submit(opcode, arguments_of(row), {}, options))
        except BaseException as error:
            Batch(self, tickets).cancel()
            note_row(error, len(tickets))
            raise
        return Batch(self, tickets)

    @abstractmethod
    def drain(self, report_only: bool) -> None:
        """Returns when all that was submitted has ended, or is held up by a paused tenant."""

    @abstractmethod
    def set_tenant(self, tenant: int, quota: int | None, paused: bool) -> None:
        """The quota is the most unfinished tasks that it may have: 0 if it has been removed."""

    @abstractmethod
    def cancel_all(self, tenant: int | None) -> None:
        """Cancels the tasks that have not started: a tenant's, or with None everyone's."""

    @abstractmethod
    def counters(self) -> Counters: ...

    def recycle_tenant(self, tenant: int) -> bool:
        """Clears a removed tenant's count, if it has no task left. Another then follows it."""
        return False

    @abstractmethod
    def close(self, patience: float | None) -> None:
        """Cancels what has not started, waits so many seconds for the rest, and frees the workers.

        It may be called again. Afterwards `submit` raises, and tickets and counters still answer.
        """

    @abstractmethod
    def forget(self) -> None:
        """In the child of a fork: it must never wait for the parent's work."""


def arguments_of(row: Any) -> tuple[Any, ...]:
    if not isinstance(row, tuple | list):
        raise TypeError(f"a row is a tuple of one task's arguments, not a {type(row).__name__}")
    return tuple(row)


def note_row(error: BaseException, row: int) -> None:
    error.add_note(f"At row {row}. Rows that had not started are cancelled.")


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0.0)
