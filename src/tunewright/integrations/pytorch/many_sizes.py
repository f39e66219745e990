"""A graph that keeps meeting new sizes, as a decoder's does while its cache grows.

Each size needs a plan of its own, which may take longer than the call. So after the first few, a
size is left to PyTorch until it has spent as long there as planning takes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from time import perf_counter
from typing import Any

from tunewright.graph.describing.plan import Fallback
from tunewright.integrations.pytorch.nodes import is_number
from tunewright.integrations.pytorch.plans import RECORDERS, record
from tunewright.runtime.dispatch import make_room
from tunewright.support import settings
from tunewright.support.counters import count

Boxed = Callable[[list[Any]], Any]

_ALWAYS_PLANNED = 16
_PLANNED = math.inf
_REASON = Fallback("these sizes have not yet come often enough to pay for a plan", None)


def planned_when_it_pays(name: str, module: Any, compiled: Boxed) -> Boxed:
    inputs = module.graph.find_nodes(op="placeholder")
    places = [n for n, node in enumerate(inputs) if is_number(node)]
    return _Chooser(name, module, compiled, places) if places else compiled


class _Chooser:
    def __init__(self, name: str, module: Any, compiled: Boxed, places: list[int]) -> None:
        self._boxed_call = True  # PyTorch's wrappers copy only what the instance has.
        self._name, self._module, self._compiled, self._places = name, module, compiled, places
        self._spent: dict[Hashable, float] = {}
        """For each size, its seconds in PyTorch."""
        self._first_call = math.inf
        """The least that a new size has taken."""

    def __call__(self, inputs: list[Any]) -> Any:
        sizes = tuple(inputs[place] for place in self._places)
        spent = self._spent.get(sizes, 0.0)
        if spent == _PLANNED:
            return self._compiled(inputs)
        make_room(self._spent)
        started = perf_counter()
        # Only this mode lets timings decide what runs.
        may_wait = len(self._spent) >= _ALWAYS_PLANNED and settings.current().tune == "auto"
        if may_wait and spent < self._first_call:
            count("fallbacks")
            results = self._module.forward(*inputs)
            self._spent[sizes] = spent + perf_counter() - started
            if RECORDERS:
                record(self._name, [_REASON], ())
            return results
        results = self._compiled(inputs)
        self._spent[sizes] = _PLANNED
        self._first_call = min(self._first_call, perf_counter() - started)
        return results
