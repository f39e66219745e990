"""Python's built-in functions and `math`, on run-time values."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from tunewright.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from tunewright.language.frontend.arithmetic import (
    apply,
    as_flag,
    as_index,
    as_tile,
    cast,
    holding,
    integer,
    operate,
    promoted,
    truth,
    weakened,
    where,
)
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.attributes import extents
from tunewright.language.frontend.library.elementwise import round_to, special
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.sequences import elements
from tunewright.language.frontend.values import ArrayView, Range, Tile, describe

_SAME_NAME = (
    "cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod hypot isfinite isinf isnan log10"
    " log1p log2 nextafter radians sin sinh sqrt tan tanh erf"
)
_MATH = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "pow": "power",
}


def _math(name: str, cx: Context, *operands: Any) -> Any:
    """float32 stays float32. Anything else gives a Python float."""
    tiles = [as_tile(cx, operand) for operand in operands]
    if len(tiles) != (arity := 2 if name in _BINARY else 1):
        raise Mistake(f"this function takes {arity} operands in a kernel", "pass that many")
    dtype = FLOAT32 if promoted(tiles) == FLOAT32 else FLOAT64
    tiles = [cast(cx, tile, dtype) for tile in tiles]
    result = special(cx, name, *tiles) if name == "erf" else apply(cx, name, *tiles)
    is_strong = any(as_tile(cx, x).dtype == dtype and not as_tile(cx, x).weak for x in operands)
    return result if is_strong else weakened(result)


_BINARY = ("copysign", "fmod", "hypot", "nextafter", "arctan2", "power")
for _python_name, _name in _MATH.items():
    lowers(getattr(math, _python_name))(partial(_math, _name))


@lowers(math.log)
def _log(cx: Context, x: Any, base: Any = None) -> Any:
    result = _math("log", cx, x)
    return result if base is None else operate(cx, "divide", result, _math("log", cx, base))


@lowers(math.ldexp)
def _ldexp(cx: Context, x: Any, exponent: Any) -> Any:
    return operate(cx, "ldexp", x, exponent)


def _to_integer(name: str, cx: Context, x: Any) -> Tile:
    tile = as_tile(cx, x)
    return weakened(
        cast(cx, apply(cx, name, tile) if tile.dtype.kind == "f" else tile, INT64), wide=True
    )


for _name in ("floor", "ceil", "trunc"):
    lowers(getattr(math, _name))(partial(_to_integer, _name))


def _convert(dtype: DType, cx: Context, x: Any) -> Tile:
    tile = as_tile(cx, x)
    if tile.axes:
        raise Mistake(f"{describe(x)} is not one number", "convert a tile with .astype")
    return weakened(Tile(cast(cx, tile, dtype).value), wide=True)


lowers(int)(partial(_convert, INT64))
lowers(float)(partial(_convert, FLOAT64))
lowers(bool)(lambda cx, x: as_flag(truth(cx, x)))
lowers(abs)(lambda cx, x: operate(cx, "absolute", x))
lowers(pow)(lambda cx, base, exp: operate(cx, "power", base, exp))
lowers(divmod)(lambda cx, a, b: operate(cx, "divmod", a, b))
lowers(math.gcd)(lambda cx, a, b: operate(cx, "gcd", a, b))
lowers(math.lcm)(lambda cx, a, b: operate(cx, "lcm", a, b))
lowers(tuple)(lambda cx, items: tuple(elements(cx, items)))
lowers(list)(lambda cx, items: elements(cx, items))
lowers(enumerate)(lambda cx, items, start=0: list(enumerate(elements(cx, items), start)))
lowers(slice)(lambda cx, *parts: slice(*parts))


@lowers(zip)
def _zip(cx: Context, *sequences: Any, strict: bool = False) -> list[Any]:
    return list(zip(*(elements(cx, each) for each in sequences), strict=strict))


@lowers(reversed)
def _reversed(cx: Context, items: Any) -> Any:
    if isinstance(items, Range) and items.step == 1:
        return Range(
            operate(cx, "subtract", items.stop, 1), operate(cx, "subtract", items.start, 1), -1
        )
    return elements(cx, items)[::-1]


@lowers(round)
def _round(cx: Context, number: Any, ndigits: Any = None) -> Any:
    return _to_integer("rint", cx, number) if ndigits is None else round_to(cx, number, ndigits)


def _extreme(beats: str, cx: Context, first: Any, *others: Any) -> Any:
    """As in Python, the earlier operand stays unless a later one beats it."""

    def better(best: Any, other: Any) -> Tile:
        tiles = [as_tile(cx, best), as_tile(cx, other)]
        if any(tile.axes for tile in tiles):
            raise Mistake("min and max take scalars", "use np.minimum or np.maximum on tiles")
        dtype = holding(tiles)
        first, second = (cast(cx, tile, dtype) for tile in tiles)
        if dtype.kind in "iu":
            result: Tile = apply(cx, "maximum" if beats == "greater" else "minimum", first, second)
        else:
            result = where(cx, apply(cx, beats, second, first), second, first)
        wide = any(tile.wide for tile in tiles)
        return weakened(result, wide) if all(tile.weak for tile in tiles) else result

    return reduce(better, [first, *others] if others else elements(cx, first))


lowers(min)(partial(_extreme, "less"))
lowers(max)(partial(_extreme, "greater"))


@lowers(sum)
def _sum(cx: Context, items: Any, start: Any = 0) -> Any:
    return reduce(partial(operate, cx, "add"), elements(cx, items), start)


def _fold_truths(name: str, start: bool, cx: Context, items: Any) -> Any:
    truths = [_convert(BOOL, cx, item) for item in elements(cx, items)]
    return reduce(partial(operate, cx, name), truths, start)


lowers(any)(partial(_fold_truths, "bitwise_or", False))
lowers(all)(partial(_fold_truths, "bitwise_and", True))


@lowers(len)
def _len(cx: Context, x: Any) -> Any:
    if not isinstance(x, Tile | ArrayView):
        return len(x)
    if not (shape := extents(cx, x)):
        raise Mistake(f"{describe(x)} has no length", "take the length of an array or a tile")
    return integer(shape[0])


@lowers(range)
def _range(cx: Context, start: Any, stop: Any = None, step: Any = 1, /) -> Range:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return Range(*(integer(as_index(cx, bound, "a range's bound")) for bound in bounds))
