"""Holds a run's result, and what it did to its arguments, against the reference's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.support.errors import TuneError
from tunewright.tuning.compare import Verdict, compare, epsilon, typical_magnitude
from tunewright.tuning.copies import Changes, Copies
from tunewright.tuning.values import blocks, leaves

_PROBES = 3
_SENSITIVITY_FACTOR = 16


def check(
    run: Callable[..., object],
    reference: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    reduction_length: int = 1,
) -> Verdict:
    """Whether `run` does what `reference` does. Both get private copies of the arguments."""
    with np.errstate(all="ignore"):
        expectation = Expectation(reference, Copies(args, kwargs), reduction_length)
        copies = Copies(args, kwargs)
        try:
            result = run(*copies.call.args, **copies.call.kwargs)
        except Exception as problem:
            return Verdict(False, describe(problem), math.inf)
        return expectation.judge(result, copies, copies.changes())


def describe(problem: BaseException) -> str:
    return f"{type(problem).__name__}: {problem}".removesuffix(": ")


class Expectation:
    """What the reference does. It runs once on `copies`, which nothing else may use afterwards."""

    def __init__(
        self, reference: Callable[..., object], copies: Copies, reduction_length: int
    ) -> None:
        self._reference = reference
        self._original = copies.original
        self._length = max(1, reduction_length)
        try:
            result = reference(*copies.call.args, **copies.call.kwargs)
        except Exception as problem:
            raise TuneError(f"The reference failed with {describe(problem)}") from problem
        self.changes = copies.changes()
        # Copies that are unchanged need not be kept: the originals say the same.
        after = copies.call if self.changes else copies.original
        self._result, self._arguments = dict(leaves(result, "result")), after.leaves()

    def judge(self, result: object, copies: Copies, changes: Changes) -> Verdict:
        got, expected = dict(leaves(result, "result")), self._result
        if changes or self.changes:
            got, expected = got | copies.call.leaves(), expected | self._arguments
        largest = 0.0
        for path, leaf in expected.items():
            if path not in got:
                return Verdict(False, f"{path} is missing", math.inf)
            verdict = compare(got[path], leaf, path, self._length)
            if not verdict.ok and verdict.largest_error <= self._most_slack:
                slack = min(self._sensitivity.get(path, 0.0), self._most_slack)
                verdict = compare(got[path], leaf, path, self._length, slack)
            largest = max(largest, verdict.largest_error)
            if not verdict.ok:
                return verdict._replace(largest_error=largest)
        return Verdict(True, "", largest)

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

    @cached_property
    def _sensitivity(self) -> dict[str, float]:
        """The error to allow in each output, from how far it moves with its inputs' last bits.

        Where a whole output cancels, as the sum of centred data does, its own size says nothing
        about its rounding errors. This is found only when a run would otherwise be rejected.
        """
        moved: dict[str, float] = {}
        expected, copies = self._result | self._arguments, Copies(*self._original)
        for seed in range(_PROBES):
            copies.restore()
            _nudge(copies, np.random.default_rng(seed))
            try:
                result = self._reference(*copies.call.args, **copies.call.kwargs)
            except Exception:  # It accepts exact inputs only, so nothing more is allowed.
                return {}
            for path, leaf in [*leaves(result, "result"), *copies.call.leaves().items()]:
                distance = compare(leaf, expected.get(path), path).largest_error
                if math.isfinite(distance):
                    moved[path] = max(moved.get(path, 0.0), _SENSITIVITY_FACTOR * distance)
        return moved


def _nudge(copies: Copies, random: np.random.Generator) -> None:
    for array, _ in copies.pairs:
        if step := epsilon(array.dtype):
            for at in blocks(array.shape):
                signs = random.integers(2, size=array[at].shape) * 2 - 1
                array[at] = array[at] * (1 + step * signs)
