"""Finds what a run-time loop hands from one iteration to the next, and in which types.

The body is translated under a guess, and again whenever it proves the guess wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Carry, LoopKind, Span
from tunewright.language.frontend.arithmetic import as_tile, converted, holding, promoted
from tunewright.language.frontend.branches import is_same, label_of
from tunewright.language.frontend.context import EXIT, LEFT, Context
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.values import (
    ArrayView,
    Tile,
    TileIndex,
    Unusable,
    describe,
    is_numeric,
    is_static,
    rebuilt,
)

GO_ON = "<go on>"
"""The variable that a `while` loop tests."""
SWAP_CURE = (
    "take two steps in each iteration, from one array to the other and back, or move the loop "
    "into Python, around the call"
)


def _can_carry(value: Any) -> bool:
    return all(map(_can_carry, value)) if isinstance(value, tuple | list) else is_numeric(value)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return rebuilt(value, [_mapped(function, item) for item in value])
    return function(value)


class Repetition:
    def __init__(self, cx: Context, assigned: Sequence[str]) -> None:
        self._cx, self._builder = cx, cx.builder
        self._before = cx.variables
        self._where = f"the loop at {cx.place.location}"
        self._initial = {
            name: self._before[name] for name in assigned if _can_carry(self._before.get(name))
        }
        self._needed = {GO_ON}
        self._lost: dict[str, Any] = {}
        self._carries: dict[str, list[Carry]] = {}

    def run(self, body: Callable[[], None], parallel: bool = False) -> Repetition:
        cx, builder = self._cx, self._builder
        choices_before = len(cx.choices)
        while True:
            del cx.choices[choices_before:]
            self._carries = {name: self._open(value) for name, value in self._initial.items()}
            entering = self._before | self._lost | self._carried("current")
            cx.frame.variables = dict(entering)
            self.scope = builder.scope(repeats=True)
            with builder.inside(self.scope):
                body()
            changed = [
                name
                for name in cx.variables
                if name not in (LEFT, *self._lost) and self._revise(name, entering, parallel)
            ]
            if not changed:
                break
        fresh = {
            name: self._unset(name, parallel) for name in cx.variables if name[0].isidentifier()
        }
        cx.frame.variables = fresh | self._before | self._lost | self._carried("final")
        return self

    def close(self, kind: LoopKind, spans: Sequence[Span] = ()) -> None:
        """Adds the loop to the IR."""
        carries = [carry for group in self._carries.values() for carry in group]
        condition = self._carries[GO_ON][0].current if kind == "while" else None
        self._builder.close(self.scope, kind, carries, spans, condition)

    def _open(self, initial: Any) -> list[Carry]:
        tiles = [as_tile(self._cx, leaf) for leaf in _leaves(initial)]
        return [self._builder.carry(self._builder.broadcast(t.value, t.axes)) for t in tiles]

    def _carried(self, role: str) -> dict[str, Any]:
        def variable(name: str) -> Any:
            carries = iter(self._carries[name])

            def leaf(initial: Any) -> Tile:
                tile = as_tile(self._cx, initial)
                value = getattr(next(carries), role)
                return Tile(value, tile.dims, tile.weak, tile.wide, tile.slice_of)

            return _mapped(leaf, self._initial[name])

        return {name: variable(name) for name in self._initial}

    def _unset(self, name: str, parallel: bool) -> Unusable:
        problem = f"`{name}` is set only inside {self._where}"
        if parallel:
            return Unusable(Mistake(f"{problem}, which is parallel", "store it in an array there"))
        return Unusable(Mistake(f"{problem}, which may not run", "give it a value before the loop"))

    def _revise(self, name: str, entering: dict[str, Any], parallel: bool) -> bool:
        """Learns from what the body left in a variable. Tells whether the guess was wrong."""
        cx, last = self._cx, self._cx.variables[name]
        if name not in entering:
            return name.startswith(EXIT) and self._carry_out(name, last)
        first = entering[name]
        if isinstance(first, Unusable):
            return False
        if name not in self._initial and is_same(first, last):
            return False
        if name in self._initial and name not in self._needed and is_same(first, last):
            # It is assigned only in code that compile-time branches left out.
            del self._initial[name]
            return True
        try:
            if parallel:
                raise Mistake(
                    f"`{name}` would be carried between the iterations of {self._where}, "
                    "which run in parallel",
                    "use tw.atomic_add on an array, or set it afresh in each iteration",
                )
            if isinstance(last, Unusable):
                raise last.mistake
            if name not in self._initial:
                if not _can_carry(first):
                    raise self._change(name, first, last)
                self._initial[name] = first
                self._needed.add(name)
                return True
            return self._hand_on(name, last)
        except Mistake as mistake:
            mistake.place = mistake.place or cx.frame.assignments.get(name)
            self._initial.pop(name, None)
            self._lost[name] = Unusable(mistake)
            return True

    def _carry_out(self, name: str, last: Any) -> bool:
        """A value that is first set on the way out of the loop needs a carry to leave by."""
        if isinstance(last, Unusable) or (is_static(last) and not _can_carry(last)):
            self._lost[name] = last
            return False
        lengths = [a.length for leaf in _leaves(last) if isinstance(leaf, Tile) for a in leaf.axes]
        if not _can_carry(last) or not all(map(self._builder.is_here, lengths)):
            problem = f"{describe(last)} cannot leave {self._where}"
            self._lost[name] = Unusable(Mistake(problem, "use it inside the loop"))
            return False

        def zero(leaf: Any) -> Tile:
            tile = as_tile(self._cx, leaf)
            return Tile(self._builder.constant(0, tile.dtype), tile.dims, tile.weak)

        self._initial[name] = _mapped(zero, last)
        self._needed.add(name)
        return True

    def _hand_on(self, name: str, last: Any) -> bool:
        cx, initial = self._cx, self._initial[name]
        if _mapped(is_numeric, last) != _mapped(is_numeric, initial):
            raise self._change(name, initial, last)
        pairs = list(zip(_leaves(initial), _leaves(last), strict=True))
        settled = [self._settled(name, *pair) for pair in pairs]
        if any(new is not old for new, (old, _) in zip(settled, pairs, strict=True)):
            leaves = iter(settled)
            self._initial[name] = _mapped(lambda _: next(leaves), initial)
            return True
        with self._builder.inside(self.scope):
            for carry, (first, following) in zip(self._carries[name], pairs, strict=True):
                like = as_tile(cx, first)
                tile = converted(cx, as_tile(cx, following), like.dtype)
                try:
                    value = cx.axes.fitted(tile, like.dims, cx.site)
                except Mistake:
                    raise self._change(name, first, following) from None
                carry.following = self._builder.broadcast(value, like.axes)
        return False

    def _settled(self, name: str, first: Any, last: Any) -> Any:
        """The initial value, in the type that the loop gives to a Python number."""
        old, new = as_tile(self._cx, first), as_tile(self._cx, last)
        dtype = promoted([old, new])
        is_kept = (old.weak or dtype == old.dtype) and (new.weak or dtype == new.dtype)
        if not is_kept or (new.dims and len(new.dims) != len(old.dims)):
            raise self._change(name, first, last)
        weak = old.weak and new.weak
        if old.weak and holding([old, new]) != dtype:
            dtype, weak = holding([old, new]), True
        if new.wide and dtype.kind in "iu" and dtype.itemsize < 4:
            raise self._change(name, first, last)
        wide = weak and dtype == INT64 and (old.wide or new.wide)
        if (dtype, weak, wide) == (old.dtype, old.weak, old.wide):
            return first
        return Tile(converted(self._cx, old, dtype).value, old.dims, weak, wide)

    def _change(self, name: str, first: Any, last: Any) -> Mistake:
        label = label_of(name)
        change = f"in {self._where}, from {describe(first)} to {describe(last)}"
        if not (is_numeric(first) and is_numeric(last)) or isinstance(first, TileIndex):
            cure = "let only numbers and tiles change in a loop, or give the new value a new name"
            if isinstance(first, ArrayView) and isinstance(last, ArrayView):
                cure = SWAP_CURE
            return NeedsConstant(f"{label} changes {change}", cure)
        if as_tile(self._cx, first).dims != as_tile(self._cx, last).dims:
            cure = "start it with its final shape, as in tw.zeros((i, j)), or reduce the new value"
            return Mistake(f"{label} changes its shape {change}", cure)
        cure = "start it with its final dtype, or convert the new value with .astype"
        return Mistake(f"{label} changes its type {change}", cure)
