"""What loops run over, and the values that the tuner chooses."""

from __future__ import annotations

from typing import Any

from tunewright.language import intrinsics
from tunewright.language.frontend.arithmetic import as_index
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import ArrayView, Space, is_static, static_integer

_MOST_DIMENSIONS = 4


def _space(cx: Context, begin: Any, end: Any, size: Any, of_points: bool) -> Space:
    begin, end = (0, begin) if end is None else (begin, end)
    if isinstance(end, ArrayView):
        raise Mistake("a loop runs over a shape, not an array", f"use {end.array.name}.shape")
    gives_tuples = isinstance(end, tuple | list)
    rank = len(end) if gives_tuples else 1
    if not 1 <= rank <= _MOST_DIMENSIONS:
        raise Mistake(
            f"a loop has one to {_MOST_DIMENSIONS} dimensions, not {rank}",
            "nest loops for more, and use none for a scalar",
        )
    parts = [x if isinstance(x, tuple | list) else [x] * rank for x in (begin, end, size)]
    if any(len(part) != rank for part in parts):
        raise Mistake(
            "the loop's begin, end and size differ in their number of dimensions",
            f"give {rank} of each",
        )
    begins, ends = (tuple(as_index(cx, x, "a loop's bound") for x in part) for part in parts[:2])
    sizes = tuple(None if each is None else static_integer(each, "a size") for each in parts[2])
    if any(each is not None and each < 1 for each in sizes):
        raise Mistake("a tile's size must be positive", "use 1 or more, or None for the tuner's")
    return Space(begins, ends, sizes, of_points, gives_tuples)


@lowers(intrinsics.tiles)
def _tiles(cx: Context, begin: Any, end: Any = None, /, *, size: Any = None) -> Space:
    return _space(cx, begin, end, size, of_points=False)


@lowers(intrinsics.grid)
def _grid(cx: Context, begin: Any, end: Any = None, /) -> Space:
    return _space(cx, begin, end, 1, of_points=True)


@lowers(intrinsics.choice)
def _choice(cx: Context, *options: Any) -> Any:
    if not options or not is_static(options):
        raise NeedsConstant(
            "tw.choice needs one or more compile-time options", "list them, as in tw.choice(2, 4)"
        )
    del cx.choice_places[len(cx.choices) :]  # A loop that is translated again takes its own back.
    place = cx.node, len(options)
    if place not in cx.choice_places:
        cx.choice_places.append(place)
        cx.choices.append(options)
    n = cx.choice_places.index(place)
    # An earlier choice may have led to another `tw.choice` than the one that this pick was for.
    return options[cx.picks[n] if n < len(cx.picks) and cx.picks[n] < len(options) else 0]
