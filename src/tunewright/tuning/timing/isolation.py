"""Runs trials in a child process, so that a hang or a crash costs one candidate and no more.

The child is a fork, so it has the candidates without pickling, closures and lambdas too. When one
is lost the next takes over, and prepares the earlier candidates again as they are needed.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from tunewright.support.errors import ConfigError, TuneError
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.compare import Verdict
from tunewright.tuning.checking.reference import describe
from tunewright.tuning.timing.measure import Clock
from tunewright.tuning.timing.workbench import OutOfTime, TrialFailed, TrialTimedOut, Workbench

# Without a timeout, a step gets this share of the budget, or as long as so many reference runs.
_STEP_SHARE, _STEP_REFERENCE_RUNS = 0.25, 4
# A sample that the budget cuts off has hung if it was this far past the checked run.
_OVERDUE_FACTOR, _OVERDUE_SECONDS = 10, 0.25
_POLL_SECONDS = 0.05
_ORPHAN_SECONDS = 2.0
_LONGEST_ALARM_SECONDS = 1e8


class IsolatedWorkbench:
    """`inner` is used only in children. No step runs past the deadline."""

    def __init__(self, inner: Workbench, clock: Clock, timeout: float | None) -> None:
        if not hasattr(os, "fork"):
            raise ConfigError("isolate=True needs os.fork, which this system does not have")
        self._inner, self._clock, self._timeout = inner, clock, timeout
        self._child: _Child | None = None
        self._admitted: set[str] = set()
        self._checked_seconds: dict[str, float] = {}

    def open(self, candidates: Sequence[Candidate], deadline: float) -> float:
        self._candidates = {each.name: each for each in candidates}
        self._deadline, budget = deadline, (deadline - self._clock()) / 1e9
        self._end = time.monotonic() + budget
        try:
            reference_ns = self._start()
        except OutOfTime:
            raise TuneError(
                f"The reference did not finish within the budget of {budget:.3g} s, "
                "which isolate=True makes a hard limit"
            ) from None
        except TrialFailed as problem:
            raise TuneError(f"The reference failed: {problem}") from None
        usual = max(_STEP_SHARE * budget, _STEP_REFERENCE_RUNS * reference_ns / 1e9)
        self._timeout = self._timeout or usual
        return reference_ns

    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        if self._child is None:
            self._start()
        verdict, elapsed = self._ask(("admit", candidate.name), self._timeout, _OVERDUE_SECONDS)
        self._admitted.add(candidate.name)
        self._checked_seconds[candidate.name] = elapsed / 1e9
        return verdict, elapsed

    def settle(self, name: str, patience_ns: float) -> bool:
        return self._child is None or bool(self._ask(("settle", name, patience_ns)))

    def sample(self, name: str) -> float:
        if name not in self._admitted:
            if self._child is None:
                self._start()
            verdict, _ = self._ask(("admit", name), self._timeout)
            if not verdict.ok:
                raise TrialFailed(f"it was wrong when checked again: {verdict.reason}")
            self._admitted.add(name)
        overdue = _OVERDUE_SECONDS + _OVERDUE_FACTOR * self._checked_seconds[name]
        return float(self._ask(("sample", name), self._timeout, overdue))

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None
        self._admitted.clear()

    def _start(self) -> float:
        left = self._end - time.monotonic()
        if left <= 0:
            raise OutOfTime
        self._child = _Child()
        self._child.start(self._serve, left + _ORPHAN_SECONDS)
        try:
            return float(self._ask(("open",)))
        except TrialFailed:
            self.close()
            raise

    def _serve(self, method: str, *args: Any) -> object:
        if method == "open":
            return self._inner.open((), self._deadline)
        if method == "admit":
            return self._inner.admit(self._candidates[args[0]])
        return getattr(self._inner, method)(*args)

    def _ask(
        self, request: tuple[Any, ...], timeout: float | None = None, overdue: float | None = None
    ) -> Any:
        """A step that meets the deadline is blamed only if it has had `overdue` seconds."""
        assert self._child is not None
        left = self._end - time.monotonic()
        if left <= 0:
            raise OutOfTime
        allowed = min(timeout or left, left)
        try:
            reply = self._child.ask(request, allowed)
        except TrialFailed:
            self.close()
            raise
        if reply is None:
            self.close()
            if allowed < left or (overdue and allowed >= overdue):
                raise TrialTimedOut(f"it was stopped after {allowed:.3g} s")
            raise OutOfTime
        kind, value = reply
        if kind:
            raise kind(value)
        return value


class _Child:
    def __init__(self) -> None:
        self._pid = 0
        self._status: int | None = None

    def start(self, serve: Callable[..., object], lifetime: float) -> None:
        self._pipe, theirs = Pipe()
        _flush()
        # Ctrl-C waits until the child is on record, and can be stopped.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self._pid = os.fork()
            if self._pid == 0:
                _live(serve, theirs, self._pipe, lifetime)
        except OSError as problem:
            raise TuneError(f"isolate=True could not start a process: {problem}") from problem
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def ask(self, request: object, seconds: float) -> tuple[type[Exception] | None, Any] | None:
        """The kind of error and the value, or None if no answer comes in time."""
        end = time.monotonic() + seconds
        with suppress(EOFError, OSError):
            self._pipe.send(request)
            # A process that it has started may hold the pipe open after its death.
            while not self._has_ended():
                if (left := end - time.monotonic()) <= 0:
                    return None
                if self._pipe.poll(min(left, _POLL_SECONDS)):
                    kind, value = self._pipe.recv()
                    return kind, value
        self.stop()
        code = os.waitstatus_to_exitcode(self._status or 0)
        if code >= 0:
            raise TrialFailed(f"its process exited with status {code}")
        names = {each.value: each.name for each in signal.Signals}
        raise TrialFailed(f"its process was killed by {names.get(-code, f'signal {-code}')}")

    def stop(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            if self._status is None:
                # These errors mean that the application reaps children itself.
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(self._pid, signal.SIGKILL)
                    self._status = os.waitpid(self._pid, 0)[1]
            self._pid = 0
        self._pipe.close()

    def _has_ended(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid:
            self._status = status
        return bool(pid)


def _live(
    serve: Callable[..., object], pipe: Connection, parents: Connection, lifetime: float
) -> NoReturn:
    try:
        parents.close()
        os.setpgid(0, 0)  # One signal then stops it with all that it has started.
        faulthandler.disable()
        # If the parent is killed, nobody else would end a hung child.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, min(lifetime, _LONGEST_ALARM_SECONDS))
        while True:
            request = pipe.recv()
            reply: tuple[type[Exception] | None, object]
            try:
                reply = None, serve(*request)
            except TimeoutError as problem:
                reply = TrialTimedOut, describe(problem)
            except BaseException as problem:
                ours = isinstance(problem, TuneError) and request == ("open",)
                reply = (TuneError, str(problem)) if ours else (TrialFailed, describe(problem))
            _flush()
            pipe.send(reply)
    finally:
        os._exit(1)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
