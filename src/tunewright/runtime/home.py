"""Brings a call's arrays home from their device, so that plain NumPy can run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, address_of, window
from tunewright.backends.at_home import HOME_COPY
from tunewright.runtime.foreign import mapped, note_write
from tunewright.runtime.overlap import span_of
from tunewright.runtime.placement import adopted, is_storable
from tunewright.runtime.staging import upload_dense
from tunewright.support.errors import DeviceError
from tunewright.support.watch import unchanged


class _Visitor(NamedTuple):
    array: DeviceArray
    copy: NDArray[Any]
    data: NDArray[np.uint8]
    """The bytes from its first element to its last, which the copy lies in."""
    before: NDArray[np.uint8]


class Home:
    """NumPy copies of a device's arrays. Those given at the start overlap as they do there."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._visitors: dict[int, _Visitor] = {}
        arrays = {id(each): each for each in values if type(each) is DeviceArray}
        group: list[DeviceArray] = []
        for array in sorted(arrays.values(), key=span_of):
            if group and span_of(array)[0] >= max(span_of(each)[1] for each in group):
                self._fetch(group)
                group = []
            group.append(array)
        if group:
            self._fetch(group)

    def copy_of(self, value: Any) -> Any:
        """What is not on a device stays as it is."""
        if type(value) is not DeviceArray:
            return value
        if id(value) not in self._visitors:
            self._fetch([value])
        return self._visitors[id(value)].copy

    def write_back(self) -> set[int]:
        """Gives the ids of the arrays that have changed."""
        changed = set()
        for array, _, data, before in self._visitors.values():
            if array.writable and not np.array_equal(data, before):
                array.memory.write(array.buffer, _start_in_buffer(array), data)
                changed.add(id(array))
        return changed

    def original_of(self, view: NDArray[Any]) -> DeviceArray | None:
        """The same view on the device, if this is a view of a copy."""
        start, end = span_of(view)
        for array, copy, *_ in self._visitors.values():
            low, high = span_of(copy)
            if low <= start < end <= high:
                offset = array.offset + address_of(view) - address_of(copy)
                layout = view.dtype, view.shape, view.strides, offset
                return DeviceArray(array.memory, array.buffer, *layout, view.flags.writeable)
        return None

    def _fetch(self, group: Sequence[DeviceArray]) -> None:
        first = span_of(group[0])[0]
        block = np.empty(max(span_of(each)[1] for each in group) - first, np.uint8)
        for array in group:
            start, end = span_of(array)
            data = before = block[start - first : end - first]
            if start < end:
                data[:] = before = array.memory.read(
                    array.buffer, _start_in_buffer(array), end - start
                )
            copy = window(block, array.dtype, address_of(array) - first, array.shape, array.strides)
            copy.flags.writeable = array.writable
            self._visitors[id(array)] = _Visitor(array, copy, data, before)


def _start_in_buffer(array: DeviceArray) -> int:
    return array.offset + span_of(array)[0] - address_of(array)


def brought_home(values: Sequence[Any]) -> list[Any]:
    return list(map(Home(values).copy_of, values))


def run_at_home(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Its changes to arguments reach the device, and its results are of the arguments' kind."""
    given, leaves = (tuple(args), dict(kwargs)), list[Any]()
    mapped(given, lambda leaf: leaves.append(leaf) or leaf, {})  # type: ignore[func-returns-value]
    own = {id(leaf): adopted(leaf) for leaf in leaves}
    away = [leaf for leaf in leaves if type(own[id(leaf)]) is DeviceArray]
    home, copies = Home(own.values()), dict[int, Any]()
    args, kwargs = mapped(given, lambda leaf: home.copy_of(own[id(leaf)]), copies)
    containers = [
        (original, copies[id(original)], unchanged(copies[id(original)]))
        for original in _containers([*given[0], *given[1].values()], set())
        if away
    ]
    back = {id(copies[id(each)]): each for each in [*away, *(c[0] for c in containers)]}
    like = next((leaf for leaf in away if type(leaf) is not DeviceArray), None)

    def sent_away(value: Any) -> Any:
        is_array = type(value) is np.ndarray or isinstance(value, np.generic)
        if not (away and is_array and is_storable(value.dtype)):
            return value
        memory, value = own[id(away[0])].memory, np.asarray(value)
        array = home.original_of(value)
        array = upload_dense(memory, value) if array is None else array
        return array if like is None else memory.export(array, like)

    token, is_lost = HOME_COPY.set(home.copy_of), False
    try:
        result = function(*args, **kwargs)
    except DeviceError:
        is_lost = True
        raise
    finally:
        HOME_COPY.reset(token)
        if not is_lost:
            changed = home.write_back()
            for leaf in away:
                if (array := own[id(leaf)]) is not leaf and id(array) in changed:
                    note_write(array.memory, leaf)
            for original, copy, is_unchanged in containers:
                if not is_unchanged():
                    _refill(original, copy, lambda item: mapped(item, sent_away, back))
    return mapped(result, sent_away, back)


def _containers(values: Iterable[Any], seen: set[int]) -> Iterable[Any]:
    """The lists and dicts, which a function can change."""
    for value in values:
        is_mutable = type(value) in (list, dict)
        if (is_mutable or isinstance(value, tuple)) and id(value) not in seen:
            seen.add(id(value))
            yield from [value] if is_mutable else []
            yield from _containers(value.values() if type(value) is dict else value, seen)


def _refill(original: Any, copy: Any, convert: Callable[[Any], Any]) -> None:
    if type(original) is list:
        original[:] = [convert(item) for item in copy]
    else:
        items = {key: convert(item) for key, item in copy.items()}
        original.clear()
        original.update(items)
