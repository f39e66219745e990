"""Numbers and tiles meet here: NumPy's promotion, weak Python numbers, casts and ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tunewright.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_half
from tunewright.ir.formulas import COMPARISONS
from tunewright.ir.nodes import Value
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.values import (
    ArrayView,
    Dims,
    Tile,
    TileIndex,
    Wide,
    describe,
    is_number,
    is_static,
    working_dtype,
)

_WEAK_TYPES = {"b": bool, "i": int, "u": int, "f": float}
_MULTIPLIED_POWERS = range(-1, 5)


def as_tile(cx: Context, given: Any) -> Tile:
    if isinstance(given, Tile):
        return given
    if isinstance(given, ArrayView):
        dims = cx.axes.distinct([cx.axes.of_length(extent) for extent in given.shape])
        indices = [cx.builder.iota(axis) if axis else cx.builder.constant(0) for axis in dims]
        return load(cx, given, indices, dims)
    if not is_number(given):
        raise Mistake(
            f"a number or a tile is needed here, not {describe(given)}",
            "use numbers, array elements or tiles",
        )
    if isinstance(given, np.generic):
        return Tile(cx.builder.constant(given, working_dtype(given.dtype)))
    if isinstance(given, int) and not -(2**63) <= given < 2**64:
        return Tile(cx.builder.constant(float(given), FLOAT64), weak=True)
    dtype: DType = (
        BOOL if isinstance(given, bool) else FLOAT64 if isinstance(given, float) else INT64
    )
    dtype = UINT64 if dtype == INT64 and given >= 2**63 else dtype
    wide = isinstance(given, Wide) and dtype == INT64
    return Tile(cx.builder.constant(given, dtype), weak=True, wide=wide)


def load(cx: Context, view: ArrayView, indices: Sequence[Value], dims: Dims) -> Tile:
    cx.note_access(view, indices, writes=False)
    value = cx.builder.load(view.array, [*view.picked, *indices], site_of(cx, view))
    return Tile(cx.builder.cast(value, working_dtype(value.dtype)), dims)


def site_of(cx: Context, view: ArrayView) -> str:
    return f"{cx.site}: array {view.array.name}"


def wide_integer(value: Value) -> Tile:
    return Tile(value, weak=True, wide=True)


def integer(value: Value) -> Any:
    """What users see of a length or a position: a Python integer, known or not."""
    return wide_integer(value) if value.known is None else Wide(value.known)


def as_index(cx: Context, given: Any, role: str) -> Value:
    tile = as_tile(cx, given) if is_number(given) or isinstance(given, Tile) else None
    if tile is None or tile.dims or tile.dtype.kind not in "iu":
        raise Mistake(
            f"{role} must be one integer, not {describe(given)}",
            "use int(x) or // on a float, and .begin or .end of a tile index",
        )
    return cx.builder.cast(tile.value, INT64)


def fits(number: int, dtype: DType) -> bool:
    return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)


def converted(cx: Context, tile: Tile, dtype: DType) -> Tile:
    """An implicit conversion. As in NumPy, a Python integer has to fit."""
    number = tile.value.known
    if tile.weak and type(number) is int and dtype.kind in "iu" and not fits(number, dtype):
        raise Mistake(
            f"the Python integer {number} does not fit {dtype}",
            "convert the other operand to a wider type",
        )
    return cast(cx, tile, dtype)


def cast(cx: Context, tile: Tile, dtype: DType) -> Tile:
    """A half type rounds, and is held as float32 again."""
    value = tile.value
    if is_half(dtype):
        value = cx.builder.cast(narrowed(cx, value, dtype), FLOAT32)
    return Tile(cx.builder.cast(value, working_dtype(dtype)), tile.dims)


def narrowed(cx: Context, value: Value, dtype: DType) -> Value:
    """The value as an array of this dtype holds it."""
    if is_half(dtype):
        if value.op == "cast" and value.operands[0].dtype == dtype and value.dtype == FLOAT32:
            return value.operands[0]
        value = value if value.dtype.kind == "f" else cx.builder.cast(value, FLOAT64)
    return cx.builder.cast(value, dtype)


def promoted(tiles: Sequence[Tile]) -> DType:
    if all(tile.weak for tile in tiles) and len({tile.dtype for tile in tiles}) == 1:
        return tiles[0].dtype
    return np.result_type(*(_WEAK_TYPES[t.dtype.kind]() if t.weak else t.dtype for t in tiles))


def _widened(tiles: Sequence[Tile]) -> list[Tile]:
    """Where they meet a narrower integer, wide integers are int64."""
    if any(tile.wide for tile in tiles):
        dtype = promoted(tiles)
        if dtype.kind in "iu" and dtype.itemsize < INT64.itemsize:
            return [Tile(tile.value) if tile.wide else tile for tile in tiles]
    return list(tiles)


def holding(tiles: Sequence[Tile]) -> DType:
    """The dtype of what may be any one of these. A Python integer is not cut short to fit it."""
    dtype = promoted(_widened(tiles))
    for tile in tiles:
        if tile.weak and tile.dtype == INT64 and dtype.kind in "iu":
            known = tile.value.known
            if dtype.itemsize < 4 if known is None else not fits(known, dtype):
                return INT64
    return dtype


def aligned(cx: Context, tiles: Sequence[Tile]) -> tuple[list[Value], Dims]:
    shapes = list(dict.fromkeys(tile.dims for tile in tiles if tile.dims))
    dims = cx.axes.common(shapes, cx.site) if len(shapes) > 1 else next(iter(shapes), ())
    return [cx.axes.along(tile, dims) for tile in tiles], dims


def truth(cx: Context, given: Any) -> bool | Value:
    if isinstance(given, tuple | list) or is_static(given):
        return bool(given)
    tile = as_tile(cx, given)
    if tile.axes:
        raise Mistake(
            f"{describe(given)} has no single truth value",
            "use np.where, & and |, or .any(); or loop with tw.grid to branch for each element",
        )
    condition = cx.builder.cast(tile.value, BOOL)
    return condition if condition.known is None else bool(condition.known)


def as_flag(condition: bool | Value) -> bool | Tile:
    return condition if isinstance(condition, bool) else Tile(condition, weak=True)


def negation(cx: Context, given: Any) -> bool | Tile:
    condition = truth(cx, given)
    return not condition if isinstance(condition, bool) else as_flag(cx.builder.negate(condition))


def where(cx: Context, condition: Any, yes: Any, no: Any) -> Tile:
    sides = _widened([as_tile(cx, yes), as_tile(cx, no)])
    dtype = promoted(sides)
    tiles = [cast(cx, as_tile(cx, condition), BOOL), *(converted(cx, s, dtype) for s in sides)]
    values, dims = aligned(cx, tiles)
    return Tile(cx.builder.select(*values), dims)


def apply(cx: Context, name: str, *operands: Any) -> Any:
    """One of NumPy's ufuncs, by name."""
    tiles = [as_tile(cx, operand) for operand in operands]
    tiles = _comparable(tiles) if name in COMPARISONS else _widened(tiles)
    ufunc = getattr(np, name)
    given = [_WEAK_TYPES[t.dtype.kind] if t.weak and t.dtype != BOOL else t.dtype for t in tiles]
    if all(tile.weak for tile in tiles) and UINT64 not in [tile.dtype for tile in tiles]:
        given = [tile.dtype for tile in tiles]
    try:
        loop = [working_dtype(d) for d in ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))]
    except TypeError:
        raise Mistake(
            f"np.{name} does not take {' and '.join(str(tile.dtype) for tile in tiles)}",
            "convert the operands first, with .astype, int() or float()",
        ) from None
    values, dims = aligned(cx, [converted(cx, *pair) for pair in zip(tiles, loop, strict=False)])
    found = _power(cx, *values) if name == "power" else cx.builder.formulas[name](*values)
    results = found if isinstance(found, tuple) else (found,)
    pairs = zip(results, loop[ufunc.nin :], strict=True)
    outputs = tuple(Tile(cx.builder.cast(value, dtype), dims) for value, dtype in pairs)
    return outputs if ufunc.nout > 1 else outputs[0]


