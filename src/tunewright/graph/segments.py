"""Calls that cannot be traced whole, since they decide on arrays' values or are too long.

The function runs on stand-ins in each call, and what is pending is computed whenever a value is
needed. Nothing outside changes until it has returned, so NumPy can take over at any point, from
the start.
"""

from __future__ import annotations

import functools
import statistics
import time
import timeit
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.nodes import Node
from tunewright.graph.segment_cache import SegmentCache
from tunewright.graph.tracing import Unsupported
from tunewright.graph.tracing.cutting.segmented import run_in_segments
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.structure import unflatten
from tunewright.runtime.execute import MISS
from tunewright.support import settings
from tunewright.support.counters import count

_NUMPY_NS_PER_ELEMENT, _NS_PER_STEP, _NS_PER_CUT = 1.0, 12_000, 100_000
_MOST_LOST_NS = 5_000_000
_CLEAR_WIN, _CLEAR_RATIO, _ROUNDS = 0.5, 2.0, 3
_MOST_FAILURES = 2

_clock = time.perf_counter_ns


class _Balance:
    """What one call's segments would have cost in NumPy, and what tracing them has cost."""

    def __init__(self, cache: SegmentCache) -> None:
        self._cache = cache
        self.numpy_ns, self.tracing_ns = 0.0, _NS_PER_CUT

    @property
    def gain_ns(self) -> float:
        return self.numpy_ns - self.tracing_ns

    def compute(
        self, roots: Sequence[Node], array_of: Callable[[Node], NDArray[Any]], steps: int
    ) -> list[NDArray[Any]]:
        if self.gain_ns < -_MOST_LOST_NS:
            refuse("its segments are too small to pay")
        arrays, work = self._cache.run(roots, array_of)
        self.numpy_ns += work * _NUMPY_NS_PER_ELEMENT
        self.tracing_ns += steps * _NS_PER_STEP + _NS_PER_CUT
        return arrays


class Segmented:
    """Serves one signature, in segments until an estimate or a race shows that NumPy is faster."""

    def __init__(
        self, function: Callable[..., Any], structure: Hashable, cache: SegmentCache
    ) -> None:
        self._function, self._structure, self._cache = function, structure, cache
        self._calls = self._failures = 0
        self._is_settled = self.is_given_up = False
        self._gain_ns = 0.0
        self._own_ns: list[int] = []
        self._numpy_ns: list[int] = []

    def __call__(self, leaves: Sequence[Any], stand_in: Callable[..., Any] | None = None) -> Any:
        """MISS, with nothing changed, if the caller is to run it in NumPy."""
        function = stand_in or self._function
        if self.is_given_up:
            return MISS
        if len(self._numpy_ns) < len(self._own_ns):
            return self._race(function, leaves)
        balance, plans, started = _Balance(self._cache), self._cache.plans, _clock()
        try:
            finish = run_in_segments(function, leaves, self._structure, balance.compute)
        except (Unsupported, Exception):
            self._failures += 1
            self.is_given_up = self._failures >= _MOST_FAILURES or balance.gain_ns < 0
            return MISS
        result = finish()
        elapsed, self._failures = _clock() - started, 0
        self._calls += 1
        is_warm = self._cache.plans == plans or self._calls > _ROUNDS
        self._gain_ns += balance.gain_ns
        self.is_given_up = self._gain_ns < -_MOST_LOST_NS
        if is_warm and not self._is_settled and _is_close(elapsed, balance.numpy_ns):
            self._own_ns[len(self._numpy_ns) :] = [elapsed]
        return result

    def _race(self, function: Callable[..., Any], leaves: Sequence[Any]) -> Any:
        """Real calls take turns, so that nothing runs twice."""
        containers: list[Any] = []
        args, kwargs = unflatten(leaves, self._structure, containers.append)
        if {list, dict}.intersection(map(type, containers)):  # A change to these would be lost.
            self._is_settled, self._own_ns = True, []
            return self(leaves, function)
        started = _clock()
        count("fallbacks")
        result = function(*args, **kwargs)
        self._numpy_ns.append(_clock() - started)
        ratio = statistics.median(self._own_ns) / max(statistics.median(self._numpy_ns), 1)
        if len(self._numpy_ns) >= _ROUNDS or not 1 / _CLEAR_RATIO < ratio < _CLEAR_RATIO:
            self._is_settled, self.is_given_up = True, ratio > 1
        return result


def _is_close(elapsed_ns: int, numpy_ns: float) -> bool:
    """Whether a race is called for, and allowed. It costs a whole call in NumPy."""
    if settings.current().tune not in ("auto", "explore") or elapsed_ns < _CLEAR_WIN * numpy_ns:
        return False
    return elapsed_ns > _CLEAR_WIN * numpy_ns * _numpy_slowness()


@functools.cache
def _numpy_slowness() -> float:
    """How many times the estimate a plain operation takes here."""
    a, b = np.ones((2, 1 << 19))
    seconds = min(timeit.repeat(lambda: a + b, repeat=3, number=1))
    return seconds * 1e9 / (a.size * _NUMPY_NS_PER_ELEMENT)
