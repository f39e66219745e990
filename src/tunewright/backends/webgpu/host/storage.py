"""The WebGPU device's memory and queue, as the runtime sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.protocol import LoadedKernel
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.host.buffers import Buffer, Pool, Stretch, round_up
from tunewright.backends.webgpu.host.device import Device
from tunewright.backends.webgpu.host.queue import Queue
from tunewright.support.errors import DeviceError, InternalError

_WORD = 4


class WebGpuMemory:
    """WebGPU moves whole words only, so ragged ends pass through the host."""

    device = "webgpu"

    def __init__(self, capabilities: Capabilities) -> None:
        self.gpu = Device(capabilities)
        self.bound: dict[Any, Any] = {}
        """Bind groups. They keep their buffers alive, so they go when the pool lets one go."""
        self.pool = Pool(self.gpu, self.bound.clear)
        with self.gpu:
            self.queue = Queue(self.gpu)

    def allocate(self, size: int) -> Buffer:
        with self.gpu:
            return self.pool.lend(size)

    def write(self, buffer: Buffer, offset: int, data: NDArray[np.uint8]) -> None:
        end = _end_within(buffer, offset, data.size)
        if not data.size:
            return
        with self.gpu:
            before, after = offset % _WORD, -end % _WORD
            if before or after:
                head = self.read(buffer, offset - before, before)
                tail = self.read(buffer, end, min(after, buffer.size - end))
                data = np.concatenate([head, data, tail, np.zeros(after - tail.size, np.uint8)])
            data = np.ascontiguousarray(data)
            for stretch in buffer.block.stretches(offset - before, data.size):
                self.queue.write(stretch, data[: stretch.size])
                data = data[stretch.size :]

    def read(self, buffer: Buffer, offset: int, size: int) -> NDArray[np.uint8]:
        end = _end_within(buffer, offset, size)
        before = offset % _WORD
        data = np.empty(round_up(end, _WORD) - offset + before if size else 0, np.uint8)
        with self.gpu:
            rest = data
            for stretch in buffer.block.stretches(offset - before, data.size):
                self.queue.read(stretch, rest[: stretch.size])
                rest = rest[stretch.size :]
        return data[before : before + size]

    def copy(self, source: Buffer, offset: int, size: int) -> Buffer:
        _end_within(source, offset, size)
        with self.gpu:
            target = self.allocate(size)
            if offset % _WORD:
                self.write(target, 0, self.read(source, offset, size))
            else:
                self.move(source, offset, target, 0, round_up(size, _WORD))
                self.queue.submit()
            return target

    def move(self, source: Buffer, start: int, target: Buffer, at: int, size: int) -> None:
        """Queues a copy of whole words."""
        for piece, offset, length in source.block.stretches(start, size):
            for part in target.block.stretches(at, length):
                self.queue.copy(Stretch(piece, offset, part.size), part)
                offset += part.size
            at += length

    def address(self, buffer: Buffer) -> int:
        return buffer.block.address

    def run(self, launches: Sequence[tuple[LoadedKernel, Sequence[Any]]]) -> None:
        with self.gpu:
            try:
                for kernel, arguments in launches:
                    cast(Any, kernel).enqueue(arguments)
            finally:
                self.queue.submit()

    def time(self, work: Callable[[], object]) -> float:
        return self.queue.time(work)

    def adopt(self, foreign: Any) -> DeviceArray:
        raise DeviceError(
            f"webgpu cannot share the memory of a {type(foreign).__name__}; use tw.to_device"
        )

    def export(self, array: DeviceArray, like: Any) -> Any:
        return array


def _end_within(buffer: Buffer, offset: int, size: int) -> int:
    if size and not 0 <= offset <= offset + size <= buffer.size:
        raise InternalError(f"bytes {offset} to {offset + size} of a buffer of {buffer.size}")
    return offset + size
