"""Writes a program as the plan that the native call reads."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from tunewright.backends.cpu.native.kernel import scalar_bits
from tunewright.backends.cpu.native.pool import pool_address
from tunewright.backends.cpu.native.routines import plan as records
from tunewright.backends.protocol import NativeLoadedKernel
from tunewright.ir.dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, DType
from tunewright.runtime.arena import plan_arena
from tunewright.runtime.execute import POOLED_BYTES, convert, run_program
from tunewright.runtime.program import Allocation, Launch, Number, Program, View
from tunewright.runtime.signature import (
    ArrayGuard,
    ValueGuard,
    admitted_type,
)
from tunewright.support.watch import ABSENT, CellWatch, ContextWatch, ItemWatch, LayoutWatch

if TYPE_CHECKING:
    from tunewright.runtime.profiling.log import Log

# Letting the GIL go and taking it back costs little alone, but milliseconds if it is contended.
_LONGEST_WITH_GIL_NS = 5000
# A launch's words are on the stack, which may be small.
_MOST_LAUNCH_WORDS = 4096
_INT64_MAX = 2**63 - 1
_ANY_WORD = range(-(2**63), 2**63)
_FORMS = {BOOL: records.BOOLEAN, FLOAT32: records.SINGLE, FLOAT64: records.DOUBLE}


class Memory:
    """Keeps alive everything that it has given the address of."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def reference(self, value: object) -> int:
        self._kept.append(value)
        return id(value)

    def words(self, words: Iterable[int]) -> int:
        packed = array("q", words)
        self._kept.append(packed)
        return packed.buffer_info()[0]

    def table(self, rows: Iterable[Sequence[int]]) -> int:
        rows = list(rows)
        return self.words([len(rows), *(word for row in rows for word in row)])


def encode(program: Program, memory: Memory, log: Log | None = None) -> int:
    """The address of the program's plan. With a log, it is one that times each launch."""
    return memory.words(_Encoder(program, memory, log).plan())


def scalar_types() -> Iterator[records.ScalarType]:
    """The numbers that are read straight from their objects, commonest first."""
    yield records.ScalarType(id(float), records.DOUBLE, 0, True)
    for dtype in reversed(DTYPES):
        unused_bits = 64 - 8 * dtype.itemsize
        yield records.ScalarType(id(dtype.type), _form(dtype), unused_bits, dtype.kind == "i")


