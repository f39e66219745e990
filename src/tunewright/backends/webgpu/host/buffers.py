"""Device memory, and the pool that spares a warm call its allocation."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.host.device import (
    COPY_SOURCE,
    COPY_TARGET,
    STORAGE,
    Device,
    is_exhaustion,
)
from tunewright.support import system
from tunewright.support.errors import DeviceError

POOL_BYTES = 512 << 20
POOL_BLOCKS = 1024
_SMALLEST = 256
_SIZES_PER_DOUBLING = 8


class Stretch(NamedTuple):
    """Some bytes of one of wgpu's buffers."""

    buffer: Any
    offset: int
    size: int


@dataclass(eq=False, slots=True)
class Block:
    """Memory in as many of wgpu's buffers as the adapter's largest size makes necessary."""

    address: int
    capacity: int
    pieces: list[Any]
    piece_size: int

    def stretches(self, offset: int, size: int) -> Iterator[Stretch]:
        end = offset + size
        while offset < end:
            piece, inside = divmod(offset, self.piece_size)
            length = min(end - offset, self.piece_size - inside)
            yield Stretch(self.pieces[piece], inside, length)
            offset += length


class Buffer:
    """A block on loan. The queue works in order, so it can be lent again while work is pending."""

    __slots__ = ("__weakref__", "_pool", "block", "size")

    def __init__(self, pool: Pool, block: Block, size: int) -> None:
        self._pool, self.block, self.size = pool, block, size

    def __del__(self) -> None:
        self._pool.give_back(self.block)

    def __reduce__(self) -> Any:
        raise TypeError("an array on webgpu cannot be pickled; np.asarray brings it home")


def window_size(capabilities: Capabilities) -> int:
    """The bytes in each binding of an array that needs several."""
    most = min(capabilities.binding_size, capabilities.buffer_size, 1 << 31)
    return 1 << most.bit_length() - 1


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


class Pool:
    def __init__(self, device: Device, on_release: Callable[[], None]) -> None:
        self._device, self._on_release = device, on_release
        window = window_size(device.capabilities)
        self._piece_size = min(device.capabilities.buffer_size, 1 << 32) // window * window
        self._ceiling = system.physical_memory() if device.capabilities.software else None
        self._process = os.getpid()
        self._lock = threading.Lock()
        # The collector would finalize wgpu's objects in a loan that only a dead cycle refers to.
        self._held: set[Block] = set()
        self._returned: deque[Block] = deque()
        self._idle: dict[Block, None] = {}
        self._by_capacity: dict[int, list[Block]] = {}
        self.next_address = _SMALLEST
        self._held_bytes = 0
        self.idle_bytes = 0

    def lend(self, size: int) -> Buffer:
        step = max(_SMALLEST, (1 << size.bit_length()) // (2 * _SIZES_PER_DOUBLING))
        capacity = round_up(max(size, 1), step)
        with self._lock:
            self._settle()
            if spare := self._by_capacity.get(capacity):
                block = spare[-1]
                self._remove(block)
            else:
                block = self._create(capacity, size)
        return Buffer(self, block, size)

    def give_back(self, block: Block) -> None:
        """The collector may call this at any point of any thread, so it never waits."""
        self._returned.append(block)
        if os.getpid() == self._process and self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def _settle(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._idle[block] = None
            self._by_capacity.setdefault(block.capacity, []).append(block)
            self.idle_bytes += block.capacity
            if block.capacity > POOL_BYTES:
                self._release(block)
        while self.idle_bytes > POOL_BYTES or len(self._idle) > POOL_BLOCKS:
            self._release(next(iter(self._idle)))

    def _remove(self, block: Block) -> None:
        del self._idle[block]
        self._by_capacity[block.capacity].remove(block)
        self.idle_bytes -= block.capacity

    def _release(self, block: Block) -> None:
        self._remove(block)
        self._held.remove(block)
        self._held_bytes -= block.capacity
        self._on_release()

    def _create(self, capacity: int, size: int) -> Block:
        pieces = self._pieces(capacity)
        if pieces is None:
            while self._idle:
                self._release(next(iter(self._idle)))
            self._device.wait()
            pieces = self._pieces(capacity)
        if pieces is None:
            raise DeviceError(f"the WebGPU device is out of memory: {size:,} bytes were asked for")
        block = Block(self.next_address, capacity, pieces, self._piece_size)
        self.next_address += capacity + _SMALLEST
        self._held.add(block)
        self._held_bytes += capacity
        return block

    def _pieces(self, capacity: int) -> list[Any] | None:
        """None if they do not fit."""
        # A software adapter promises any amount, and the system ends the process that uses it.
        if self._ceiling and self._held_bytes + capacity > self._ceiling:
            return None
        sizes = (
            min(capacity - at, self._piece_size) for at in range(0, capacity, self._piece_size)
        )
        usage = STORAGE | COPY_SOURCE | COPY_TARGET
        try:
            return [self._device.buffer(size, usage) for size in sizes]
        except Exception as error:
            if is_exhaustion(error):
                return None
            raise
