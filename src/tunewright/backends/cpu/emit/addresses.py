"""Addresses as a base plus one term for each dimension, so that outer loops add theirs early."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from tunewright.backends.cpu.emit.loops import Point, Position
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import Reg
from tunewright.ir.nodes import Axis


class Term(NamedTuple):
    axes: tuple[Axis, ...]
    bytes_at: Callable[[Point], Reg]


class Address(NamedTuple):
    identity: Hashable
    base: Reg
    terms: list[Term]


class Addresses:
    """The partial sums that dominate the present place. Each loop's body gets a copy."""

    def __init__(self, fn: Function, outer: Addresses | None = None) -> None:
        self._fn = fn
        self._hoisted: dict[Hashable, tuple[int, ...]] = dict(outer._hoisted) if outer else {}
        self._pointers: dict[Hashable, Reg] = dict(outer._pointers) if outer else {}

    def hoist(
        self,
        address: Address,
        varying: frozenset[Axis],
        points: Callable[[tuple[Axis, ...]], Iterable[Point]],
    ) -> None:
        terms = enumerate(address.terms)
        fixed = tuple(number for number, term in terms if varying.isdisjoint(term.axes))
        if fixed and fixed != self._hoisted.get(address.identity):
            for point in points(_axes(address, fixed)):
                self._pointers[_key(address, fixed, point)] = self._sum(address, fixed, point)
            self._hoisted[address.identity] = fixed

    def at(self, address: Address, point: Point) -> Reg:
        """The address in the first lane."""
        return self._sum(address, range(len(address.terms)), point)

    def _sum(self, address: Address, wanted: Iterable[int], point: Point) -> Reg:
        done, wanted = self._hoisted.get(address.identity, ()), list(wanted)
        usable = set(done) <= set(wanted)
        pointer = self._pointers.get(_key(address, done, point)) if usable else None
        if pointer is None:
            pointer, done = address.base, ()
        first = {axis: Position(at.offset) for axis, at in point.items()}
        for number in wanted:
            if number not in done:
                pointer = self._fn.offset(pointer, address.terms[number].bytes_at(first))
        return pointer


def _axes(address: Address, numbers: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple(dict.fromkeys(axis for number in numbers for axis in address.terms[number].axes))


def _key(address: Address, numbers: tuple[int, ...], point: Point) -> Hashable:
    return address.identity, numbers, *(point[axis].offset for axis in _axes(address, numbers))
