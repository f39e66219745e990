"""The array form: opens are slices of one array, and a patch is a slice with its values."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tunewright.sheaf.family import Family, Repair
from tunewright.sheaf.regions import Region, sliced
from tunewright.sheaf.values import Values, read

Patches = Iterable[tuple[Any, Any]]


def glue(patches: Patches, shape: int | Sequence[int], *, rtol: float = 0, atol: float = 0) -> Any:
    """The one array of this shape with `array[region] == values` for each `(region, values)`.

    If there is none, or more than one, it raises `Obstruction`.
    """
    return _family(patches, shape, rtol, atol).glue()


def compatible(
    patches: Patches, shape: int | Sequence[int], *, rtol: float = 0, atol: float = 0
) -> bool:
    """Whether every two patches agree where they overlap. They need not cover the array."""
    return _family(patches, shape, rtol, atol).is_compatible()


def repair(
    patches: Patches, shape: int | Sequence[int], *, rtol: float = 0, atol: float = 0
) -> Repair:
    """Fills each patch whose values are None from its neighbours, so that the patches glue.

    It changes no value and invents none: where that is not enough, it raises `Obstruction`.
    """
    patches = list(patches)
    new, filled = _family(patches, shape, rtol, atol).fill()
    whole = [(region, new.get(n, values)) for n, (region, values) in enumerate(patches)]
    return Repair(whole, filled)


def _family(patches: Patches, shape: Any, rtol: float, atol: float) -> Family:
    shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative extent")
    regions: dict[Hashable, Region] = {}
    sections: dict[Hashable, Values] = {}
    for number, patch in enumerate(patches):
        if not isinstance(patch, tuple | list) or len(patch) != 2:
            raise TypeError(f"patch {number} must be a pair, such as (np.s_[:6], values)")
        try:
            regions[number] = region = sliced(patch[0], shape)
            if patch[1] is not None:
                sections[number] = read(patch[1])
        except (TypeError, IndexError, ValueError) as error:
            raise type(error)(f"patch {number}: {error}") from None
        if number in sections and sections[number].shape != region.shape:
            raise ValueError(
                f"patch {number} has values of shape {sections[number].shape}, "
                f"but its region has the shape {region.shape}"
            )
    return Family("patch", shape, regions, sections, rtol, atol)
