"""Sections of one whole, some perhaps missing: what gluing and repair are, in either form."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.sheaf.obstruction import Obstruction
from tunewright.sheaf.overlay import CLASHED, EMPTY, Overlay
from tunewright.sheaf.regions import Region, Shape
from tunewright.sheaf.values import Values, encode
from tunewright.support.errors import InternalError


class Repair(NamedTuple):
    sections: Any
    """As they were given, with the missing ones filled in."""
    filled: dict[Hashable, tuple[Hashable, ...]]
    """For each open that was filled, the neighbours that reach into it."""


class Family:
    """An open that has a region and no section is missing. `noun` names an open in messages."""

    def __init__(
        self,
        noun: str,
        shape: Shape,
        regions: Mapping[Hashable, Region],
        sections: Mapping[Hashable, Values],
        rtol: float,
        atol: float,
    ) -> None:
        self._noun, self._shape, self._regions, self._sections = noun, shape, regions, sections
        self._encoded = encode(list(sections.values()), rtol, atol)
        self._arrays = dict(zip(sections, self._encoded.arrays, strict=True))
        self._overlay = Overlay(shape + self._encoded.parts, self._encoded.rule)
        for name, array in self._arrays.items():
            self._overlay.lay(regions[name].axes, array)
        self._states = self._summary(self._overlay)
        self._missing = [name for name in regions if name not in sections]

    def is_compatible(self) -> bool:
        return bool(self._states.max(initial=EMPTY) != CLASHED)

    def glue(self) -> Any:
        for name in self._missing:
            if all(self._regions[name].extents):
                raise self._absence(name)
        return self._whole()

    def fill(self) -> Repair:
        """Its `sections` are the new ones alone."""
        for name in self._missing:
            if (self._states[self._regions[name].subscript] == EMPTY).any():
                raise self._absence(name)
        whole = self._whole()
        sections = {name: restricted(whole, self._regions[name]) for name in self._missing}
        return Repair(sections, {name: self._neighbours(name) for name in self._missing})

    def _whole(self) -> Values:
        if not self._states.all():
            index = _first(self._states == EMPTY)
            raise Obstruction(f"no {self._noun} covers index {index}", "missing", index, ())
        if not self.is_compatible():
            raise self._mismatch(_first(self._states == CLASHED))
        return self._encoded.decode(self._overlay.values)

    def _summary(self, overlay: Overlay) -> NDArray[np.uint8]:
        """One state for each value."""
        return np.asarray(overlay.states.max(axis=-1)) if self._encoded.parts else overlay.states

    def _mask(self, name: Hashable) -> NDArray[np.bool_]:
        mask = np.zeros(self._shape, bool)
        mask[self._regions[name].subscript] = True
        return mask

    def _neighbours(self, name: Hashable) -> tuple[Hashable, ...]:
        mask = self._mask(name)
        return tuple(each for each in self._sections if mask[self._regions[each].subscript].any())

    def _absence(self, name: Hashable) -> Obstruction:
        mask = self._mask(name)
        bare = mask & (self._states == EMPTY)
        index = _first(bare if bare.any() else mask)
        rest = f"no neighbour covers index {index}" if bare.any() else "its neighbours cover it"
        message = f"{self._noun} {name!r} has no section, and {rest}"
        return Obstruction(message, "missing", index, (name,))

    def _mismatch(self, index: Shape) -> Obstruction:
        parts, names, shown, values = self._encoded.parts, [], [], []
        for name, array in self._arrays.items():
            region = self._regions[name]
            if (place := region.place_of(index)) is not None:
                own = np.unravel_index(_offset(place, region.extents), region.shape)
                names.append(name)
                shown.append(_shown(self._sections[name][own]))
                values.append(array[own])
        one, other = self._first_disagreement(np.array(values, self._encoded.rule.dtype), parts)
        message = (
            f"at index {index}, {self._noun} {names[one]!r} has {shown[one]} "
            f"but {self._noun} {names[other]!r} has {shown[other]}"
        )
        return Obstruction(message, "mismatch", index, (names[one], names[other]))

    def _first_disagreement(self, values: NDArray[Any], parts: Shape) -> tuple[int, int]:
        """The kernel judges again, since other code might round a tolerance otherwise."""
        for one, value in enumerate(values):
            pairs = Overlay((len(values), *parts), self._encoded.rule)
            pairs.lay((), np.broadcast_to(value, values.shape))
            pairs.lay((), values)
            if (clashes := self._summary(pairs) == CLASHED).any():
                return one, int(clashes.argmax())
        raise InternalError("values clashed, but no two of them do")


def restricted(whole: Values, region: Region) -> Values:
    part = whole[region.subscript]
    return part.copy() if isinstance(part, np.ndarray) else part


def _first(mask: NDArray[np.bool_]) -> Shape:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def _offset(place: Shape, extents: Shape) -> int:
    return sum(position * math.prod(extents[axis + 1 :]) for axis, position in enumerate(place))


def _shown(value: Any) -> str:
    try:
        return str(value)
    except ValueError:  # Python limits the digits of an integer's text.
        return "a very long number"
