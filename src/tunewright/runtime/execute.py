"""Runs a program in plain Python, on any back end. The native path must agree with this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, address_of, window
from tunewright.ir.dtypes import DType
from tunewright.runtime.host_step import WrongGuess
from tunewright.runtime.overlap import spans_meet
from tunewright.runtime.profiling import switch
from tunewright.runtime.program import Allocation, Launch, Number, Program, View
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.counters import count

MISS: Any = object()
"""What `run_program` gives when the program does not apply."""

POOLED_BYTES = 32 << 10
"""Arrays of this size and more come from the buffer pool."""

WRITABLE = 0x400
# NumPy sets the second flag on broadcast arrays, which it lets be written only with a warning.
WRITE_FLAGS = WRITABLE | 1 << 31

_has_run = False


def run_program(program: Program, flat_args: Sequence[Any]) -> Any:
    values = bind(program, flat_args)
    return MISS if values is None else run_bound(program, values)


def bind(program: Program, flat_args: Sequence[Any]) -> list[Any] | None:
    """The values of the slots before the allocations, or None if the program does not apply."""
    if not admits(program, flat_args):
        return None
    values = [*flat_args, *program.captured]
    if not all(_may_write(slot, values, program.same) for slot in program.written):
        return None
    if program.derive is not None:
        derived = program.derive(*flat_args)
        if derived is None:
            return None
        values += derived
    if any(convert(values[slot], dtype) is None for slot, dtype in program.numbers):
        return None
    if any(int(resolve(number, values)) not in span for number, span in program.ranges.items()):
        return None
    return values


def admits(program: Program, flat_args: Sequence[Any]) -> bool:
    """Whether the guards and watches hold."""
    if len(flat_args) != len(program.guards):
        return False
    for guard, value in zip(program.guards, flat_args, strict=True):
        if not guard.admits(value):
            return False
    for layout, array in zip(program.captured_guards, program.captured, strict=True):
        if (array.dtype, array.shape, array.strides) != layout[:3]:
            return False
    return all(watch.holds() for watch in program.watches)


def run_bound(
    program: Program, bound: Sequence[Any], make: Callable[[Allocation], NDArray[Any]] | None = None
) -> Any:
    """Run a program on what `bind` gave. `make` gives its fresh arrays.

    It gives MISS if a guess about the arrays' values fails.
    """
    try:
        return _run(program, bound, make)
    except WrongGuess:
        return MISS


def _run(
    program: Program, bound: Sequence[Any], make: Callable[[Allocation], NDArray[Any]] | None
) -> Any:
    if program.memory is not None:
        from tunewright.runtime.residence.device_run import DeviceRun

        return finished(program, bound, DeviceRun(program, bound).run())
    global _has_run
    # The buffer pool pays only when calls repeat, so a process's first does not wait for it.
    make = make or (allocate if _has_run else _allocate_in_numpy)
    _has_run = True
    first, lifetimes = program.first_allocation, program.lifetimes
    values = [*bound, *[None] * len(program.allocations)]
    # The turns of a loop share their tuples of arguments, which are then resolved once.
    last_turns = {id(launch.arguments): step for step, launch in enumerate(program.launches)}
    resolved: dict[int, list[Any]] = {}
    for step, launch in enumerate(program.launches):
        slots = [view.slot for view in launch.arguments if isinstance(view, View)]
        if (key := id(launch.arguments)) not in resolved:
            for slot in slots:
                if values[slot] is None:
                    values[slot] = make(program.allocations[slot - first])
            resolved[key] = [resolve(each, values) for each in launch.arguments]
        count("launches")
        try:
            _launch(launch, resolved.pop(key) if last_turns[key] == step else resolved[key])
        except Exception as problem:
            if launch.winner:
                launch.winner.note_failure(problem)
            raise
        for slot in slots:
            if slot in lifetimes and lifetimes[slot][1] == step:
                values[slot] = None
    for slot in program.results:
        if values[slot] is None:
            values[slot] = make(program.allocations[slot - first])
    return finished(program, values, tuple(values[slot] for slot in program.results))


def run_launch(launch: Launch, values: Sequence[Any]) -> None:
    """Runs one launch on NumPy arrays, whichever device its kernel is for."""
    _launch(launch, [resolve(each, values) for each in launch.arguments])


def _launch(launch: Launch, arguments: Sequence[Any]) -> None:
    if launch.memory is None:
        launch_on_host(launch, arguments)
    else:
        from tunewright.runtime.residence.device_run import launch_anywhere

        launch_anywhere(launch, arguments)


def launch_on_host(launch: Launch, arguments: Sequence[Any]) -> None:
    if log := switch.log:
        log.run(launch, partial(launch.kernel.launch, arguments, launch.threads))
    else:
        launch.kernel.launch(arguments, launch.threads)


def finished(program: Program, values: Sequence[Any], results: tuple[Any, ...]) -> Any:
    """The call's return value."""
    if program.finish is not None:
        return program.finish(*values[: len(program.guards)], *results)
    return results[0] if len(results) == 1 else results or None


def allocate(allocation: Allocation) -> NDArray[Any]:
    """A fresh array that owns its data."""
    if allocation.size >= POOLED_BYTES:
        from tunewright.backends.cpu.native.buffers import buffers

        if pool := buffers():
            return pool.empty(*allocation)
    return _allocate_in_numpy(allocation)


def _allocate_in_numpy(allocation: Allocation) -> NDArray[Any]:
    dtype, shape, strides = allocation
    if allocation.size == 0:  # NumPy's constructor refuses some strides for an empty array.
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, strides=strides)


def resolve(argument: Any, values: Sequence[Any]) -> Any:
    """The array or NumPy scalar that a launch's argument stands for."""
    if isinstance(argument, Number):
        return convert(values[argument.slot], argument.dtype)
    if not isinstance(argument, View):
        return argument
    slot, *layout = argument
    base = values[slot]
    if layout == [base.dtype, 0, base.shape, base.strides]:
        return base
    if type(base) is DeviceArray:
        dtype, offset, shape, strides = argument[1:]
        return DeviceArray(base.memory, base.buffer, dtype, shape, strides, base.offset + offset)
    return window(base, *argument[1:])


def convert(number: Any, dtype: DType) -> Any:
    """A NumPy scalar is cast. A Python number gives None if the dtype has no room for it, except
    that floats round to infinity."""
    if type(number) is dtype.type:
        return number
    try:
        with np.errstate(all="ignore"):
            if isinstance(number, np.generic):
                return number.astype(dtype)
            return dtype.type(int(number) if dtype.kind in "iu" else number)
    except (OverflowError, ValueError):
        return None


def _may_write(slot: int, values: Sequence[Any], same: Mapping[int, int]) -> bool:
    array = values[slot]
    return is_writable(array) and all(
        address_of(other) == address_of(array)
        if same.get(n, n) == same.get(slot, slot)
        else not spans_meet(array, other)
        for n, other in enumerate(values)
        if n != slot and isinstance(other, ARRAY_TYPES)
    )


def is_writable(array: Any) -> bool:
    if type(array) is DeviceArray:
        return array.writable
    return bool(array.flags.num & WRITE_FLAGS == WRITABLE)
