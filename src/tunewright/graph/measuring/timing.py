"""Times the plan that a variant runs: alone, against plain NumPy, and for a report."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from tunewright.graph.call import Call
from tunewright.graph.measuring.reference import Reference
from tunewright.graph.measuring.subject import Subject
from tunewright.graph.specialisation import Specialisation
from tunewright.runtime.measuring import reports
from tunewright.runtime.measuring.device_trial import Uploads
from tunewright.runtime.measuring.trial import on_trial
from tunewright.tuning import TuningRecord, median_ns
from tunewright.tuning.checking.copies import Copies
from tunewright.tuning.timing.gpu import Stopwatch
from tunewright.tuning.timing.measure import Sampler
from tunewright.tuning.timing.quiet import Quiet

_MARKED_GAIN = 0.85
"""NumPy must take less than this share of the time, or the difference may be noise."""
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 7
_PATIENCE = 0.15
"""Seconds to wait for the threads that a BLAS call has left spinning."""


class Duel(NamedTuple):
    """The quickest sample of each, since noise only ever adds time."""

    compiled_ns: float
    numpy_ns: float
    rounds: int

    @property
    def numpy_wins(self) -> bool:
        return self.numpy_ns < _MARKED_GAIN * self.compiled_ns


@np.errstate(all="ignore")
def duel(spec: Specialisation, subject: Subject, budget: float) -> Duel:
    """They take turns, until NumPy is behind or the time is up."""
    deadline = time.monotonic() + budget
    copies, watch, quiet = Copies(subject.arrays, None), Stopwatch(time.perf_counter_ns), Quiet()
    samplers, least = {}, {}
    for name, run in (("compiled", subject.trial(spec.program)), ("numpy", subject.plain)):
        least[name] = watch.first_run(run, *copies.call)[1]
        copies.restore(changes := copies.changes())
        samplers[name] = Sampler(run, copies, changes, watch)
    outcome = Duel(least["compiled"], least["numpy"], 0)
    while outcome.rounds < _MOST_ROUNDS:
        for name, sampler in samplers.items():
            quiet.wait(name, _PATIENCE)
            least[name] = min(least[name], sampler.sample())
            quiet.ran(name)
        outcome = Duel(least["compiled"], least["numpy"], outcome.rounds + 1)
        is_settled = not outcome.numpy_wins or time.monotonic() > deadline
        if outcome.numpy_ns > 2 * outcome.compiled_ns:
            break
        if is_settled and outcome.rounds >= _FEWEST_ROUNDS:
            break
    return outcome


@on_trial()
def numpy_is_faster(spec: Specialisation, call: Call, budget: float) -> bool:
    subject = Subject(spec, call)
    return Reference(spec, subject).is_numpy and duel(spec, subject, budget).numpy_wins


@on_trial()
def time_plan(spec: Specialisation, call: Call, budget: float) -> float:
    subject = Subject(spec, call)
    return median_ns(subject.trial(spec.program, Uploads()), subject.arrays, None, budget)


@on_trial()
def report(spec: Specialisation, call: Call, record: TuningRecord | None) -> reports.FunctionReport:
    """Times the tuned function beside the plain one."""
    kernels = tuple(
        reports.KernelReport(spec.steps[uses[0]].summary, own)
        for uses, own in zip(spec.uses, spec.records, strict=True)
        if own
    )
    timed = reports.FunctionReport(spec.name, call.describe(), kernels, None, strategies=record)
    subject = Subject(spec, call)
    reference = Reference(spec, subject)
    Quiet().wait("compiled", _PATIENCE)  # Tuning may have ended with a run of NumPy.
    timed = timed._replace(median_ns=time_plan(spec, call, reports.BUDGET))
    if not reference.is_numpy:
        return timed
    numpy_ns = median_ns(subject.plain, subject.arrays, None, reports.BUDGET)
    error = reference.check(spec, spec.program).largest_error
    return timed._replace(numpy_ns=numpy_ns, largest_error=error)
