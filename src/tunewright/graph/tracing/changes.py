"""What a finished trace does to arrays from outside: its arguments, and those that it captured."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tunewright.backends.arrays import DeviceArray
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.outside.capture import watch
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.runtime.overlap import may_overlap, may_overlap_itself


def written_captures() -> Iterator[Buffer]:
    """Each must be writable, and share no element with another array of the call."""
    recording = current()
    seen = (each for _, each in recording.stand_ins.values() if type(each) is ArrayTracer)
    buffers = [each.buffer for each in seen]
    arguments = [
        leaf
        for leaf, argument in zip(recording.tape.leaves, recording.arguments, strict=True)
        if type(argument) is ArrayTracer
    ]
    written = [buffer for buffer in buffers if buffer.is_written]
    if written:  # One step for all, since every call repeats it.
        recording.tape.decide(_are_apart, tuple(each.captured for each in written), *arguments)
    for buffer in written:
        assert buffer.origin is not None
        array, name = recording.captured[buffer.origin]
        _require_writable(array, name)
        others = [other.captured for other in buffers if other is not buffer]
        others += [argument.example for argument in arguments]
        if may_overlap_itself(array) or not _are_apart((array,), *others):
            refuse(f"{name} is written, and overlaps another array")
        yield buffer


def _require_writable(array: Any, name: str) -> None:
    if not (array.writable if type(array) is DeviceArray else array.flags.writeable):
        raise ValueError(f"{name} is read-only")
    if type(array) is not DeviceArray:
        watch(array, "writable", lambda: bool(array.flags.writeable))


def _are_apart(arrays: tuple[Any, ...], *others: Any) -> bool:
    return not any(may_overlap(array, other) for other in others for array in arrays)
