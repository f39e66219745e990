"""The host's end of a ring that resident groups are reading. Its owner's lock must be held."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from tunewright.backends.arrays import address_of
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.books import Books, Step
from tunewright.megakernel.gpu.compiled import LoadedRing
from tunewright.megakernel.gpu.heap import Heap
from tunewright.megakernel.gpu.layout import WORD
from tunewright.megakernel.gpu.residence import Residence
from tunewright.megakernel.gpu.slots import Seat, Words, error_of, fill, wrapped
from tunewright.runtime.residence.staging import uploaded

ITEMS = 1 << 16
MOST_SLOTS = 1024
_LEAD_STEPS = 16
"""Published work can no longer be overtaken, paused or cancelled. So the host is only so many steps
ahead of the device, or far enough that every group has items."""


class Feed:
    def __init__(self, backend: GpuBackend, books: Books, residence: Residence, slots: int) -> None:
        self._backend, self._books, self._residence = backend, books, residence
        self._memory: Any = backend.memory()
        self._buffers: dict[str, tuple[Any, int]] = {}
        self._orders = self._shared("orders", layout.ORDER_WORDS)
        self._items = self._shared("items", ITEMS)
        self._slots = self._shared("slots", slots, layout.SLOT_WORDS)
        self._outcomes = self._shared("outcomes", slots, layout.OUTCOME_WORDS)
        self._upload("progress", np.zeros(slots * layout.PROGRESS_WORDS, WORD))
        self._buffers["heap"] = self._buffers["progress"]  # Any address will do to count from.
        self._base = self._memory.address(self._buffers["heap"][0])
        self._free, self._uses = list(range(slots))[::-1], [0] * slots
        self._published = self._open_items = 0
        self.loaded: LoadedRing | None = None
        self.running: dict[Step, Seat] = {}
        """In the order of their publication."""
        self._readers: dict[int, int] = {}
        """For each slot in use: its own step, and those that look at its status."""
        self._read: dict[Step, list[int]] = {}
        self._staged: tuple[Step, Heap] | None = None

    def _shared(self, name: str, *shape: int) -> Words:
        buffer, data = self._memory.shared_with_host(math.prod(shape) * WORD.itemsize)
        self._buffers[name] = buffer, data.size
        words: Words = data.view(WORD).reshape(shape)
        return words

    def _upload(self, name: str, words: Words) -> None:
        self._buffers[name] = uploaded(self._memory, words.view(np.uint8)), words.nbytes

    def stop(self) -> None:
        """Groups leave when they have run all that is published."""
        self.loaded = None
        self._orders[layout.STOP] = True

    def start(self, loaded: LoadedRing) -> None:
        """No step is running, and no group is on the device."""
        self._upload("control", self._residence.control(self._published))
        self._orders[layout.STOP] = False
        self.loaded = loaded

    def next_launch(self, loaded: LoadedRing) -> list[Any]:
        return self._residence.next_launch(loaded, self._buffers, ITEMS - 1)

    def publish(self) -> None:
        """As many of the ready steps as the device can take now."""
        before = self._published
        try:
            while self.loaded and (step := self._books.peek()):
                shares = min(step.tiles, self._residence.most_shares)
                if step.routine not in self.loaded.numbers or not self._has_room(step, shares):
                    break
                self._seat(step, shares, self.loaded.numbers[step.routine])
        finally:
            if self._published != before:
                _barrier()
                self._orders[layout.PUBLISHED] = wrapped(self._published)

    def _has_room(self, step: Step, shares: int) -> bool:
        if not self.running:
            return True
        oldest = next(iter(self.running.values())).first_item
        is_far_ahead = len(self.running) >= _LEAD_STEPS
        return (
            bool(self._free)
            and self._published + shares - oldest <= ITEMS
            and not (is_far_ahead and self._open_items >= self._residence.most_shares)
            and not (self._staged and _is_at_home(step))
        )

    def _seat(self, step: Step, shares: int, number: int) -> None:
        """NumPy's arrays are copied for one step at a time, so each sees what the last wrote."""
        heap = Heap(self._backend, step.uses()) if _is_at_home(step) else None
        address = heap.address if heap else address_of
        slot = self._free.pop()
        self._uses[slot] = self._uses[slot] % layout.MOST_STAMPS + 1
        seat = Seat(slot, self._uses[slot] * layout.STAMP_STEP, self._published, shares)
        self.running[self._books.take()] = seat
        self._staged = (step, heap) if heap else self._staged
        fill(self._slots, step, self.running, number, lambda array: address(array) - self._base)
        self._items[np.arange(self._published, self._published + shares) % ITEMS] = slot
        self._read[step] = [slot, *(self.running[n].slot for n in step.needs if not n.has_ended)]
        for each in self._read[step]:
            self._readers[each] = self._readers.get(each, 0) + 1
        self._published += shares
        self._open_items += shares
        self._books.release(step)

    def collect(self) -> bool:
        """Ends the steps that the device has ended. Tells whether there were any."""
        statuses = self._outcomes[:, layout.STATUS].tolist()
        _barrier()
        count = len(self.running)
        for step, seat in list(self.running.items()):
            is_over = statuses[seat.slot] & ~p.STATE_MASK == seat.stamp
            if is_over and all(need.has_ended for need in step.needs):
                self._end(step, seat)
        return len(self.running) < count

    def _end(self, step: Step, seat: Seat) -> None:
        if self._staged and self._staged[0] is step:
            self._staged[1].copy_back()
            self._staged = None
        self._books.end(step, error_of(step, self._outcomes[seat.slot]))
        self._open_items -= self.running.pop(step).shares
        for slot in self._read.pop(step):
            self._readers[slot] -= 1
            if not self._readers[slot]:
                self._free.append(slot)


def _is_at_home(step: Step) -> bool:
    return any(type(array) is np.ndarray for array, _ in step.uses())


def _barrier() -> None:
    """A release and then an acquire keep what comes before ahead of what follows, also on ARM."""
    lock = threading.Lock()
    for _ in range(2):
        with lock:
            pass
