"""Holds a run's result, and what it did to its arguments, against the reference's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tunewright.support.errors import DeviceError
from tunewright.tuning.checking import outputs
from tunewright.tuning.checking.compare import Verdict, compare
from tunewright.tuning.checking.copies import Changes, Copies
from tunewright.tuning.checking.readable import all_readable, snapshot
from tunewright.tuning.checking.reference import FEW_TERMS, Jittered, Reference, describe
from tunewright.tuning.checking.values import leaves


def check(
    run: Callable[..., object],
    reference: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    reduction_length: int | None = 1,
    jittered: Jittered | None = None,
) -> Verdict:
    """Whether `run` does what `reference` does. Both get private copies of the arguments."""
    with np.errstate(all="ignore"):
        return Expectation(reference, Copies(args, kwargs), reduction_length, jittered).check(run)


class Expectation(Reference):
    """Judges runs by what the reference does."""

    allowed_amplification = False
    """Whether a run has passed only because rounding moves the reference's result as far."""

    def check(self, run: Callable[..., object]) -> Verdict:
        """Judges one run, on copies of its own."""
        copies = Copies(*self._original)
        self.spoil_outputs(copies)
        try:
            result = run(*copies.call.args, **copies.call.kwargs)
        except DeviceError:  # It says nothing about the result.
            raise
        except Exception as problem:
            return Verdict(False, describe(problem), math.inf)
        return self.judge(result, copies, copies.changes())

    def spoil_outputs(self, copies: Copies) -> None:
        """Comes before a run that is to be judged: an output may already hold the answer."""
        for index in self._only_written:
            outputs.spoil(copies.pairs[index][0])

    def judge(self, result: object, copies: Copies, changes: Changes) -> Verdict:
        parts = dict(leaves(result, "result"))
        verdict = self._judge_values(all_readable(parts.items()), copies, changes)
        if not self._opaque:
            return verdict
        if verdict.ok:
            reason = outputs.alias_difference(outputs.aliases(parts, copies.call), self._aliases)
            return verdict._replace(ok=not reason, reason=reason)
        if self._is_random:
            cause = (
                "the reference gives other results each time, so nothing can be held against it. "
                "If it draws random numbers, pass the seed or the generator as an argument"
            )
            return verdict._replace(reason=f"{cause} ({verdict.reason})")
        if self._only_written:
            note = "arrays that the reference only writes were given other values first"
            return verdict._replace(reason=f"{verdict.reason}; {note}")
        return verdict

    def _judge_values(self, got: dict[str, Any], copies: Copies, changes: Changes) -> Verdict:
        expected, self._cut_short = self._result, False
        arguments = {}
        if changes or self.changes:
            arguments = all_readable(copies.call.leaves().items())
            expected = expected | self._arguments
        found = got | arguments
        length = min(self._length, FEW_TERMS) if self._opaque else self._length
        largest, doubtful = 0.0, {}
        for path, leaf in expected.items():
            if path in found and (verdict := compare(found[path], leaf, path, length)).ok:
                largest = max(largest, verdict.largest_error)
            else:
                doubtful[path] = leaf
        if doubtful:  # The reference is about to run again, perhaps into the same buffer.
            got = snapshot(got) | arguments
        for path, leaf in doubtful.items():
            if path not in got:
                return Verdict(False, f"{path} is missing", math.inf)
            verdict = compare(got[path], leaf, path, self._length)
            slack = 0.0
            if not verdict.ok and verdict.largest_error <= self._most_slack:
                slack = min(self._sensitivity().get(path, 0.0), self._most_slack)
                verdict = compare(got[path], leaf, path, self._length, slack)
            largest = max(largest, verdict.largest_error)
            if not (
                verdict.ok
                or self._within_spread(got[path], leaf, path, slack)
                or self._matches_in_double(got[path], leaf, path)
            ):
                return self._refusal(verdict, largest)
            if length < self._length:
                nearest = leaf if verdict.ok else self._spreads[path].nearest(got[path], leaf)
                if not (close := self._compare_short_sums(got[path], nearest, path)).ok:
                    return self._refusal(close, largest)
        return Verdict(True, "", largest)

    def _refusal(self, verdict: Verdict, largest_error: float) -> Verdict:
        doubt = " (there was no time to rule out rounding)" if self._cut_short else ""
        return Verdict(False, verdict.reason + doubt, largest_error)

    def _compare_short_sums(self, got: Any, expected: Any, path: str) -> Verdict:
        """Holds the elements that depend on few inputs to the tolerance of a short sum."""
        short = self._short_sums.get(path)
        if short is None:
            return Verdict(True)
        mixed = np.array(expected)
        np.copyto(mixed, got, where=short)
        verdict = compare(mixed, expected, path, FEW_TERMS)
        if verdict.ok:
            return verdict
        slack = min(self._sensitivity().get(path, 0.0), self._most_slack)
        return compare(mixed, expected, path, FEW_TERMS, slack)
