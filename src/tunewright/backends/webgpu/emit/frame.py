"""What all parts of the emitter share while they write one phase."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.records import AddressType
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.emit.barriers import Barriers
from tunewright.backends.webgpu.emit.code import Code
from tunewright.backends.webgpu.interface import Interface
from tunewright.backends.webgpu.ranges import Range, Ranges
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.backends.webgpu.schedule.records import Schedule
from tunewright.backends.webgpu.widths import Widths
from tunewright.ir.analysis import written_arrays
from tunewright.ir.dtypes import INT32, DType
from tunewright.ir.nodes import Axis, Value


class Job(NamedTuple):
    phase: Phase
    schedule: Schedule
    invocations: int
    capabilities: Capabilities
    address_type: AddressType
    assumed: Mapping[Value, Range]
    """Of the scalar parameters that are held in an i32. Each launch checks it."""


class Position(NamedTuple):
    text: str
    depth: int
    """The outermost scope in which it is known, and known to be within its axis."""


At: TypeAlias = Mapping[Axis, Position]


class Frame:
    def __init__(self, job: Job) -> None:
        body = job.phase.definition.body
        self.job, self.schedule, self.team = job, job.schedule, job.schedule.team
        self.code = Code()
        self.scalars = Scalars(job.capabilities)
        self.interface = Interface(job.phase, job.capabilities, self.scalars, job.address_type)
        self.ranges = Ranges(body, job.assumed)
        self.widths = Widths(body, self.ranges)
        self.barriers = Barriers(self.code, self.team)
        self.written = written_arrays(body)
        self.names: dict[Value, str] = {}
        """Of scalars."""
        self.floor = 0
        """The present step's scope. Nothing is hoisted past it, since memory may differ there."""
        self.uses_subgroups = False

    @contextmanager
    def step(self) -> Iterator[None]:
        with self.barriers.step(), self.code.block():
            self.floor = self.code.depth
            yield

    def type_of(self, value: Value) -> str:
        return self.scalars.type(self.widths.held(value))

    def convert(self, text: str, value: Value, dtype: DType) -> str:
        """From the dtype in which the value is held."""
        return self.scalars.cast(text, self.widths.held(value), dtype)

    def scalar(self, value: Value, dtype: DType) -> str:
        if value.op == "constant":
            return self.scalars.literal(value.attribute.astype(dtype))
        if value.op != "scalar":
            return self.convert(self.names[value], value, dtype)
        if value in self.job.assumed:
            text = self.interface.index(value, self.job.assumed[value].magnitude)
            return self._parameter(value, INT32, text, dtype)
        if dtype != value.dtype:
            return self._parameter(value, INT32, self.interface.index(value, None), dtype)
        return self._parameter(value, dtype, self.interface.scalar(value), dtype)

    def _parameter(self, value: Value, held: DType, text: str, wanted: DType) -> str:
        with self.code.hoisted(0):
            if not (name := self.code.recall(text)):
                name = self.code.let(f"given {value.attribute}", text)
                self.code.remember(text, name)
        return self.scalars.cast(name, held, wanted)

    def length(self, axis: Axis) -> str:
        length = axis.length
        if length.op == "scalar" and length not in self.job.assumed:
            return self._parameter(length, INT32, self.interface.index(length), INT32)
        return self.scalar(length, INT32) if axis.static is None else str(axis.static)
