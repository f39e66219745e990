"""What the reference does, and what more runs of it show about its rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import numpy as np

from tunewright.support.errors import DeviceError, TuneError
from tunewright.tuning.checking import outputs
from tunewright.tuning.checking.compare import compare, epsilon, typical_magnitude
from tunewright.tuning.checking.copies import Copies
from tunewright.tuning.checking.readable import all_readable, readable, snapshot
from tunewright.tuning.checking.spread import Jitter, Spread, is_ordered
from tunewright.tuning.checking.values import Array, blocks, leaves

_PROBES = 3
_SENSITIVITY_FACTOR = 16
_MOST_JITTERED_RUNS = 32
_MOST_SPOILT_RUNS = 4
# When one input in 8 moves, a sum of 256 terms stays as it was once in 10**15 times.
_MOVED_ONE_IN, FEW_TERMS = 8, 256
_UNFINISHED = {
    GeneratorType: "a generator",
    CoroutineType: "a coroutine",
    AsyncGeneratorType: "an asynchronous generator",
}

Jittered = Callable[..., object]
"""Does the reference's job, with a `Jitter` or None before its arguments."""


def describe(problem: BaseException) -> str:
    return f"{type(problem).__name__}: {problem}".removesuffix(": ")


class Reference:
    """It runs once on `copies`, which nothing else may use afterwards.

    Telling a wrong result from a rounded one takes more runs, each only if `may_probe` allows it.

    Without a `reduction_length` the code is opaque, and runs must show what a compiler would know:
    which arguments are only written, which are returned, and which results are long sums.
    """

    def __init__(
        self,
        reference: Callable[..., object],
        copies: Copies,
        reduction_length: int | None,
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
        self._opaque = reduction_length is None
        self._length = max(
            1, _longest_axis(copies) if reduction_length is None else reduction_length
        )
        try:
            result = reference(*copies.call.args, **copies.call.kwargs)
        except DeviceError:
            raise
        except Exception as problem:
            raise TuneError(f"The reference failed with {describe(problem)}") from problem
        parts = dict(leaves(result, "result"))
        try:
            self.changes = copies.changes()
            # Copies that are unchanged need not be kept: the originals say the same.
            after = copies.call if self.changes else copies.original
            self._result = snapshot(all_readable(parts.items()))
            self._arguments = all_readable(after.leaves().items())
        except (TypeError, RuntimeError) as problem:
            raise TuneError(
                f"The reference's arguments or result cannot be compared ({describe(problem)}). "
                "Give tw.autotune inputs=, which returns other arguments to tune on."
            ) from problem
        self._only_written: list[int] = []
        if self._opaque:
            _refuse_unfinished(parts)
            self._aliases = outputs.aliases(parts, copies.call)
            suspects = outputs.suspects(copies, self.changes, parts, self._aliases)
            # With no effect to be seen, a check is worth nothing without this, whatever it costs.
            urgent = result is None and not self.changes
            for index in suspects[:_MOST_SPOILT_RUNS]:
                if (urgent or may_probe()) and self._repeats([*self._only_written, index]):
                    self._only_written.append(index)
                urgent = False

    @cached_property
    def _short_sums(self) -> dict[str, Array]:
        """In each output, the elements that stay as they are when some of the inputs move far."""
        if not self._can_jitter:
            return {}
        if not self._has_time():  # Then what has an argument's shape is taken to be elementwise.
            shapes = [x.shape for x in self._arguments.values() if isinstance(x, np.ndarray)]
            return {
                path: np.array(True)
                for path, leaf in (self._result | self._arguments).items()
                if isinstance(leaf, np.ndarray) and leaf.ndim and leaf.shape in shapes
            }
        copies = Copies(*self._original)
        _move_some(copies, np.random.default_rng(0))
        found, masks = self._outputs_of(self._reference, copies), {}
        for path, leaf in (self._result | self._arguments).items():
            moved: Any = found.get(path)
            floats = all(isinstance(x, np.ndarray) and epsilon(x.dtype) for x in (moved, leaf))
            # An output that did not move at all may be a sum of inputs that cannot be moved.
            if floats and moved.shape == leaf.shape and not (same := moved == leaf).all():
                masks[path] = same
        return masks

    @cached_property
    def _is_random(self) -> bool:
        return self._may_probe() and not self._repeats([])

    def _repeats(self, spoilt: list[int]) -> bool:
        """Whether the reference does the same again, with other values in these arrays."""
        copies = Copies(*self._original)
        for index in spoilt:
            outputs.spoil(copies.pairs[index][0])
        found = self._outputs_of(self._reference, copies)
        return all(
            path in found and compare(found[path], leaf, path, self._length).ok
            for path, leaf in (self._result | self._arguments).items()
        )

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

    def _matches_in_double(self, got: Any, expected: Any, path: str) -> bool:
        """The error may be the reference's own: `np.einsum` adds float32 terms one by one."""
        is_single = getattr(expected, "dtype", None) == np.float32
        if not (is_single and is_ordered(precise := self._in_double.get(path))):
            return False
        return compare(got, np.asarray(precise, np.float32), path, self._length).ok

    @cached_property
    def _in_double(self) -> dict[str, Any]:
        """Wider copies do not overlap as the arguments may, so nothing may be written."""
        if not self._jittered or self.changes or self._length <= FEW_TERMS:
            return {}
        args, kwargs = self._original
        wide = (x.astype(np.float64) if x.dtype == np.float32 else x for x in args)
        return self._outputs_of(self._reference, Copies(tuple(wide), kwargs))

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
        return self._outputs_of(run, copies)

    @staticmethod
    def _outputs_of(run: Callable[..., object], copies: Copies) -> dict[str, Any]:
        try:
            result = run(*copies.call.args, **copies.call.kwargs)
        except Exception:  # It accepts exact inputs only, so nothing more is allowed.
            return {}
        return all_readable([*leaves(result, "result"), *copies.call.leaves().items()])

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
                distance = compare(readable(leaf), expected.get(path), path).largest_error
                if math.isfinite(distance):
                    moved[path] = max(moved.get(path, 0.0), _SENSITIVITY_FACTOR * distance)
        return moved


def _longest_axis(copies: Copies) -> int:
    shapes = (getattr(leaf, "shape", ()) for leaf in copies.original.leaves().values())
    sizes = (size for shape in shapes if isinstance(shape, tuple) for size in shape)
    return max((size for size in sizes if isinstance(size, int)), default=1)


def _refuse_unfinished(result: dict[str, Any]) -> None:
    for path, leaf in result.items():
        if kind := _UNFINISHED.get(type(leaf)):
            if isinstance(leaf, CoroutineType):
                leaf.close()  # Or Python warns that it was never awaited.
            raise TuneError(
                f"The reference's {path} is {kind}, whose work is done after the call, so it can "
                "be neither checked nor timed. Tune functions that return finished values."
            )


def _move_some(copies: Copies, random: np.random.Generator) -> None:
    for array, _ in copies.pairs:
        if epsilon(array.dtype):
            scale = typical_magnitude(array) or 1.0
            for at in blocks(array.shape):
                chosen = random.integers(_MOVED_ONE_IN, size=array[at].shape) == 0
                array[at] = np.where(chosen, outputs.moved_far(array[at], scale), array[at])


def _nudge(copies: Copies, random: np.random.Generator) -> None:
    for array, _ in copies.pairs:
        if step := epsilon(array.dtype):
            for at in blocks(array.shape):
                signs = random.integers(2, size=array[at].shape) * 2 - 1
                array[at] = array[at] * (1 + step * signs)
