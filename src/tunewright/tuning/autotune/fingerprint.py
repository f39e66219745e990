"""A digest of a callable: its code, and all that it calls and captures.

Libraries count by version. Whatever the code itself changes, such as a counter, a memo or a scratch
buffer, is its state and is left out: otherwise each run would undo the record of the last.
"""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from array import array as PackedArray
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, MutableMapping, Set
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial, partialmethod, singledispatchmethod
from pathlib import PurePath
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, TypeGuard

import numpy as np

from tunewright.support.digest import digest
from tunewright.support.watch import ABSENT, item_of
from tunewright.tuning.autotune import bytecode
from tunewright.tuning.autotune.environment import (
    installed_version,
    is_library_file,
    library_version,
)
from tunewright.tuning.checking.values import blocks

Place = tuple[int, Hashable]
"""A variable: the id of the dict or cell that holds it, and its key. It is never stored."""

_BY_REPR = bool, float, complex, str, range, slice, PurePath, np.dtype, np.generic
_LIBRARY_VALUES = {"Decimal", "Fraction", "date", "datetime", "timedelta", "dtype", "device"}
_CONTAINERS = list, MutableMapping, set, deque, bytearray, PackedArray, np.ndarray
_SET_UP = ("__init__", "__post_init__", "__new__", "__setstate__")
_REFLECTIVE = ("getattr", "vars", "__dict__", "globals")
_MOST_WATCHED_ITEMS = 16
_ITSELF = object()


class Composite:
    """A callable of ours that stands for other callables."""

    def _ingredients(self) -> object:
        raise NotImplementedError


