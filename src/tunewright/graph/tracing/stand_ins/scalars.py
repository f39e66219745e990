"""The stand-in for a Python or NumPy number that may differ from call to call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.tape import NUMBER_TYPES, Entry
from tunewright.runtime.host_ops import conjugate


class NumberTracer:
    __slots__ = ("tape_entry",)

    def __init__(self, entry: Entry) -> None:
        self.tape_entry = entry

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.tape_entry.example)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array_"):
            raise AttributeError(name)
        example = self.tape_entry.example
        getattr(example, name)
        if name in ("real", "imag"):
            return replay(getattr(np, name), self)
        if name == "conjugate":
            return lambda: replay(conjugate, self)
        return getattr(example if name in ("dtype", "shape", "ndim", "size") else pin(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and all(map(is_number, inputs)):
            return replay(ufunc, *inputs)
        return dispatch(f"ufunc.{method}", ufunc, *inputs, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(pin(self), dtype)

    def __bool__(self) -> bool:
        return bool(replay(bool, self))

    def __int__(self) -> int:
        return int(pin(self if self.__class__ is int else replay(int, self)))

    def __round__(self, digits: Any = None) -> Any:
        return replay(round, self, digits)


def is_number(value: Any) -> bool:
    return type(value) in (NumberTracer, bool, np.bool_) or type(value) in NUMBER_TYPES


def pin(value: Any) -> Any:
    """The value with the numbers in it made concrete. The trace then applies to those alone."""
    kind = type(value)
    if kind is NumberTracer:
        value.tape_entry.pinned = True
        return value.tape_entry.example
    if kind is tuple or kind is list:
        return kind(map(pin, value))
    if kind is slice:
        return slice(pin(value.start), pin(value.stop), pin(value.step))
    return value


def replay(function: Callable[..., Any], *operands: Any) -> Any:
    """Calls a pure function of numbers now, and again for each later call."""
    if not any(type(each) is NumberTracer for each in operands):
        return function(*operands)
    entries = (each.tape_entry if type(each) is NumberTracer else each for each in operands)
    return _result(current().tape.apply(function, *entries))


def _result(entry: Entry) -> Any:
    kind = type(entry.example)
    if kind in NUMBER_TYPES:
        return NumberTracer(entry)
    if kind is tuple:
        parts = range(len(entry.example))
        return tuple(_result(current().tape.apply(operator.getitem, entry, i)) for i in parts)
    if kind not in (bool, np.bool_):
        refuse(f"a number of type {kind.__name__} is not compiled")
    entry.pinned = True
    return entry.example


def _binary(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: NumberTracer, other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic) and not is_number(other):
            if hasattr(type(other), "__array_ufunc__"):
                return NotImplemented
            refuse(f"a number of type {type(other).__name__} is not compiled")
        operands = (other, self) if reflected else (self, other)
        if is_number(other):
            return replay(function, *operands)
        return function(*(pin(self) if each is self else each for each in operands))

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: replay(function, self)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *rest: function(pin(self), *rest)


def _define_operators() -> None:
    methods = {"divmod": _binary(divmod), "rdivmod": _binary(divmod, reflected=True)}
    arithmetic = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
    for name in arithmetic.split():
        function = getattr(operator, f"__{name}__")
        methods |= {name: _binary(function), f"r{name}": _binary(function, reflected=True)}
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        methods[name] = _binary(getattr(operator, name))
    for name in ("neg", "pos", "abs", "invert"):
        methods[name] = _unary(getattr(operator, name))
    for name in ("floor", "ceil", "trunc"):
        methods[name] = _unary(getattr(math, name))
    for function in (operator.index, float, complex, hash, str, repr, format):
        methods[function.__name__] = _pinning(function)
    for name, method in methods.items():
        setattr(NumberTracer, f"__{name}__", method)


_define_operators()
