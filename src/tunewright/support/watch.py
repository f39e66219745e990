"""Facts about the surrounding program that compiled code relies on, checked before each call."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from types import CellType
from typing import Any, NamedTuple

ABSENT = object()
_LAZY_IMPORT = getattr(types, "LazyImportType", None)


def item_of(mapping: Any, key: object) -> Any:
    """The value or `ABSENT`. A lazy import is carried out, as the code's own read would do."""
    value = mapping.get(key, ABSENT)
    if type(value) is _LAZY_IMPORT and type(mapping) is dict:
        with suppress(ImportError):  # The code may never get to use it.
            value = mapping[key] = value.resolve()
    return value


class ItemWatch(NamedTuple):
    """A dict still holds this very object under the key, or still lacks the key (`ABSENT`)."""

    mapping: dict[Any, Any]
    key: object
    expected: object

    def holds(self) -> bool:
        return self.mapping.get(self.key, ABSENT) is self.expected


class CellWatch(NamedTuple):
    """A closure cell still holds this very object."""

    cell: CellType
    expected: object

    def holds(self) -> bool:
        try:
            return self.cell.cell_contents is self.expected
        except ValueError:
            return False


class LayoutWatch(NamedTuple):
    """A NumPy array has not been reshaped or retyped in place."""

    array: Any
    layout: tuple[Any, ...]
    """Its dtype, shape and strides."""

    def holds(self) -> bool:
        return (self.array.dtype, self.array.shape, self.array.strides) == self.layout


class ContextWatch(NamedTuple):
    """A fact that follows from a context variable. It is tested only when that has a new value."""

    variable: ContextVar[Any]
    test: Callable[[], bool]
    passed: list[object]
    """One item: the last value that passed."""

    def holds(self) -> bool:
        if (value := self.variable.get()) is not self.passed[0]:
            if not self.test():
                return False
            self.passed[0] = value
        return True


class CallWatch(NamedTuple):
    """Any other fact. It costs a Python call, where the others are checked natively."""

    holds: Callable[[], bool]


Watch = ItemWatch | CellWatch | LayoutWatch | ContextWatch | CallWatch


def unchanged(container: Any) -> Callable[[], bool]:
    """A test of whether the container still holds the very objects that it holds now."""
    views = [container, container.values()] if type(container) is dict else [container]
    snapshots = [(view, list(view)) for view in views]

    def holds() -> bool:
        for view, items in snapshots:
            if len(view) != len(items) or not all(map(operator.is_, view, items)):
                return False
        return True

    return holds
