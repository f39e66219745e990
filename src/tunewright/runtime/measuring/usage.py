"""Tells when a function is worth tuning, or tuning again, without timing its warm calls."""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher, make_room
from tunewright.runtime.execute import run_bound
from tunewright.runtime.program import Program
from tunewright.support import settings

if TYPE_CHECKING:
    from tunewright.tuning.records.drift import Drift

WORTH_TUNING = 1.0
_BETWEEN_LOOKS = 0.25
_FIRST_LOOK = 0.05
_PYTHON_PATH, _NATIVE_PATH, _DEVICE_LAUNCH = 50e-6, 0.3e-6, 10e-6
CONFIRMING_BUDGET = 0.02
"""Seconds, all seven."""
_MANY_LAUNCHES = 16
"""With more, a run in Python, or preparing the native call anew, is too dear for every look."""
_LAUNCHES_PER_LOOK = 500
_MOST_RUNNERS = 16
_CONFIRMED_SLOWDOWN = 2.0

_clock = time.perf_counter_ns
_everyone: weakref.WeakValueDictionary[int, Usage] = weakref.WeakValueDictionary()


class _Loan(NamedTuple):
    """A program that is installed for a number of calls, of about so many seconds each."""

    calls_made: Callable[[], int]
    each: float
    since_ns: int


class _Runner:
    """Keeps a long program ready for the native path, behind a front that is cheap to install."""

    def __init__(self, program: Program) -> None:
        self.program, self._runs, self._call = program, 0, LeafDispatcher()
        self._call._install(program)
        self.front = Program(program.guards, (), (), None, 0, (), (), (), None, delegate=self._call)

    def run(self, bound: Sequence[Any]) -> Any:
        self._runs += 1
        return self._call(*bound[: len(self.program.guards)])

    @property
    def was_warm(self) -> bool:
        """The first run is in Python, and the second prepares the native one."""
        return self._runs > 2


