"""Calls that run in plain NumPy: remembering them, and telling the user once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tunewright.backends.protocol import Backend
from tunewright.graph.call import Call
from tunewright.graph.describing.plan import Fallback
from tunewright.graph.strategies import Policy
from tunewright.graph.tracing import Trace, Unsupported
from tunewright.runtime.execute import MISS
from tunewright.runtime.program import Program
from tunewright.runtime.signature import guard_for
from tunewright.support import settings
from tunewright.support.errors import DeviceError, FallbackWarning
from tunewright.support.location import Location

_LEAST_SEGMENTED = 1 << 15
"""Tracing an operation takes about as long as NumPy does over this many elements."""


class _HostFallback(Fallback):
    """Only this call runs in NumPy."""


class _SegmentedFallback(Fallback):
    """What lies between such places is compiled."""

    def __str__(self) -> str:
        return f"{super().__str__()} (the rest is compiled in segments, where that pays)"


class Refusal(NamedTuple):
    """A fallback, with a program of no launches whose guards say which calls it applies to."""

    fallback: Fallback
    program: Program
    suspects_call: bool = False
    """Tracing raised, which as a rule means that NumPy will too."""
    in_segments: Callable[..., Any] | None = None

    def attempt(self, leaves: Sequence[Any], stand_in: Callable[..., Any] | None = None) -> Any:
        """Runs the call in segments, or else gives MISS and leaves it all to NumPy."""
        return self.in_segments(leaves, stand_in) if self.in_segments else MISS

    def finishing_with(self, finish: Callable[..., Any]) -> Program:
        def attempt_first(*leaves: Any) -> Any:
            result = self.attempt(leaves)
            return finish(*leaves) if result is MISS else result

        return replace(self.program, finish=attempt_first if self.in_segments else finish)


def refusal_for(
    unsupported: Unsupported, call: Call, name: str, backend: Backend, policy: Policy | None = None
) -> Refusal:
    refusal = _refusal(unsupported)
    sizes = (leaf.size for leaf in call.arrays)
    is_large = max([unsupported.largest, *sizes]) >= _LEAST_SEGMENTED
    if not (unsupported.segmentable and is_large) or not _takes_numpy_arrays(backend):
        return refusal
    from tunewright.graph.segment_cache import SegmentCache
    from tunewright.graph.segments import Segmented

    cache = SegmentCache(name, backend, policy or Policy())
    segmented = Segmented(call.function, call.structure, cache)
    return refusal._replace(fallback=_SegmentedFallback(*refusal.fallback), in_segments=segmented)


def host_fallbacks(trace: Trace) -> tuple[Fallback, ...]:
    return tuple(_HostFallback(*step) for step in trace.host_steps)


def _refusal(unsupported: Unsupported) -> Refusal:
    decisions = unsupported.derive

    def same_branches(*leaves: Any) -> tuple[()] | None:
        return None if decisions and decisions(*leaves) is None else ()

    watches = (settings.watch(), *unsupported.watches)
    derive = same_branches if decisions else None
    program = Program(unsupported.guards, watches, (), derive, 0, (), (), (), None)
    return Refusal(Fallback(unsupported.reason, unsupported.location), program)


def refusal_of_layouts(call: Call, reason: str) -> Refusal:
    """For a failure that tracing cannot tie to particular values."""
    code = getattr(call.function, "__code__", None)
    unsupported = Unsupported(reason, code and Location(code.co_filename, code.co_firstlineno))
    unsupported.guards = tuple(map(guard_for, call.leaves))
    return _refusal(unsupported)


def _takes_numpy_arrays(backend: Backend) -> bool:
    try:
        return backend.memory() is None
    except DeviceError:  # A target to plan for need not be present.
        return False


def warn(name: str, fallback: Fallback) -> None:
    file, line = fallback.location or (name, 0)
    how = {
        _HostFallback: "runs one step in NumPy",
        _SegmentedFallback: "runs in segments",
    }.get(type(fallback), "runs in plain NumPy")
    warnings.warn_explicit(f"{name} {how}: {fallback}", FallbackWarning, file, line)
