"""The ring program's parameters, and the accesses to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT64, DType
from tunewright.ir.nodes import Array, Block, Store, Value, walk
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.layout import WORD
from tunewright.megakernel.words import Cell, Operand, Word, as_value

ROW_WORDS = {
    "slots": layout.SLOT_WORDS,
    "progress": layout.PROGRESS_WORDS,
    "outcomes": layout.OUTCOME_WORDS,
}
_SEEN_BY_HOST = ("orders", "outcomes")


class Tables:
    """Each array parameter bears the name of the table, or the `heap`, that it is a view of."""

    def __init__(self, builder: Builder) -> None:
        self._build = builder
        self._views: dict[Hashable, Array] = {}

    def field(self, slot: Word, position: Operand) -> Word:
        """Of a slot's header, which stays as it is until the slot has ended."""
        return Word(self._build, self._load(self._view("slots"), slot, position))

    def slot_of(self, position: Word) -> Word:
        return Word(self._build, self._load(self._view("items"), position))

    def argument(self, slot: Word, number: int, dtype: DType) -> Value:
        """The low bytes of one of a slot's cells."""
        position = (layout.CELLS_AT + 2 * number) * WORD.itemsize // dtype.itemsize
        return self._load(self._view("slots", dtype), slot, position)

    def shared(self, table: str, *indices: Operand) -> Cell:
        cell = Cell(self._build, self._view(table), *indices)
        cell.scope = "system" if table in _SEEN_BY_HOST else "device"
        return cell

    def heap_views(self, arrays: Sequence[Array], body: Block) -> dict[Array, Array]:
        """A view's first index is the array's place. A stride that is not fixed is left to 1.

        Back ends take distinct arrays not to overlap, and choose code by how each is written. So
        one kernel's arrays get a view each, which they share only with their like in other kernels.
        """
        stores = [each for each in walk(body) if isinstance(each, Store)]
        seen, views = Counter[Hashable](), {}
        for array in arrays:
            strides = (1, *(1 if stride is None else stride for stride in array.strides))
            kind = array.dtype, strides, frozenset(s.atomic for s in stores if s.array is array)
            seen[kind] += 1
            views[array] = self._declare((kind, seen[kind]), "heap", array.dtype, strides)
        return views

    def _view(self, table: str, dtype: DType = WORD) -> Array:
        row = ROW_WORDS.get(table, 0) * WORD.itemsize // dtype.itemsize
        return self._declare((table, dtype), table, dtype, (row, 1) if row else (1,))

    def _declare(self, key: Hashable, name: str, dtype: DType, strides: tuple[int, ...]) -> Array:
        if key not in self._views:
            self._views[key] = self._build.array(name, dtype, strides, 0)
        return self._views[key]

    def _load(self, array: Array, *indices: Operand) -> Value:
        return self._build.load(array, [as_value(self._build, each, INT64) for each in indices])
