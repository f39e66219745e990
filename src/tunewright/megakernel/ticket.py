"""What a submission gives back."""

from __future__ import annotations

import copy
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunewright.megakernel.ring import Ring

_SKIPPED = "This task did not run, because one that it depends on ended with this error."


class Ticket:
    """A device's ring has a subclass, which defines what raises `NotImplementedError`."""

    __slots__ = ("__weakref__", "_ring")
    _ring: Ring

    def done(self) -> bool:
        """Whether the task has ended, in any way."""
        return self._wait(0.0)

    def result(self, timeout: float | None = None) -> Any:
        """Waits for the task, and gives what its op returns, or raises its error."""
        if timeout is not None and timeout != timeout:
            raise ValueError("the timeout must be a number of seconds, not NaN")
        if not self._wait(timeout):
            raise TimeoutError(f"the task has not ended after {timeout} s")
        value, error = self._outcome()
        if error is not None:
            self._acknowledge()
            raise error
        return value

    def cancel(self) -> bool:
        """Withdraws the task unless it has started. Tells whether it is cancelled."""
        raise NotImplementedError

    def __await__(self) -> Generator[Any, None, Any]:
        """Cancelling the coroutine that waits leaves the task alone."""
        if not self.done():
            from tunewright.megakernel.awaiting import until_done  # It loads asyncio.

            yield from until_done(self)
        return self.result()

    def __repr__(self) -> str:
        if not self.done():
            return "<ticket, unfinished>"
        error = self._outcome()[1]
        return f"<ticket, {'done' if error is None else type(error).__name__}>"

    def _wait(self, timeout: float | None) -> bool:
        """Whether it has ended. In mode `once`, any timeout but 0 first runs what was submitted."""
        raise NotImplementedError

    def _acknowledge(self) -> None:
        """The user has its error, so closing need not warn of the fault behind it."""
        raise NotImplementedError

    def _outcome(self) -> tuple[Any, BaseException | None]:
        """The value or the error of a task that has ended."""
        raise NotImplementedError


class Batch(Ticket):
    """One ticket for several, whose result is the list of theirs."""

    __slots__ = ("_members",)

    def __init__(self, ring: Ring, members: Sequence[Ticket]) -> None:
        self._ring, self._members = ring, members

    def cancel(self) -> bool:
        outcomes = [member.cancel() for member in reversed(self._members)]
        return all(outcomes)

    def _wait(self, timeout: float | None) -> bool:
        from tunewright.megakernel.ring import Deadline

        deadline = Deadline(timeout)
        return all(member._wait(deadline.left()) for member in self._members)

    def _acknowledge(self) -> None:
        for member in self._members:
            if member._outcome()[1] is not None:
                member._acknowledge()

    def _outcome(self) -> tuple[Any, BaseException | None]:
        outcomes = [member._outcome() for member in self._members]
        errors = (error for _, error in outcomes if error is not None)
        return [value for value, _ in outcomes], next(errors, None)


def cancelled() -> BaseException:
    return CancelledError("the task was cancelled")


def skipped(cause: BaseException) -> BaseException:
    """A dependant's error: that of the task which failed, with a note."""
    try:
        error = copy.copy(cause)
    except Exception:  # Its constructor takes other arguments than it keeps.
        return cause
    error.__notes__ = list(dict.fromkeys([*getattr(cause, "__notes__", ()), _SKIPPED]))
    return error