class Usage:
    """A program is installed for a number of calls. The next comes here, and is timed.

    `forget` makes the function drop its programs.
    """

    def __init__(self, forget: Callable[[], None]) -> None:
        self.forget = forget
        self._seconds = 0.0
        self._loans: dict[Hashable, _Loan] = {}
        self._times: dict[Hashable, list[int]] = {}
        self._runners: dict[Hashable, _Runner] = {}
        self._calls_waited = 0
        self._drifts: dict[Hashable, Drift] = {}
        self._suspects: set[Hashable] = set()
        _everyone[id(self)] = self

    def run(
        self,
        program: Program,
        bound: Sequence[Any],
        dispatcher: Dispatcher,
        is_tuned: bool,
        most_calls: int | None = None,
    ) -> Any:
        """Runs the program, and installs it: for good, or until it is time for another look."""
        now = settings.current()
        is_watched = now.tune in ("auto", "explore") and (not is_tuned or _expected_ns(program))
        runner = self._runner(program) if is_watched else None
        started = _clock()
        result = runner.run(bound) if runner else run_bound(program, bound)
        elapsed_ns = _clock() - started
        if in_trial():
            from tunewright.tuning import progress

            dispatcher._install(program)
            progress.after_trials(self.forget)
        elif now.compare_all:
            pass  # Every call must come back to be compared.
        elif not is_watched:
            dispatcher._install(program, most_calls)
        elif runner is None or runner.was_warm:
            each, calls = self._account(program, elapsed_ns, is_tuned)
            calls = calls if most_calls is None else min(calls, most_calls)
            calls_made = dispatcher._install(runner.front if runner else program, calls)
            make_room(self._loans)
            self._loans[_key(program)] = _Loan(calls_made, each, _clock())
        return result

    def _runner(self, program: Program) -> _Runner | None:
        if len(program.kernel_launches) <= _MANY_LAUNCHES or not program.is_on_host:
            return None
        runner = self._runners.get(key := _key(program))
        if runner is None or runner.program is not program:
            recent = list(self._runners.items())[1 - _MOST_RUNNERS :]
            runner = _Runner(program)
            self._runners = {**dict(recent), key: runner}
        return runner

    def quickest_ns(self, program: Program) -> int | None:
        """Its best time so far, once it is warm and the function has run for a little while."""
        times = self._times.get(_key(program), ())
        return min(times) if len(times) > 1 and self._seconds >= _FIRST_LOOK else None

    def is_due(self, program: Program, is_tuned: bool, measure: Callable[[], float]) -> bool:
        """Whether to tune it now. If it is tuned, yes means that its records have been retired."""
        if in_trial() or settings.current().tune not in ("auto", "explore"):
            return False
        return self._retire_if_slower(program, measure) if is_tuned else self._has_run_long(program)

    def _has_run_long(self, program: Program) -> bool:
        """If so, the count starts again."""
        if loan := self._loans.pop(_key(program), None):
            self._seconds += loan.calls_made() * loan.each
        if settings.current().tune == "auto" and self._seconds < WORTH_TUNING:
            return False
        self._seconds = 0.0
        return True

    def _retire_if_slower(self, program: Program, measure: Callable[[], float]) -> bool:
        """Retires winners that have seemed slow, if `measure` agrees.

        It times the program as the records did: a real call may just have met cold caches.
        """
        if not self._suspects or (subject := _record_keys(program)) not in self._suspects:
            return False
        self._suspects.discard(subject)
        try:
            if measure() <= _CONFIRMED_SLOWDOWN * _expected_ns(program):
                return False
        except Exception:  # The caller's own run raises it.
            return False
        winners = (launch.winner for launch in program.kernel_launches if launch.winner)
        for winner in {winner.record.key: winner for winner in winners}.values():
            winner.retire()
        return True

    def _account(self, program: Program, elapsed_ns: int, is_tuned: bool) -> tuple[float, int]:
        """The seconds that a call takes, and the number of calls until the next look."""
        key, seconds = _key(program), elapsed_ns / 1e9
        launches = program.kernel_launches
        estimate = sum(launch.estimated_ns for launch in launches) / 1e9 + _NATIVE_PATH
        # A short call's time is all overhead that the native path does not have.
        in_python = len(launches) if len(launches) <= _MANY_LAUNCHES else 0
        overhead = 4 * _PYTHON_PATH * in_python
        each = seconds if seconds > overhead else min(seconds, estimate)
        if not program.is_on_host:  # The call's time is that of queueing, or of copying.
            each = estimate + _DEVICE_LAUNCH
        calls = int(self._until_next_look(program, is_tuned) / max(each, _NATIVE_PATH))
        if not is_tuned:
            self._seconds += each
            make_room(self._times)
            self._times[key] = sorted([*self._times.get(key, ()), elapsed_ns])[:2]
            if settings.current().tune == "explore":  # Another thread or process is tuning it.
                calls = min(calls, self._calls_waited)
                self._calls_waited += calls + 1
        elif loan := self._loans.get(key):
            self._calls_waited = 0
            mean_ns = (_clock() - loan.since_ns) / (loan.calls_made() + 1)
            self._observe(program, min(elapsed_ns, mean_ns))
        return each, calls

    def _until_next_look(self, program: Program, is_tuned: bool) -> float:
        if is_tuned:
            return _BETWEEN_LOOKS * max(1, len(program.kernel_launches) / _LAUNCHES_PER_LOOK)
        is_new = len(self._times.get(_key(program), ())) < 2
        return min(_BETWEEN_LOOKS, _FIRST_LOOK / 2) if is_new else _BETWEEN_LOOKS

    def _observe(self, program: Program, elapsed_ns: float) -> None:
        from tunewright.tuning.records.drift import Drift

        subject = _record_keys(program)
        make_room(self._drifts)
        drift = self._drifts.setdefault(subject, Drift(_clock))
        if drift.observe(elapsed_ns, _expected_ns(program)):
            self._suspects.add(subject)


def in_trial() -> bool:
    """Whether a tuner is running this thread's calls. They then start no tuning of their own."""
    # No tuning is under way until it has been imported, which a warm start does without.
    running = getattr(sys.modules.get("tunewright.tuning.progress"), "in_trial", None)
    return bool(running and running())


def forget_all() -> None:
    """For when a winner has lost its place. Any function may share its kernel."""
    for reference in _everyone.valuerefs():
        if usage := reference():
            usage.forget()


def _key(program: Program) -> Hashable:
    """Equal for a program that has been made anew for the same layouts."""
    first = (launch.arguments for launch in program.kernel_launches[:_MANY_LAUNCHES])
    return len(program.kernel_launches), *first


def _record_keys(program: Program) -> Hashable:
    return frozenset(
        launch.winner and launch.winner.record.key for launch in program.kernel_launches
    )


def _expected_ns(program: Program) -> float:
    """The most that its records let a call take; zero if a kernel has none.

    On a device it is zero too: to watch a call's time there, the caller would have to wait.
    """
    if not program.is_on_host:
        return 0.0
    times = [
        launch.winner.expected_ns if launch.winner else 0.0 for launch in program.kernel_launches
    ]
    return sum(times) if all(times) else 0.0
