"""Completes a sheaf's restriction maps, and checks its laws.

A map picks entries, so it is known by their positions. That makes each law a finite question, and
the answer holds for all sections, whatever their values.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tunewright.sheaf.regions import Positions
from tunewright.sheaf.site import Cover, Open, Site

Maps = dict[Open, dict[Open, Positions]]  # By the larger open, and then the smaller.


def lawful_maps(
    site: Site, sizes: Mapping[Open, int], given: Mapping[tuple[Open, Open], Any]
) -> Maps:
    steps: Maps = {name: {} for name in site.opens}
    for (larger, smaller), picks in given.items():
        if not site.is_inside(smaller, larger):
            raise ValueError(f"{larger!r} cannot restrict to {smaller!r}, which is not inside it")
        steps[larger][smaller] = _positions(picks, larger, smaller, sizes)
    maps: Maps = {}
    for name in site.opens:
        maps[name] = _composites(name, sizes[name], steps[name], maps)
        for part in site.opens:
            if part not in maps[name] and site.is_inside(part, name):
                if sizes[part]:
                    raise ValueError(f"no restriction map leads from {name!r} to {part!r}")
                maps[name][part] = np.empty(0, np.int64)
        for cover in site.covers(name):
            _check_gluing(name, cover, maps)
    return maps


def _positions(picks: Any, larger: Open, smaller: Open, sizes: Mapping[Open, int]) -> Positions:
    what = f"the restriction from {larger!r} to {smaller!r}"
    if not isinstance(picks, slice):
        picks = np.asarray(picks)
        if picks.ndim != 1 or (picks.size and picks.dtype.kind not in "iub"):
            raise TypeError(f"{what} must be a slice, a list of positions or a mask")
        picks = picks if picks.size else slice(0)
    try:
        positions: Positions = np.arange(sizes[larger])[picks]
    except IndexError as error:
        raise IndexError(f"{what}: {error}") from None
    if len(positions) != sizes[smaller]:
        raise ValueError(f"{what} picks {len(positions)} entries, not {sizes[smaller]}")
    if len(np.unique(positions)) < len(positions):
        raise ValueError(f"{what} picks an entry twice")
    return positions


def _composites(
    name: Open, size: int, steps: dict[Open, Positions], maps: Maps
) -> dict[Open, Positions]:
    """The maps to all smaller opens, which must not depend on the way there."""
    found: dict[Open, Positions] = {name: np.arange(size)}
    ways: dict[Open, str] = {}
    for middle, step in steps.items():
        if middle == name:
            if not np.array_equal(step, found[name]):
                raise ValueError(f"the restriction from {name!r} to itself is not the identity")
            continue
        for part, onwards in maps[middle].items():
            way = "directly" if part == middle else f"through {middle!r}"
            if not np.array_equal(found.setdefault(part, step[onwards]), step[onwards]):
                raise ValueError(
                    f"restrictions do not compose: from {name!r}, {part!r} gets the entries "
                    f"{found[part]} {ways[part]}, but {step[onwards]} {way}"
                )
            ways.setdefault(part, way)
    return found


def _check_gluing(name: Open, cover: Cover, maps: Maps) -> None:
    """Sections that agree on the overlaps must come from one section, and from only one."""
    entries = {part: set(positions.tolist()) for part, positions in maps[name].items()}
    if bare := entries[name].difference(*(entries[member] for member in cover)):
        raise ValueError(
            f"gluing is not unique: entry {min(bare)} of {name!r} is in none of {list(cover)}"
        )
    for one, other in itertools.combinations(cover, 2):
        if shared := entries[one] & entries[other]:
            overlap = maps[one].keys() & maps[other].keys()
            if unseen := shared.difference(*(entries[part] for part in overlap)):
                raise ValueError(
                    f"gluing can fail: {one!r} and {other!r} share entry {min(unseen)} of "
                    f"{name!r}, but no open inside both has it"
                )
