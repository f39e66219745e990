"""Refuses parallel loops whose iterations plainly get in one another's way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tunewright.ir.nodes import Value
from tunewright.language.frontend.errors import Mistake, Place
from tunewright.language.frontend.values import ArrayView


class Access(NamedTuple):
    view: ArrayView
    indices: tuple[Value, ...]
    writes: bool
    place: Place

    @property
    def name(self) -> str:
        return self.view.alias or self.view.array.name


def _same_indices(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
    @cache
    def same(a: Value, b: Value) -> bool:
        # The builder does not share equal values between the sides of a branch.
        if a is b or a.op == "bound":
            return a is b
        forms = [(v.op, v.dtype, v.axes, v.over, v.attribute, len(v.operands)) for v in (a, b)]
        return forms[0] == forms[1] and all(map(same, a.operands, b.operands))

    return all(map(same, ours, theirs))


def refuse_crossed_aliases(accesses: Sequence[Access]) -> None:
    """An array that is passed twice must be used at the same indices under both names."""
    repeated = {each.view.array for each in accesses if each.view.alias}
    for write in (each for each in accesses if each.writes and each.view.array in repeated):
        for other in accesses:
            is_alias = other.view.array is write.view.array and other.name != write.name
            if is_alias and not _same_indices(write.indices, other.indices):
                raise Mistake(
                    f"`{write.name}` and `{other.name}` are the same array, and this parallel "
                    f"loop writes `{write.name}` at other indices than it uses `{other.name}`",
                    "pass a copy for one of them",
                    other.place,
                )