class _Encoder:
    def __init__(self, program: Program, memory: Memory, log: Log | None) -> None:
        self.program = program
        self.memory = memory
        self.log = log
        self.guards = dict(enumerate((*program.guards, *program.captured_guards)))
        self.arrays = {n: g for n, g in self.guards.items() if isinstance(g, ArrayGuard)}
        first_number = program.first_allocation + len(program.allocations)
        self.numbers = {number: n for n, number in enumerate(program.numbers, first_number)}
        self.slot_count = first_number + len(self.numbers)
        self.offsets, self.arena_bytes = plan_arena(program)

    def plan(self) -> records.Plan:
        program, table, reference = self.program, self.memory.table, self.memory.reference
        arity = len(program.guards)
        captured = dict(enumerate(program.captured, arity))
        types = [*map(admitted_type, program.guards), *map(type, program.captured)]
        values = {n: g.value for n, g in self.guards.items() if isinstance(g, ValueGuard)}
        guarded = records.Plan(
            arity=arity,
            slot_count=len(self.guards),
            captured=self.expectations(captured),
            types=self.expectations(dict(enumerate(types))),
            arrays=table(self.shaped(slot, guard) for slot, guard in self.arrays.items()),
            values=self.expectations(values),
            interpret=0,
        )
        if program.delegate or not program.is_on_host:
            from tunewright.runtime.residence.warm_call import warm_call

            call = program.delegate or (None if self.log else warm_call(program))
            call = call or partial(_interpret, program)
            return guarded._replace(interpret=reference(call))
        distinct = {_identity(launch): launch for launch in program.launches}
        words = {key: list(self.launch_words(launch)) for key, launch in distinct.items()}
        most_words = max(map(len, words.values()), default=0)
        if not self.is_native() or most_words > _MOST_LAUNCH_WORDS:
            return guarded._replace(interpret=reference(partial(_interpret, program)))
        items, cells, contexts, calls = self.watches()
        steps = {key: self.step(launch, words[key]) for key, launch in distinct.items()}
        estimated_ns = sum(launch.estimated_ns for launch in program.launches)
        is_brief = estimated_ns < _LONGEST_WITH_GIL_NS and not any(
            map(_is_open_ended, distinct.values())
        )
        return guarded._replace(
            slot_count=self.slot_count,
            item_watches=table(items),
            cell_watches=table(cells),
            context_watches=table(contexts),
            call_watches=table(calls),
            written=table(self.extent(slot) for slot in program.written),
            extents=table(self.extent(slot) for slot in self.arrays),
            derive=0 if program.derive is None else reference(program.derive),
            derived_count=program.derived_count,
            conversions=table(map(self.conversion, self.numbers)),
            outputs=table(self.output(slot) for slot in dict.fromkeys(program.results)),
            arena_bytes=self.arena_bytes,
            steps=table(steps[_identity(launch)] for launch in program.launches),
            most_words=most_words,
            releases_gil=not is_brief,
            results=table(map(records.Slot, program.results)),
            finish=0 if program.finish is None else reference(program.finish),
        )

    def is_native(self) -> bool:
        """Native code can call every kernel, and knows the layout of every array."""
        program = self.program
        return (
            all(launch.kernel.native_entry is not None for launch in program.launches)
            and not any(
                issubclass(admitted_type(guard), np.ndarray)
                for slot, guard in self.guards.items()
                if slot not in self.arrays
            )
            and all(number.dtype in DTYPES for number in self.numbers)
            and self.arena_bytes <= _INT64_MAX
            and (self.log is None or self.log.native_entry is not None)
        )

    def expectations(self, objects: dict[int, Any]) -> int:
        reference = self.memory.reference
        return self.memory.table(records.Expectation(n, reference(v)) for n, v in objects.items())

    def shaped(self, slot: int, layout: ArrayGuard | Allocation) -> records.Shaped:
        dtype, shape, strides = layout
        geometry = self.memory.words(shape + strides)
        return records.Shaped(slot, self.memory.reference(dtype), len(shape), geometry)

    def output(self, slot: int) -> records.Shaped:
        allocation = self.program.allocations[slot - self.program.first_allocation]
        return self.shaped(slot, allocation)._replace(pooled=allocation.size >= POOLED_BYTES)

    def extent(self, slot: int) -> records.Extent:
        dtype, shape, strides = self.arrays[slot]
        original = self.program.same.get(slot, slot)
        if 0 in shape:
            return records.Extent(slot, 0, 0, original)
        spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return records.Extent(slot, low, high + dtype.itemsize, original)

    def watches(self) -> tuple[list[records.Watched], ...]:
        reference = self.memory.reference
        items, cells, contexts, calls = [], [], [], []
        guarded = dict(
            zip(map(id, self.program.captured), self.program.captured_guards, strict=True)
        )
        for watch in self.program.watches:
            if isinstance(watch, LayoutWatch) and guarded.get(id(watch.array)) == watch.layout:
                continue  # The native guards check the same.
            if isinstance(watch, ItemWatch) and type(watch.mapping) is dict:
                mapping, key = reference(watch.mapping), reference(watch.key)
                expected = 0 if watch.expected is ABSENT else reference(watch.expected)
                items.append(records.Watched(mapping, expected, key))
            elif isinstance(watch, CellWatch):
                cells.append(records.Watched(reference(watch.cell), reference(watch.expected)))
            elif isinstance(watch, ContextWatch):
                parts = watch.variable, watch.passed, watch.holds
                contexts.append(records.Watched(*map(reference, parts)))
            else:
                calls.append(records.Watched(reference(watch.holds)))
        return items, cells, contexts, calls

    def conversion(self, number: Number) -> records.Conversion:
        slot, dtype = number
        least = most = 0
        if dtype.kind in "iu":
            least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, _INT64_MAX)
        mask = -1 if dtype.itemsize == 8 else 256**dtype.itemsize - 1
        in_python = self.memory.reference(partial(_converted_bits, dtype))
        target, words = self.numbers[number], self.program.ranges.get(number, _ANY_WORD)
        return records.Conversion(
            slot, _form(dtype), target, least, most, mask, in_python, words[0], words[-1]
        )

    def launch_words(self, launch: Launch) -> Iterator[records.Offset]:
        constant = partial(records.Offset, records.ZERO)
        if self.log:
            yield constant(launch.kernel.native_entry or 0)
            yield constant(self.log.number_of(launch.label))
        yield from (constant(pool_address()), constant(launch.threads))
        yield records.Offset(records.FAULT, 0)
        for argument in launch.arguments:
            if isinstance(argument, Number):
                yield records.Offset(self.numbers[argument], 0)
            elif not isinstance(argument, View):
                yield constant(scalar_bits(argument))
            else:
                slot, offset = argument.slot, argument.offset
                if slot in self.offsets:
                    slot, offset = records.ARENA, self.offsets[slot] + offset
                yield records.Offset(slot, offset)
                yield from map(constant, argument.shape + argument.strides)

    def step(self, launch: Launch, words: list[records.Offset]) -> records.Step:
        entry = (self.log or launch.kernel).native_entry
        raise_failure = self.memory.reference(partial(_raise_failure, launch))
        return records.Step(cast(int, entry), self.memory.table(words), raise_failure)


def _identity(launch: Launch) -> tuple[int, int, int]:
    """The turns of a loop share their tuples of arguments."""
    return id(launch.kernel), id(launch.arguments), launch.threads


def _is_open_ended(launch: Launch) -> bool:
    return any(getattr(each.kernel, "is_open_ended", False) for each in launch.parts or [launch])


def _form(dtype: DType) -> int:
    return _FORMS.get(dtype, records.INTEGER)


def _interpret(program: Program, *flat_args: Any) -> Any:
    return run_program(program, flat_args)


def _converted_bits(dtype: DType, number: Any) -> int | None:
    scalar = convert(number, dtype)
    return None if scalar is None else scalar_bits(scalar)


def _raise_failure(launch: Launch, report: bytes) -> NoReturn:
    *record, status = array("q", report)
    problem = cast(NativeLoadedKernel, launch.kernel).failure(status, record)
    if launch.winner:
        launch.winner.note_failure(problem)
    raise problem
