"""Untimed runs on copies, which tell who can serve a call before the call itself is made."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from tunewright.support.errors import TuneError
from tunewright.tuning import progress
from tunewright.tuning.autotune import keys
from tunewright.tuning.autotune.pipeline import Scope, within
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.copies import Call, Copies
from tunewright.tuning.checking.reference import describe
from tunewright.tuning.checking.validate import Expectation
from tunewright.tuning.options import Measuring
from tunewright.tuning.timing.workbench import make_workbench

_ALWAYS_TRIED = 64
_MOST_TRIED_FOR_RANGE = 256
_DIVISORS = 2**12 * 3
_ISOLATED_PATIENCE_NS = 60e9


class Outcome(NamedTuple):
    candidate: Candidate
    status: str
    reason: str = ""

    def __str__(self) -> str:
        return f"\n  {self.candidate.name}: {self.status}: {self.reason}"


class Uncopyable(TuneError):
    """The arguments cannot be copied, so nothing can be tried on them."""


def outcomes(
    candidates: Sequence[Candidate],
    reference: Callable[..., Any],
    call: Call,
    measuring: Measuring,
    clock: Callable[[], int],
    *,
    until_one_works: bool,
) -> list[Outcome]:
    """Checks each candidate in turn. Raises `TuneError` if the reference fails."""
    found = []
    with progress.trials(), np.errstate(all="ignore"), ExitStack() as stack:
        copies = copies_of(call)
        if measuring.isolate:
            once = measuring._replace(warmup=None, samples=1)
            bench = make_workbench(reference, call.args, call.kwargs, None, clock, once)
            stack.callback(bench.close)
            bench.open(candidates, clock() + _ISOLATED_PATIENCE_NS)
        else:  # A workbench would also time the reference, which is most of the cost.
            expectation = Expectation(reference, copies_of(call), None)
        for candidate in candidates:
            try:
                if measuring.isolate:
                    verdict, _ = bench.admit(candidate)
                else:
                    expectation.spoil_outputs(copies)
                    result = candidate.prepare()(*copies.call.args, **copies.call.kwargs)
                    verdict = expectation.judge(result, copies, copies.changes())
            except (Exception, SystemExit) as problem:
                found.append(Outcome(candidate, "failed", describe(problem)))
            else:
                found.append(Outcome(candidate, "ok" if verdict.ok else "wrong", verdict.reason))
            if until_one_works and found[-1].status == "ok":
                break
            copies.restore()
    return found


def copies_of(call: Call) -> Copies:
    try:
        return Copies(*call)
    except TuneError as problem:
        raise Uncopyable(
            f"Trials run on copies of the arguments, and these cannot be copied "
            f"({problem.__cause__ or problem}). Give tw.autotune an input generator: inputs= "
            "takes the call's arguments and returns a tuple of arguments to tune on."
        ) from problem.__cause__


def sites_of(candidate: Candidate, call: Call) -> Scope:
    """The autotuned operations that a candidate calls, found by running their references."""
    found, (args, kwargs) = Scope(None), copies_of(call).call
    try:
        with progress.trials(), np.errstate(all="ignore"):
            within(found, candidate.prepare(), *args, **kwargs)
    except (Exception, SystemExit):  # Its own trial will fail alike, and record why.
        return Scope(None)
    return found


class Coverage:
    """Which unseen shapes of a bucket are worth a trial, given those that the winner has served."""

    def __init__(self) -> None:
        self._tried = 0
        self._ever_refused = False
        self._ranges: dict[Hashable, list[tuple[int, int]]] = {}

    def vouches_for(self, parts: keys.Parts) -> bool:
        ranges = self._ranges.get(_kind(parts))
        if self._ever_refused or self._tried < _ALWAYS_TRIED or ranges is None:
            return False
        pairs = zip(ranges, keys.sizes_of(parts), strict=True)
        return self._tried >= _MOST_TRIED_FOR_RANGE or all(a <= n <= b for (a, b), n in pairs)

    def note(self, parts: keys.Parts, served: bool) -> None:
        self._tried += 1
        self._ever_refused |= not served
        if not self._ever_refused:
            sizes = keys.sizes_of(parts)
            known = self._ranges.get(_kind(parts)) or [(size, size) for size in sizes]
            pairs = zip(known, sizes, strict=True)
            self._ranges[_kind(parts)] = [(min(a, n), max(b, n)) for (a, b), n in pairs]


def _kind(parts: keys.Parts) -> Hashable:
    """What code that assumes whole tiles or vectors depends on."""
    return keys.family_of(parts), tuple(math.gcd(n, _DIVISORS) for n in keys.sizes_of(parts))
