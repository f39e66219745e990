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

Sources = dict[str, list[str]]
_received: dict[str, list[list[str]]] = {}
_TWIN = "._twin"


class PickledAsFunction:
    """For a wrapper that `functools.update_wrapper` has named after its function."""

    __slots__ = ()
    __wrapped__: Any

    def _reduced(self, *options: object) -> Any:
        """The class is called again with the function and these options."""
        function, name = self.__wrapped__, getattr(self, "__qualname__", "")
        if _held(self.__module__, name) is self:
            if not (_may_go_by_value(self.__module__) and type(function) is FunctionType):
                return name
            function = self._twin
        return _rebuilt, (type(self), function, options, sources_of([function]))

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


def _rebuilt(kind: Any, function: Any, options: tuple[object, ...], sources: Sources) -> Any:
    receive(sources)
    if (name := getattr(function, "__qualname__", "")).endswith(_TWIN):
        own = _held(function.__module__, name.removesuffix(_TWIN))
        if type(own) is kind and vars(own).get("_twin") is function:
            return own
        function.__qualname__ = name.removesuffix(_TWIN)
    return kind(function, *options)


def receive(sources: Sources) -> None:
    for file, lines in sources.items():
        if lines not in (versions := _received.setdefault(file, [])):
            versions.insert(0, lines)


def received(file: str) -> list[list[str]]:
    """The texts that have come for a file, newest first. Senders may differ on what it holds."""
    return _received.get(file, [])


def sources_of(values: Iterable[object]) -> Sources:
    """The files of those functions among the values, or reached from them, that go by value."""
    sources: Sources = {}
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
            own = linecache.getlines(file, value.__globals__)
            if lines := next(iter(received(file)), own):
                sources[file] = lines
            waiting += _reached_from(value)
    return sources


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
