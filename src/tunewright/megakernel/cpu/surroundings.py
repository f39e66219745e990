"""A function's globals and closure as they are now, for a call that Python makes later.

The function, and the helpers in its module that it calls, are copied with their present values.
Whatever else they are seen to read is watched.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from tunewright.megakernel.cpu.reads import Read, uses_of
from tunewright.support.purity import is_immutable
from tunewright.support.watch import ABSENT, item_of


class _Seen(NamedTuple):
    spelling: str
    place: Any
    """A mapping or a cell."""
    key: Any
    value: Any
    is_copied: bool


class Surroundings:
    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        self._seen: list[_Seen] = []
        self._visited: dict[tuple[int, bool], Any] = {}
        self._assigned: set[Any] = set()
        self._helpers: dict[str, FunctionType] = {}
        self._held: set[str] = set()
        self._rebound: set[str] = set()
        self._visit(function, is_copied=True)
        for argument in filter(callable, arguments):
            self._visit(argument)
        self.copy: FunctionType | None = None
        """It stands in for the function, unless assignments to outer names would be lost in it."""
        if self._is_users(function) and not self._rebound:
            function.__globals__.setdefault("__warningregistry__", {})  # The copy must share it.
            scope = function.__globals__.copy()
            scope |= {name: _copied(helper, scope) for name, helper in self._helpers.items()}
            self.copy = _copied(function, scope)

    def changed(self, for_copy: bool) -> str | None:
        """Something that the function, or its copy, would no longer see as it was."""
        for spelling, place, key, value, is_copied in self._seen:
            is_own_doing = key in self._rebound or (spelling != key and key in self._assigned)
            is_exposed = not (is_own_doing or (is_copied and for_copy))
            if is_exposed and not _is_same(_content(place, key), value):
                return spelling
        return None

    def _visit(self, value: Any, is_copied: bool = False) -> None:
        if not callable(value) or (id(value), is_copied) in self._visited:
            return
        self._visited[id(value), is_copied] = value
        if self._is_users(value):
            self._read(value, is_copied)
            inner = [*(value.__defaults__ or ())]
        elif isinstance(value, partial):
            inner = [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, MethodType | staticmethod):
            inner = [value.__func__]
        else:
            method = "__init__" if isinstance(value, type) else "__call__"
            inner = [_members(value).get("__wrapped__"), _home(value, method).get(method)]
        for each in inner:
            self._visit(each)

    def _read(self, function: FunctionType, is_copied: bool) -> None:
        code, scope = function.__code__, function.__globals__
        uses = uses_of(code)
        self._assigned |= uses.assigned
        self._rebound |= uses.rebound
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for read in uses.reads:
            name, place = read.name, scope if read.is_global else cells[read.name]
            value = _content(place, name)
            self._seen.append(_Seen(name, place, name, value, is_copied))
            is_beside = type(value) is FunctionType and value.__globals__ is scope
            if is_copied and read.is_global and is_beside and name not in self._held:
                if name in uses.only_called:
                    self._helpers[name] = value
                    self._visit(value, is_copied=True)
                    continue
                self._held.add(name)
                self._helpers.pop(name, None)
            self._visit(self._follow(read, value))

    def _follow(self, read: Read, value: Any) -> Any:
        """Goes as far as it can without running the user's code."""
        spelling = read.name
        for is_attribute, key in read.steps:
            if isinstance(value, ModuleType) and self._is_library(value.__name__):
                return None
            place = _home(value, key) if is_attribute else value if type(value) is dict else {}
            if (value := item_of(place, key)) is ABSENT:
                return None
            spelling += f".{key}" if is_attribute else f"[{key!r}]"
            self._seen.append(_Seen(spelling, place, key, value, False))
        return value

    def _is_users(self, value: Any) -> bool:
        return type(value) is FunctionType and not self._is_library(
            value.__globals__.get("__name__", "")
        )

    def _is_library(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in ("numpy", "tunewright"):
            return True
        if package == self._package:
            return False
        file = _members(sys.modules.get(package)).get("__file__")
        return package in sys.stdlib_module_names or "-packages" in (file or "")


def _members(owner: Any) -> Any:
    try:
        return (
            vars(owner) if isinstance(owner, type) else object.__getattribute__(owner, "__dict__")
        )
    except AttributeError:
        return {}


def _home(owner: Any, attribute: str) -> Any:
    """The mapping that holds it, or an empty one."""
    owners = owner.__mro__ if isinstance(owner, type) else (owner, *type(owner).__mro__)
    return next((each for each in map(_members, owners) if attribute in each), {})


def _content(place: Any, key: Any) -> Any:
    if type(place) is not CellType:
        return item_of(place, key)
    with suppress(ValueError):
        return place.cell_contents
    return ABSENT


def _is_same(now: Any, then: Any) -> bool:
    is_alike = type(now) is type(then) and is_immutable(now)
    return now is then or (is_alike and now == then and repr(now) == repr(then))


def _copied(function: FunctionType, scope: dict[str, Any]) -> FunctionType:
    contents = (_content(cell, None) for cell in function.__closure__ or ())
    cells = tuple(CellType() if each is ABSENT else CellType(each) for each in contents)
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    return copy
