"""Reductions and scans of tiles, with NumPy's dtypes."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from tunewright.ir.dtypes import BOOL, FLOAT64, INT32, INT64, UINT64, DType
from tunewright.ir.formulas import op_for
from tunewright.ir.nodes import Fail
from tunewright.language.frontend.arithmetic import apply, as_tile, cast, operate
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.making import positions
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import Tile, as_dtype, static_integer, working_dtype


def _reduced(cx: Context, name: str, tile: Tile, axis: Any, keepdims: Any) -> Tile:
    rank, builder = len(tile.dims), cx.builder
    gone = range(rank) if axis is None else positions(axis, rank)
    over = [each for n, each in enumerate(tile.dims) if each and n in gone]
    keeps = static_integer(keepdims, "keepdims")
    dims = tuple(
        None if n in gone else d for n, d in enumerate(tile.dims) if keeps or n not in gone
    )
    if name.endswith(("imum", "max", "min")):
        empty = Fail("empty", (f"{cx.site}: an empty tile has no {name}",))
        for each in over:
            if not cx.axes.is_tiled(each):
                builder.require_filled(each.length, empty)
    if not over:
        return Tile(builder.constant(0) if name.startswith("arg") else tile.value, dims)
    return Tile(builder.reduce(op_for(name, tile.dtype.kind), tile.value, over), dims)


def _accumulator(tile: Tile, dtype: Any) -> DType:
    if dtype is not None:
        return working_dtype(as_dtype(dtype))
    return {"b": INT64, "i": INT64, "u": UINT64}.get(tile.dtype.kind, tile.dtype)


def _total(
    name: str, cx: Context, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Tile:
    tile = as_tile(cx, a)
    return _reduced(cx, name, cast(cx, tile, _accumulator(tile, dtype)), axis, keepdims)


def _extreme(name: str, cx: Context, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tile:
    tile = as_tile(cx, a)
    if name.startswith("arg") and tile.dtype == BOOL:
        tile = cast(cx, tile, INT32)
    return _reduced(cx, name, tile, axis, keepdims)


def _logical(name: str, cx: Context, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tile:
    return _reduced(cx, name, cast(cx, as_tile(cx, a), BOOL), axis, keepdims)


def _scan(name: str, cx: Context, a: Any, axis: Any = None, dtype: Any = None) -> Tile:
    tile = as_tile(cx, a)
    if axis is None and len(tile.dims) != 1:
        raise Mistake("a tile cannot be flattened for a running total", "give the axis")
    (n,) = positions(0 if axis is None else axis, len(tile.dims))
    tile, along = cast(cx, tile, _accumulator(tile, dtype)), tile.dims[n]
    name = op_for(name, tile.dtype.kind)
    return Tile(cx.builder.scan(name, tile.value, along), tile.dims) if along else tile


lowers(np.sum, method="sum")(partial(_total, "add"))
lowers(np.prod, method="prod")(partial(_total, "multiply"))
lowers(np.max, np.amax, method="max")(partial(_extreme, "maximum"))
lowers(np.min, np.amin, method="min")(partial(_extreme, "minimum"))
lowers(np.argmax, method="argmax")(partial(_extreme, "argmax"))
lowers(np.argmin, method="argmin")(partial(_extreme, "argmin"))
lowers(np.any, method="any")(partial(_logical, "bitwise_or"))
lowers(np.all, method="all")(partial(_logical, "bitwise_and"))
lowers(np.cumsum, method="cumsum")(partial(_scan, "add"))
lowers(np.cumprod, method="cumprod")(partial(_scan, "multiply"))


@lowers(np.count_nonzero)
def _count_nonzero(cx: Context, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tile:
    return _total("add", cx, cast(cx, as_tile(cx, a), BOOL), axis, keepdims=keepdims)


@lowers(np.linalg.norm)
def _norm(cx: Context, x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    squares = apply(cx, "square", _floats(cx, x, None))
    return apply(cx, "sqrt", _reduced(cx, "add", squares, axis, keepdims))


def _count(cx: Context, tile: Tile, axis: Any) -> Tile:
    rank = len(tile.dims)
    over = [tile.dims[n] for n in (range(rank) if axis is None else positions(axis, rank))]
    lengths = [each.length for each in over if each]
    count = reduce(lambda a, b: cx.builder.op("multiply", a, b), lengths, cx.builder.constant(1))
    return Tile(count, weak=True)


def _floats(cx: Context, a: Any, dtype: Any) -> Tile:
    tile = as_tile(cx, a)
    if dtype is not None:
        return cast(cx, tile, working_dtype(as_dtype(dtype)))
    return tile if tile.dtype.kind == "f" else cast(cx, tile, FLOAT64)


@lowers(np.mean, method="mean")
def _mean(
    cx: Context, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Any:
    tile = _floats(cx, a, dtype)
    return apply(cx, "divide", _reduced(cx, "add", tile, axis, keepdims), _count(cx, tile, axis))


@lowers(np.var, method="var")
def _var(
    cx: Context,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    tile = _floats(cx, a, dtype)
    squares = apply(cx, "square", apply(cx, "subtract", tile, _mean(cx, tile, axis, keepdims=True)))
    freedom = operate(cx, "maximum", operate(cx, "subtract", _count(cx, tile, axis), ddof), 0)
    return apply(cx, "divide", _reduced(cx, "add", squares, axis, keepdims), freedom)


@lowers(np.std, method="std")
def _std(
    cx: Context,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return apply(cx, "sqrt", _var(cx, a, axis, dtype, ddof=ddof, keepdims=keepdims))
