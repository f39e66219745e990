"""The one way by which a kernel sees values from outside. Each is watched from then on."""

from __future__ import annotations

import builtins
from collections.abc import Hashable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.ir.nodes import Array
from tunewright.language.frontend.axes import Axes
from tunewright.language.frontend.emitter import Emitter
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.records import ArrayType
from tunewright.language.frontend.values import ArrayView, as_dtype, rebuilt
from tunewright.runtime.residence.foreign import stays_put
from tunewright.runtime.residence.placement import adopted
from tunewright.runtime.size_classes import is_static
from tunewright.support.purity import FIXED_MODULES, is_immutable, is_pure
from tunewright.support.watch import (
    ABSENT,
    CallWatch,
    CellWatch,
    ItemWatch,
    Watch,
    item_of,
    unchanged,
)

_FIXED_MODULES = FIXED_MODULES | {"tunewright", "tunewright.language.intrinsics", "ml_dtypes"}


class Outside:
    def __init__(self, builder: Emitter, axes: Axes) -> None:
        self._builder, self._axes = builder, axes
        self.watches: dict[Hashable, Watch] = {}
        self._tables: dict[Hashable, NDArray[Any]] = {}
        self._borrowed: dict[int, Any] = {}
        self.captured: dict[ArrayView, NDArray[Any]] = {}

    def declare(self, name: str, given: ArrayType) -> ArrayView:
        """Adds an array parameter."""
        pairs = zip(given.shape, given.static, strict=True)
        shape = [self._builder.constant(extent) if static else None for extent, static in pairs]
        array = self._builder.array(name, given.dtype, given.strides, given.hint, shape)
        self._axes.samples.update(zip(array.shape, given.shape, strict=True))
        self._axes.inner_extents.update(e for e in array.shape[1:] if e.op == "extent")
        return ArrayView(array)

    def variable(self, function: FunctionType, name: str) -> Any:
        """A closure, global or built-in value, or `ABSENT`."""
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            cell = function.__closure__[free.index(name)]
            try:
                value = cell.cell_contents
            except ValueError:
                return ABSENT
            self.watches[id(cell)] = CellWatch(cell, value)
        else:
            value = self._item(function.__globals__, name)
            if value is ABSENT:
                value = vars(builtins).get(name, ABSENT)
        return self.admit(value, name)

    def attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        is_module = isinstance(owner, ModuleType)
        if is_module and owner.__name__ in _FIXED_MODULES:
            return value
        is_field = isinstance(owner, tuple) and name in getattr(owner, "_fields", ())
        if is_field or type(owner) in (tuple, list, dict) or is_immutable(owner) or is_pure(owner):
            return value
        members = getattr(owner, "__dict__", None)
        if type(members) is dict and members.get(name, ABSENT) is value:
            self._item(members, name)
        else:
            self.watches[id(owner), name] = CallWatch(
                lambda: _is_same(getattr(owner, name, ABSENT), value)
            )
        return self.admit(value, name)

    def admit(self, value: Any, name: str) -> Any:
        """What the kernel sees of a value."""
        if isinstance(value, np.ndarray):
            layout = _layout(value)
            self.watches[id(value)] = CallWatch(lambda: _layout(value) == layout)
            return self._array(value, name)
        if (array := adopted(value, name)) is not value or type(value) is DeviceArray:
            if array is not value:
                array = self._borrowed.setdefault(id(value), array)
                self.watches[id(value)] = stays_put(value, array)
            return self._array(array, name)
        if type(value) in (list, dict, set):
            self.watches[id(value)] = CallWatch(unchanged(value))
        if type(value) is dict:
            return {key: self.admit(item, name) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return rebuilt(value, [self.admit(item, name) for item in value])
        return value

    def table(self, array: NDArray[Any]) -> ArrayView:
        """An array that was computed at compile time, and that all calls share."""
        array.flags.writeable = False
        key = (array.dtype, array.shape, array.tobytes())
        return self._array(self._tables.setdefault(key, array), "table")

    def _item(self, mapping: dict[str, Any], key: str) -> Any:
        value = item_of(mapping, key)
        self.watches[id(mapping), key] = ItemWatch(mapping, key, value)
        return value

    def _array(self, array: Any, name: str) -> ArrayView:
        for view, known in self.captured.items():
            if known is array:
                return view
        item, is_aligned = array.dtype.itemsize, type(array) is DeviceArray or array.flags.aligned
        if not is_aligned or any(step % item for step in array.strides):
            raise Mistake(f"the array {name} is not aligned in memory", f"use {name}.copy()")
        taken = {p.name if isinstance(p, Array) else p.attribute for p in self._builder.parameters}
        while name in taken:
            name += "_"
        static = tuple(is_static(extent, inner=True) for extent in array.shape)
        strides = tuple(step // item for step in array.strides)
        given = ArrayType(as_dtype(array.dtype), array.shape, static, strides, array.size * item)
        view = self.declare(name, given)
        self.captured[view] = array
        return view


def _layout(array: NDArray[Any]) -> tuple[object, ...]:
    """All of it is compiled in, and all can be changed in place."""
    return array.shape, array.strides, array.dtype, array.flags.writeable


def _is_same(now: Any, before: Any) -> bool:
    """Methods and properties give a new object each time."""
    if type(now) is not type(before):
        return False
    if isinstance(now, tuple):
        return len(now) == len(before) and all(map(_is_same, now, before))
    if isinstance(now, MethodType | BuiltinMethodType):
        return bool(now == before)
    return now is before or (is_immutable(now) and repr(now) == repr(before))
