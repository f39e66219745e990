"""The tables of what is traced: NumPy's functions, and the methods of arrays and of ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tunewright.graph.tracing.recording import refuse, require_quiet_float_errors

Handler = Callable[..., Any]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[str, Handler] = {}
"""By public name: `np.sum`, `ndarray.sum`, `ufunc.reduce`."""

PROPERTIES = frozenset({"T", "mT", "real"})


def traces(*names: str) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def public_name(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)


def dispatch(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name not in HANDLERS:
        refuse(f"{name} is not compiled")
    require_quiet_float_errors()
    try:
        return HANDLERS[name](*args, **kwargs)
    except TypeError as error:
        never_entered = error.__traceback__ is not None and error.__traceback__.tb_next is None
        if never_entered:
            which = f"the arguments {', '.join(kwargs)}" if kwargs else "these arguments"
            refuse(f"{name} is not compiled with {which}")
        raise
