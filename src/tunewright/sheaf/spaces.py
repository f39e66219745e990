"""The site and the restriction maps that sets of points give."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from tunewright.sheaf.site import Open, Site

Points = dict[Hashable, int]  # Each with its position in a section.


def of_points(
    opens: Mapping[Open, Iterable[Hashable]],
) -> tuple[Site, dict[Open, int], dict[tuple[Open, Open], list[int]]]:
    """A family covers an open just when their points are the same.

    It is enough to declare one cover for each open: its largest parts, if they fill it.
    """
    points = {name: _numbered(name, own) for name, own in opens.items()}
    names: dict[frozenset[Hashable], Open] = {}
    for name, own in points.items():
        if (twin := names.setdefault(frozenset(own), name)) != name:
            raise ValueError(f"the opens {twin!r} and {name!r} have the same points")
    _add_intersections(points, names)
    covers, restrictions = [], {}
    longest_first = sorted(names, key=len, reverse=True)
    for whole, name in names.items():
        parts: list[frozenset[Hashable]] = []
        for part in longest_first:
            if part < whole and not any(part < larger for larger in parts):
                parts.append(part)
                restrictions[name, names[part]] = [points[name][x] for x in points[names[part]]]
        if not whole.difference(*parts):
            covers.append((name, [names[part] for part in parts]))
    site = Site(points, [(smaller, larger) for larger, smaller in restrictions], covers)
    return site, {name: len(own) for name, own in points.items()}, restrictions


def _numbered(name: Open, points: Iterable[Hashable]) -> Points:
    if isinstance(points, set | frozenset):
        raise TypeError(f"the points of {name!r} need an order, which is that of its sections")
    numbered: Points = {}
    for position, point in enumerate(points):
        if numbered.setdefault(point, position) != position:
            raise ValueError(f"the open {name!r} has the point {point!r} twice")
    return numbered


def _add_intersections(points: dict[Open, Points], names: dict[frozenset[Hashable], Open]) -> None:
    given = list(names.items())
    pending = list(given)
    for one, one_name in pending:  # It grows.
        for other, other_name in given:
            if (common := one & other) and common not in names:
                name = f"{one_name} & {other_name}"
                while name in points:
                    name += "'"
                points[name] = _numbered(name, filter(common.__contains__, points[one_name]))
                names[common] = name
                pending.append((common, name))
