"""Ufuncs, conversions, and NumPy's other functions that work element by element."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tunewright.ir.dtypes import FLOAT32
from tunewright.ir.formulas import SCIPY_UFUNCS
from tunewright.language.frontend.arithmetic import apply, as_tile, cast, converted, where
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import Lowering, lowers
from tunewright.language.frontend.values import Tile, as_dtype, static_integer


def find(function: Any) -> Lowering | None:
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda cx, x: astype(cx, x, function)
    if isinstance(function, np.ufunc):
        name = function.__name__
        home = sys.modules.get("scipy.special") if name in SCIPY_UFUNCS else np
        is_genuine = id(getattr(home, name, None)) == id(function)
        return partial(_ufunc, function) if is_genuine else None
    return None


def _ufunc(ufunc: np.ufunc, cx: Context, *operands: Any, dtype: Any = None) -> Any:
    name = ufunc.__name__
    if name not in cx.builder.formulas:
        raise Mistake(f"np.{name} is not supported in a kernel", "write it with other ufuncs")
    if len(operands) != ufunc.nin:
        raise Mistake(
            f"np.{name} takes {ufunc.nin} operands here, not {len(operands)}",
            "pass just the operands, and assign the result",
        )
    if dtype is not None:
        operands = tuple(converted(cx, as_tile(cx, each), as_dtype(dtype)) for each in operands)
    return special(cx, name, *operands) if name in SCIPY_UFUNCS else apply(cx, name, *operands)


def special(cx: Context, name: str, x: Any) -> Tile:
    """A function of one float that NumPy lacks."""
    tile = as_tile(cx, x)
    tile = cast(cx, tile, np.result_type(tile.dtype, FLOAT32))
    value = cx.builder.formulas[name](tile.value)
    assert not isinstance(value, tuple)
    return Tile(value, tile.dims)


@lowers(np.astype, method="astype")
def astype(cx: Context, x: Any, dtype: Any) -> Tile:
    return cast(cx, as_tile(cx, x), as_dtype(dtype))


@lowers(np.copy, method="copy")
def _copy(cx: Context, a: Any) -> Tile:
    return replace(as_tile(cx, a), slice_of="")


lowers(np.where)(where)


@lowers(np.clip, method="clip")
def _clip(cx: Context, a: Any, min: Any = None, max: Any = None) -> Any:
    a = as_tile(cx, a) if min is None else apply(cx, "maximum", a, min)
    return a if max is None else apply(cx, "minimum", a, max)


@lowers(np.round, np.around, method="round")
def round_to(cx: Context, a: Any, decimals: Any = 0) -> Any:
    tile, places = as_tile(cx, a), static_integer(decimals, "the number of decimals")
    if tile.dtype.kind != "f" and places >= 0:
        return tile
    if places == 0:
        return apply(cx, "rint", tile)
    there, back = ("multiply", "divide") if places > 0 else ("divide", "multiply")
    scale = 10.0 ** abs(places)
    return cast(
        cx, apply(cx, back, apply(cx, "rint", apply(cx, there, tile, scale)), scale), tile.dtype
    )
