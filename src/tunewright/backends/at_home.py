"""What a device's array does when it is asked to compute: it refuses, unless it has a copy at home.

It has one while a function that could not be compiled runs in NumPy.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np


class Copies(Protocol):
    def __call__(self, array: Any, /) -> Any:
        """The array's copy at home."""

    def lent(self) -> AbstractContextManager[None]:
        """The device has the arrays' present values, and may change them, until the block ends."""


HOME_COPY: ContextVar[Copies | None] = ContextVar("home copy", default=None)

_BINARY = (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"),
    *("lshift", "rshift", "and", "or", "xor"),
)
_OTHERS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "setitem")


class ComputesAtHome:
    __slots__ = ()
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        doing = f"np.{ufunc.__name__}"
        if "out" in options:
            options["out"] = tuple(_at_home(each, doing) for each in options["out"])
        if "where" in options:
            options["where"] = _at_home(options["where"], doing)
        return getattr(ufunc, method)(*(_at_home(each, doing) for each in inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if HOME_COPY.get():
            doing = f"np.{function.__name__}"
            args = [_at_home(each, doing) for each in args]
            kwargs = {name: _at_home(each, doing) for name, each in kwargs.items()}
        return function._implementation(*args, **kwargs)


def _at_home(value: Any, doing: str, error: type[Exception] = TypeError) -> Any:
    if not isinstance(value, ComputesAtHome):
        return value
    if (home_copy := HOME_COPY.get()) is None:
        raise error(
            f"{value!r} has no {doing}: compute in a @tw.jit function or a kernel, or bring the "
            "array home with np.asarray"
        )
    return home_copy(value)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function, doing = getattr(operator, f"__{name}__"), f"operator `{name}`"

    def apply(*operands: Any) -> Any:
        at_home = [_at_home(each, doing) for each in operands]
        result = function(*(reversed(at_home) if reflected else at_home))
        return operands[0] if result is at_home[0] else result

    return apply


def _attribute(name: str) -> property:
    return property(lambda self: getattr(_at_home(self, f"`{name}`", AttributeError), name))


for _name in (*_BINARY, *(f"i{each}" for each in _BINARY), *_OTHERS):
    setattr(ComputesAtHome, f"__{_name}__", _operator(_name))
for _name in _BINARY:
    setattr(ComputesAtHome, f"__r{_name}__", _operator(_name, reflected=True))
for _name in dir(np.ndarray):
    if not _name.startswith("_") and _name not in ("dtype", "shape", "strides"):
        setattr(ComputesAtHome, _name, _attribute(_name))
