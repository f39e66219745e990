"""Brings a call's arrays home from their device or tensors, so that plain NumPy can run it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, address_of, as_scalar, window
from tunewright.backends.at_home import HOME_COPY
from tunewright.runtime.overlap import span_of, spans_meet
from tunewright.runtime.residence.foreign import lender_of, mapped, note_write
from tunewright.runtime.residence.placement import adopted, is_storable
from tunewright.runtime.residence.staging import upload_dense
from tunewright.support.errors import DeviceError
from tunewright.support.watch import unchanged


class _Visitor(NamedTuple):
    array: DeviceArray
    copy: NDArray[Any]


class _Block:
    """The bytes of some arrays that overlap, and what the device held when they last agreed."""

    def __init__(self, arrays: list[DeviceArray]) -> None:
        self.arrays = arrays
        starts, ends = zip(*map(span_of, arrays), strict=True)
        self.start: int = min(starts)
        self.end: int = max(ends)
        self.data = np.empty(self.end - self.start, np.uint8)
        self.read()

    def part(self, array: DeviceArray) -> slice:
        return slice(*(address - self.start for address in span_of(array)))

    def read(self) -> None:
        for array in self.arrays:
            if (data := self.data[self.part(array)]).size:
                data[:] = array.memory.read(array.buffer, _start_in_buffer(array), data.size)
        self.before = self.data.copy()

    def visitor(self, array: DeviceArray) -> _Visitor:
        offset = address_of(array) - self.start
        copy = window(self.data, array.dtype, offset, array.shape, array.strides)
        copy.flags.writeable = array.writable
        return _Visitor(array, copy)


class Home:
    """NumPy copies of a device's arrays. Those given at the start overlap as they do there."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._visitors: dict[int, _Visitor] = {}
        self._blocks: list[_Block] = []
        self.changed: set[int] = set()
        """The ids of the arrays that have been written back."""
        arrays = {id(each): each for each in values if type(each) is DeviceArray}
        group: list[DeviceArray] = []
        for array in sorted(arrays.values(), key=span_of):
            if group and span_of(array)[0] >= max(span_of(each)[1] for each in group):
                self._fetch(group)
                group = []
            group.append(array)
        if group:
            self._fetch(group)

    def __call__(self, value: Any) -> Any:
        """Its copy. What is not on a device stays as it is."""
        if type(value) is not DeviceArray:
            return value
        if id(value) not in self._visitors:
            self._visitors[id(value)] = self._latecomer(value)
        return self._visitors[id(value)].copy

    def write_back(self) -> None:
        changed = [block for block in self._blocks if not np.array_equal(block.data, block.before)]
        for block in changed:
            if any(other is not block and _meet(block, other) for other in self._blocks):
                raise DeviceError(
                    "a function that runs in NumPy changes one of two overlapping arrays on "
                    f"{block.arrays[0].device}, of which it captures one; pass both as arguments"
                )
        for block in changed:
            for array in block.arrays:
                data, before = (each[block.part(array)] for each in (block.data, block.before))
                if array.writable and not np.array_equal(data, before):
                    array.memory.write(array.buffer, _start_in_buffer(array), data)
                    self.changed.add(id(array))
            block.before[:] = block.data

    @contextmanager
    def lent(self) -> Iterator[None]:
        self.write_back()
        try:
            yield
        finally:
            for block in self._blocks:
                block.read()

    def original_of(self, view: NDArray[Any]) -> DeviceArray | None:
        """The same view on the device, if this is a view of a copy."""
        start, end = span_of(view)
        for array, copy in self._visitors.values():
            low, high = span_of(copy)
            if low <= start < end <= high:
                offset = array.offset + address_of(view) - address_of(copy)
                layout = view.dtype, view.shape, view.strides, offset
                return DeviceArray(array.memory, array.buffer, *layout, view.flags.writeable)
        return None

    def _fetch(self, group: list[DeviceArray]) -> None:
        block = _Block(group)
        self._blocks.append(block)
        self._visitors |= {id(array): block.visitor(array) for array in group}

    def _latecomer(self, array: DeviceArray) -> _Visitor:
        start, end = span_of(array)
        for block in self._blocks:
            if array.memory is block.arrays[0].memory and block.start <= start <= end <= block.end:
                block.arrays.append(array)
                return block.visitor(array)
        self.write_back()  # It may overlap a copy that has changed.
        self._fetch([array])
        return self._visitors[id(array)]


def _meet(first: _Block, second: _Block) -> bool:
    pairs = itertools.product(first.arrays, second.arrays)
    return any(spans_meet(one, other) for one, other in pairs)


def _start_in_buffer(array: DeviceArray) -> int:
    return array.offset + span_of(array)[0] - address_of(array)


def brought_home(values: Sequence[Any]) -> list[Any]:
    return list(map(Home(values), values))


def run_at_home(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Its changes to arguments reach the device, and its results are of the arguments' kind."""
    given, leaves = (tuple(args), dict(kwargs)), list[Any]()
    mapped(given, lambda leaf: leaves.append(leaf) or leaf, {})  # type: ignore[func-returns-value]
    own = {id(leaf): adopted(leaf) for leaf in leaves}
    away = [leaf for leaf in leaves if own[id(leaf)] is not leaf or type(leaf) is DeviceArray]
    # Tensors on the CPU are not copied, so only their contents tell whether they get written.
    contents = {id(x): _contents(own[id(x)]) for x in away if type(own[id(x)]) is np.ndarray}
    home, copies = Home(own.values()), dict[int, Any]()
    args, kwargs = mapped(given, lambda leaf: home(own[id(leaf)]), copies)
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
        if id(away[0]) in contents:
            return lender_of(value).export(value, like)
        is_scalar = isinstance(value, np.generic)
        memory, value = own[id(away[0])].memory, np.asarray(value)
        array = home.original_of(value)
        array = upload_dense(memory, value) if array is None else array
        array = as_scalar(array) if is_scalar else array
        return array if like is None else memory.export(array, like)

    token, is_lost = HOME_COPY.set(home), False
    try:
        result = function(*args, **kwargs)
    except DeviceError:
        is_lost = True
        raise
    finally:
        HOME_COPY.reset(token)
        if not is_lost:
            home.write_back()
            for leaf in away:
                array, before = own[id(leaf)], contents.get(id(leaf))
                differs = id(array) in home.changed or (before and before != _contents(array))
                if differs and array is not leaf:
                    note_write(lender_of(array), leaf)
            for original, copy, is_unchanged in containers:
                if not is_unchanged():
                    _refill(original, copy, lambda item: mapped(item, sent_away, back))
    return mapped(result, sent_away, back)


def _contents(array: NDArray[Any]) -> bytes:
    once_each = tuple(slice(None if step else 1) for step in array.strides)
    return array[(*once_each, ...)].tobytes()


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
