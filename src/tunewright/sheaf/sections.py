"""`Sheaf`: sections over the opens of a site, and how they restrict and glue."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from tunewright.exact.integers import whole_number
from tunewright.sheaf.family import Family, Repair, restricted
from tunewright.sheaf.laws import lawful_maps
from tunewright.sheaf.regions import listed
from tunewright.sheaf.site import Open, Site
from tunewright.sheaf.spaces import of_points
from tunewright.sheaf.values import Values, read

Sections = Mapping[Open, Any]


class Sheaf:
    """A section over an open is an array with `sizes[open]` entries along its first axis.

    `restrictions[larger, smaller]` picks the entries that the smaller open sees. Maps that follow
    by composition may be left out. It raises ValueError if a law of sheaves fails.
    """

    def __init__(
        self, site: Site, sizes: Mapping[Open, int], restrictions: Mapping[tuple[Open, Open], Any]
    ) -> None:
        if not isinstance(site, Site):
            raise TypeError(f"a sheaf needs a Site, not {type(site).__name__}")
        if odd := set(site.opens).symmetric_difference(sizes):
            raise ValueError(f"sizes must name just the site's opens, but differs in {odd.pop()!r}")
        self._site = site
        self._sizes = {name: whole_number(size, "a size") for name, size in sizes.items()}
        if min(self._sizes.values(), default=0) < 0:
            raise ValueError("a size cannot be negative")
        self._maps = lawful_maps(site, self._sizes, restrictions)

    @classmethod
    def of_functions(cls, opens: Mapping[Open, Iterable[Hashable]]) -> Sheaf:
        """Each open is a sequence of points, and a section has an entry for each, in that order.

        Intersections become opens too, with names such as `"left & right"`.
        """
        return cls(*of_points(opens))

    def __repr__(self) -> str:
        return f"<sheaf on {len(self._sizes)} opens>"

    @property
    def site(self) -> Site:
        return self._site

    def restrict(self, section: Any, larger: Open, smaller: Open) -> Any:
        if not self._site.is_inside(smaller, larger):
            raise ValueError(f"{smaller!r} is not inside {larger!r}")
        values = self._read(larger, section)
        return restricted(values, listed(self._maps[larger][smaller], values.shape[1:]))

    def compatible(
        self, sections: Sections, over: Open = None, *, rtol: float = 0, atol: float = 0
    ) -> bool:
        """Whether every two sections agree on what they share. They need not cover anything."""
        return self._family(sections, over, rtol, atol).is_compatible()

    def glue(
        self, sections: Sections, over: Open = None, *, rtol: float = 0, atol: float = 0
    ) -> Any:
        """The one section over `over` that restricts to all of these, or an `Obstruction`.

        `over` defaults to the open that holds all others.
        """
        return self._family(sections, over, rtol, atol).glue()

    def repair(
        self, sections: Sections, over: Open = None, *, rtol: float = 0, atol: float = 0
    ) -> Repair:
        """Fills from their neighbours the sections that are None, or that a cover lacks.

        It changes no value and invents none: where that is not enough, it raises `Obstruction`.
        """
        new, filled = self._family(sections, over, rtol, atol).fill()
        return Repair({**sections, **new}, filled)

    def _read(self, name: Open, section: Any) -> Values:
        values = read(section)
        if values.shape[:1] != (self._sizes[name],):
            raise ValueError(
                f"a section over {name!r} has {self._sizes[name]} entries, "
                f"but this has the shape {values.shape}"
            )
        return values

    def _top(self) -> Open:
        for name in self._site.opens[-1:]:
            if len(self._maps[name]) == len(self._maps):
                return name
        raise ValueError("no open holds all the others, so name the one to glue over")

    def _family(self, sections: Sections, over: Open, rtol: float, atol: float) -> Family:
        if not isinstance(sections, Mapping):
            raise TypeError(f"the sections must be a dict by open, not {type(sections).__name__}")
        over = self._top() if over is None else over
        names = [*sections, *self._site.lacking(over, sections)]
        given = {
            name: self._read(name, each) for name, each in sections.items() if each is not None
        }
        entries = {each.shape[1:] for each in given.values() if each.shape[0]} or {()}
        if len(entries) > 1:
            raise ValueError(f"the sections' entries differ in shape: {sorted(entries)}")
        (entry,) = entries
        regions = {name: listed(self._maps[over][name], entry) for name in names}
        return Family("open", (self._sizes[over], *entry), regions, given, rtol, atol)
