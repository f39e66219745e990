"""Tickets, which read their outcome from the lists that the native side fills."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tunewright.megakernel import protocol as p
from tunewright.megakernel.ring import Deadline, Fault
from tunewright.megakernel.ticket import Ticket, cancelled, skipped
from tunewright.support.errors import DeviceError, InternalError

if TYPE_CHECKING:
    from tunewright.megakernel.cpu.ring import CpuRing

Decode = Callable[[int, int], Any]
"""Gives a task's value for its code and its result, or raises."""

LOOK_NS = 20_000_000
"""The longest that native code waits, before Python can see to signals."""
NO_SLOT = -1
_WRAPPED = (list, bytes)
"""A value that is yet to be made, and a slot's words."""


class Failures(list[Any]):
    """For each task that failed: its slot's words, what raises its error, and its causes."""

    __slots__ = ("decode",)
    decode: Decode

    @classmethod
    def decoded_by(cls, decode: Decode) -> Failures:
        failures = cls()
        failures.decode = decode
        return failures


class CpuTicket(Ticket):
    __slots__ = ("_failures", "_known", "_origin", "_slot", "_values")
    _ring: CpuRing
    _slot: int
    _origin: list[Any]
    """The failures of the ticket that its error comes from."""
    _known: tuple[Any, BaseException | None] | None

    def __init__(self, ring: CpuRing, failures: list[Any]) -> None:
        self._ring, self._failures, self._known = ring, failures, None
        self._values: list[Any] = []

    def result(self, timeout: float | None = None) -> Any:
        ring = self._ring
        is_quick = timeout is None or timeout >= 1
        if is_quick and ring.is_live and ring.wait_for_task(self._failures, self._slot, LOOK_NS, 0):
            value = self._values[0] if self._values else None
            if not self._failures and type(value) not in _WRAPPED:
                return value
        return super().result(timeout)

    def cancel(self) -> bool:
        self._ring.cancel(self._slots())
        ended = self.done()
        return ended and bool(self._failures) and _words(self._failures[0])[p.CODE] == p.CANCELLED

    def _slots(self) -> list[tuple[int, int]]:
        """The slots that it still has, each with the status at which its task ends."""
        return self._ring.slots_of(self._failures, self._slot)

    def _wait(self, timeout: float | None) -> bool:
        return self._ring.wait(self._failures, self._slot, timeout)

    def _order(self) -> int:
        """How many tasks ended before it, if its ring keeps that."""
        return _words(self._failures[0] if self._failures else self._values[-1])[p.ORDER]

    def _outcome(self) -> tuple[Any, BaseException | None]:
        if self._known is None:
            try:
                outcome = (None, self._error()) if self._failures else (self._value(), None)
            except Exception as error:
                outcome = None, error
            if self._known is None:  # Another thread may have been quicker.
                self._known = outcome
                self._let_go()
        return self._known

    def _acknowledge(self) -> None:
        if self._failures:
            self._ring.faults.acknowledge(self._failures, self._origin)

    def _let_go(self) -> None:
        """What makes a value holds the task's arguments."""
        for value in self._values:
            if type(value) is list:
                value.clear()

    def _value(self) -> Any:
        values = self._values
        if isinstance(self._failures, Failures):
            return self._failures.decode(p.SUCCESS, _words(values[-1])[p.RESULT])
        return _finished(values[0]) if values and type(values[0]) is not bytes else None

    def _error(self) -> BaseException:
        self._ring.sweep()  # A cause may still be in its slot.
        failures, record = self._failures, min(_records(self._failures), key=_sequence)
        is_own = True
        while _words(record[0])[p.CODE] == p.DEPENDENCY_FAILED:
            failures = next(each for each in record[2][::2] if each)
            record, is_own = min(_records(failures), key=_sequence), False
        self._origin, error = failures, _error_of(failures, record)
        return error if is_own else skipped(error)


class CpuBatch(CpuTicket):
    """Its tasks share its two lists."""

    __slots__ = ("_is_plain", "_size")
    _is_plain: bool
    _size: int

    def result(self, timeout: float | None = None) -> Any:
        return Ticket.result(self, timeout)

    def cancel(self) -> bool:
        self._ring.cancel(self._slots())
        codes = [_words(record[0])[p.CODE] for record in _records(self._failures)]
        return codes.count(p.CANCELLED) == self._size

    def _let_go(self) -> None:
        if not self._is_plain:
            super()._let_go()

    def _wait(self, timeout: float | None) -> bool:
        deadline = Deadline(timeout)
        for slot, _ in reversed(self._slots()):
            if not self._ring.wait(self._failures, slot, deadline.left()):
                return False
        return True

    def _value(self) -> Any:
        return self._values if self._is_plain else list(map(_finished, self._values))


class Faults:
    """The lists of failures of the tickets that have a fault which nobody has asked about."""

    def __init__(self, fresh: list[list[Any]]) -> None:
        self._fresh, self.lock = fresh, threading.RLock()
        self._unasked: dict[int, list[Any]] = {}

    def acknowledge(self, *lists: list[Any]) -> None:
        with self.lock:
            self._gather()
            for failures in lists:
                self._unasked.pop(id(failures), None)

    def first(self) -> Fault | None:
        with self.lock:
            self._gather()
            failures = next(iter(self._unasked.values()), [])
        for record in sorted(_records(failures), key=_sequence):
            words = _words(record[0])
            if words[p.CODE] not in (p.CANCELLED, p.DEPENDENCY_FAILED):
                return Fault(words[p.OPCODE], _error_of(failures, record))
        return None

    def _gather(self) -> None:
        fresh = self._fresh.copy()  # Native code may add to it meanwhile.
        self._unasked.update((id(failures), failures) for failures in fresh)
        del self._fresh[: len(fresh)]


def _error_of(failures: list[Any], record: tuple[Any, ...]) -> BaseException:
    try:
        _raise(_words(record[0]), record[1], getattr(failures, "decode", None))
    except BaseException as error:
        return error
    return InternalError("a task failed without an error")


def _finished(value: Any) -> Any:
    return value[0](*value[1:]) if type(value) is list else value


def _words(slot: bytes) -> array[int]:
    return array("q", slot)


def _records(failures: list[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(failures[::3], failures[1::3], failures[2::3], strict=True)


def _sequence(record: tuple[Any, ...]) -> int:
    return _words(record[0])[p.STATUS]


def _raise(words: array[int], raiser: Callable[[bytes], Any] | None, decode: Decode | None) -> None:
    code = words[p.CODE]
    if code == p.CANCELLED:
        raise cancelled()
    if code == p.UNKNOWN_OPCODE:
        raise DeviceError(f"a slot held the unknown opcode {words[p.OPCODE]}")
    if raiser:
        raiser((words[p.ARGUMENTS : p.DEPENDENCIES] + array("q", [code])).tobytes())
    if code == p.NO_MEMORY:
        raise MemoryError("unable to allocate a task's intermediate arrays")
    if decode:
        decode(code, words[p.RESULT])
