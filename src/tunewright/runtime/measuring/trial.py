"""Runs one program as the tuner's candidate, on the same native path that serves real calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from numpy.typing import NDArray

from tunewright.runtime.dispatch import Dispatcher
from tunewright.runtime.execute import allocate, bind, finished, run_bound, run_launch
from tunewright.runtime.measuring.device_trial import DeviceTrial, Uploads, allocate_spoilt
from tunewright.runtime.program import Allocation, Program
from tunewright.runtime.residence.device_run import DeviceRun
from tunewright.support.errors import InternalError
from tunewright.support.system import thread_count
from tunewright.tuning import progress
from tunewright.tuning.timing.gpu import SelfTimed

_NO_ANSWER = 0xA5A5A5A5A5A5A5A5
_on_trial = ContextVar("on_trial", default=False)


@contextmanager
def on_trial() -> Iterator[None]:
    """Kernels that this thread runs meanwhile are silent, and start no tuning of their own.

    They get all the threads that records name, even within a call that PyTorch holds to fewer.
    """
    from tunewright.backends.cpu.native import team

    token = _on_trial.set(True)
    try:
        with progress.trials(), team.at_least(thread_count()):
            yield
    finally:
        _on_trial.reset(token)


def is_on_trial() -> bool:
    return _on_trial.get()


def spoil(output: NDArray[Any]) -> None:
    """Fills an array with something that no candidate computes by chance."""
    if output.dtype.kind == "c":
        spoil(output.real)
        spoil(output.imag)
        return
    bits = output.view(f"u{output.itemsize}")
    bits.fill(_NO_ANSWER % 256**output.itemsize)


def run_spoilt(program: Program, /, *leaves: Any) -> Any:
    """Runs a whole program so that an element which no kernel writes cannot be right by chance."""
    values = _bound(program, leaves)
    if program.memory is None:
        return run_bound(program, values, _allocate_spoilt)
    run = DeviceRun(program, values, partial(allocate_spoilt, program.memory))
    return finished(program, values, run.run())


def device_trial(
    program: Program,
    uploads: Uploads | None = None,
    arrange: Callable[..., Sequence[Any]] = lambda *args: args,
) -> DeviceTrial | None:
    """The trial of a program that runs wholly on a device. `arrange` gives its flat arguments."""
    if program.memory is None or any(e.memory is not program.memory for e in program.launches):
        return None
    return DeviceTrial(program, lambda *args: _bound(program, arrange(*args)), uploads)


def whole_trial(
    program: Program,
    over_arrays: Callable[[Callable[..., Any]], Callable[..., Any]],
    uploads: Uploads | None,
) -> Callable[..., Any]:
    """A function of the arrays that returns what the call does, with its outputs spoilt first.

    `over_arrays` turns a function of the flat arguments into one of the arrays among them.
    """
    if timed := device_trial(program, uploads, over_arrays(lambda *given: given)):
        return _WholeOnDevice(timed, over_arrays(partial(run_spoilt, program)))
    return over_arrays(_WholeTrial(program))


def _allocate_spoilt(allocation: Allocation) -> NDArray[Any]:
    spoil(array := allocate(allocation))
    return array


def _bound(program: Program, leaves: Sequence[Any]) -> list[Any]:
    values = bind(program, leaves)
    if values is None:
        raise InternalError("a trial's arguments differ from those it was made for")
    return values


class Trial(Dispatcher):
    _is_profiled = False

    def __init__(self, program: Program) -> None:
        from tunewright.runtime.native_call import warm_up

        self._tried = program
        # With an empty cache these are compiled, which must not count against a candidate.
        self._go_native()
        warm_up()

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        """The first run, which is the one that is checked.

        Recycled memory may hold another candidate's right answer, so the outputs are spoilt first.
        """
        program = self._tried
        values = [*_bound(program, args), *map(_allocate_spoilt, program.allocations)]
        for launch in program.launches:
            run_launch(launch, values)
        self._install(program)
        return tuple(values[slot] for slot in program.results)


class _WholeTrial(Trial):
    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        result = run_spoilt(self._tried, *args)
        self._install(self._tried)
        return result


class _WholeOnDevice(SelfTimed):
    def __init__(self, timed: DeviceTrial, run: Callable[..., Any]) -> None:
        self._timed, self._run = timed, run

    def __call__(self, /, *args: Any) -> Any:
        self.last_ns = self._timed.time_calls(1, args, True)
        return self._run(*args)

    def time_calls(self, calls: int, args: Sequence[Any], changes_arguments: bool) -> float:
        return self._timed.time_calls(calls, args, changes_arguments)