class Survey:
    """Digests of some values, and the variables that were read to make them.

    `composites` tells, for each value, whether it reaches a `Composite`.
    """

    def __init__(self, values: Iterable[object], ignored: Set[Place] = frozenset()) -> None:
        self._state, values = set(ignored), list(values)
        known = -1
        while known != len(self._state):  # State may be read before the code that changes it.
            known = len(self._state)
            self.items: dict[Place, tuple[Mapping[Any, Any], Hashable, object]] = {}
            self.cells: dict[Place, tuple[CellType, object]] = {}
            self.digests: list[str] = []
            self.composites: list[bool] = []
            for value in values:
                self._add_root(value)

    def _add_root(self, root: object) -> None:
        # A queue, so that a long chain of helpers cannot exhaust the stack.
        self._numbers: dict[int, int] = {}
        self._queue: list[object] = []
        texts = [self._mention(root)]
        texts += [self._describe(value) for value in self._queue]
        self.digests.append(digest(*texts))
        self.composites.append(any(isinstance(value, Composite) for value in self._queue))

    def _note_state(self, place: Place) -> None:
        self._state.add(place)

    def _mention(self, value: object) -> str:
        if value is ABSENT or (id(value), _ITSELF) in self._state:
            return "state"
        if isinstance(value, Enum):
            return repr(value) + self._mention(type(value))
        if isinstance(value, _BY_REPR) or value is None:
            return repr(value)
        if isinstance(value, int):
            return hex(value)
        if isinstance(value, tuple):  # Equal tuples may or may not be one object.
            return f"{self._mention(type(value))}{[self._mention(item) for item in value]}"
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._queue)
            self._queue.append(value)
        return f"#{self._numbers[id(value)]}"

    def _all(self, *values: object) -> str:
        return repr([self._mention(value) for value in values])

    def _describe(self, value: Any) -> str:
        if isinstance(value, Composite):
            return self._all(value._ingredients())
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return self._all(value.__func__, value.__self__)
        if isinstance(value, partial | partialmethod):
            return self._all(value.func, value.args, value.keywords)
        if isinstance(value, property):
            return self._all(value.fget)
        if isinstance(value, cached_property):
            return self._all(value.func)
        if isinstance(value, singledispatchmethod):
            return self._all(value.dispatcher)
        if isinstance(value, staticmethod | classmethod):
            return self._all(value.__func__)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, bytes | bytearray):
            return digest(bytes(value))
        if isinstance(value, re.Pattern):
            return self._all(value.pattern, value.flags)
        if isinstance(value, list | deque):
            return self._all(type(value), *value)
        if isinstance(value, set | frozenset):
            return repr(sorted(Survey(value, self._state | {(id(value), _ITSELF)}).digests))
        if isinstance(value, dict | MappingProxyType):
            return self._mention(type(value)) + self._entries(value, list(value))
        return self._instance(value)

    def _module(self, module: ModuleType) -> str:
        """The code holds the module itself, so it may take anything from it."""
        if version := library_version(module.__name__):
            return f"{module.__name__} {version}"
        members = vars(module)
        names = [
            n
            for n in list(members)
            if not n.startswith("__") and not isinstance(members[n], ModuleType)
        ]
        return module.__name__ + self._entries(members, sorted(names))

    def _entries(self, table: Mapping[Any, Any], keys: list[Any]) -> str:
        keys = [key for key in keys if (id(table), key) not in self._state]
        if isinstance(table, dict) and len(keys) <= _MOST_WATCHED_ITEMS:
            return self._all(*((key, self._item(table, key)) for key in keys))
        return self._all(*((key, table[key]) for key in keys))

    def _class(self, kind: type) -> str:
        if version := library_version(kind.__module__):
            return f"{kind.__module__}.{kind.__qualname__} {version}"
        members = vars(kind)
        names = [n for n in members if not n.startswith(("__", "_abc_")) or callable(members[n])]
        names = [name for name in names if (id(kind), name) not in self._state]
        data = [n for n in names if n[0] != "_" and not hasattr(members[n], "__get__")]
        if len(data) <= _MOST_WATCHED_ITEMS and not issubclass(kind, Enum):
            for name in data:
                self._watch_member(kind, name)
        return self._all(kind.__name__, kind.__bases__, *((name, members[name]) for name in names))

    def _watch_member(self, kind: type, name: str) -> None:
        owner = next((base for base in kind.__mro__ if name in vars(base)), None)
        if owner and not library_version(owner.__module__) and (id(owner), name) not in self._state:
            self.items[id(owner), name] = vars(owner), name, vars(owner)[name]

    def _instance(self, value: Any) -> str:
        kind, fields = type(value), getattr(value, "__dict__", {})
        if hasattr(kind, "__array__"):
            with suppress(Exception):  # A device's array may refuse, and counts by its shape.
                return self._array(np.asarray(value))
            return self._all(kind, str(getattr(value, "shape", "")))
        if not library_version(kind.__module__) or _is_plain_data(kind):
            self._note_own_changes(value)
            slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
            held = [getattr(value, n, None) for n in slots if (id(value), n) not in self._state]
            return self._all(kind, *held) + self._entries(fields, list(fields))
        if kind.__name__ in _LIBRARY_VALUES:
            return repr(value)
        if "__wrapped__" in fields:  # A jit function, a kernel, or a library's decorator.
            return self._all(kind, fields["__wrapped__"], fields.get("_options"))
        state = _library_state(value)
        if not callable(value):
            return self._all(kind, state)
        # A built-in function, or a library's wrapper around the user's, as `np.vectorize` makes.
        inner = [
            f for f in fields.values() if isinstance(f, FunctionType) or hasattr(f, "__wrapped__")
        ]
        version = library_version(getattr(value, "__module__", None))
        return self._all(
            kind,
            getattr(value, "__name__", ""),
            version,
            getattr(value, "__self__", None),
            state,
            *inner,
        )

    def _array(self, array: np.ndarray[Any, Any]) -> str:
        head = f"{array.dtype}{array.shape}"
        if array.dtype.hasobject:
            return head + self._all(*array.flat)
        return digest(head, *(digest(array[at].tobytes()) for at in blocks(array.shape)))

    def _note_own_changes(self, instance: object) -> None:
        for base in type(instance).__mro__:
            for name, method in vars(base).items():
                if isinstance(method, FunctionType) and name not in _SET_UP:
                    code = method.__code__
                    for use in bytecode.read(code).uses:
                        if use.change and use.path[1:] and use.path[:1] == code.co_varnames[:1]:
                            self._follow(instance, use)

    def _function(self, function: FunctionType) -> str:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if version := library_version(function.__globals__.get("__name__", "__main__")):
            inner = [each for each in map(contents, cells.values()) if callable(each)]
            inner += [each for name, each in vars(function).items() if name[0] != "_"]
            return f"{function.__module__}.{function.__qualname__} {version} {self._all(*inner)}"
        reading = bytecode.read(function.__code__)
        found: list[object] = [function.__defaults__, *(function.__kwdefaults__ or {}).items()]
        for use in reading.uses:
            name, rebinds = use.path[0], use.change == "rebinds" and len(use.path) == 1
            if use.scope == "global":
                if rebinds:
                    self._note_state((id(function.__globals__), name))
                found.append(self._follow(self._item(function.__globals__, name), use))
            elif use.scope == "cell" and name in cells:
                if rebinds:
                    self._note_state((id(cells[name]), None))
                found.append(self._follow(self._cell(cells[name]), use))
        held = len(found)
        found += [_imported(name, level, function) for name, level in reading.imports]
        for module in found:
            # Which of a module's members are used is unknown, so take any that the code names.
            if _is_users_module(module):
                members = [
                    self._item(vars(module), n) for n in sorted(reading.names & vars(module).keys())
                ]
                found += [m for m in members if not any(m is other for other in found)]
        if reading.names.isdisjoint(_REFLECTIVE):  # Then the members named are all that it uses.
            found[held:] = [m.__name__ if _is_users_module(m) else m for m in found[held:]]
        elif "globals" in reading.names:
            found.append(sys.modules.get(function.__globals__.get("__name__", "")))
        return reading.digest + self._all(*found)

    def _follow(self, value: object, use: bytecode.Use) -> object:
        """Take the attributes that can be read without running code."""
        for step, name in enumerate(use.path[1:], 2):
            fields = getattr(value, "__dict__", {})
            if use.change == "rebinds" and step == len(use.path):
                self._note_state((id(fields if type(fields) is dict and fields else value), name))
                return ABSENT
            if isinstance(value, ModuleType) and (version := library_version(value.__name__)):
                return value.__name__, version
            if type(fields) is not dict or name not in fields:
                self._watch_member(value if isinstance(value, type) else type(value), name)
                return value
            value = self._item(fields, name)
        if use.change == "mutates" and isinstance(value, _CONTAINERS):
            self._note_state((id(value), _ITSELF))
        return value

    def _item(self, table: dict[Any, Any], key: Hashable) -> object:
        if (id(table), key) in self._state or key not in table:
            return ABSENT
        value: object = item_of(table, key)
        self.items[id(table), key] = table, key, value
        return value

    def _cell(self, cell: CellType) -> object:
        if (id(cell), None) in self._state or (value := contents(cell)) is ABSENT:
            return ABSENT
        self.cells[id(cell), None] = cell, value
        return value

    def rebound(self) -> list[Place]:
        """The variables that no longer hold what they held."""
        items = [at for at, (t, key, was) in self.items.items() if t.get(key, ABSENT) is not was]
        return items + [at for at, (cell, was) in self.cells.items() if contents(cell) is not was]


