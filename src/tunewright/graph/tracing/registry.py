"""The tables of what is traced: NumPy's functions, and the methods of arrays and of ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tunewright.graph.tracing.recording import (
    ERROR_STATE,
    Recording,
    Unsupported,
    current,
    refuse,
    require_quiet_float_errors,
)

Handler = Callable[..., Any]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[str, Handler] = {}
"""By public name: `np.sum`, `ndarray.sum`, `ufunc.reduce`."""

IN_NUMPY: dict[str, Handler] = {}
"""For calls that NumPy runs: each takes the reason, and then the call's arguments.

One is tried if there is no handler, or if the handler refuses or gives NotImplemented.
"""

SHORTCUTS: list[Callable[[str, tuple[Any, ...], dict[str, Any]], Any]] = []
"""Each sees every call first, and gives its result or NotImplemented."""

QUICK: dict[str, Callable[[Recording, tuple[Any, ...], dict[str, Any]], Any]] = {}
"""Each serves a handler's commonest calls at less cost, and gives None for the others."""

_error_state: Callable[[], object] = ERROR_STATE.get if ERROR_STATE else object

PROPERTIES = frozenset({"T", "mT", "real", "imag"})


def traces(*names: str) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def public_name(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)


def not_compiled(*args: Any, **kwargs: Any) -> Any:
    """The handler of a method that only NumPy runs."""
    return NotImplemented


def dispatch(name: str, /, *args: Any, **kwargs: Any) -> Any:
    recording = current()
    if recording.steps >= recording.next_look:
        recording.look()
    if recording.error_state is not _error_state():
        require_quiet_float_errors()
        recording.error_state = _error_state()
    if name in QUICK and (result := QUICK[name](recording, args, kwargs)) is not None:
        recording.array_calls += 1
        return result
    for shortcut in SHORTCUTS:
        if (result := shortcut(name, args, kwargs)) is not NotImplemented:
            return result
    result = _traced_or_in_numpy(name, args, kwargs)
    if name == "ndarray.__setitem__":
        size = 1 if _names_one_element(args[1], args[0].ndim) else 2
    elif type(result).__name__ == "ArrayTracer":
        size = 2 if result.selection else result.size
    else:
        return result
    if size == 1:
        recording.element_calls += 1
    else:
        recording.array_calls += 1
        recording.largest = max(recording.largest, size)
    return result


def _names_one_element(index: Any, ndim: int) -> bool:
    items = index if type(index) is tuple else (index,)
    return len(items) == ndim and all(isinstance(item, int | np.integer) for item in items)


def _traced_or_in_numpy(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    recording = current()
    reason, earlier = f"{name} is not compiled", recording.refusal
    if handler := HANDLERS.get(name):
        try:
            if (result := handler(*args, **kwargs)) is not NotImplemented:
                return result
            reason += "" if handler is not_compiled else " with these arguments"
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise
            which = f"the arguments {', '.join(kwargs)}" if kwargs else "these arguments"
            reason += f" with {which}"
        except Unsupported as refusal:
            if name not in IN_NUMPY or earlier or recording.is_too_long:
                raise
            reason, recording.refusal = refusal.reason, None
    if name not in IN_NUMPY:
        refuse(reason)
    return IN_NUMPY[name](reason, *args, **kwargs)
