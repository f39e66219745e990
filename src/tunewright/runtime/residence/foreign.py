"""Calls on tensors and other libraries' GPU arrays, which are borrowed. Results go back in kind."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher
from tunewright.runtime.execute import MISS
from tunewright.runtime.program import Program
from tunewright.runtime.signature import NumberGuard
from tunewright.runtime.untraced import untraced
from tunewright.support.errors import Error
from tunewright.support.purity import is_named_tuple
from tunewright.support.watch import CallWatch


class Borrower:
    """Serves the calls whose leaves have certain types, by the programs in `inner`."""

    def __init__(self, leaves: Sequence[Any], own: Sequence[Any]) -> None:
        self.inner: Dispatcher = LeafDispatcher()
        self._positions = [n for n, leaf in enumerate(leaves) if own[n] is not leaf]
        first = own[self._positions[0]]
        self._lender, self._is_on_host = lender_of(first), type(first) is not DeviceArray
        self._shares_threads = False
        self._guards = tuple(NumberGuard(type(leaf)) for leaf in leaves)
        self._has_missed = False
        self._written: list[int] = []

    def expect(self, program: Program, updated: Collection[int] = ()) -> None:
        """From now on, the library is told of the leaves that such a call changes."""
        slots = {*program.stored_slots, *updated}
        self._shares_threads |= any(launch.threads > 1 for launch in program.launches)
        self._written = [n for n in self._positions if n in slots or n in self._written]

    def tell_of_writes(self, leaves: Sequence[Any]) -> None:
        for position in self._written:
            note_write(self._lender, leaves[position])

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._is_on_host:
            return self._lender.run_on_its_threads(function, *arguments)
        return function(*arguments)

    def serve_from(self, dispatcher: Dispatcher) -> None:
        """For a call that has missed: if it never got here, this is not installed."""
        if not self._has_missed:
            program = Program(self._guards, (), (), None, 0, (), (), (), None, delegate=self._call)
            dispatcher._install(program)
        self._has_missed = False

    @untraced
    def _call(self, *leaves: Any) -> Any:
        own, adopt = list(leaves), self._lender.adopt
        seen: dict[int, Any] = {}
        try:
            for position in self._positions:
                leaf = leaves[position]
                if (key := id(leaf)) not in seen:
                    seen[key] = adopt(leaf)
                own[position] = seen[key]
        except Error:  # It is elsewhere, or unfit. The slow path says which.
            return MISS
        result = self.run(self.inner, *own) if self._shares_threads else self.inner(*own)
        if result is MISS:
            self._has_missed = True
            return MISS
        if self._written:
            self.tell_of_writes(leaves)
        return None if result is None else self.in_kind(result, leaves, own)

    def in_kind(self, result: Any, leaves: Sequence[Any], own: Sequence[Any]) -> Any:
        like, export = leaves[self._positions[0]], self._lender.export
        kinds = (np.ndarray, np.generic) if self._is_on_host else DeviceArray
        if isinstance(result, kinds) and id(result) not in map(id, own):
            return export(result, like)
        made = dict(zip(map(id, own), leaves, strict=True))
        return mapped(result, lambda x: export(x, like) if isinstance(x, kinds) else x, made)


def lender_of(array: Any) -> Any:
    """What has adopted the array. It can also `export`."""
    if type(array) is DeviceArray:
        return array.memory
    from tunewright.runtime.residence import tensors

    return tensors


def note_write(lender: Any, foreign: Any) -> None:
    if written := getattr(lender, "written", None):
        written(foreign)


def teller_of_writes(captured: Iterable[Any]) -> Callable[..., None] | None:
    """What to call after writing these arrays. None if none is a CPU tensor's."""
    if (tensors := sys.modules.get("tunewright.runtime.residence.tensors")) is None:
        return None
    owners = [owner for owner in map(tensors.owner_of, captured) if owner is not None]

    def tell(*_: Any) -> None:
        for owner in owners:
            tensors.written(owner)

    return tell if owners else None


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


def stays_put(foreign: Any, array: Any) -> CallWatch:
    """A captured tensor can be given other memory, or another shape, in place."""

    def place(each: Any) -> tuple[Any, ...]:
        return address_of(each), each.dtype, each.shape, each.strides

    def holds() -> bool:
        try:
            return place(lender.adopt(foreign)) == before
        except Error:
            return False

    before, lender = place(array), lender_of(array)
    return CallWatch(holds)
