"""Run-time branches: both sides are translated, and their variables are then merged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tunewright.ir.nodes import Carry, Value
from tunewright.language.frontend.arithmetic import (
    as_tile,
    converted,
    holding,
    negation,
    truth,
    weakened,
)
from tunewright.language.frontend.context import EXIT, FLAGS, LEFT, RETURNED, Context, usable
from tunewright.language.frontend.emitter import Scope
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.values import (
    ArrayView,
    Dims,
    Tile,
    Unusable,
    describe,
    is_numeric,
    is_static,
    rebuilt,
)
from tunewright.support.watch import ABSENT

_OUTCOME = "<outcome>"
_RESULT = "the result"


@dataclass
class _Side:
    condition: Value
    scope: Scope
    variables: dict[str, Any]
    carries: list[Carry] = field(default_factory=list)

    def ignores(self, name: str) -> bool:
        """Whether nothing that follows this side can read the variable."""
        if name in FLAGS or name == _OUTCOME:
            return False
        if name.startswith(EXIT):
            return name not in self.variables
        has_left = self.variables[LEFT] is True
        return self.variables[RETURNED] is True or (has_left and name not in self.variables)


def label_of(name: str) -> str:
    return _RESULT if "<" in name else f"`{name.removeprefix(EXIT)}`"


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, Tile):
        return bool(vars(first) == vars(second))
    if isinstance(first, ArrayView):
        return bool(first == second)
    # Unlike equality, this tells the two zeros apart.
    return is_static(first) and repr(first) == repr(second) and bool(first == second)


def branch(cx: Context, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """Runs one of the two, and gives what it gave."""
    condition = truth(cx, test)
    if isinstance(condition, bool):
        return yes() if condition else no()
    before, sides = cx.variables, []
    for taken, body in ((condition, yes), (cx.builder.negate(condition), no)):
        cx.frame.variables = dict(before)
        scope = cx.builder.scope(repeats=False)
        with cx.builder.inside(scope):
            outcome = body()
        cx.builder.dissolve(scope)
        sides.append(_Side(taken, scope, cx.variables | {_OUTCOME: outcome}))
    cx.frame.variables = _Merger(cx, *sides).merge()
    return usable(cx.variables.pop(_OUTCOME))


def unless(cx: Context, flag: str, body: Callable[[], None]) -> None:
    """Runs the body on the paths where a flag is not set."""

    def proceed() -> None:
        start_afresh(cx)
        body()

    def skip() -> None:
        cx.variables.update(dict.fromkeys(FLAGS[: FLAGS.index(flag) + 1], True))

    branch(cx, negation(cx, cx.variables[flag]), proceed, skip)


def start_afresh(cx: Context) -> None:
    """Notes that no `continue`, `break` or `return` was taken on the way here."""
    kept = {name: value for name, value in cx.variables.items() if not name.startswith(EXIT)}
    cx.frame.variables = kept | dict.fromkeys(FLAGS, False)


class _Merger:
    def __init__(self, cx: Context, yes: _Side, no: _Side) -> None:
        self._cx, self._builder, self._sides = cx, cx.builder, (yes, no)

    def merge(self) -> dict[str, Any]:
        yes, no = self._sides
        merged = {name: self._variable(name) for name in yes.variables | no.variables}
        for side in self._sides:
            self._builder.close(side.scope, "if", side.carries, condition=side.condition)
        return {name: value for name, value in merged.items() if value is not ABSENT}

    def _variable(self, name: str) -> Any:
        heeded = [side for side in self._sides if not side.ignores(name)]
        values = [side.variables.get(name, ABSENT) for side in self._sides]
        if values[0] is values[1]:
            return values[0]
        values = [v if s in heeded else ABSENT for s, v in zip(self._sides, values, strict=True)]
        present = [value for value in values if value is not ABSENT]
        if unusable := [value for value in present if isinstance(value, Unusable)]:
            return unusable[0]
        if not present:
            return ABSENT
        label = label_of(name)
        try:
            if len(present) < len(heeded):
                raise Mistake(
                    f"{label} is set on only one side of the branch at {self._cx.place.location}",
                    "give it a value before the branch, or on both sides",
                )
            return self._merged(label, *values)
        except Mistake as mistake:
            return Unusable(mistake)

    def _merged(self, label: str, yes: Any, no: Any) -> Any:
        present = [value for value in (yes, no) if value is not ABSENT]
        first, last = present[0], present[-1]
        if is_same(first, last) and self._is_here(first):
            return first
        if all(map(is_numeric, present)):
            return self._numbers(label, yes, no)
        if all(isinstance(value, tuple | list) for value in present) and len(first) == len(last):
            columns = ([ABSENT] * len(first) if each is ABSENT else each for each in (yes, no))
            return rebuilt(first, [self._merged(label, *p) for p in zip(*columns, strict=True)])
        if label == _RESULT and any(value is None for value in present):
            raise Mistake(
                f"the branch at {self._cx.place.location} gives a value on one side and None on "
                "the other",
                "give a value on every path",
            )
        raise NeedsConstant(
            f"{label} is {describe(first)} on one side of the branch at "
            f"{self._cx.place.location} and {describe(last)} on the other",
            "let only numbers and tiles differ, or make the condition a compile-time value",
        )

    def _is_here(self, value: Any) -> bool:
        if isinstance(value, tuple | list):
            return all(map(self._is_here, value))
        if isinstance(value, ArrayView):
            return all(map(self._builder.is_here, value.picked))
        if isinstance(value, Tile):
            return all(map(self._builder.is_here, [value.value, *(a.length for a in value.axes)]))
        return is_static(value)

    def _shape(self, label: str, tiles: list[Tile]) -> Dims:
        shapes = [tile.dims for tile in tiles if tile.dims]
        place = self._cx.place.location
        if not all(self._builder.is_here(axis.length) for tile in tiles for axis in tile.axes):
            raise Mistake(
                f"the length of {label} is computed inside the branch at {place}",
                "compute the length before the branch, or use the tile inside it",
            )
        if len({tuple(axis is None for axis in shape) for shape in shapes}) > 1:
            raise Mistake(
                f"{label} is {describe(tiles[0])} on one side of the branch at {place} and "
                f"{describe(tiles[1])} on the other",
                "give it the same shape on both sides",
            )
        return self._cx.axes.common(shapes, self._cx.site) if shapes else ()

    def _numbers(self, label: str, *given: Any) -> Any:
        cx, builder = self._cx, self._builder
        pairs = [
            (side, as_tile(cx, value))
            for side, value in zip(self._sides, given, strict=True)
            if value is not ABSENT
        ]
        tiles = [tile for _, tile in pairs]
        dtype, dims = holding(tiles), self._shape(label, tiles)
        axes = [axis for axis in dims if axis]
        outer = [
            cx.axes.along(converted(cx, tile, dtype), dims)
            for tile in tiles
            if builder.is_here(tile.value)
        ]
        inner = [(side, tile) for side, tile in pairs if not builder.is_here(tile.value)]
        if len(outer) == 2:
            value = builder.select(self._sides[0].condition, *outer)
        else:
            value = outer[0] if outer else builder.constant(0, dtype)
        for side, tile in inner:
            carry = builder.carry(builder.broadcast(value, axes))
            with builder.inside(side.scope):
                following = cx.axes.along(converted(cx, tile, dtype), dims)
                carry.following = builder.broadcast(following, axes)
            side.carries.append(carry)
            value = carry.final
        merged = Tile(value, dims)
        wide = any(tile.wide for tile in tiles)
        return weakened(merged, wide) if all(tile.weak for tile in tiles) else merged