def _is_users_module(value: object) -> TypeGuard[ModuleType]:
    return isinstance(value, ModuleType) and not library_version(value.__name__)


def _library_state(value: Any) -> object:
    """What a library's object holds. Of a lock, a logger or a source of random numbers, nothing."""
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    if package in ("builtins", "tunewright"):
        return None
    if any("__eq__" in vars(base) for base in kind.__mro__[:-1]):  # It stands for a value.
        with suppress(Exception):
            recipe = value.__reduce_ex__(4)
            return recipe[1:3], [list(items or ()) for items in recipe[3:5]]
    if package in sys.stdlib_module_names:
        return None
    return tuple(getattr(value, "__dict__", {}).items())


def _is_plain_data(kind: type) -> bool:
    return kind.__name__ in ("Namespace", "SimpleNamespace") or hasattr(
        kind, "__dataclass_fields__"
    )


def contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _imported(name: str, level: int, function: FunctionType) -> object:
    """What an import inside a function brings. A library is not loaded just to be described."""
    try:
        name = importlib.util.resolve_name(
            "." * level + name, function.__globals__.get("__package__")
        )
        top = name.partition(".")[0]
        spec = importlib.util.find_spec(top)
        if spec is None or top in sys.stdlib_module_names or is_library_file(spec.origin or ""):
            return top, installed_version(top)
        return importlib.import_module(name)
    except Exception:  # The candidate will meet the same error, and have it recorded.
        return name
