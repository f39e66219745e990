"""Calls that run in plain NumPy: remembering them, and telling the user once."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tunewright.graph.call import Call
from tunewright.graph.plan import Fallback
from tunewright.graph.tracing import Unsupported
from tunewright.runtime.program import Program
from tunewright.runtime.signature import guard_for
from tunewright.support import settings
from tunewright.support.errors import FallbackWarning
from tunewright.support.location import Location


class Refusal(NamedTuple):
    """A fallback, with a program of no launches whose guards say which calls it applies to."""

    fallback: Fallback
    program: Program
    suspects_call: bool = False
    """Tracing raised, which as a rule means that NumPy will too."""

    def finishing_with(self, finish: Callable[..., Any]) -> Program:
        return replace(self.program, finish=finish)


def refusal_for(unsupported: Unsupported) -> Refusal:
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
    return refusal_for(unsupported)


def warn(name: str, fallback: Fallback) -> None:
    file, line = fallback.location or (name, 0)
    message = f"{name} runs in plain NumPy: {fallback}"
    warnings.warn_explicit(message, FallbackWarning, file, line)
