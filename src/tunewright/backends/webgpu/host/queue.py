"""Gathers copies and dispatches, and hands them to the device in one submission."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.webgpu.host.buffers import Stretch, round_up
from tunewright.backends.webgpu.host.device import (
    COPY_SOURCE,
    COPY_TARGET,
    MAP_READ,
    QUERY_RESOLVE,
    STORAGE,
    UNIFORM,
    Device,
)
from tunewright.support.errors import DeviceError

_UNIFORM_BYTES = 1 << 18
_UNIFORM_ALIGNMENT = 256
_LEAST_STAGED_BYTES = 4096
_KEPT_STAGING_BYTES = 1 << 20
_TRANSFER_BYTES = 64 << 20
"""The most that is staged at once, in either direction."""
_CALM = np.array([0, 2], np.uint32)
"""The `Overrun` record of `interface.bindings`, before any loop was cut short."""


class Copy(NamedTuple):
    source: Stretch
    target: Stretch


class Compute(NamedTuple):
    pipeline: Any
    bind_group: Any
    uniform_offset: int
    grid: tuple[int, int]


class _Stopwatch(threading.local):
    laps: list[float] | None = None
    """While this thread times something, the nanoseconds of each submission."""


class Queue:
    """Everything but `time` needs the device to be held."""

    def __init__(self, device: Device) -> None:
        self._device, self._queue = device, device.wgpu.queue
        capabilities = device.capabilities
        self.uniforms = device.buffer(
            min(_UNIFORM_BYTES, capabilities.buffer_size), UNIFORM | COPY_TARGET
        )
        self.overrun = device.buffer(_CALM.nbytes, STORAGE | COPY_SOURCE | COPY_TARGET)
        self._queue.write_buffer(self.overrun, 0, _CALM)
        self._transfer_bytes = min(_TRANSFER_BYTES, capabilities.buffer_size)
        self._staging = self._new_staging(min(_KEPT_STAGING_BYTES, self._transfer_bytes))
        self._commands: list[Copy | Compute] = []
        self._words = bytearray()
        self._watched: dict[str, None] = {}
        self._unsent_bytes = 0
        self._stopwatch = _Stopwatch()
        if capabilities.timestamps:
            self._stamps = device.wgpu.create_query_set(type="timestamp", count=2)
            self._resolved = device.buffer(16, QUERY_RESOLVE | COPY_SOURCE)
        self.submissions = 0

    def copy(self, source: Stretch, target: Stretch) -> None:
        self._commands.append(Copy(source, target))

    def dispatch(
        self, pipeline: Any, bind_group: Any, words: bytes, grid: tuple[int, int], watch: str | None
    ) -> None:
        """`watch` names the kernel, if its shader reports loops that were cut short."""
        size = round_up(len(words), _UNIFORM_ALIGNMENT)
        if len(self._words) + size > self.uniforms.size:
            self.submit()
        self._commands.append(Compute(pipeline, bind_group, len(self._words), grid))
        self._words += words.ljust(size, b"\0")
        if watch:
            self._watched[watch] = None

    def write(self, target: Stretch, data: NDArray[np.uint8]) -> None:
        """Whole words only."""
        self.submit()
        for at in range(0, target.size, self._transfer_bytes):
            part = data[at : at + self._transfer_bytes]
            self._queue.write_buffer(target.buffer, target.offset + at, part)
            self._unsent_bytes += max(part.size, _LEAST_STAGED_BYTES)
            if self._unsent_bytes >= self._transfer_bytes:
                self._wait()  # That frees the staging memory.

    def read(self, source: Stretch, into: NDArray[np.uint8]) -> None:
        """Whole words only."""
        self.submit()
        for at in range(0, source.size, self._transfer_bytes):
            part = into[at : at + self._transfer_bytes]
            self._fetch(Stretch(source.buffer, source.offset + at, part.size), part)

    def submit(self) -> None:
        if not self._commands:
            return
        commands, words, watched = self._commands, self._words, self._watched
        self._commands, self._words, self._watched = [], bytearray(), {}
        laps = self._stopwatch.laps if words and self._device.capabilities.timestamps else None
        if words:
            self._queue.write_buffer(self.uniforms, 0, words)
        encoder = self._device.wgpu.create_command_encoder()
        self._encode(encoder, commands, timed=laps is not None)
        if watched:
            (happened,) = self._fetch(Stretch(self.overrun, 0, 4), None, encoder).view(np.uint32)
            if happened:
                self._queue.write_buffer(self.overrun, 0, _CALM)
                raise DeviceError(_cut_short(list(watched)))
        else:
            self._send(encoder)
        if laps is not None:
            laps.append(self._lap())

    def time(self, work: Callable[[], object]) -> float:
        with self._device:
            self._wait()
        outer, laps = self._stopwatch.laps, list[float]()
        self._stopwatch.laps = laps
        started = time.perf_counter_ns()
        try:
            work()
        finally:
            self._stopwatch.laps = outer
        with self._device:
            self._wait()
        elapsed = time.perf_counter_ns() - started
        # Some drivers' counters start again when their clocks change, or tick too slowly.
        return sum(laps) if laps and all(0 < lap <= elapsed for lap in laps) else float(elapsed)

    def _wait(self) -> None:
        self.submit()
        self._send(self._device.wgpu.create_command_encoder())  # It carries the queued writes.
        self._device.wait()

    def _encode(self, encoder: Any, commands: list[Copy | Compute], timed: bool) -> None:
        if timed:
            self._stamp(encoder, 0)
        for _, run in groupby(commands, type):
            compute_pass = None
            for command in run:
                if isinstance(command, Copy):
                    _encode_copy(encoder, *command)
                    continue
                compute_pass = compute_pass or encoder.begin_compute_pass()
                compute_pass.set_pipeline(command.pipeline)
                compute_pass.set_bind_group(0, command.bind_group, (command.uniform_offset,))
                compute_pass.dispatch_workgroups(*command.grid)
            if compute_pass:
                compute_pass.end()
        if timed:
            self._stamp(encoder, 1)

    def _stamp(self, encoder: Any, index: int) -> None:
        writes = {"query_set": self._stamps, "end_of_pass_write_index": index}
        encoder.begin_compute_pass(timestamp_writes=writes).end()

    def _lap(self) -> float:
        encoder = self._device.wgpu.create_command_encoder()
        encoder.resolve_query_set(self._stamps, 0, 2, self._resolved, 0)
        began, ended = self._fetch(Stretch(self._resolved, 0, 16), None, encoder).view(np.uint64)
        return (int(ended) - int(began)) * self._device.tick_ns()

    def _send(self, encoder: Any) -> None:
        # `finish` raises for a lost device or a bad command. `submit` would end the process.
        self._queue.submit([encoder.finish()])
        self._unsent_bytes = 0
        self.submissions += 1

    def _new_staging(self, size: int) -> Any:
        return self._device.buffer(size, MAP_READ | COPY_TARGET)

    def _fetch(
        self, source: Stretch, into: NDArray[np.uint8] | None = None, encoder: Any = None
    ) -> NDArray[np.uint8]:
        """Submits the encoder's commands, if there is one, and waits for everything."""
        size = source.size
        kept = self._staging
        # An interrupted read leaves its buffer mapped, and to submit that would end the process.
        if kept.map_state != "unmapped":
            kept = self._staging = self._new_staging(kept.size)
        staging = kept if size <= kept.size else self._new_staging(size)
        encoder = encoder or self._device.wgpu.create_command_encoder()
        _encode_copy(encoder, source, Stretch(staging, 0, size))
        self._send(encoder)
        self._device.map_for_reading(staging, size)
        into = np.empty(size, np.uint8) if into is None else into
        into.data[:] = staging.read_mapped(0, size, copy=False)
        staging.unmap()
        return into


def _encode_copy(encoder: Any, source: Stretch, target: Stretch) -> None:
    encoder.copy_buffer_to_buffer(
        source.buffer, source.offset, target.buffer, target.offset, source.size
    )


def _cut_short(kernels: list[str]) -> str:
    return (
        f"a loop in {' or '.join(kernels)} was cut short, so its results are wrong: the llvmpipe "
        "driver allows one invocation 65,535 iterations in all. Use a GPU's driver, or the CPU"
    )
