"""A call as trials make it: on NumPy arrays, of which they get private copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray
from tunewright.graph.call import Call
from tunewright.graph.measuring.probing import run_with_jitter
from tunewright.graph.specialisation import Specialisation
from tunewright.runtime.measuring.device_trial import Uploads
from tunewright.runtime.measuring.trial import whole_trial
from tunewright.runtime.program import Program
from tunewright.runtime.residence.home import brought_home
from tunewright.runtime.signature import ArrayGuard, DeviceGuard, guard_for
from tunewright.tuning.checking.copies import Copies


class Subject:
    """Where a function writes an array that it has captured, all those become arguments.

    Their slots stay the same. The function itself must then not be run, since it would change the
    real ones, so the graph's meaning in NumPy stands in for it.
    """

    def __init__(self, spec: Specialisation, call: Call) -> None:
        trace, count = spec.trace, len(call.leaves)
        self.name, self.backend = spec.name, spec.backend
        self.description = call.describe()
        written = {slot for step in spec.steps for slot in step.written}
        written |= {slot for slot, _ in trace.updates}
        self.writes_captured = not written.isdisjoint(range(count, count + len(trace.captured)))
        guards = tuple(ArrayGuard(*g[:3]) if type(g) is DeviceGuard else g for g in trace.guards)
        captured = tuple(brought_home(trace.captured))
        self._captures_resident = DeviceArray in map(type, trace.captured)
        self.trace = replace(trace, guards=guards, captured=captured, constants=frozenset())
        self.call = call.at_home()
        if self.writes_captured:
            self._pass_captured()

    def _pass_captured(self) -> None:
        trace, leaves = self.trace, self.call.leaves
        arrays = [np.asarray(array) for array in trace.captured]
        self.trace = replace(
            trace,
            guards=(*trace.guards, *map(guard_for, arrays)),
            captured=(),
            derive=trace.derive and partial(_without, trace.derive, len(leaves), len(arrays)),
            finish=trace.finish and partial(_without, trace.finish, len(leaves), len(arrays)),
        )
        self.call = Call(partial(run_with_jitter, self.trace, None), [*leaves, *arrays], None)

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.call.arrays

    @property
    def plain(self) -> Callable[..., Any]:
        """The function in NumPy, as one of the arrays."""
        call = self.call
        return call.over_arrays(call.plain if self._captures_resident else call.on_leaves())

    def fitted(self, program: Program) -> Program:
        """A program of the real call, as one of this. It runs whatever other threads change."""
        trace = self.trace
        return replace(
            program,
            guards=trace.guards,
            watches=(),
            captured=trace.captured,
            derive=trace.derive,
            finish=trace.finish,
        )

    def trial(self, program: Program, uploads: Uploads | None = None) -> Callable[..., Any]:
        """A program of the real call, as a function of the arrays to be checked and timed."""
        return whole_trial(self.fitted(program), self.call.over_arrays, uploads)

    def copied_leaves(self) -> Sequence[Any]:
        copies = Copies(self.arrays, None).call.args
        leaves: Sequence[Any] = self.call.over_arrays(lambda *given: given)(*copies)
        return leaves


def _without(function: Callable[..., Any], start: int, count: int, /, *values: Any) -> Any:
    return function(*values[:start], *values[start + count :])
