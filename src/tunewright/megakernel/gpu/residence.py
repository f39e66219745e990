"""The size of a resident grid, and what its launches are told."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.compiled import Buffers, LoadedRing
from tunewright.megakernel.gpu.slots import Words, wrapped
from tunewright.support.counters import count

_SHARES_PER_GROUP = 4
"""A task is cut into so many, so that groups which come late still find some."""


class Residence:
    def __init__(self, backend: GpuBackend, workers: int | None) -> None:
        self.memory = cast(Any, backend.memory())
        self._wanted = min(workers or layout.MOST_SHARES, layout.MOST_SHARES)
        self.groups = min(self._wanted, self.memory.surely_resident)
        self._launches = 0

    @property
    def most_shares(self) -> int:
        return min(_SHARES_PER_GROUP * self.groups, layout.MOST_SHARES)

    def fit(self, loaded: LoadedRing) -> None:
        self.groups = min(self._wanted, loaded.kernel.resident_groups())

    def control(self, first_item: int) -> Words:
        """A fresh control block, in which each group holds one of the first items."""
        words = np.zeros(layout.HELD_AT + self.groups, np.int64)
        words[[layout.KNOWN_ITEMS, layout.NEXT_ITEM]] = first_item, first_item + self.groups
        words[layout.HELD_AT :] = first_item + np.arange(self.groups)
        return words.astype(layout.WORD)

    def next_launch(self, loaded: LoadedRing, buffers: Buffers, item_mask: int) -> list[Any]:
        self._launches += 1
        count("launches")
        return loaded.arguments(
            buffers,
            groups=self.groups,
            launch=wrapped(self._launches),
            patience=self.memory.patience,
            item_mask=item_mask,
        )
