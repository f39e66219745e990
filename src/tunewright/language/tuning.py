"""Tunes a kernel for one class of arguments.

The default is first held against the interpreter, on as much of the arguments as time allows. Then
the candidates are held against the default at full size, and timed.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.interpreter.evaluate import DEADLINE, JITTER
from tunewright.backends.records import LaunchCandidate
from tunewright.language.candidates import KernelChoices
from tunewright.language.frontend.records import ArrayType, Constant
from tunewright.language.launch import program_for
from tunewright.runtime.devices import backend_for
from tunewright.runtime.execute import run_program
from tunewright.runtime.measuring.device_trial import DeviceTrial, Uploads
from tunewright.runtime.measuring.launch_tuning import BEING_TUNED, Workload, claim
from tunewright.runtime.measuring.trial import Trial, device_trial, on_trial, spoil
from tunewright.runtime.program import Program
from tunewright.runtime.signature import describe
from tunewright.support.errors import KernelFault, TuneError
from tunewright.tuning import TuningRecord, check, median_ns
from tunewright.tuning.checking.copies import Copies
from tunewright.tuning.checking.spread import Jitter
from tunewright.tuning.timing.gpu import SelfTimed
from tunewright.tuning.tuner import is_due

_INTERPRETER_SHARE = 0.2
_LEAST_SECONDS, _LEAST_PROBING_SECONDS = 0.1, 0.5
_FIRST_EXTENT, _GROWTH = 2, 3
"""Extents of 2, 7, 22, 67 and so on are ragged for nearly every tile size."""

Values = Mapping[str, Any]


def tune_kernel(choices: KernelChoices, values: Values, budget: float) -> TuningRecord:
    """The values are those of the arguments and the captured arrays. They are only read."""
    if (record := choices.stored()) and not is_due(record):
        return record
    if choices.depends_on_order:
        return choices.decline(
            "its results depend on the order of its atomics, so no candidate can be checked"
        )
    end = time.monotonic() + budget
    with claim("kernel", [choices]) as granted, on_trial():
        if not granted:
            return choices.undecided(BEING_TUNED)
        bench = _Bench(choices, values)
        workload = Workload(describe(values.values()), values.values())
        try:
            note = _check_default(choices, bench.values, budget * _INTERPRETER_SHARE)
            inputs, left = list(bench.inputs.values()), max(end - time.monotonic(), 1e-3)
            return choices.tune(bench.trial, bench.reference, inputs, left, workload, (note,))
        except TuneError as problem:
            if problem.__cause__ is not None:
                raise KernelFault(problem.__cause__) from None
            if not any(store.array.dtype.kind == "f" for store in choices.atomics):
                raise
            return choices.decline(f"its atomic sums are too sensitive to their order: {problem}")


def tune_kernel_or_warn(choices: KernelChoices, values: Values, budget: float) -> TuningRecord:
    """For tuning that nobody asked for, which must not stop a call that would have run."""
    try:
        return tune_kernel(choices, values, budget)
    except KernelFault:
        raise
    except TuneError as problem:
        warn_untuned(problem)
        return choices.decline(str(problem))


def warn_untuned(problem: Exception) -> None:
    warnings.warn(f"not tuned: {problem}", RuntimeWarning, stacklevel=1)


def time_kernel(
    choices: KernelChoices, candidate: LaunchCandidate, values: Values, budget: float
) -> float:
    with on_trial():
        bench = _Bench(choices, values)
        return median_ns(bench.trial(candidate), tuple(bench.inputs.values()), None, budget)


def compare_candidates(choices: KernelChoices, values: Values, budget: float) -> None:
    """Raises TuneError unless every candidate does what the default and the interpreter do."""
    if choices.depends_on_order:
        return
    with on_trial():
        bench = _Bench(choices, values)
        _check_default(choices, bench.values, budget * _INTERPRETER_SHARE)
        inputs, length = tuple(bench.inputs.values()), choices.reduction_length
        try:
            choices.require_agreement(
                lambda each: check(bench.checked_once(each), bench.reference, inputs, None, length)
            )
        except TuneError as problem:
            if problem.__cause__ is None:  # Otherwise the caller's own run raises the cause.
                raise


class _Bench:
    """Runs candidates as functions from what they read to the arrays that they only write.

    Those arrays need no restoring between timed runs, and are spoilt before each checked one.
    """

    def __init__(self, choices: KernelChoices, values: Values) -> None:
        variant, self._choices = choices.variant, choices
        declared = variant.signature.arguments
        self.values = {n: v for n, v in values.items() if not isinstance(declared.get(n), Constant)}
        outputs = [n for n in self.values if variant.original(n) in variant.written - variant.read]
        self.inputs = {name: value for name, value in self.values.items() if name not in outputs}
        self._outputs = {name: self.values[name] for name in outputs}
        self._shared, self._uploads = self._fresh_outputs(), Uploads()

    def _fresh_outputs(self) -> dict[str, Any]:
        return Copies((), self._outputs).call.kwargs

    def reference(self, *inputs: Any) -> Any:
        return self._run(self._choices.candidates[0], self._fresh_outputs(), None)(*inputs)

    def trial(self, candidate: LaunchCandidate) -> Callable[..., Any]:
        return self._run(candidate, self._shared, self._uploads)

    def checked_once(self, candidate: LaunchCandidate) -> Callable[..., Any]:
        return self._run(candidate, self._shared, None)

    def _run(
        self, candidate: LaunchCandidate, outputs: dict[str, Any], uploads: Uploads | None
    ) -> Callable[..., Any]:
        program = program_for(self._choices, candidate, self.inputs, outputs)
        trial = device_trial(program, uploads)
        return _DeviceRun(trial, outputs) if trial else _Run(program, outputs)


class _DeviceRun(SelfTimed):
    def __init__(self, trial: DeviceTrial, outputs: dict[str, Any]) -> None:
        self._trial, self._outputs = trial, outputs

    def __call__(self, /, *args: Any) -> Any:
        _spoil_all(self._outputs)
        self._trial(*args)
        self.last_ns = self._trial.last_ns
        return self._outputs

    def time_calls(self, calls: int, args: Sequence[Any], changes_arguments: bool) -> float:
        return self._trial.time_calls(calls, args, changes_arguments)


class _Run(Trial):
    def __init__(self, program: Program, outputs: dict[str, Any]) -> None:
        super().__init__(program)
        self._outputs = outputs

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        _spoil_all(self._outputs)
        super()._miss(*args)
        return self._outputs


def _spoil_all(outputs: Values) -> None:
    for output in outputs.values():
        if output.flags.writeable:
            spoil(output)


def _check_default(choices: KernelChoices, values: Values, seconds: float) -> str:
    """Raises TuneError if the default is wrong, and otherwise says how far it was checked."""
    if choices.backend.name == "interpreter":
        return "the interpreter is its own reference"
    # Cut arguments may send the kernel out of range, which the interpreter must be first to see.
    slow = KernelChoices(choices.variant, backend_for("interpreter"), "checked")
    note, reason = "", "the budget is too short for it"
    compiled = partial(_run_once, choices)
    deadline = time.monotonic() + max(seconds, _LEAST_SECONDS)
    for extent, reduced in _reductions(choices, values):
        interpreter = _Interpreted(slow, deadline, max(2 * seconds, _LEAST_PROBING_SECONDS))
        length = choices.reduction_length
        try:
            verdict = check(compiled, interpreter.plain, (), reduced, length, interpreter.jittered)
        except TuneError:
            if interpreter.timed_out:
                break
            reason = "it is too slow at full size, and the arguments cannot be cut"
            continue
        size = f"with extents cut to {extent}" if extent else "at full size"
        if verdict.ok:
            note = f"the default matched the interpreter {size}"
        elif interpreter.timed_out:
            return (
                f"{size}, the default differed from the interpreter, and there was no time to "
                f"tell whether rounding explains it: {_plainly(verdict.reason)}"
            )
        else:
            raise TuneError(
                f"{choices.kernel.name} gives other results than in the interpreter: "
                f"{_plainly(verdict.reason)}. They may depend on the tile sizes, or two "
                'iterations may write one element, which mode="validate" would show.'
            )
    return note or f"the default was not held against the interpreter: {reason}"


class _Interpreted:
    """Runs in the interpreter until a deadline. Explaining a difference gets some time more."""

    def __init__(self, choices: KernelChoices, deadline: float, probing_seconds: float) -> None:
        self._choices, self._deadline, self._probing_seconds = choices, deadline, probing_seconds
        self.timed_out = False

    def plain(self, /, **values: Any) -> None:
        self._run(self._deadline, None, values)

    def jittered(self, jitter: Jitter | None, /, **values: Any) -> None:
        self._run(self._deadline + self._probing_seconds, jitter, values)

    def _run(self, deadline: float, jitter: Jitter | None, values: Values) -> None:
        context = copy_context()
        context.run(DEADLINE.set, deadline)
        context.run(JITTER.set, jitter)
        try:
            context.run(partial(_run_once, self._choices), **values)
        except TimeoutError:
            self.timed_out = True
            raise


def _plainly(reason: str) -> str:
    return reason.replace("kwargs['", "", 1).replace("']", "", 1)


def _run_once(choices: KernelChoices, /, **values: Any) -> None:
    variant = choices.variant
    _spoil_all({n: v for n, v in values.items() if n in variant.written - variant.read})
    run_program(program_for(choices, choices.candidates[0], values, {}), list(values.values()))


def _reductions(choices: KernelChoices, values: Values) -> Iterator[tuple[int, dict[str, Any]]]:
    """Ever larger corners of the arguments, which the same code serves. The last is the whole."""
    variant = choices.variant

    def cut(name: str, value: Any, extent: int) -> Any:
        declared = variant.signature.arguments.get(name)
        if isinstance(declared, ArrayType):
            return value[*(slice(None if fixed else extent) for fixed in declared.static), ...]
        return type(value)(extent) if name in variant.counts and value > extent else value

    lengths = (n for value in values.values() for n in np.shape(value))
    longest = max([0, *lengths, *(values[name] for name in variant.counts)])
    extent = _FIRST_EXTENT
    while extent < longest:
        yield extent, {name: cut(name, value, extent) for name, value in values.items()}
        extent = extent * _GROWTH + 1
    yield 0, dict(values)
