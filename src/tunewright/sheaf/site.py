"""Finite sites: opens in a partial order, and the families that count as covers."""

from __future__ import annotations

import graphlib
from collections.abc import Hashable, Iterable, Mapping

Open = Hashable
Cover = tuple[Open, ...]


class Site:
    """An inclusion is `(smaller, larger)`, and a cover `(open, members)`. Names are hashable.

    Inclusions compose, and so do covers. It raises ValueError if a law of sites fails.
    """

    def __init__(
        self,
        opens: Iterable[Open],
        inclusions: Iterable[tuple[Open, Open]] = (),
        covers: Iterable[tuple[Open, Iterable[Open]]] | Mapping[Open, Iterable[Open]] = (),
    ) -> None:
        self._inside: dict[Open, set[Open]] = {}
        for name in opens:
            if name in self._inside:
                raise ValueError(f"the open {name!r} is listed twice")
            self._inside[name] = {name}
        self._opens = self._close(inclusions)
        self._covers: dict[Open, list[Cover]] = {name: [] for name in self._opens}
        pairs = covers.items() if isinstance(covers, Mapping) else covers
        for name, members in pairs:
            self._covers[self._known(name)].append(self._members(name, members))
        for name, own in self._covers.items():
            for cover in own:
                self._check_stability(name, cover)

    def __repr__(self) -> str:
        return f"<site of {len(self._opens)} opens>"

    @property
    def opens(self) -> tuple[Open, ...]:
        """Each comes after all that lie inside it."""
        return self._opens

    def is_inside(self, smaller: Open, larger: Open) -> bool:
        return self._known(smaller) in self._inside[self._known(larger)]

    def overlap(self, one: Open, other: Open) -> tuple[Open, ...]:
        """The largest opens that lie inside both."""
        common = self._inside[self._known(one)] & self._inside[self._known(other)]
        lesser = {small for name in common for small in self._inside[name] - {name}}
        largest = common - lesser
        return tuple(name for name in self._opens if name in largest) if largest else ()

    def covers(self, name: Open) -> tuple[Cover, ...]:
        """Those that were declared."""
        return tuple(self._covers[self._known(name)])

    def lacking(self, name: Open, members: Iterable[Open]) -> tuple[Open, ...]:
        """What the members lack of the nearest declared cover. Nothing, if they cover the open."""
        covered = self._covered(name, self._members(name, members))
        if name in covered:
            return ()
        rests = [tuple(m for m in cover if m not in covered) for cover in self._covers[name]]
        return min(rests, key=len, default=(name,))

    def _known(self, name: Open) -> Open:
        if name not in self._inside:
            raise ValueError(f"{name!r} is not an open of the site")
        return name

    def _members(self, name: Open, members: Iterable[Open]) -> Cover:
        cover = tuple(dict.fromkeys(members))
        for member in cover:
            if not self.is_inside(member, name):
                raise ValueError(
                    f"{member!r} is not inside {name!r}, so it cannot help to cover it"
                )
        return cover

    def _close(self, inclusions: Iterable[tuple[Open, Open]]) -> tuple[Open, ...]:
        """Adds the inclusions that follow from these, and orders the opens."""
        parts: dict[Open, list[Open]] = {name: [] for name in self._inside}
        for smaller, larger in inclusions:
            if self._known(smaller) != self._known(larger):
                parts[larger].append(smaller)
        try:
            order = tuple(graphlib.TopologicalSorter(parts).static_order())
        except graphlib.CycleError as error:
            circle = " inside ".join(map(repr, error.args[1]))
            raise ValueError(f"the inclusions go round in a circle: {circle}") from None
        for name in order:
            self._inside[name].update(*(self._inside[part] for part in parts[name]))
        return order

    def _covered(self, name: Open, members: Cover) -> set[Open]:
        """The opens in `name` that lie in a member, or have a cover by opens that are covered."""
        covered = {part for member in members for part in self._inside[member]}
        for part in filter(self._inside[name].__contains__, self._opens):
            if any(covered.issuperset(cover) for cover in self._covers[part]):
                covered.add(part)
        return covered

    def _check_stability(self, name: Open, cover: Cover) -> None:
        """A cover, cut down to a smaller open, must cover that."""
        if bare := self._inside[name] - self._covered(name, cover):
            part = next(each for each in self._opens if each in bare)
            raise ValueError(
                f"{list(cover)} covers {name!r}, so it must cover {part!r} inside it too; "
                f"give {part!r} a cover by opens that lie in those"
            )
