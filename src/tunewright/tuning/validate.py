"""Holds a run's result, and what it did to its arguments, against the reference's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from tunewright.support.errors import TuneError
from tunewright.tuning.compare import Verdict, compare, epsilon, typical_magnitude
from tunewright.tuning.copies import Changes, Copies
from tunewright.tuning.gpu import on_host
from tunewright.tuning.spread import Jitter, Spread, is_ordered
from tunewright.tuning.values import blocks, leaves

_PROBES = 3
_SENSITIVITY_FACTOR = 16
_MOST_JITTERED_RUNS = 32

Jittered = Callable[..., object]
"""Does the reference's job, with a `Jitter` or None before its arguments."""


def check(
    run: Callable[..., object],
    reference: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    reduction_length: int = 1,
    jittered: Jittered | None = None,
) -> Verdict:
    """Whether `run` does what `reference` does. Both get private copies of the arguments."""
    with np.errstate(all="ignore"):
        expectation = Expectation(reference, Copies(args, kwargs), reduction_length, jittered)
        copies = Copies(args, kwargs)
        try:
            result = run(*copies.call.args, **copies.call.kwargs)
        except Exception as problem:
            return Verdict(False, describe(problem), math.inf)
        return expectation.judge(result, copies, copies.changes())


def describe(problem: BaseException) -> str:
    return f"{type(problem).__name__}: {problem}".removesuffix(": ")


class Expectation:
    """What the reference does. It runs once on `copies`, which nothing else may use afterwards.

    Telling a wrong result from a rounded one takes more runs, each only if `may_probe` allows it.
    """

    def __init__(
        self,
        reference: Callable[..., object],
        copies: Copies,
        reduction_length: int,
        jittered: Jittered | None = None,
        may_probe: Callable[[], bool] = lambda: True,
    ) -> None:
        self._may_probe, self._cut_short = may_probe, False
        self._moved: dict[str, float] = {}
        self._nudges = 0
        self._reference = reference
        self._jittered = jittered
        self._spreads: dict[str, Spread] = {}
        self._runs = 0
        self._original = copies.original
        self._length = max(1, reduction_length)
        try:
            result = reference(*copies.call.args, **copies.call.kwargs)
        except Exception as problem:
            raise TuneError(f"The reference failed with {describe(problem)}") from problem
        self.changes = copies.changes()
        # Copies that are unchanged need not be kept: the originals say the same.
        after = copies.call if self.changes else copies.original
        self._result = _readable(leaves(result, "result"))
        self._arguments = _readable(after.leaves().items())

    def judge(self, result: object, copies: Copies, changes: Changes) -> Verdict:
        got, expected = _readable(leaves(result, "result")), self._result
        self._cut_short = False
        if changes or self.changes:
            got, expected = (
                got | _readable(copies.call.leaves().items()),
                expected | self._arguments,
            )
        largest = 0.0
        for path, leaf in expected.items():
            if path not in got:
                return Verdict(False, f"{path} is missing", math.inf)
            verdict = compare(got[path], leaf, path, self._length)
            slack = 0.0
            if not verdict.ok and verdict.largest_error <= self._most_slack:
                slack = min(self._sensitivity().get(path, 0.0), self._most_slack)
                verdict = compare(got[path], leaf, path, self._length, slack)
            largest = max(largest, verdict.largest_error)
            if not verdict.ok and not self._within_spread(got[path], leaf, path, slack):
                doubt = " (there was no time to rule out rounding)" if self._cut_short else ""
                return Verdict(False, verdict.reason + doubt, largest)
        return Verdict(True, "", largest)

    def _within_spread(self, got: Any, expected: Any, path: str, slack: float) -> bool:
        """Whether each element that differs is one that rounding moves as far in the reference."""
        if not (is_ordered(got) and is_ordered(expected) and self._can_jitter):
            return False
        if path not in self._spreads:
            self._runs = 0
            # A stand-in must earn its credit: it counts only where it also spans the reference.
            first = self._probe(None).get(path) if self._jittered else expected
            self._spreads[path] = Spread(first if is_ordered(first) else expected)
        spread = self._spreads[path]
        if not (spread.fits(got) and spread.fits(expected)):
            return False
        while not compare(got, spread.nearest(got, expected), path, self._length, slack).ok:
            for _ in range(2):
                if self._runs >= _MOST_JITTERED_RUNS or not self._has_time():
                    return False
                found = self._probe(Jitter(self._runs, self._length))
                for known, each in self._spreads.items():
                    each.include(found.get(known))
                self._runs += 1
        return True

    def _has_time(self) -> bool:
        self._cut_short = not self._may_probe()
        return not self._cut_short

    @cached_property
    def _can_jitter(self) -> bool:
        arrays = (leaf for leaf in self._original.leaves().values() if isinstance(leaf, np.ndarray))
        return bool(self._jittered) or any(epsilon(array.dtype) for array in arrays)

    def _probe(self, jitter: Jitter | None) -> dict[str, Any]:
        """The outputs of a run with other rounding errors: within it, or else in its arguments."""
        copies, run = Copies(*self._original), self._reference
        if self._jittered:
            run = partial(self._jittered, jitter)
        elif jitter:
            for array, _ in copies.pairs:
                array[...] = jitter(array)
        try:
            result = run(*copies.call.args, **copies.call.kwargs)
        except Exception:  # It accepts exact inputs only, so nothing more is allowed.
            return {}
        return _readable([*leaves(result, "result"), *copies.call.leaves().items()])

    @cached_property
    def _most_slack(self) -> float:
        """The most that rounding explains in a sum of the inputs, or of their products.

        It keeps a step in the reference, as in `floor`, from passing for sensitivity.
        """
        arrays = [leaf for leaf in self._original.leaves().values() if isinstance(leaf, np.ndarray)]
        floats = [array for array in arrays if epsilon(array.dtype)]
        step = max((epsilon(array.dtype) for array in floats), default=0.0)
        size = max(map(typical_magnitude, floats), default=0.0)
        return 64 * step * math.sqrt(self._length) * max(size, size * size)

    def _sensitivity(self) -> dict[str, float]:
        """The error to allow in each output, from how far it moves with its inputs' last bits.

        Where a whole output cancels, as the sum of centred data does, its own size says nothing
        about its rounding errors. This is found only when a run would otherwise be rejected.
        """
        moved, expected = self._moved, self._result | self._arguments
        while self._nudges < _PROBES and self._has_time():
            copies = Copies(*self._original)
            _nudge(copies, np.random.default_rng(self._nudges))
            self._nudges += 1
            try:
                result = self._reference(*copies.call.args, **copies.call.kwargs)
            except Exception:  # It accepts exact inputs only, so nothing more is allowed.
                self._nudges = _PROBES
                moved.clear()
                break
            for path, leaf in [*leaves(result, "result"), *copies.call.leaves().items()]:
                distance = compare(on_host(leaf), expected.get(path), path).largest_error
                if math.isfinite(distance):
                    moved[path] = max(moved.get(path, 0.0), _SENSITIVITY_FACTOR * distance)
        return moved


def _readable(found: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {path: on_host(leaf) for path, leaf in found}


def _nudge(copies: Copies, random: np.random.Generator) -> None:
    for array, _ in copies.pairs:
        if step := epsilon(array.dtype):
            for at in blocks(array.shape):
                signs = random.integers(2, size=array[at].shape) * 2 - 1
                array[at] = array[at] * (1 + step * signs)
