"""Writes the outputs of a nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.elements import Elements
from tunewright.backends.webgpu.emit.frame import At, Frame
from tunewright.backends.webgpu.emit.loops import guard, visit
from tunewright.backends.webgpu.schedule.records import Fill, Nest
from tunewright.ir.dtypes import BOOL
from tunewright.ir.nodes import Store


class Nests:
    def __init__(self, frame: Frame, buffers: Buffers, elements: Elements) -> None:
        self._frame, self._buffers, self._elements = frame, buffers, elements

    def emit(self, nest: Nest) -> None:
        with visit(self._frame, nest.spread, self._frame.team) as in_hand:
            self.write(nest, in_hand)

    def write(self, nest: Nest, in_hand: Sequence[At]) -> None:
        """All is computed before anything is written, since an output may replace an input."""
        writes = [
            self._store(output, at) if isinstance(output, Store) else self._fill(nest, output, at)
            for at in in_hand
            for output in nest.outputs
        ]
        for write in writes:
            write()

    def _fill(self, nest: Nest, fill: Fill, at: At) -> Callable[[], None]:
        is_given = nest.product and nest.product.dot is fill.value
        if fill.value is not nest.defines:
            text = self._elements.get(fill.value, at, self._buffers.dtype(fill.buffer))
        elif is_given:
            text = self._elements.get(fill.value, at, fill.value.dtype)
        else:
            text = self._elements.compute(fill.value, at)
        return partial(self._buffers.write, fill.buffer, at, text)

    def _store(self, store: Store, at: At) -> Callable[[], None]:
        frame, get, array = self._frame, self._elements.get, store.array
        offset = self._elements.offset(array, store.indices, at)
        value = get(store.value, at, array.dtype)
        mask = get(store.mask, at, BOOL) if store.mask else ""
        expected = get(store.expected, at, array.dtype) if store.expected else None
        frame.barriers.writes(array)

        def write() -> None:
            with frame.code.block(guard([mask])):
                if not store.atomic:
                    return frame.code.line(frame.interface.store(array, offset, value))
                found = frame.interface.atomic(store.atomic, array, offset, value, expected)
                if store.previous:
                    return self._buffers.write(frame.schedule.homes[store.previous], at, found)
                frame.code.line(f"_ = {found};")

        return write
