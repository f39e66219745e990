"""Pickles jit functions, kernels and ops as Python's own functions are, whichever the pickler.

One that a module holds goes by name. cloudpickle sends the others by value, and with them goes
their source, since kernels are compiled from it and the receiver may not have the file.
"""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

Sources = list[tuple[str, str]]
"""Files with their texts. One file may have several, since senders may differ on what it holds."""
_received: dict[tuple[str, str], None] = {}  # Oldest first.
_TWIN = "._twin"
_NO_FILE = "<dynamic-code>"  # What cloudpickle puts in place of a code object's file.


class PickledAsFunction:
    """For a wrapper that `functools.update_wrapper` has named after its function."""

    __slots__ = ()
    __wrapped__: Any

    def _reduced(self, *options: object) -> Any:
        """The class is called again with the function and these options."""
        function, name = self.__wrapped__, getattr(self, "__qualname__", "")
        held = _held(self.__module__, name)
        if (
            held is not self
            and isinstance(held, PickledAsFunction)
            and held.__wrapped__ is function
        ):
            return _rewrapped, (type(self), held, options)  # As a kernel's `using` gives.
        if held is self:
            if not (_may_go_by_value(self.__module__) and type(function) is FunctionType):
                return name
            function = self._twin
        file = function.__code__.co_filename if type(function) is FunctionType else None
        return _rebuilt, (type(self), function, options, file, sources_of([function]))

    @cached_property
    def _twin(self) -> FunctionType:
        """The function under a name by which `pickle` finds it: its own leads to the wrapper."""
        function = self.__wrapped__
        parts = function.__code__, function.__globals__, function.__name__
        twin = FunctionType(*parts, function.__defaults__, function.__closure__)
        for field in ("__kwdefaults__", "__annotations__", "__doc__", "__module__", "__dict__"):
            setattr(twin, field, getattr(function, field))
        twin.__qualname__ = function.__qualname__ + _TWIN
        return twin


def _rebuilt(
    kind: Any, function: Any, options: tuple[object, ...], file: str | None, sources: Sources
) -> Any:
    receive(sources)
    if file and function.__code__.co_filename == _NO_FILE:  # Messages and plans name it.
        function.__code__ = _in_file(function.__code__, file)
    if (name := getattr(function, "__qualname__", "")).endswith(_TWIN):
        own = _held(function.__module__, name.removesuffix(_TWIN))
        if type(own) is kind and vars(own).get("_twin") is function:
            return own
        function.__qualname__ = name.removesuffix(_TWIN)
    return kind(function, *options)


def _rewrapped(kind: Any, held: PickledAsFunction, options: tuple[object, ...]) -> Any:
    return kind(held.__wrapped__, *options)


def _in_file(code: CodeType, file: str) -> CodeType:
    inner = (_in_file(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def receive(sources: Sources) -> None:
    _received.update(dict.fromkeys(sources))


def received(function: FunctionType) -> Sources:
    """Those that have come and may hold the function, newest first. The caller must check."""
    file, sources = function.__code__.co_filename, list(_received)[::-1]
    if file != _NO_FILE:
        return [each for each in sources if each[0] == file]
    # A notebook's cells are not its module's file.
    return [each for each in sources if each[0] == function.__globals__.get("__file__")] or sources


def sources_of(values: Iterable[object]) -> Sources:
    """The files of those functions among the values, or reached from them, that go by value."""
    sources: set[tuple[str, str]] = set()
    waiting, seen = list(values), {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if type(value) in (tuple, list, dict):
            waiting += value.values() if isinstance(value, dict) else value  # type: ignore[arg-type]
        elif isinstance(value, partial):
            waiting += [value.func, value.args, value.keywords]
        elif isinstance(value, FunctionType) and _goes_by_value(value):
            file = value.__code__.co_filename
            if lines := linecache.getlines(file, value.__globals__):
                sources.add((file, "".join(lines)))
            sources.update(received(value))
            waiting += _reached_from(value)
    return sorted(sources)


def _reached_from(function: FunctionType) -> Iterator[object]:
    names = set(_names_in(function.__code__))
    found = [function.__globals__.get(name) for name in sorted(names)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable is not set.
            found.append(cell.cell_contents)
    for each in found:
        is_namespace = isinstance(each, ModuleType | type)
        yield [vars(each).get(name) for name in sorted(names)] if is_namespace else each
    yield function.__defaults__, function.__kwdefaults__


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _goes_by_value(function: FunctionType) -> bool:
    module = function.__module__
    return _may_go_by_value(module) or _held(module, function.__qualname__) is not function


def _may_go_by_value(module: str | None) -> bool:
    cloudpickle = sys.modules.get("cloudpickle")
    listed = cloudpickle.list_registry_pickle_by_value() if cloudpickle else ()
    return any(f"{module}.".startswith(f"{each}.") for each in ("__main__", *listed))


def _held(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
