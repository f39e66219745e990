"""`Megakernel`: checks what is submitted, and hands it to the device's ring."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Never, Self, cast

from tunewright.megakernel import lifetime
from tunewright.megakernel.built_ins import BUILT_INS, operands_of, rows_of
from tunewright.megakernel.keywords import UNSET, clashes, refuse_ambiguous
from tunewright.megakernel.protocol import (
    FIRST_USER_OPCODE,
    MOST_OPCODES,
    NORMAL,
    PRIORITIES,
    Opcode,
)
from tunewright.megakernel.report import Report, report_of
from tunewright.megakernel.ring import Options, Ring
from tunewright.megakernel.templates import checked_count
from tunewright.megakernel.tenants import Tenant, Tenants
from tunewright.megakernel.ticket import Batch, Ticket
from tunewright.runtime.devices import check_device
from tunewright.runtime.dispatch import Dispatcher
from tunewright.support.errors import ConfigError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tunewright.megakernel.cpu.ring import CpuRing
    from tunewright.megakernel.io import Path, Transfers
    from tunewright.megakernel.replay.log import Log
    from tunewright.megakernel.replay.ring import LoggedRing

Op = Callable[..., Any] | str
After = Ticket | Iterable[Ticket]

_PLAIN = Options((), NORMAL, 0)
_PRIORITIES = {key: n for n, name in enumerate(PRIORITIES) for key in (n, name)}


class Megakernel:
    """Runs the listed kernels and jit functions, and the built-in ops, as tasks.

    In mode `persistent` a task starts as soon as it can. In mode `once` tasks wait for `drain`.
    `io` allows `read` and `write`, and `replay` keeps a `log`.
    """

    def __init__(
        self,
        ops: Iterable[Callable[..., Any]] = (),
        slots: int = 256,
        workers: int | None = None,
        device: str = "cpu",
        mode: Literal["persistent", "once"] = "persistent",
        io: bool = False,
        replay: bool = False,
    ) -> None:
        self._ops = _checked_ops(ops)
        check_device(device)
        if mode not in ("persistent", "once"):
            raise ConfigError(f"there is no mode {mode!r}; choose from: persistent, once")
        slots = checked_count("slots", slots)
        workers = None if workers is None else checked_count("workers", workers, 2**62)
        self._opcodes: dict[Any, int] = {op: n for n, op in enumerate(self._ops, FIRST_USER_OPCODE)}
        self._opcodes |= BUILT_INS
        self._names = [opcode.name.lower() for opcode in Opcode]
        self._names += (getattr(op, "__name__", repr(op)) for op in self._ops)
        self._clashes = {self._opcodes[op]: found for op in self._ops if (found := clashes(op))}
        device = device or "cpu"
        if replay and device != "cpu":
            raise ConfigError(f"replay=True needs the device 'cpu', not {device!r}")
        self._ring = _open_ring(device, self._ops, slots, workers, mode, bool(io))
        self._transfers: Transfers | None = None
        self._logged: LoggedRing | None = None
        if device == "cpu":
            self._extend(cast("CpuRing", self._ring), io, replay)
        self._tenants = Tenants(self._ring)
        lifetime.watch(self, self._ring, self._names)

    @property
    def workers(self) -> int:
        """How many it has, which is no more than can run at once."""
        return self._ring.workers

    @property
    def log(self) -> Log:
        """The tasks that have ended, in that order. `log.replay()` runs them again."""
        if self._logged is None:
            raise ConfigError("there is no log; make the megakernel with replay=True")
        return self._logged.log

    def submit(
        self,
        op: Op,
        /,
        *args: Any,
        after: After = UNSET,
        priority: str | int = UNSET,
        tenant: Hashable = UNSET,
        **kwargs: Any,
    ) -> Ticket:
        """Queues `op(*args, **kwargs)` to run after those tickets' tasks. Waits for a free slot."""
        try:  # Each call that the common case saves is a twentieth of a round trip.
            opcode = self._opcodes[op]
        except (KeyError, TypeError):
            opcode = self._opcode(op)
        if opcode < FIRST_USER_OPCODE:
            args, kwargs = (operands_of(opcode, args, kwargs),), {}
        if after is UNSET and priority is UNSET and tenant is UNSET:
            return self._ring.submit(opcode, args, kwargs, _PLAIN)
        if opcode in self._clashes:
            given = after, priority, tenant
            refuse_ambiguous(self._names[opcode], self._clashes[opcode], given, len(args))
        return self._ring.submit(opcode, args, kwargs, self._options(after, priority, tenant))

    def submit_many(
        self,
        op: Op,
        rows: Iterable[Sequence[Any]],
        /,
        *,
        after: After = UNSET,
        priority: str | int = UNSET,
        tenant: Hashable = UNSET,
        **kwargs: Never,
    ) -> Ticket:
        """Queues `op(*row)` for each row. The one ticket's result lists theirs."""
        opcode = self._opcode(op)
        if kwargs:
            raise TypeError(
                f"submit_many has no option {next(iter(kwargs))!r}; an op's arguments go into each "
                "row by position, and only submit takes them by keyword"
            )
        if opcode in self._clashes:
            rows, given = list(rows), (after, priority, tenant)
            for row in rows:
                refuse_ambiguous(self._names[opcode], self._clashes[opcode], given, len(row))
        options = self._options(after, priority, tenant)
        checked = rows if opcode >= FIRST_USER_OPCODE else rows_of(opcode, rows)
        return self._ring.submit_many(opcode, checked, options)

    def read(
        self,
        path: Path,
        into: NDArray[Any],
        offset: int = 0,
        *,
        after: After = (),
        priority: str | int = "normal",
        tenant: Hashable = None,
    ) -> Ticket:
        """Queues a task that fills the array from the file's bytes at `offset`, and gives it."""
        return self._transfer(path, into, offset, False, self._options(after, priority, tenant))

    def write(
        self,
        path: Path,
        array: NDArray[Any],
        offset: int = 0,
        *,
        after: After = (),
        priority: str | int = "normal",
        tenant: Hashable = None,
    ) -> Ticket:
        """Queues a task that puts the array's bytes at `offset`. The rest of the file stays."""
        return self._transfer(path, array, offset, True, self._options(after, priority, tenant))

    def tenant(self, name: Hashable, quota: int | None = None) -> Tenant:
        """The tenant of this name, made if need be. A quota bounds its unfinished tasks."""
        return self._tenants.named(name, quota)

    def drain(self, report_only: bool = False) -> Report:
        """Returns when all that was submitted has ended, or is held up by a paused tenant.

        With `report_only`, a device with memory of its own sends back the counters alone.
        """
        self._ring.drain(report_only)
        return self.report()

    def report(self, stall_after: float = 1.0) -> Report:
        """It is `stalled` if work is unfinished, and none has ended for so many seconds."""
        return report_of(self._ring.counters(), self._names, self._tenants.names(), stall_after)

    def close(self) -> None:
        """Runs what was submitted, cancels what a paused tenant holds up, and frees the workers."""
        lifetime.close(self._ring)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            lifetime.close(self._ring)
        else:
            lifetime.abandon(self._ring, error)

    def __reduce__(self) -> Any:
        raise TypeError("a megakernel cannot be copied or pickled")

    def _extend(self, ring: CpuRing, io: bool, replay: bool) -> None:
        try:
            if io:
                from tunewright.megakernel.io import Transfers

                self._transfers = Transfers(ring)
            if replay:
                from tunewright.megakernel.replay.ring import LoggedRing

                self._ring = self._logged = LoggedRing(ring, self._ops)
        except BaseException:  # Workers already visit the ring, whose memory would be freed.
            ring.close(None)
            raise

    def _transfer(
        self, path: Path, array: NDArray[Any], offset: int, writes: bool, options: Options
    ) -> Ticket:
        if self._transfers is None:
            raise ConfigError("read and write need a megakernel with io=True and the device 'cpu'")
        transfer = self._transfers.describe(path, array, offset, writes=writes)
        if self._logged:
            return self._logged.submit_transfer(self._transfers, transfer, options)
        return self._transfers.submit(transfer, options)

    def _opcode(self, op: Op) -> int:
        try:
            return self._opcodes[op]
        except (KeyError, TypeError):
            known = ", ".join(
                getattr(each, "__name__", None) or repr(each) for each in self._opcodes
            )
            raise ValueError(
                f"{op!r} is not an op of this megakernel, which has: {known}"
            ) from None

    def _options(self, after: After, priority: str | int, tenant: Hashable) -> Options:
        priority = "normal" if priority is UNSET else priority
        if priority not in _PRIORITIES or isinstance(priority, bool | float):
            choices = ", ".join(PRIORITIES)
            raise ValueError(
                f"there is no priority {priority!r}; choose from: {choices}, or 0 to 4"
            )
        tickets: list[Ticket] = []
        after = () if after is UNSET else after
        for ticket in (after,) if isinstance(after, Ticket) else after or ():
            if not isinstance(ticket, Ticket):
                raise TypeError(f"`after` takes tickets, not {type(ticket).__name__}")
            if ticket._ring is not self._ring:
                raise ValueError("a task cannot depend on a ticket of another megakernel")
            tickets += ticket._members if type(ticket) is Batch else (ticket,)
        number = 0 if tenant is None or tenant is UNSET else self._tenants.number_of(tenant)
        return Options(tuple(tickets), _PRIORITIES[priority], number)


def _checked_ops(ops: Iterable[Any]) -> list[Dispatcher]:
    listed: list[Any] = [ops] if callable(ops) else list(ops)
    for op in listed:
        if not isinstance(op, Dispatcher):
            raise TypeError(f"an op must be made by tw.kernel or tw.jit, but one is {op!r}")
    listed = list(dict.fromkeys(listed))
    if len(listed) > (most := MOST_OPCODES - FIRST_USER_OPCODE):
        raise ConfigError(f"a megakernel takes at most {most} ops, not {len(listed)}")
    return listed


def _open_ring(
    device: str, ops: list[Dispatcher], slots: int, workers: int | None, mode: Any, io: bool
) -> Ring:
    if device == "cpu":
        from tunewright.megakernel.cpu.ring import CpuRing

        return CpuRing(ops, slots, workers, mode, io)
    from tunewright.megakernel.gpu import open_ring

    return open_ring(device, ops, slots, workers, mode, io)