def _comparable(tiles: list[Tile]) -> list[Tile]:
    """A Python integer compares by its value, even if the other side's dtype cannot hold it."""
    dtype = promoted(tiles)
    if dtype.kind not in "iu":
        return tiles
    return [
        Tile(t.value, t.dims) if t.value.known is None or not fits(t.value.known, dtype) else t
        for t in tiles
    ]


def _power(cx: Context, base: Value, exponent: Value) -> Value:
    op, known = cx.builder.op, exponent.known
    if known is not None and known < 0 and base.dtype.kind != "f":
        raise Mistake("an integer cannot be raised to a negative power", "make the base a float")
    if known == 0.5:
        return op("sqrt", base)
    if not known or known not in _MULTIPLIED_POWERS:
        return op("power", base, exponent)
    if known == -1:
        return op("divide", 1, base)
    factors = [op("multiply", base, base)] * (int(known) // 2) + [base] * (int(known) % 2)
    return reduce(lambda a, b: op("multiply", a, b), factors)


def operate(cx: Context, name: str, *operands: Any) -> Any:
    """An operator. Unlike a ufunc, it leaves Python numbers weak and tile indices tile indices."""
    tiles = [as_tile(cx, operand) for operand in operands]
    if shifted := _shifted(cx, name, tiles):
        return shifted
    if not all(tile.weak for tile in tiles):
        return apply(cx, name, *tiles)
    wide = any(tile.wide for tile in tiles)
    if name not in COMPARISONS and not name.startswith("bitwise"):
        tiles = [Tile(cast(cx, t, INT64).value, (), True) if t.dtype == BOOL else t for t in tiles]
    if name == "power" and (tiles[1].value.known or 0) < 0:
        tiles[0] = cast(cx, tiles[0], FLOAT64)
    result = apply(cx, name, *tiles)
    if isinstance(result, tuple):
        return tuple(weakened(each, wide) for each in result)
    return weakened(result, wide)


def weakened(tile: Tile, wide: bool = False) -> Tile:
    weak = not tile.dims
    return Tile(tile.value, tile.dims, weak, wide and weak and tile.dtype == INT64)


def _shifted(cx: Context, name: str, tiles: list[Tile]) -> TileIndex | None:
    if name not in ("add", "subtract"):
        return None
    index, offset = reversed(tiles) if name == "add" and tiles[1].dims else tiles
    if not isinstance(index, TileIndex) or offset.dims or offset.dtype.kind not in "iu":
        return None
    begin = cx.builder.op(name, index.begin, cx.builder.cast(offset.value, INT64))
    value = cx.builder.op("add", begin, cx.builder.iota(index.span.axis))
    return TileIndex(value, index.dims, span=index.span, begin=begin)
