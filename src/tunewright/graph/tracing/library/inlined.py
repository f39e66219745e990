"""Functions that NumPy itself writes in Python, in terms of others. Its own source is traced.

So they follow the installed version in every dtype, error and edge case. That source converts its
arguments with functions that no array can override, so it is run among globals of our own.
"""

from __future__ import annotations

import operator
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tunewright.graph.tracing.library import INLINED
from tunewright.graph.tracing.library.parts import as_ndarray, converted, fixed, holds_array
from tunewright.graph.tracing.registry import dispatch, traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin


def _array(
    value: Any, dtype: Any = None, *, copy: bool | None = True, subok: bool = False, ndmin: int = 0
) -> Any:
    if not holds_array(value) and type(value) is not NumberTracer:
        return np.array(pin(value), dtype, copy=copy, subok=subok, ndmin=ndmin)
    x = as_ndarray(value)
    x = x if dtype is None else converted(x, dtype)
    x = np.copy(x) if copy else x
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _empty_like(prototype: Any, dtype: Any = None) -> Any:
    return dispatch("np.empty_like", prototype, dtype)


_SUBSTITUTES: dict[int, Any] = {
    id(np.array): _array,
    id(np.asarray): partial(_array, copy=None),
    id(np.asanyarray): partial(_array, copy=None),
    id(np.empty_like): _empty_like,
}


def _substitute(value: Any) -> Any:
    if type(value) is ModuleType and value.__name__.partition(".")[0] == "numpy":
        return _Module(value)
    return _SUBSTITUTES.get(id(value), value)


class _Module:
    def __init__(self, real: ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return _substitute(getattr(self._real, name))


@cache
def _source_of(name: str) -> FunctionType:
    function = operator.attrgetter(name.removeprefix("np."))(np).__wrapped__
    used = (key for key in function.__code__.co_names if key in function.__globals__)
    scope = {**function.__globals__}
    scope |= {key: _substitute(scope[key]) for key in (*used, *_nested_names(function))}
    copy = FunctionType(function.__code__, scope, name, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _nested_names(function: Any) -> list[str]:
    """The globals that its comprehensions read."""
    inner = (each for each in function.__code__.co_consts if hasattr(each, "co_names"))
    return [name for code in inner for name in code.co_names if name in function.__globals__]


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _source_of(name)(*args, **kwargs)


def _split(name: str, ary: Any, indices_or_sections: Any, *args: Any, **kwargs: Any) -> Any:
    places = fixed(indices_or_sections, "where an array is split")
    return _source_of(name)(ary, places, *args, **kwargs)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    if ArrayTracer in (type(rtol), type(atol)):
        return NotImplemented  # NumPy looks at their values, to warn of those that are not finite.
    return _source_of("np.isclose")(a, b, rtol, atol, equal_nan)


for _name in INLINED:
    traces(_name)(partial(_split if _name.endswith("split") else _call, _name))
traces("np.isclose")(_isclose)
