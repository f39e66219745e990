"""Calls on another library's GPU arrays: borrowed for the call, with results given back in kind."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, address_of
from tunewright.backends.protocol import Memory
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher
from tunewright.runtime.execute import MISS
from tunewright.runtime.program import Program
from tunewright.runtime.signature import NumberGuard
from tunewright.support.errors import Error
from tunewright.support.purity import is_named_tuple
from tunewright.support.watch import CallWatch


class Borrower:
    """Serves the calls whose leaves have certain types, by the programs in `inner`."""

    def __init__(self, leaves: Sequence[Any], own: Sequence[Any]) -> None:
        self.inner: Dispatcher = LeafDispatcher()
        self._positions = [n for n, leaf in enumerate(leaves) if own[n] is not leaf]
        self._memory = own[self._positions[0]].memory
        self._guards = tuple(NumberGuard(type(leaf)) for leaf in leaves)
        self._has_missed = False
        self._written: list[int] = []

    def expect_writes(self, slots: Collection[int]) -> None:
        """From now on, the library is told of each call that changes these leaves."""
        self._written = [n for n in self._positions if n in slots or n in self._written]

    def tell_of_writes(self, leaves: Sequence[Any]) -> None:
        for position in self._written:
            note_write(self._memory, leaves[position])

    def serve_from(self, dispatcher: Dispatcher) -> None:
        """For a call that has missed: if it never got here, this is not installed."""
        if not self._has_missed:
            program = Program(self._guards, (), (), None, 0, (), (), (), None, delegate=self._call)
            dispatcher.install(program)
        self._has_missed = False

    def _call(self, *leaves: Any) -> Any:
        own, adopt = list(leaves), self._memory.adopt
        seen: dict[int, DeviceArray] = {}
        try:
            for position in self._positions:
                leaf = leaves[position]
                if (key := id(leaf)) not in seen:
                    seen[key] = adopt(leaf)
                own[position] = seen[key]
        except Error:  # It is elsewhere, or unfit. The slow path says which.
            return MISS
        result = self.inner(*own)
        if result is MISS:
            self._has_missed = True
            return MISS
        if self._written:
            self.tell_of_writes(leaves)
        return None if result is None else self.in_kind(result, leaves, own)

    def in_kind(self, result: Any, leaves: Sequence[Any], own: Sequence[Any]) -> Any:
        like, export = leaves[self._positions[0]], self._memory.export
        if type(result) is DeviceArray and id(result) not in map(id, own):
            return export(result, like)
        made = dict(zip(map(id, own), leaves, strict=True))
        return mapped(result, lambda x: export(x, like) if type(x) is DeviceArray else x, made)


def note_write(memory: Memory, foreign: Any) -> None:
    if written := getattr(memory, "written", None):
        written(foreign)


def kinds_of(leaves: Sequence[Any], own: Sequence[Any]) -> Hashable:
    """Equal for the calls that one borrower serves."""
    places = (id(each.memory) for each in own if type(each) is DeviceArray)
    return *map(type, leaves), *places


def mapped(value: Any, convert: Callable[[Any], Any], made: dict[int, Any]) -> Any:
    """The value with each leaf converted once. Containers in which nothing changes are kept."""
    if id(value) in made:
        return made[id(value)]
    made[id(value)], kind = value, type(value)
    if kind not in (tuple, list, dict) and not is_named_tuple(kind):
        made[id(value)] = convert(value)
        return made[id(value)]
    old = list(value.values() if kind is dict else value)
    new = [mapped(item, convert, made) for item in old]
    if any(item is not before for item, before in zip(new, old, strict=True)):
        if kind is dict:
            made[id(value)] = dict(zip(value, new, strict=True))
        else:
            made[id(value)] = new if kind is list else tuple.__new__(kind, new)
    return made[id(value)]


def stays_put(foreign: Any, array: DeviceArray) -> CallWatch:
    """A captured tensor can be given other memory, or another shape, in place."""

    def place(each: DeviceArray) -> tuple[Any, ...]:
        return address_of(each), each.dtype, each.shape, each.strides

    def holds() -> bool:
        try:
            return place(array.memory.adopt(foreign)) == before
        except Error:
            return False

    before = place(array)
    return CallWatch(holds)


def as_numpy(value: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or value.dtype is not torch.bfloat16:
        return np.asarray(value)
    import ml_dtypes

    return np.asarray(np.asarray(value.view(torch.int16)).view(ml_dtypes.bfloat16))
