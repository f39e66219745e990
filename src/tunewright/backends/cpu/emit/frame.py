"""What one LLVM function knows: the launch's arguments, scalars so far, and its scratch buffers.

The entry point takes a pointer to 8-byte words: the launcher, the thread limit, a fault record,
and then for each parameter a scalar's bits, or an array's data pointer, shape and byte strides.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID, Reg, Type, constant
from tunewright.backends.cpu.math import register_type
from tunewright.backends.cpu.schedule.records import Nest, Schedule, nests_in
from tunewright.backends.cpu.targets import Target
from tunewright.backends.records import AddressType
from tunewright.ir.dtypes import DType, is_half
from tunewright.ir.nodes import Array, Value
from tunewright.support.errors import CompileError

WORD = 8
LAUNCHER_WORD, THREADS_WORD, FAULT_WORD, FIRST_PARAMETER_WORD = range(4)


def memory_type(dtype: DType) -> Type:
    return I8 if dtype.kind == "b" else register_type(dtype)


def from_memory(fn: Function, loaded: Reg, dtype: DType) -> Reg:
    return fn.compare("ne", loaded, 0) if dtype.kind == "b" else loaded


def to_memory(fn: Function, value: Reg) -> Reg:
    return fn.cast("zext", value, I8) if value.type.bits == I1.bits else value


@dataclass(frozen=True)
class Job:
    """Everything that decides the code."""

    schedule: Schedule
    target: Target
    knobs: Knobs
    address_type: AddressType

    @property
    def offset_type(self) -> Type:
        """For offsets and positions that are held in vector lanes."""
        return I32 if self.address_type == "int32" else I64

    @cached_property
    def prefetchers(self) -> dict[Value, Nest]:
        """For each load, the nest that fetches ahead: the last, which finds its own data cached."""
        nests = nests_in(self.schedule.steps) if self.knobs.prefetch else ()
        return {
            v: nest
            for nest in nests
            for v in self.schedule.fused(nest)
            if v.op == "load" and not self.schedule.is_leaf(v, nest)
        }

    @cached_property
    def first_words(self) -> dict[Array | Value, int]:
        words, word = {}, FIRST_PARAMETER_WORD
        for parameter in self.schedule.definition.parameters:
            words[parameter] = word
            word += 1 + 2 * len(parameter.shape) if isinstance(parameter, Array) else 1
        return words


class Frame:
    """A parallel loop's body has a parent, and takes what it needs of it through an environment."""

    def __init__(self, job: Job, fn: Function, parent: Frame | None = None) -> None:
        self.job = job
        self.fn = fn
        self.parent = parent
        self.scalars: dict[Value, Reg] = {}
        self.heap: Reg | None = None
        """Memory to free on the way out."""
        self._captured: dict[Reg, Reg] = {}
        self._loaded: dict[tuple[int, Type], Reg] = {}
        self._words: Reg = self.capture(parent._words) if parent else fn.parameters[0]

    def leave(self, status: Reg) -> None:
        """Returns. What is written next is out of reach."""
        if self.heap:
            self.fn.call("free", VOID, self.heap)
        self.fn.ret(status)
        self.fn.begin(self.fn.label("after_return"))

    def capture(self, outer: Reg) -> Reg:
        """This function's copy of a register of the parent's."""
        if self.parent is None or not outer.text.startswith("%"):
            return outer
        if outer not in self._captured:
            with self.fn.in_prologue():
                slot = self.fn.offset(self.fn.parameters[0], WORD * len(self._captured))
                self._captured[outer] = self.fn.load(outer.type, slot, WORD)
        return self._captured[outer]

    def write_environment(self, caller: Function) -> Reg:
        environment = caller.allocate(f"[{len(self._captured)} x i64]", WORD)
        for position, register in enumerate(self._captured):
            caller.store(register, caller.offset(environment, WORD * position), WORD)
        return environment

    def word(self, number: int, type: Type = I64) -> Reg:
        if (number, type) not in self._loaded:
            with self.fn.in_prologue():
                slot = self.fn.offset(self._words, WORD * number)
                self._loaded[number, type] = self.fn.load(type, slot, WORD)
        return self._loaded[number, type]

    def scalar(self, value: Value) -> Reg:
        if value in self.scalars:
            return self.scalars[value]
        if value.op == "constant":
            number = int(value.attribute.view("i2")) if is_half(value.dtype) else value.known
            return constant(number, register_type(value.dtype))
        if value.op == "extent":
            array, dimension = value.attribute
            return self.word(self.job.first_words[array] + 1 + dimension)
        if value.op == "scalar":
            loaded = self.word(self.job.first_words[value], memory_type(value.dtype))
            return from_memory(self.fn, loaded, value.dtype)
        if self.parent is None:
            # Only a buffer's size is ever asked for ahead of the statement that computes it.
            raise CompileError(
                "a slice whose length is known only inside the kernel is too complex to be "
                "computed in one pass; loop over it with tw.tiles(begin, end)"
            )
        return self.capture(self.parent.scalar(value))

    def data(self, array: Array) -> Reg:
        return self.word(self.job.first_words[array], PTR)

    def byte_stride(self, array: Array, dimension: int) -> Reg:
        elements = array.strides[dimension]
        if elements is not None:
            return constant(elements * array.dtype.itemsize, I64)
        return self.word(self.job.first_words[array] + 1 + len(array.shape) + dimension)
