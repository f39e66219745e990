"""Declares the homes of tiles, and reads and writes their elements."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.webgpu.emit.code import scaled, summed
from tunewright.backends.webgpu.emit.frame import At, Frame
from tunewright.backends.webgpu.schedule.memory import place_buffers
from tunewright.backends.webgpu.schedule.records import Buffer
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Array, Axis, Value
from tunewright.support.errors import CompileError

_LONGEST_GUESS = 1 << 16
"""A bound that follows from arithmetic alone is too loose to allocate by if it is larger."""


class _Home(NamedTuple):
    name: str
    near: int
    """Its first elements, so many, are in the named variable."""
    far: Array | None
    """Global scratch for the others."""


class Buffers:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._placement = place_buffers(frame.schedule, frame.job.capabilities.workgroup_memory)
        self._homes: dict[Buffer, _Home] = {}
        self._dtypes = {b: frame.widths.held(v) for v, b in frame.schedule.homes.items()}
        self._declarations: list[str] = []
        self._exchanges: dict[str, tuple[str, int]] = {}

    def dtype(self, buffer: Buffer) -> DType:
        return self._dtypes[buffer]

    def cell(self, buffer: Buffer) -> str:
        """The variable that is a scalar's home."""
        return self._home(buffer).name

    def read(self, buffer: Buffer, at: At) -> str:
        home, frame = self._home(buffer), self._frame
        for place in filter(None, (home.near and home.name, home.far)):
            frame.barriers.reads(place)
        index = self._index(buffer, at)
        if not home.far:
            return f"{home.name}[{index}]" if buffer.axes else home.name
        return f"{home.name}_get({index})" if home.near else self._load(home.far, index)

    def write(self, buffer: Buffer, at: At, text: str) -> None:
        home, frame = self._home(buffer), self._frame
        for place in filter(None, (home.near and home.name, home.far)):
            frame.barriers.writes(place)
        index = self._index(buffer, at)
        if not home.far:
            target = f"{home.name}[{index}]" if buffer.axes else home.name
            frame.code.line(f"{target} = {text};")
        elif home.near:
            frame.code.line(f"{home.name}_set({index}, {text});")
        else:
            frame.code.line(self._store(home.far, index, text))

    def exchange(self, dtype: DType, size: int, purpose: str = "exchange") -> str:
        """An array in workgroup memory that is the present step's until it ends."""
        type = self._frame.scalars.type(dtype)
        name = f"{purpose}_{type}"
        self._exchanges[name] = type, max(size, self._exchanges.get(name, (type, 0))[1])
        self._frame.barriers.writes(name)
        return name

    def declarations(self) -> list[str]:
        exchanges = [
            f"var<workgroup> {name}: array<{type}, {size}>;"
            for name, (type, size) in self._exchanges.items()
        ]
        return [*exchanges, *self._declarations]

    def _index(self, buffer: Buffer, at: At) -> str:
        index = "0"
        for axis in buffer.axes:
            index = summed(scaled(index, axis.limit or self._frame.length(axis)), at[axis].text)
        return index

    def _load(self, scratch: Array, index: str) -> str:
        interface = self._frame.interface
        return interface.load(scratch, interface.offset(scratch, [index]))

    def _store(self, scratch: Array, index: str, text: str) -> str:
        interface = self._frame.interface
        return interface.store(scratch, interface.offset(scratch, [index]), text)

    def _home(self, buffer: Buffer) -> _Home:
        if buffer not in self._homes:
            self._homes[buffer] = self._declare(buffer)
        return self._homes[buffer]

    def _declare(self, buffer: Buffer) -> _Home:
        frame, near, dtype = self._frame, self._placement.near[buffer], self.dtype(buffer)
        name, type = frame.code.name("tile" if buffer.axes else "cell"), frame.scalars.type(dtype)
        if near:
            space = "workgroup" if frame.team > 1 else "private"
            whole = f"array<{type}, {near}>" if buffer.axes else type
            self._declarations.append(f"var<{space}> {name}: {whole};")
        if not self._placement.spills(buffer):
            return _Home(name, near, None)
        far = frame.interface.scratch(dtype, [self._room(axis) for axis in buffer.axes])
        if near:
            self._declarations += [
                f"fn {name}_get(at: i32) -> {type} {{",
                f"    if at < {near} {{ return {name}[at]; }}",
                f"    return {self._load(far, 'at')};",
                "}",
                f"fn {name}_set(at: i32, value: {type}) {{",
                f"    if at < {near} {{ {name}[at] = value; return; }}",
                f"    {self._store(far, 'at', 'value')}",
                "}",
            ]
        return _Home(name, near, far)

    def _room(self, axis: Axis) -> int | Value:
        """A bound on the length that is known at the launch."""
        if axis.limit is not None:
            return axis.limit
        length = axis.length
        for bound in (length, *(length.operands if length.op == "minimum" else ())):
            if bound.op in ("scalar", "constant"):
                return bound
        if (longest := self._frame.ranges.of(length).greatest) <= _LONGEST_GUESS:
            return max(longest, 1)
        raise CompileError(
            f"kernel {self._frame.job.phase.definition.name} must keep a tile along "
            f"{axis.name}, whose length has no bound that is known before it runs; "
            "on WebGPU, go through that range with tw.tiles"
        )
