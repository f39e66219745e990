"""A ring that logs what passes through it. Without `replay=True` none of this is even loaded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from tunewright.megakernel.cpu.tickets import CpuTicket
from tunewright.megakernel.protocol import FIRST_USER_OPCODE, Opcode
from tunewright.megakernel.replay.log import Log
from tunewright.megakernel.replay.steps import (
    Programs,
    Step,
    built_in_step,
    call_step,
    transfer_step,
)
from tunewright.megakernel.ring import Counters, Fault, Options, Ring
from tunewright.megakernel.ticket import Ticket

if TYPE_CHECKING:
    from tunewright.megakernel.cpu.ring import CpuRing
    from tunewright.megakernel.io import Transfer, Transfers


class LoggedTicket(Ticket):
    __slots__ = ("_inner", "_log")

    def __init__(self, ring: LoggedRing, inner: Ticket) -> None:
        self._ring, self._log, self._inner = ring, ring.log, inner

    def cancel(self) -> bool:
        is_cancelled = self._inner.cancel()
        self._log._observe()
        return is_cancelled

    def _wait(self, timeout: float | None) -> bool:
        if has_ended := self._inner._wait(timeout):
            self._log._observe()
        return has_ended

    def _acknowledge(self) -> None:
        self._inner._acknowledge()

    def _outcome(self) -> tuple[Any, BaseException | None]:
        return self._inner._outcome()


class LoggedRing(Ring):
    """Whatever can tell the host that a task has ended first lets the log observe it."""

    def __init__(self, inner: CpuRing, ops: Sequence[Any]) -> None:
        self._inner, self._programs, self.log = inner, list(map(Programs, ops)), Log()
        self.is_persistent, self.workers = inner.is_persistent, inner.workers
        self.waiters, inner.keeps_order = inner.waiters, True

    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        submit = partial(self._inner.submit, opcode, args, kwargs)
        if opcode >= FIRST_USER_OPCODE:
            programs = self._programs[opcode - FIRST_USER_OPCODE]
            step = call_step(programs, args, kwargs)
            return self._logged(programs.op, args, kwargs, step, submit, options)
        name, step = Opcode(opcode).name.lower(), built_in_step(opcode, args[0])
        return self._logged(name, args[0].given, {}, step, submit, options)

    def submit_transfer(self, transfers: Transfers, transfer: Transfer, options: Options) -> Ticket:
        args, step = (transfer.path, transfer.array, transfer.offset), transfer_step(transfer)
        submit = partial(transfers.submit, transfer)
        return self._logged(transfer.name, args, {}, step, submit, options)

    def _logged(
        self,
        op: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        step: Step,
        submit: Callable[[Options], Ticket],
        options: Options,
    ) -> Ticket:
        entry = self.log._begin(op, args, kwargs, step)
        entry.after = tuple(cast(LoggedTicket, ticket)._inner for ticket in options.after)
        try:
            ticket = entry.ticket = cast(CpuTicket, submit(options._replace(after=entry.after)))
        except BaseException:
            self.log._withdraw(entry)
            raise
        return LoggedTicket(self, ticket)

    def drain(self, report_only: bool) -> None:
        self._inner.drain(report_only)
        self.log._observe()

    def counters(self) -> Counters:
        counters = self._inner.counters()
        self.log._observe()
        return counters

    def close(self, patience: float | None) -> None:
        self._inner.close(patience)
        self.log._observe()

    def glance(self) -> tuple[int, bool]:
        return self._inner.glance()

    def unasked_fault(self) -> Fault | None:
        return self._inner.unasked_fault()

    def set_tenant(self, tenant: int, quota: int | None, paused: bool) -> None:
        self._inner.set_tenant(tenant, quota, paused)

    def cancel_all(self, tenant: int | None) -> None:
        self._inner.cancel_all(tenant)

    def recycle_tenant(self, tenant: int) -> bool:
        return self._inner.recycle_tenant(tenant)

    def forget(self) -> None:
        self._inner.forget()
        self.log._forget()
