"""Wakes the coroutines that await a ring's tickets, with one timer for each event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunewright.megakernel.ring import Ring
    from tunewright.megakernel.ticket import Ticket

_QUICK_LOOKS = 16
_SHORTEST_NAP, _LONGEST_NAP = 1e-3, 10e-3


def until_done(ticket: Ticket) -> Generator[Any, None, None]:
    ring, loop = ticket._ring, asyncio.get_running_loop()
    for _ in range(_QUICK_LOOKS if ring.is_persistent else 0):
        if ticket.done():
            return
        yield from asyncio.sleep(0).__await__()
    if not ticket.done():
        waiter = ring.waiters.get(loop) or ring.waiters.setdefault(loop, Waiter(ring, loop))
        yield from waiter.wait(ticket)


class Waiter:
    """It looks at the ring while a task can end, and otherwise sleeps until it is roused."""

    def __init__(self, ring: Ring, loop: asyncio.AbstractEventLoop) -> None:
        self._ring, self._loop = ring, loop
        self._tickets: dict[asyncio.Future[None], Ticket] = {}
        self._timer: asyncio.Handle | None = None
        self._ended, self._since = -1, 0.0

    def wait(self, ticket: Ticket) -> Generator[Any, None, None]:
        future = self._loop.create_future()
        self._tickets[future] = ticket
        self._hurry()
        try:
            yield from future
        finally:
            del self._tickets[future]
            if not self._tickets:
                self._stop()
                del self._ring.waiters[self._loop]

    def rouse(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._hurry)

    def _hurry(self) -> None:
        self._stop()
        if self._tickets:
            self._since, self._timer = self._loop.time(), self._loop.call_soon(self._look)

    def _stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _look(self) -> None:
        try:
            ended, is_busy = self._ring.glance()
            if ended != self._ended or not is_busy:
                self._ended, self._since = ended, self._loop.time()
                for future, ticket in list(self._tickets.items()):
                    if not future.done() and ticket.done():
                        future.set_result(None)
        except Exception as error:
            for future in self._tickets:
                if not future.done():
                    future.set_exception(error)
            return
        if is_busy:
            nap = min(max((self._loop.time() - self._since) / 16, _SHORTEST_NAP), _LONGEST_NAP)
            self._timer = self._loop.call_later(nap, self._look)
